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


@replaces("cuTensorMapEncodeTiled")
def tensor_map_encode_tiled(
    tensor_data_type: cu.TensorMapDataType,
    global_address: DeviceMemory,
    global_dim: cu.Ints,
    global_strides: cu.Ints,
    box_dim: cu.Ints,
    element_strides: cu.Ints,
    interleave: cu.TensorMapInterleave = cu.TensorMapInterleave.NONE,
    swizzle: cu.TensorMapSwizzle = cu.TensorMapSwizzle.NONE,
    l2_promotion: cu.TensorMapL2Promotion = cu.TensorMapL2Promotion.NONE,
    oob_fill: cu.TensorMapFloatOobFill = cu.TensorMapFloatOobFill.NONE,
) -> cu.TensorMap:
    """A map by which a kernel on sm_90 or later copies tiles of `global_address`.

    Each list has the innermost axis first, which is the reverse of NumPy's order.
    `global_dim` is the array's shape and `box_dim` a tile's, in elements.
    `global_strides` is in bytes, and leaves out the innermost axis. `element_strides` is
    the step along each axis: 1 takes every element.

    For a matrix `a`, these are `a.shape[::-1]`, `(columns, rows)`, `a.strides[:1]` and
    `(1, 1)`. The kernel takes the map as a `const __grid_constant__ CUtensorMap`.
    """
    tile = global_dim, global_strides, box_dim, element_strides
    options = interleave, swizzle, l2_promotion, oob_fill
    return generated.tensor_map_encode_tiled(
        tensor_data_type, global_address, *tile, *options
    )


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
