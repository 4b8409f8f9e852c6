"""A list of arrays for a pointer to pointers. Their addresses go into a table on the device.

A table is filled before the call's stream is chosen, and apart from any capture. So it
serves a launch, a graph, an update of a `Batch` and a variable alike.
"""

from __future__ import annotations

from typing import Any

from cu._core.abi.codecs import packer
from cu._core.arguments.marks import Marked
from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import NULL, Intent, Need, Span
from cu._core.memo import remember
from cu._core.order.stream_choice import context_of_spans
from cu._memory.copies.calls import run_to_end
from cu._memory.copies.transfers import DESTINATION
from cu._memory.pool import Pool

from .pointers import Pointee, TypedPointer

_LARGEST_KEPT = 8 << 10
"""In bytes."""


class _Table(Span):
    __slots__ = ("needs",)

    needs: list[Need]
    """The memory that its entries point to."""


class PointerList(TypedPointer):
    """It also takes an array of addresses, which are neither checked nor followed."""

    def __init__(
        self, spelling: str, pointee: Pointee, qualifiers: str, item: TypedPointer
    ) -> None:
        super().__init__(spelling, pointee, qualifiers)
        self.item = item
        """The codec of each array in a list."""

    def span(self, value: Any, intent: Intent) -> Span:
        is_marked = isinstance(value, Marked)
        items = value.array if is_marked else value
        if not isinstance(items, list | tuple):
            return super().span(value, intent)
        if not items:
            return NULL
        needs: list[Need] = []
        spans = []
        for number, item in enumerate(items):
            name = f"{intent.name}[{number}]"
            given = Marked(item, value.marks) if is_marked else item
            spans.append(span := self.item.span(given, self.item.shared_intent(name)))
            self.item.encode(given, span, name, needs)
        addresses = packer("Q", len(spans))(*[span.address for span in spans])
        context = context_of_spans(spans, intent.name)
        if self.writes:
            address, holder = _upload(addresses, context)
        else:
            address, holder = context.attached(_ConstantTables).find(addresses)
        intent = intent.marked(value.marks) if is_marked else intent
        table = _Table(intent, address, len(addresses), holder, context.device)
        table.needs = [*spans, *needs]
        return table

    def encode(self, value: Any, span: Span, name: str, needs: list[Need]) -> bytes:
        if isinstance(span, _Table):
            # A graph keeps the table, and that must not keep a library's arrays.
            needs += span.needs
            span.needs = []
        return super().encode(value, span, name, needs)


class _ConstantTables:
    """The latest small tables of a context that no kernel writes, by their contents."""

    def __init__(self, context: ContextState) -> None:
        self._context = context
        # Attached first, so that it is trimmed and closed after the tables.
        context.attached(Pool)
        self._tables: dict[bytes, tuple[int, Resource]] = {}

    def find(self, data: bytes) -> tuple[int, Resource]:
        if (table := self._tables.get(data)) is None:
            table = _upload(data, self._context)
            if len(data) <= _LARGEST_KEPT:
                remember(self._tables, data, table)
        return table

    def trim(self) -> bool:
        had_any = bool(self._tables)
        self.close()
        return had_any

    def close(self) -> None:
        self._tables.clear()


def _upload(data: bytes, context: ContextState) -> tuple[int, Resource]:
    """The address of a copy of `data`, and what keeps it. This waits for no kernel."""
    pool = context.attached(Pool)
    # These blocks serve no `Buffer`, and the holder gives one back only when its kernels
    # are done. So a block never comes with work to wait for.
    free_list = pool.free_list(len(data), pool.stream)
    with relaxed():
        memory = free_list.take() or pool.allocate(free_list)
        span = Span(DESTINATION, memory.block.address, len(data), memory)
        run_to_end(span, context, direct.cuMemcpyHtoDAsync, span.address, data)
    return span.address, Resource(context, payload=memory)
