"""Codecs: how a value of each C type is checked, stored in memory and loaded from it.

One codec serves struct fields, array elements, outputs and attributes. An enum, handle
or struct class may be given in place of its codec, which `CODECS` looks up.

`store` and `load` work within a `Block`, as for a field. The methods from `cell` to
`pack` make and read the memory behind an argument. By default they use a `Block` too;
the common codecs have faster versions.
"""

from __future__ import annotations

import ctypes
import enum
import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from operator import countOf, index
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cu import _header as header

from ..type_names import type_name
from .block import (
    C_TYPES,
    Block,
    Referent,
    allocator,
    array_type,
)
from .masks import is_masked, refuse_masked

if TYPE_CHECKING:
    from ..lifetime.resource import Resource
    from ..lifetime.span import Need

    _Number = TypeVar("_Number")

    class _Cell(ctypes.Array[Any], Generic[_Number]):
        """A ctypes array, with the type of its items."""

        def __getitem__(self, index: int) -> _Number: ...  # type: ignore[override]


SPARE_BYTES = 128
"""Padding after a value, since the driver may access the whole union that it belongs to."""
NO_ITEMS = bytes(16)
"""An empty array that is not null."""


class Codec:
    size: int
    alignment = 1
    is_deep = False
    """Whether `validate` or `settle` has anything to do."""
    ctype: Any = None
    """The ctypes number type that holds the value, if any. A codec that sets this must
    override `read` and `read_all`."""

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
        """Stores an array item by item. Faster versions call this to name a bad item."""
        for number, item in enumerate(items):
            self.store(block, offset + number * self.size, item, f"{name}[{number}]")

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        return [self.load(block, offset + n * self.size) for n in range(length)]

    def validate(self, block: Block, offset: int, name: str) -> None:
        """Checks what depends on other fields, just before the driver reads it."""

    def settle(self, block: Block, offset: int) -> None:
        """Copies any data that the driver made the value point to, since it may not last."""

    @cached_property
    def cell(self) -> Callable[..., Any]:
        """A function that allocates memory for the driver to write one value to."""
        return allocator(self._array_type(2 + SPARE_BYTES // self.size), self.alignment)

    def cells(self, length: int) -> Any:
        """A ctypes array for the driver to write `length` values to."""
        if self.ctype:
            return array_type(self.ctype, length)()
        return allocator(self._array_type(length), self.alignment)()

    def _array_type(self, length: int) -> Any:
        return array_type(self.ctype or array_type(ctypes.c_char, self.size), length)

    def read(self, cell: Any, source: Resource | None = None) -> Any:
        """The value that the driver wrote. `source` keeps any handles in it alive."""
        return self._read_bytes(cell[0].raw, source)

    def read_all(
        self, cells: Any, count: int, source: Resource | None = None
    ) -> list[Any]:
        """The first `count` values that the driver wrote."""
        return [self._read_bytes(cell.raw, source) for cell in cells[:count]]

    def _read_bytes(self, data: bytes, source: Resource | None) -> Any:
        block = Block(self.size, self.alignment)
        block.data.raw, block.source = data, source
        self.settle(block, 0)
        return self.load(block, 0)

    def read_at(
        self, address: int, count: int, source: Resource | None = None
    ) -> list[Any]:
        """A copy of the driver's array at `address`, or zeros if that is null."""
        make = self._array_type(count)
        cells = make.from_address(address) if address else make()
        return self.read_all(cells, count, source)

    def holding(
        self, value: Any, name: str, resources: list[Need] | None = None
    ) -> Any:
        """Memory that holds `value`. The resources it refers to are added to `resources`."""
        block = Block(self.size + SPARE_BYTES, self.alignment)
        self.store(block, 0, value, name)
        if self.is_deep:
            self.validate(block, 0, name)
        if resources is not None:
            resources += block.resources()
        return block

    def pack(
        self,
        values: Any,
        name: str,
        length: int | None = None,
        resources: list[Need] | None = None,
    ) -> tuple[Any, Sequence[Any]]:
        """Returns a C array of `values`, or None if there are none, and the items.

        The items keep alive the resources that the array refers to. Those are also
        added to `resources`.
        """
        items = tuple(values) if values.__class__ is list else sequence(values, name)
        if length is not None and len(items) != length:
            raise _wrong_length(name, length, len(items))
        if not items:
            return None, items
        try:
            return self._pack(items, name, resources)
        except (AttributeError, OverflowError, TypeError, ValueError, struct.error):
            pass
        # The general path accepts the rarer inputs, and names the item that is wrong.
        return Codec._pack(self, items, name, resources)

    def _pack(
        self, items: tuple[Any, ...], name: str, resources: list[Need] | None
    ) -> tuple[Any, Sequence[Any]]:
        return Repeated(self, len(items)).holding(items, name, resources), items


class _Scalar(Codec):
    """A codec whose `_check` returns the number to store in its `ctype`."""

    def holding(
        self, value: Any, name: str, resources: list[Need] | None = None
    ) -> Any:
        cell = self.cell()
        cell[0] = self._check(value, name)
        return cell


class Number(_Scalar):
    def __init__(self, letter: str) -> None:
        self.letter, self._layout = letter, struct.Struct(letter)
        self.size, self.ctype = self._layout.size, C_TYPES.get(letter.lstrip("="))

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        self._layout.pack_into(block.data, offset, self._check(value, name))

    def load(self, block: Block, offset: int) -> Any:
        return self._layout.unpack_from(block.data, offset)[0]

    def read(self, cell: Any, source: Resource | None = None) -> Any:
        return cell[0]

    def read_all(
        self, cells: Any, count: int, source: Resource | None = None
    ) -> list[Any]:
        numbers: list[Any] = cells[:count]
        return numbers

    def _pack(
        self, items: tuple[Any, ...], name: str, resources: list[Need] | None
    ) -> tuple[Any, Sequence[Any]]:
        numbers = [self._check(item, name) for item in items]
        return b"".join(map(self._layout.pack, numbers)), numbers


class Integer(Number):
    cell: Callable[..., _Cell[int]]  # pyright: ignore

    def __init__(self, letter: str) -> None:
        super().__init__(letter)
        bits = 8 * self.size
        self._lowest = -(1 << bits - 1) if letter.islower() else 0
        self._highest = self._lowest + (1 << bits) - 1

    def store_all(
        self, block: Block, offset: int, items: tuple[Any, ...], name: str
    ) -> None:
        try:
            data = packer(self.letter, len(items))(*items)
        except (struct.error, TypeError):
            return super().store_all(block, offset, items, name)
        block.data[offset : offset + len(data)] = data

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        return struct.unpack_from(f"{length}{self.letter}", block.data, offset)

    def _pack(
        self, items: Sequence[Any], name: str, resources: list[Need] | None
    ) -> tuple[Any, Sequence[Any]]:
        numbers = array(self.letter, items)
        return numbers.tobytes(), numbers

    def _check(self, value: Any, name: str) -> int:
        try:
            number = index(value)
        except TypeError:
            message = f"`{name}` must be an integer, not {type_name(value)}"
            raise TypeError(message) from None
        if not self._lowest <= number <= self._highest:
            limits = f"{self._lowest} to {self._highest}"
            raise OverflowError(f"`{name}` must be from {limits}, but is {number}")
        return number


class Real(Number):
    cell: Callable[..., _Cell[float]]  # pyright: ignore

    def _check(self, value: Any, name: str) -> float:
        if value.__class__ not in REAL_CLASSES:
            _require_real(value.__class__, name)
        try:
            # For an int too large for a double, `struct` reports a wrong type, not an
            # overflow.
            self._layout.pack(float(value) if type(value) is int else value)
        except (struct.error, TypeError):
            message = f"`{name}` must be a number, not {type(value).__name__}"
            raise TypeError(message) from None
        except OverflowError:
            raise OverflowError(f"`{name}` is too large for a float") from None
        return float(value)


REAL_CLASSES: set[type] = {float, int}
"""The classes that are known so far to be real numbers."""


def _require_real(cls: type, name: str) -> None:
    """Remembers a real class. NumPy would drop an imaginary part or a mask, so those fail."""
    import numbers

    if issubclass(cls, numbers.Real):
        REAL_CLASSES.add(cls)
    elif issubclass(cls, numbers.Complex):
        raise TypeError(f"`{name}` must be a real number, not {cls.__name__}")
    elif is_masked(cls):
        refuse_masked(name)


# A `long` has 64 bits wherever the driver runs, and is packed in half the time of "q".
INT8, INT16, INT32, INT64 = map(Integer, "bhil")
UINT8, UINT16, UINT32, UINT64 = map(Integer, "BHIL")
ADDRESS = UINT64
FLOAT, DOUBLE = Real("=f"), Real("=d")


class Converted(_Scalar):
    """An integer that Python sees as an enum or a bool."""

    def __init__(self, cls: Any, storage: Integer = INT32) -> None:
        self._cls, self._storage = cls, storage
        self._convert = bool if cls is bool else cls._of.__getitem__
        self.size, self.ctype = storage.size, storage.ctype

    def _check(self, value: Any, name: str) -> int:
        if value.__class__ is not self._cls and self._cls is not bool:
            value = self._cls._check(value, name)
        return self._storage._check(value, name)

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        self._storage._layout.pack_into(block.data, offset, self._check(value, name))

    def load(self, block: Block, offset: int) -> Any:
        return self._convert(self._storage.load(block, offset))

    def store_all(
        self, block: Block, offset: int, items: tuple[Any, ...], name: str
    ) -> None:
        if countOf(map(type, items), self._cls) == len(items):
            return self._storage.store_all(block, offset, items, name)
        return super().store_all(block, offset, items, name)

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        return list(map(self._convert, self._storage.load_all(block, offset, length)))

    def read(self, cell: Any, source: Resource | None = None) -> Any:
        return self._convert(cell[0])

    def read_all(
        self, cells: Any, count: int, source: Resource | None = None
    ) -> list[Any]:
        return list(map(self._convert, cells[:count]))

    def _pack(
        self, items: tuple[Any, ...], name: str, resources: list[Need] | None
    ) -> tuple[Any, Sequence[Any]]:
        members: Sequence[Any] = items
        if countOf(map(type, items), self._cls) < len(items):
            members = [self._convert(self._check(item, name)) for item in items]
        return packer(self._storage.letter, len(items))(*members), members


class Repeated(Codec):
    """`element[length]`, as a tuple."""

    def __init__(self, element: Any, length: int) -> None:
        self.element = codec_of(element)
        self.length = length
        self.size = self.element.size * length
        self.alignment = self.element.alignment
        self.is_deep = self.element.is_deep

    def offsets(self, start: int) -> range:
        return range(start, start + self.size, self.element.size)

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        items = sequence(value, name)
        if len(items) != self.length:
            raise _wrong_length(name, self.length, len(items))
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
    """A list of device ordinals. The driver fills the unused slots with an invalid one."""

    def __init__(self) -> None:
        super().__init__(INT32, 128)

    def _read_bytes(self, data: bytes, source: Resource | None) -> list[int]:
        ordinals = memoryview(data).cast("i").tolist()
        return [each for each in ordinals if each != header.CU_DEVICE_INVALID]


class _Codecs(dict[Any, Codec]):
    def __missing__(self, thing: Any) -> Codec:
        if isinstance(thing, Codec):
            codec = thing
        elif issubclass(thing, enum.Enum | bool):
            codec = Converted(thing)
        else:
            codec = thing._codec
        return self.setdefault(thing, codec)


CODECS = _Codecs()
"""The codec for a class, or a codec itself. Every key is kept for good."""


def codec_of(thing: Any) -> Codec:
    """`thing` if it is a codec, or else the codec of the class `thing`."""
    return thing if isinstance(thing, Codec) else CODECS[thing]


_put_address = ADDRESS._layout.pack_into


def point(block: Block, offset: int, referent: Referent) -> None:
    """Stores a pointer, and keeps its referent alive."""
    number = referent.number
    if number >> 64:
        ADDRESS._check(number, "address")
    _put_address(block.data, offset, number)
    block.referents[offset] = referent


@lru_cache(maxsize=256)
def packer(letter: str, length: int) -> Callable[..., bytes]:
    return struct.Struct(f"{length}{letter}").pack


def _wrong_length(name: str, wanted: int, given: int) -> ValueError:
    return ValueError(f"`{name}` must have {wanted} items, not {given}")


def sequence(value: Any, name: str) -> tuple[Any, ...]:
    is_plain = value.__class__ is list or value.__class__ is tuple
    if not is_plain and (
        isinstance(value, str | bytes) or not isinstance(value, Iterable)
    ):
        raise TypeError(f"`{name}` must be a sequence, not {type(value).__name__}")
    return tuple(value)
