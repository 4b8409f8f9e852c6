"""A kernel's parameters, and the memory in which the driver finds their values."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cu._block import Block
from cu._kinds import Kind
from cu._launch_pointers import spans_in
from cu._launch_types import kind_for
from cu._spans import Span

__all__: list[str] = []

_SLOT = 8


class Parameter(NamedTuple):
    name: str
    kind: Kind
    offset: int


class Signature:
    """A block holds the values, and after them a table with a pointer to each.

    The driver is never given the values as one piece, since where it wants an
    over-aligned one varies between GPUs.
    """

    def __init__(self, name: str, ctypes: Mapping[str, Any]) -> None:
        self.name = name
        self.parameters: dict[str, Parameter] = {}
        end = 0
        for parameter, ctype in ctypes.items():
            kind = kind_for(ctype)
            offset = end + -end % kind.alignment
            self.parameters[parameter] = Parameter(parameter, kind, offset)
            end = offset + kind.size + -kind.size % _SLOT
        self.table = end
        kinds = [parameter.kind for parameter in self.parameters.values()]
        self._alignment = max((kind.alignment for kind in kinds), default=1)
        self._pointers = struct.Struct(f"{len(kinds)}Q")
        self._has_structs = any(isinstance(each, type) for each in ctypes.values())

    def block(self) -> Block:
        block = Block(self.table + self._pointers.size + _SLOT, self._alignment)
        block.data[self.table : -_SLOT] = self.table_for(block.address)
        return block

    def table_for(self, address: int) -> bytes:
        """The table, for values that begin at `address`."""
        return self._pointers.pack(
            *[address + p.offset for p in self.parameters.values()]
        )

    def fill(self, block: Block, values: Iterable[tuple[Parameter, Any]]) -> list[Span]:
        """Stores `values`, and returns the memory that they lead to."""
        for (name, kind, offset), value in values:
            kind.store(block, offset, value, name)
        return spans_in(block, afresh=self._has_structs)

    def blame(self, error: Exception) -> None:
        """Makes the message of a wrong argument name the kernel."""
        error.args = (f"{self.name}(): {error}",)
