"""The launches that a `Batch` captured, kept so that their arguments can be changed."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import cu
from cu import _driver as driver
from cu._block import Block
from cu._explain import call
from cu._kinds import Number
from cu._launch_signature import Signature
from cu._launch_target import Geometry, Target
from cu._life import Life
from cu._queue import Queue
from cu._uses import _require_peer

__all__: list[str] = []

recordings: dict[int, list[Record]] = {}
"""By the id of each capture that a `Batch` is making: its launches so far."""

_NODE_PARAMS = struct.Struct("<Q7I4x4Q")
"""`CUDA_KERNEL_NODE_PARAMS`, whose class would copy and check every argument."""


class Record:
    """One call of a launcher. If its grid was empty, it has no node."""

    def __init__(
        self,
        signature: Signature,
        target: Target,
        geometry: Geometry | None,
        arguments: Block,
        queue: Queue,
    ) -> None:
        self.signature, self._context = signature, queue.context
        self._arguments, self._node = arguments, None
        # The graph keeps what they point to, and a closed Batch must keep nothing.
        arguments.referents.clear()
        if geometry:
            stream = cu.Stream.from_handle(queue.value)
            (node,) = cu.stream_get_capture_info(stream).dependencies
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
                if (lives := self._store(name, value)) is not None:
                    needs[name] = lives
            if self._node is not None:
                self._apply(raw)
        except BaseException:
            block.data.raw = before
            raise
        for name, lives in needs.items():
            raw.life.keep((block.address, name), lives)

    def _store(self, name: str, value: Any) -> list[Life] | None:
        """Returns what the argument needs, unless it is a number."""
        signature, block = self.signature, self._arguments
        try:
            if name not in signature.parameters:
                names = ", ".join(signature.parameters) or "none"
                raise TypeError(f"there is no parameter `{name}`; it has {names}")
            parameter = signature.parameters[name]
            if isinstance(parameter.kind, Number):
                parameter.kind.store(block, parameter.offset, value, name)
                return None
            for span in signature.fill(block, [(parameter, value)]):
                if span.device not in (None, self._context.device):
                    _require_peer(span, self._context)
            return list(block.lives())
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
