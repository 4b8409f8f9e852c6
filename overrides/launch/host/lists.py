"""The tables of a host function's lists.

C++ cannot tell whether the CPU or the GPU will read one, so it lies in pinned memory.
"""

from __future__ import annotations

import ctypes

import cu
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.interrupts import RLock
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import StreamState

from ..parameters.list_tables import (
    AddressTable,
    ConstantTables,
    OwnTable,
    SharedTable,
    TableMemory,
)

_CHUNK = 64 << 10
_ALIGNMENT = 64


class _PinnedTables(ConstantTables):
    """Pinned memory is slow to allocate, so tables are cut from a chunk, one after another.

    A chunk is freed with the last of its tables.
    """

    def __init__(self, context: ContextState) -> None:
        super().__init__(context)
        self._lock = RLock()
        self._rest: tuple[Resource | None, int, int] = None, 0, 0
        """The latest chunk, and the range of it that is unused."""

    def make(self, data: bytes) -> TableMemory:
        size = len(data) + -len(data) % _ALIGNMENT
        with self._lock:
            chunk, start, end = self._rest
            if start + size > end:
                chunk, start, end = self._new_chunk(max(size, _CHUNK))
            self._rest = chunk, start + size, end
        ctypes.memmove(start, data, len(data))
        return start, Resource(self._context, payload=chunk)

    def _new_chunk(self, size: int) -> tuple[Resource, int, int]:
        flags = cu.HostAllocFlags.PORTABLE | cu.HostAllocFlags.DEVICEMAP
        with self._context, relaxed():
            memory = cu.mem_host_alloc(size, flags)
        return memory._resource, memory._value, memory._value + size

    def close(self) -> None:
        super().close()
        self._rest = None, 0, 0


def pinned_table(
    context: ContextState, shared: SharedTable, is_written: bool
) -> AddressTable:
    tables = context.attached(_PinnedTables)
    if is_written:
        return OwnTable(shared, tables.make(shared.data), None)
    address, holder = tables.find(shared.data)
    return AddressTable(shared.intent, address, shared.size, holder)


def restore_after_replays(table: OwnTable, stream: StreamState) -> None:
    """Ends a captured call. Each replay then begins with what the host code left in `table`."""
    data = ctypes.string_at(table.address, len(table.original.data))
    table.original = SharedTable(table.intent.name, data, stream.context)
    # The graph does not have the new original among its spans.
    holder = table.resource
    holder.payload = holder.payload, table.original
    table.fill(stream)
