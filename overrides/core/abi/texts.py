"""The codecs of strings and byte arrays."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import TYPE_CHECKING, Any

from .block import Block, Referent, array_type
from .codecs import ADDRESS, Codec, point

if TYPE_CHECKING:
    from ..lifetime.resource import Resource


class TextCodec(Codec):
    """`const char *`."""

    size = 8

    def _check(self, value: Any, name: str) -> bytes:
        if value.__class__ is str:
            encoded = value.encode(_ENCODING, _ENCODING_ERRORS)
        elif isinstance(value, str | bytes | os.PathLike):
            encoded = os.fsencode(value)
        else:
            raise TypeError(f"`{name}` must be a str, not {type(value).__name__}")
        if 0 in encoded:
            raise ValueError(f"`{name}` must not hold a NUL character")
        return encoded

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        text = ctypes.create_string_buffer(self._check(value, name))
        point(block, offset, Referent(ctypes.addressof(text), text))

    def load(self, block: Block, offset: int) -> str:
        address = ADDRESS.load(block, offset)
        return os.fsdecode(ctypes.string_at(address)) if address else ""


TEXT = TextCodec()
_ENCODING, _ENCODING_ERRORS = sys.getfilesystemencoding(), "surrogateescape"


def characters(size: int) -> Any:
    """A buffer for the driver to write a string to."""
    return array_type(ctypes.c_char, size)()


def text_in(memory: Any) -> str:
    text: str = memory.value.decode(_ENCODING, _ENCODING_ERRORS)
    return text


class Characters(Codec):
    """`char[size]`, holding a text that ends in NUL."""

    def __init__(self, size: int) -> None:
        self.size = size

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        text = TEXT._check(value, name)
        if len(text) >= self.size:
            raise ValueError(f"`{name}` must be shorter than {self.size} bytes")
        block.data[offset : offset + self.size] = text.ljust(self.size, b"\0")

    def load(self, block: Block, offset: int) -> str:
        return os.fsdecode(block.data[offset : offset + self.size].partition(b"\0")[0])

    def read(self, cell: Any, source: Resource | None = None) -> str:
        return text_in(cell[0])


class Bytes(Codec):
    """`char[size]`, holding anything."""

    def __init__(self, size: int) -> None:
        self.size = size

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        data = bytes(memoryview(value))
        if len(data) != self.size:
            raise ValueError(f"`{name}` must be {self.size} bytes, not {len(data)}")
        block.data[offset : offset + self.size] = data

    def load(self, block: Block, offset: int) -> Any:
        return block.data[offset : offset + self.size]
