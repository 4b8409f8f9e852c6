"""Kinds of C value: how each is checked, and stored in or loaded from memory.

One kind serves a struct's field, an array's element, an output and an attribute.
Enums, handles and structs stand for their own kinds; `kind_of` finds those.
"""

from __future__ import annotations

import ctypes
import enum
import os
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from operator import index
from typing import Any

from cu._block import Block, Referent


class Kind:
    size: int
    alignment = 1
    is_deep = False
    """Whether `validate` or `settle` has anything to do."""

    def _check(self, value: Any, name: str) -> Any:
        """Returns `value` as C takes it, or raises an error that names `name`."""
        return value

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        raise NotImplementedError

    def load(self, block: Block, offset: int) -> Any:
        raise NotImplementedError

    def store_all(
        self, block: Block, offset: int, items: tuple[Any, ...], name: str
    ) -> None:
        """Stores an array. A subclass may try that in one step, and come here to fail."""
        for number, item in enumerate(items):
            self.store(block, offset + number * self.size, item, f"{name}[{number}]")

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        return [self.load(block, offset + n * self.size) for n in range(length)]

    def validate(self, block: Block, offset: int, name: str) -> None:
        """Checks what depends on other fields, just before the driver reads it."""

    def settle(self, block: Block, offset: int) -> None:
        """Copies what the driver pointed it at, which may not last."""


class Number(Kind):
    def __init__(self, letter: str) -> None:
        self._layout = struct.Struct(letter)
        self.size = self._layout.size

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        self._layout.pack_into(block.data, offset, self._check(value, name))

    def load(self, block: Block, offset: int) -> Any:
        return self._layout.unpack_from(block.data, offset)[0]


class Integer(Number):
    def __init__(self, letter: str) -> None:
        super().__init__(letter)
        bits = 8 * self.size
        self._lowest = -(1 << bits - 1) if letter.islower() else 0
        self._highest = self._lowest + (1 << bits) - 1

    def store_all(
        self, block: Block, offset: int, items: tuple[Any, ...], name: str
    ) -> None:
        try:
            data = struct.pack(f"{len(items)}{self._layout.format}", *items)
        except (struct.error, TypeError):
            return super().store_all(block, offset, items, name)
        block.data[offset : offset + len(data)] = data

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        return struct.unpack_from(f"{length}{self._layout.format}", block.data, offset)

    def _check(self, value: Any, name: str) -> int:
        try:
            number = index(value)
        except TypeError:
            message = f"`{name}` must be an integer, not {type(value).__name__}"
            raise TypeError(message) from None
        if not self._lowest <= number <= self._highest:
            limits = f"{self._lowest} to {self._highest}"
            raise OverflowError(f"`{name}` must be from {limits}, but is {number}")
        return number


class Real(Number):
    def _check(self, value: Any, name: str) -> float:
        if value.__class__ not in REAL_CLASSES:
            _admit(value.__class__, name)
        try:
            self._layout.pack(value)
        except (struct.error, TypeError):
            message = f"`{name}` must be a number, not {type(value).__name__}"
            raise TypeError(message) from None
        except OverflowError:
            raise OverflowError(f"`{name}` is too large for a float: {value}") from None
        return float(value)


REAL_CLASSES: set[type] = {float, int}
"""Those that have been seen to be real numbers."""


def _admit(cls: type, name: str) -> None:
    """NumPy's complex numbers would turn into floats, with only a warning."""
    import numbers

    if issubclass(cls, numbers.Real):
        REAL_CLASSES.add(cls)
    elif issubclass(cls, numbers.Complex):
        raise TypeError(f"`{name}` must be a real number, not {cls.__name__}")


INT8, INT16, INT32, INT64 = map(Integer, "bhiq")
UINT8, UINT16, UINT32, UINT64 = map(Integer, "BHIQ")
ADDRESS = UINT64
FLOAT, DOUBLE = Real("=f"), Real("=d")


class Converted(Kind):
    """An integer that Python sees as an enum or a bool."""

    def __init__(self, cls: Any, storage: Integer = INT32) -> None:
        self._cls, self._storage = cls, storage
        self._convert = bool if cls is bool else cls._of.__getitem__
        self.size = storage.size

    def _check(self, value: Any, name: str) -> int:
        if self._cls is not bool:
            value = self._cls._check(value, name)
        return self._storage._check(value, name)

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        self._storage.store(block, offset, self._check(value, name), name)

    def load(self, block: Block, offset: int) -> Any:
        return self._convert(self._storage.load(block, offset))

    def store_all(
        self, block: Block, offset: int, items: tuple[Any, ...], name: str
    ) -> None:
        if set(map(type, items)) == {self._cls}:
            return self._storage.store_all(block, offset, items, name)
        return super().store_all(block, offset, items, name)

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        return list(map(self._convert, self._storage.load_all(block, offset, length)))


class Text(Kind):
    """`const char *`."""

    size = 8

    def _check(self, value: Any, name: str) -> bytes:
        if not isinstance(value, str | bytes | os.PathLike):
            raise TypeError(f"`{name}` must be a str, not {type(value).__name__}")
        encoded = os.fsencode(value)
        if b"\0" in encoded:
            raise ValueError(f"`{name}` must not hold a NUL character")
        return encoded

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        text = ctypes.create_string_buffer(self._check(value, name))
        point(block, offset, Referent(ctypes.addressof(text), text))

    def load(self, block: Block, offset: int) -> str:
        address = ADDRESS.load(block, offset)
        return os.fsdecode(ctypes.string_at(address)) if address else ""


TEXT = Text()


class Characters(Kind):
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


class Bytes(Kind):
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


class Repeated(Kind):
    """`element[length]`, as a tuple."""

    def __init__(self, element: Any, length: int) -> None:
        self.element = kind_of(element)
        self.length = length
        self.size = self.element.size * length
        self.alignment = self.element.alignment
        self.is_deep = self.element.is_deep

    def offsets(self, start: int) -> range:
        return range(start, start + self.size, self.element.size)

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        items = sequence(value, name)
        if len(items) != self.length:
            raise ValueError(
                f"`{name}` must have {self.length} items, not {len(items)}"
            )
        self.element.store_all(block, offset, items, name)

    def load(self, block: Block, offset: int) -> Any:
        return tuple(self.element.load_all(block, offset, self.length))

    def validate(self, block: Block, offset: int, name: str) -> None:
        for number, at in enumerate(self.offsets(offset) if self.is_deep else ()):
            self.element.validate(block, at, f"{name}[{number}]")

    def settle(self, block: Block, offset: int) -> None:
        for at in self.offsets(offset) if self.is_deep else ():
            self.element.settle(block, at)


class Ordinals(Repeated):
    """Room for every device, of which the driver marks the unused as invalid."""

    _INVALID = -2

    def __init__(self) -> None:
        super().__init__(INT32, 128)

    def load(self, block: Block, offset: int) -> Any:
        return [each for each in super().load(block, offset) if each != self._INVALID]


class HandleKind(Kind):
    """A handle, or None for the null one."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls
        self.size = cls._storage.size
        # A graph inside another can be destroyed while a struct still names it.
        self.is_deep = cls._is_copied

    def validate(self, block: Block, offset: int, name: str) -> None:
        referent = block.referent(offset, self._cls._storage.load(block, offset))
        if referent and referent.value._is_destroyed:
            raise ValueError(f"`{name}`: the {self._cls.__name__} has been destroyed")

    def settle(self, block: Block, offset: int) -> None:
        handle = self.load(block, offset)
        if handle is not None and not handle.closed:
            self.store(block, offset, handle, "")

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if value is None:
            block.referents.pop(offset, None)
            self._cls._storage.store(block, offset, 0, name)
        else:
            life = self._cls._check(value, name)._life
            self._cls._storage.store(block, offset, value._value, name)
            block.referents[offset] = Referent(value._value, value, (life,))

    def load(self, block: Block, offset: int) -> Any:
        number = self._cls._storage.load(block, offset)
        if referent := block.referent(offset, number):
            # In a union, another kind of handle may have been stored here.
            return referent.value if isinstance(referent.value, self._cls) else None
        return self._cls._lend_if_any(number, block.source)

    def store_all(
        self, block: Block, offset: int, items: tuple[Any, ...], name: str
    ) -> None:
        try:
            lives = {getattr(item, self._cls._attribute).life for item in items}
        except AttributeError:
            return super().store_all(block, offset, items, name)
        self._cls._storage.store_all(
            block, offset, [item._value for item in items], name
        )
        # One entry keeps them all. It matches no number, so each is lent anew if read.
        block.referents[offset] = Referent(-1, None, tuple(lives))

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        if block.referents:
            return super().load_all(block, offset, length)
        values = self._cls._storage.load_all(block, offset, length)
        handles: list[Any] = self._cls._lend_all(values, block.source)
        return handles


def kind_of(thing: Any) -> Kind:
    """The kind that `thing`, a kind or a class, stands for."""
    return thing if isinstance(thing, Kind) else _kind_of_class(thing)


@cache
def _kind_of_class(cls: Any) -> Kind:
    if issubclass(cls, enum.Enum | bool):
        return Converted(cls)
    kind: Kind = cls._kind() if hasattr(cls, "_kind") else HandleKind(cls)
    return kind


def point(block: Block, offset: int, referent: Referent) -> None:
    """Stores a pointer, and keeps what it points at."""
    ADDRESS.store(block, offset, referent.number, "")
    block.referents[offset] = referent


def sequence(value: Any, name: str) -> tuple[Any, ...]:
    is_plain = value.__class__ is list or value.__class__ is tuple
    if not is_plain and (
        isinstance(value, str | bytes) or not isinstance(value, Iterable)
    ):
        raise TypeError(f"`{name}` must be a sequence, not {type(value).__name__}")
    return tuple(value)
