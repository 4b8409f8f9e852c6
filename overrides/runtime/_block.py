"""C memory that Python owns, with the objects that its pointers refer to."""

from __future__ import annotations

from collections.abc import Iterator
from ctypes import addressof, c_char
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from cu._life import Life

_NATURAL_ALIGNMENT = 8


@lru_cache(maxsize=512)
def _array_type(size: int) -> Any:
    return c_char * size


class Referent(NamedTuple):
    """What a pointer or handle that was stored in a block stands for."""

    number: int
    value: Any
    lives: tuple[Life, ...] = ()
    block: Block | None = None


class Block:
    """Zeroed bytes, which ctypes passes by address."""

    source: Life | None = None
    """What keeps alive the handles that the driver wrote here."""

    def __init__(self, size: int, alignment: int = 1) -> None:
        if alignment <= _NATURAL_ALIGNMENT:
            data = _array_type(size)()
        else:
            roomy = _array_type(size + alignment)()
            data = _array_type(size).from_buffer(roomy, -addressof(roomy) % alignment)
        self.data: Any = data
        self._as_parameter_ = data
        self.address = addressof(data)
        self.referents: dict[int, Referent] = {}

    def referent(self, offset: int, number: int) -> Referent | None:
        """What was stored at `offset`, unless it has since been overwritten."""
        referent = self.referents.get(offset)
        return referent if referent and referent.number == number else None

    def copy(self, offset: int, other: Block, start: int, size: int) -> None:
        """Copies `size` bytes from `start` in `other`, with what they refer to."""
        moved = {
            at - start + offset: referent
            for at, referent in other.referents.items()
            if start <= at < start + size
        }
        for at in [at for at in self.referents if offset <= at < offset + size]:
            del self.referents[at]
        self.data[offset : offset + size] = other.data[start : start + size]
        self.referents.update(moved)
        if other.source is not None:
            # Under a key that no offset has, so that it is never overwritten.
            self.referents[-id(other.source)] = Referent(0, None, (other.source,))
            self.source = self.source or other.source

    def lives(self) -> Iterator[Life]:
        if self.source is not None:
            yield self.source
        for referent in self.referents.values():
            yield from referent.lives
            if referent.block is not None:
                yield from referent.block.lives()
