"""The launches that a `Batch` captured, kept so that their arguments can be changed."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import cu
from cu import _driver as driver
from cu._block import Block
from cu._explain import call
from cu._launch_signature import Signature
from cu._launch_target import Geometry, Target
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
        self._values = arguments.data[: signature.table]
        self._node: Any = None
        if geometry:
            stream = cu.Stream.from_handle(queue.value)
            (node,) = cu.stream_get_capture_info(stream).dependencies
            self._node = driver.CUgraphNode(node._value)
            self._shape = (
                target.function,
                *geometry.grid,
                *geometry.block,
                geometry.shared,
            )

    def update(self, executable: cu.GraphExec, values: Mapping[str, Any]) -> None:
        signature = self.signature
        if unknown := values.keys() - signature.parameters.keys():
            names = ", ".join(signature.parameters) or "none"
            raise TypeError(
                f"{signature.name}() has no parameter `{min(unknown)}`; it has {names}"
            )
        # A fresh block, so that a wrong argument changes nothing.
        block = signature.block()
        block.data[: signature.table] = self._values
        changed = [signature.parameters[name] for name in values]
        try:
            for span in signature.fill(
                block, zip(changed, values.values(), strict=True)
            ):
                if span.device not in (None, self._context.device):
                    _require_peer(span, self._context)
        except (TypeError, ValueError, OverflowError) as error:
            signature.blame(error)
            raise
        if self._node is None:
            return
        params = Block(_NODE_PARAMS.size)
        table = block.address + signature.table
        _NODE_PARAMS.pack_into(params.data, 0, *self._shape, table, 0, 0, 0)
        raw = executable._check(executable, "self")._graph_exec
        with self._context:
            node_params = driver.CUDA_KERNEL_NODE_PARAMS(_ptr=params.address)
            call("cuGraphExecKernelNodeSetParams", raw, self._node, node_params)
        self._values = block.data[: signature.table]
        for name, kind, offset in changed:
            referents = block.referents.items()
            inside = (r for at, r in referents if offset <= at < offset + kind.size)
            lives = [life for referent in inside for life in referent.lives]
            slot = (name, int(self._node))
            if lives or slot in (raw.life.kept or ()):
                raw.life.keep(slot, lives)
