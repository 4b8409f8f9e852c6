"""A kernel's parameters, and the memory in which the driver finds their values."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from cu._core.abi.block import Block
from cu._core.abi.codecs import Codec
from cu._core.arguments.spans import Span

from .parameter_types import codec_for
from .pointers import spans_in

_SLOT = 8


class KernelParameter(NamedTuple):
    name: str
    codec: Codec
    offset: int


class Signature:
    """A block holds the values, and after them a table with a pointer to each.

    The driver is never given the values as one piece, since where it wants an
    over-aligned one varies between GPUs.
    """

    def __init__(self, name: str, ctypes: Mapping[str, Any]) -> None:
        self.name = name
        self.parameters: dict[str, KernelParameter] = {}
        end = 0
        for parameter, ctype in ctypes.items():
            codec = codec_for(ctype)
            offset = end + -end % codec.alignment
            self.parameters[parameter] = KernelParameter(parameter, codec, offset)
            end = offset + codec.size + -codec.size % _SLOT
        self.table = end
        codecs = [parameter.codec for parameter in self.parameters.values()]
        self._alignment = max((codec.alignment for codec in codecs), default=1)
        self._pointers = struct.Struct(f"{len(codecs)}Q")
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

    def fill(
        self, block: Block, values: Iterable[tuple[KernelParameter, Any]]
    ) -> list[Span]:
        """Stores `values`, and returns the memory that they lead to."""
        for (name, codec, offset), value in values:
            codec.store(block, offset, value, name)
        return spans_in(block, afresh=self._has_structs)

    def blame(self, error: Exception) -> None:
        """Makes the message of a wrong argument name the kernel."""
        error.args = (f"{self.name}(): {error}",)
