"""Reads the symbols and data of an object file or a shared library.

The tables are unpacked here, since pyelftools takes as long for the CUDA runtime's
thousands of entries as gcc takes to link them.
"""

import io
import struct
from functools import cached_property
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

_SYMBOL, _RELOCATION = struct.Struct("<IBBHQQ"), struct.Struct("<QQq")
_STT_OBJECT, _STT_FUNC, _STT_TLS = 1, 2, 6
_WRITABLE = (".data", ".bss", ".tdata", ".tbss")


class Symbol(NamedTuple):
    address: int
    is_function: bool


class Binary:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.file: Any = ELFFile(io.BytesIO(data))

    @cached_property
    def symbols(self) -> list[tuple[str, Symbol]]:
        """Those that it defines. Static ones of several files may share a name."""
        return [
            (name, Symbol(address, kind == _STT_FUNC))
            for name, kind, section, address in self._table
            if section
        ]

    @cached_property
    def names(self) -> set[str]:
        """Of all that it defines or refers to."""
        return {name for name, *_ in self._table}

    @cached_property
    def variables(self) -> set[str]:
        """The symbols of a library's data that can be written."""
        writable = set(map(self.file.get_section_index, _WRITABLE))
        return {
            name
            for name, kind, section, _ in self._table
            if kind in (_STT_OBJECT, _STT_TLS) and section in writable
        }

    @cached_property
    def _table(self) -> list[tuple[str, int, int, int]]:
        names, entries = self.section(".strtab"), self.section(".symtab")
        return [
            (
                names[at : names.index(0, at)].decode(errors="surrogateescape"),
                info & 0xF,
                section,
                address,
            )
            for at, info, _, section, address, _ in _SYMBOL.iter_unpack(entries)
        ]

    @cached_property
    def pointers(self) -> dict[int, int]:
        """Where each pointer in its data leads, or 0 if to another library."""
        entries = _RELOCATION.iter_unpack(self.section(".rela.dyn"))
        return {address: target for address, _, target in entries}

    @cached_property
    def needed(self) -> list[str]:
        """The file names of the libraries that it needs."""
        dynamic = self.file.get_section_by_name(".dynamic")
        return [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]

    def section(self, name: str) -> bytes:
        return bytes(self.file.get_section_by_name(name).data())

    def read(self, address: int, size: int) -> bytes:
        offset = next(self.file.address_offsets(address, size))
        return self._data[offset : offset + size]
