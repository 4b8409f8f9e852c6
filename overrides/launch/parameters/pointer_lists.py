"""A list of arrays for a pointer to pointers. Their addresses go into a table.

A list is checked before the call's stream is chosen, and gives a table on the device that
calls share. A call that needs another one, as to write to it, then *places* the table.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from cu._core.abi.block import Block, read_address
from cu._core.abi.codecs import Codec, Repeated, packer
from cu._core.arguments.marks import Marked
from cu._core.lifetime.span import NULL, Intent, Need, Span
from cu._core.order.stream_choice import context_of_spans

from .list_tables import AddressTable, OwnTable, SharedTable, lasting_table
from .pointers import ArrayCodec, Pointee, TypedPointer, fields_of

Placer: TypeAlias = Callable[[SharedTable, bool], AddressTable]
"""Gives the table to use in place of a shared one, given whether it may be written."""
ListSlot: TypeAlias = tuple[int, "PointerList"]
"""A pointer to pointers among packed values, with its offset."""


class PointerList(TypedPointer):
    """It also takes an array of addresses, which are neither checked nor followed."""

    def __init__(
        self, spelling: str, pointee: Pointee, qualifiers: str, item: TypedPointer
    ) -> None:
        super().__init__(spelling, pointee, qualifiers)
        self.item = item
        """The codec of each array in a list."""
        self.writes_tables: bool = self.writes or getattr(item, "writes_tables", False)
        """Whether a kernel may change the table, or that of a list in the list."""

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
        table = SharedTable(intent.name, addresses, context)
        table.needs = [*spans, *needs]
        if isinstance(self.item, PointerList):
            table.inner = {
                self.size * n: s for n, s in enumerate(spans) if type(s) is SharedTable
            }
        return table

    def encode(self, value: Any, span: Span, name: str, needs: list[Need]) -> bytes:
        if type(span) is SharedTable:
            # A graph keeps the table, and that must not keep a library's arrays.
            needs += span.needs
            span.needs = ()
        return super().encode(value, span, name, needs)

    def store_for_call(self, block: Block, offset: int, value: Any, name: str) -> None:
        super().store(block, offset, value, name)

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        """No call places a table that is reached through a variable or other memory."""
        self.store_for_call(block, offset, value, name)
        referent = block.referents[offset]
        if self.writes_tables and type(shared := referent.value.span) is SharedTable:
            tables: list[AddressTable] = []
            address = self.place(shared, lasting_table, tables)
            block.data[offset : offset + self.size] = _packed(address)
            block.referents[offset] = referent._replace(
                number=address, resources=(*referent.resources, *tables)
            )

    def place(
        self, shared: SharedTable, placer: Placer, tables: list[AddressTable]
    ) -> int:
        """The address that replaces that of `shared`. Adds each new table to `tables`."""
        if shared.inner and isinstance(self.item, PointerList):
            data = bytearray(shared.data)
            for offset, inner in shared.inner.items():
                address = self.item.place(inner, placer, tables)
                data[offset : offset + self.size] = _packed(address)
            shared = SharedTable(shared.intent.name, bytes(data), shared.context)
            tables.append(shared)
        if (table := placer(shared, self.writes)) is not shared:
            tables.append(table)
        return table.address


def lists_in(codec: Codec, offset: int = 0) -> list[ListSlot]:
    """Where a value of `codec` at `offset` can take a list."""
    if isinstance(codec, ArrayCodec):
        return [(offset, codec)] if isinstance(codec, PointerList) else []
    if isinstance(codec, Repeated):
        return [
            (start + number * codec.element.size, each)
            for start, each in lists_in(codec.element, offset)
            for number in range(codec.length)
        ]
    return [s for f in fields_of(codec) for s in lists_in(f.codec, offset + f.offset)]


def place_tables(
    slots: Iterable[ListSlot], arguments: bytes, spans: list[Span], placer: Placer
) -> tuple[bytes, list[OwnTable]]:
    """The packed `arguments` with the tables of `placer`, and those that may be written.

    The new tables are added to `spans`.
    """
    shared = {span.address: span for span in spans if type(span) is SharedTable}
    tables: list[AddressTable] = []
    for offset, codec in slots:
        if table := shared.get(read_address(arguments, offset)[0]):
            address = _packed(codec.place(table, placer, tables))
            arguments = arguments[:offset] + address + arguments[offset + codec.size :]
    spans += tables
    return arguments, [table for table in tables if type(table) is OwnTable]


def _packed(address: int) -> bytes:
    return address.to_bytes(8, "little")
