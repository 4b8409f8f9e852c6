"""The launches that a `Batch` captured, kept so that their arguments can be changed."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import cu
from cu import _header as header
from cu._api.stream import stream_get_capture_info
from cu._core.abi.block import Block
from cu._core.abi.codecs import Number
from cu._core.arguments.accesses import require_peer
from cu._core.driver import bindings as driver
from cu._core.driver.explain import call
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import StreamState

from .signature import Signature
from .target import Geometry, Target

recordings: dict[int, list[CapturedLaunch]] = {}
"""By the id of each capture that a `Batch` is making: its launches so far."""

_NODE_PARAMS = struct.Struct(header.LAYOUTS["CUDA_KERNEL_NODE_PARAMS"])
"""`CUDA_KERNEL_NODE_PARAMS`, whose class would copy and check every argument."""


class CapturedLaunch:
    """One call of a launcher. If its grid was empty, it has no node."""

    def __init__(
        self,
        signature: Signature,
        target: Target,
        geometry: Geometry | None,
        arguments: Block,
        state: StreamState,
    ) -> None:
        self.signature, self._context = signature, state.context
        self._arguments, self._node = arguments, None
        # The graph keeps what they point to, and a closed Batch must keep nothing.
        arguments.referents.clear()
        if geometry:
            stream = cu.Stream.from_handle(state.value)
            (node,) = stream_get_capture_info(stream).dependencies
            self._node = driver.CUgraphNode(node._value)
            self._params = Block(_NODE_PARAMS.size)
            shape = (*geometry.grid, *geometry.block, geometry.shared)
            table = arguments.address + signature.table
            fields = (target.function, *shape, table, 0, 0, 0)
            _NODE_PARAMS.pack_into(self._params.data, 0, *fields)
            self._raw_params = driver.CUDA_KERNEL_NODE_PARAMS(_ptr=self._params.address)

    def update(self, executable: cu.GraphExec, values: Mapping[str, Any]) -> None:
        """Sets all of `values`, or none."""
        block, raw = self._arguments, executable._check(executable, "self")._graph_exec
        before, needs = block.data.raw, {}
        try:
            for name, value in values.items():
                if (resources := self._store(name, value)) is not None:
                    needs[name] = resources
            if self._node is not None:
                self._apply(raw)
        except BaseException:
            block.data.raw = before
            raise
        for name, resources in needs.items():
            raw.resource.keep((block.address, name), resources)

    def _store(self, name: str, value: Any) -> list[Resource] | None:
        """Returns what the argument needs, unless it is a number."""
        signature, block = self.signature, self._arguments
        try:
            if name not in signature.parameters:
                names = ", ".join(signature.parameters) or "none"
                raise TypeError(f"there is no parameter `{name}`; it has {names}")
            parameter = signature.parameters[name]
            if isinstance(parameter.codec, Number):
                parameter.codec.store(block, parameter.offset, value, name)
                return None
            for span in signature.fill(block, [(parameter, value)]):
                if span.device not in (None, self._context.device):
                    require_peer(span, self._context)
            return list(block.resources())
        except (TypeError, ValueError, OverflowError) as error:
            signature.blame(error)
            raise
        finally:
            block.referents.clear()

    def _apply(self, executable: Any) -> None:
        if driver.cuCtxGetCurrent()[1] != self._context.raw:
            with self._context:
                return self._apply(executable)
        call("cuGraphExecKernelNodeSetParams", executable, self._node, self._raw_params)
