"""A tensor map keeps the memory that it describes, and keeps that mapped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import cu
from cu._api import tensor_memory as generated
from cu._core.abi.block import Referent
from cu._core.arguments.byte_order import require_native
from cu._core.arguments.memory import DeviceMemory, device_span
from cu._core.arguments.reservation import pins_for
from genlib.override import replaces

__all__ = ["TensorMapFloatOoBfill", "tensor_map_replace_address"]

TensorMapFloatOoBfill = cu.TensorMapFloatOobFill
"""The spelling of release 0.1."""


class TensorMap(cu.TensorMap):
    def _keeping(self, spans: Sequence[Any]) -> Self:
        # A kernel may use only some of the tensor, so the rest need not be mapped.
        spans = [
            span.covering(span.start, span.end) for span in map(require_native, spans)
        ]
        needs = *spans, *pins_for(spans, "a tensor map")
        self._block.referents[self._offset] = Referent(0, spans, needs)
        return self


@replaces("cuTensorMapReplaceAddress")
def tensor_map_replace_address(
    tensor_map: cu.TensorMap, global_address: DeviceMemory
) -> None:
    """Points `tensor_map` at other memory of the same shape, which it then keeps."""
    span = require_native(device_span(global_address, "global_address", access="write"))
    for old in cu.TensorMap._check(tensor_map, "tensor_map")._kept_spans():
        span.use(old.end - old.start)
    generated.tensor_map_replace_address(tensor_map, global_address)
    tensor_map._keeping([span])
