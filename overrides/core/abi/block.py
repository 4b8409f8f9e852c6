"""C memory that Python owns, with the objects that its pointers refer to."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from ctypes import addressof, c_char, sizeof
from functools import lru_cache, partial
from operator import mul
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ..lifetime.resource import Resource
    from ..lifetime.span import Need

NATURAL_ALIGNMENT = 8
C_TYPES: dict[str, Any] = {
    "b": ctypes.c_int8,
    "B": ctypes.c_uint8,
    "h": ctypes.c_int16,
    "H": ctypes.c_uint16,
    "i": ctypes.c_int32,
    "I": ctypes.c_uint32,
    "q": ctypes.c_int64,
    "Q": ctypes.c_uint64,
    "l": ctypes.c_int64,
    "L": ctypes.c_uint64,
    "f": ctypes.c_float,
    "d": ctypes.c_double,
}
"""The ctypes type for each format letter of the `struct` module."""

array_type: Callable[[Any, int], Any] = lru_cache(maxsize=512)(mul)
"""The type of a ctypes array. Cached, since ctypes drops array types that are not in use."""

read_address = struct.Struct("Q").unpack_from

new_tuple = tuple.__new__
"""Makes a named tuple without the Python frame of its own `__new__`."""


def allocator(ctype: Any, alignment: int) -> Callable[..., Any]:
    """A function that makes a zeroed `ctype` at a multiple of `alignment`."""
    is_natural = alignment <= NATURAL_ALIGNMENT
    return ctype if is_natural else partial(_aligned, ctype, alignment)


def _aligned(ctype: Any, alignment: int) -> Any:
    roomy = array_type(c_char, sizeof(ctype) + alignment)()
    return ctype.from_buffer(roomy, -addressof(roomy) % alignment)


class Referent(NamedTuple):
    """The Python object behind a pointer or handle in a block, and what it keeps alive."""

    number: int
    value: Any
    resources: tuple[Need, ...] = ()
    block: Block | None = None


class Block:
    """Zeroed bytes, which ctypes passes by address."""

    source: Resource | None = None
    """The resource that keeps alive the handles that the driver wrote here."""

    def __init__(self, size: int, alignment: int = 1) -> None:
        self.data: Any = allocator(array_type(c_char, size), alignment)()
        self.referents: dict[int, Referent] = {}

    @property
    def address(self) -> int:
        return addressof(self.data)

    @property
    def _as_parameter_(self) -> Any:
        return self.data

    def referent(self, offset: int, number: int) -> Referent | None:
        """The referent at `offset`, if the bytes there, `number`, still refer to it."""
        referent = self.referents.get(offset)
        return referent if referent and referent.number == number else None

    def pointee(self, offset: int) -> Any:
        """The Python object behind the pointer at `offset`, or None."""
        referent = self.referents.get(offset)
        if referent and referent.number == read_address(self.data, offset)[0]:
            return referent.value
        return None

    def copy(self, offset: int, other: Block, start: int, size: int) -> None:
        """Copies `size` bytes from `start` in `other`, with what they refer to."""
        referents, theirs = self.referents, other.referents
        # `other` may be this block, and old referents must stay alive until their bytes
        # are overwritten.
        moved = list(theirs.items()) if theirs else ()
        gone = list(referents.items()) if referents else ()
        self.data[offset : offset + size] = other.data[start : start + size]
        for at, _ in gone:
            if offset <= at < offset + size:
                del referents[at]
        for at, referent in moved:
            if start <= at < start + size:
                referents[at - start + offset] = referent
        if other.source is not None:
            # A negative key is no offset, so this entry is never overwritten.
            referents[-id(other.source)] = Referent(0, None, (other.source,))
            self.source = self.source or other.source

    def resources(self) -> list[Need]:
        found: list[Need] = [] if self.source is None else [self.source]
        for referent in self.referents.values():
            found += referent.resources
            if referent.block is not None:
                found += referent.block.resources()
        return found
