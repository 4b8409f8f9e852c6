"""The device memory that holds the addresses of a list's arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import READ, WRITE
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import Need, Span, intent_of
from cu._core.lifetime.stream_state import StreamState
from cu._core.memo import remember
from cu._memory.copies.calls import run_on, run_to_end
from cu._memory.copies.transfers import DESTINATION
from cu._memory.pool import Pool

TableMemory: TypeAlias = tuple[int, Resource]
"""An address, and what keeps it."""

_LARGEST_KEPT = 8 << 10
"""In bytes."""


class AddressTable(Span):
    """The table that was made of a list."""

    __slots__ = ()


class SharedTable(AddressTable):
    """One that nothing writes, and that so serves all calls with the same addresses."""

    __slots__ = ("context", "data", "inner", "needs")

    def __init__(self, name: str, data: bytes, context: ContextState) -> None:
        address, holder = context.attached(ConstantTables).find(data)
        intent = intent_of(name, READ, False, True)
        super().__init__(intent, address, len(data), holder, context.device)
        self.context, self.data = context, data
        self.inner: dict[int, SharedTable] = {}
        """For a list of lists: their tables, by the offsets of their addresses."""
        self.needs: Sequence[Need] = ()
        """The memory that its entries point to."""


class OwnTable(AddressTable):
    """One for a single call, which may change its entries."""

    __slots__ = ("original",)

    def __init__(
        self, original: SharedTable, memory: TableMemory, device: int | None
    ) -> None:
        intent = intent_of(original.intent.name, WRITE, True, True)
        super().__init__(intent, memory[0], original.size, memory[1], device)
        self.original = original

    def fill(self, stream: StreamState) -> None:
        """Queues a copy of the original, inside a call that has both tables as spans."""
        stream.check(
            self._copier(), self.address, self.original.address, self.size, stream.value
        )

    def fill_in_order(self, stream: StreamState) -> None:
        """The same as a call by itself."""
        spans = [self.covering(self.start, self.end, DESTINATION), self.original]
        run_on(stream, spans, self._copier(), self.address, self.original.address)

    def _copier(self) -> Any:
        is_pinned = self.device is None
        return direct.cuMemcpyDtoHAsync if is_pinned else direct.cuMemcpyDtoDAsync


def lasting_table(shared: SharedTable, is_written: bool) -> AddressTable:
    """It is filled already, apart from any stream or capture."""
    if not is_written:
        return shared
    return OwnTable(shared, _upload(shared.data, shared.context), shared.device)


def table_on(
    stream: StreamState, shared: SharedTable, is_written: bool
) -> AddressTable:
    """It is for a call on `stream`, which must fill it."""
    # The pool can give blocks in a stream's order only if that stream stays.
    if not (is_written and stream.lasting):
        return lasting_table(shared, is_written)
    pool = stream.context.attached(Pool)
    free_list = pool.free_list(len(shared.data), stream)
    memory = free_list.take() or pool.allocate(free_list)
    return OwnTable(shared, (memory.block.address, memory), stream.context.device)


class ConstantTables:
    """The latest small tables of a context that nothing writes, by their contents."""

    def __init__(self, context: ContextState) -> None:
        self._context = context
        # Attached first, so that it is trimmed and closed after the tables.
        context.attached(Pool)
        self._tables: dict[bytes, TableMemory] = {}

    def find(self, data: bytes) -> TableMemory:
        if (table := self._tables.get(data)) is None:
            table = self.make(data)
            if len(data) <= _LARGEST_KEPT:
                remember(self._tables, data, table)
        return table

    def make(self, data: bytes) -> TableMemory:
        return _upload(data, self._context)

    def trim(self) -> bool:
        had_any = bool(self._tables)
        self.close()
        return had_any

    def close(self) -> None:
        self._tables.clear()


def _upload(data: bytes, context: ContextState) -> TableMemory:
    """A copy of `data`. This waits for no kernel."""
    pool = context.attached(Pool)
    # These blocks serve no `Buffer`, and the holder gives one back only when its kernels
    # are done. So a block never comes with work to wait for.
    free_list = pool.free_list(len(data), pool.stream)
    with relaxed():
        memory = free_list.take() or pool.allocate(free_list)
        span = Span(DESTINATION, memory.block.address, len(data), memory)
        run_to_end(span, context, direct.cuMemcpyHtoDAsync, span.address, data)
    return span.address, Resource(context, payload=memory)
