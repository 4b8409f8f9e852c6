"""Names for dtypes, which are the same for every array library."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, Self, TypeAlias

Number: TypeAlias = tuple[int, int, str]
"""A number in a record: its offset, its size, and "integer" or the name of its type."""

_USER_DEFINED = 2
"""The `isbuiltin` of a dtype that is not NumPy's own, such as bfloat16."""


@cache
def dtype_name(dtype: Any) -> str:
    if dtype.fields is not None or is_raw(dtype):
        return RecordName(dtype)
    return str(dtype.name if dtype.isnative else dtype.str)


def is_raw(dtype: Any) -> bool:
    """Whether it is bytes of no known type. bfloat16 and its like are of kind "V" too."""
    return dtype.fields is None and bool(dtype.name.startswith("void"))


class RecordName(str):
    """Such as "|V8", which tells only the size, and so comes with the numbers inside."""

    dtype: Any
    numbers: frozenset[Number]
    """Empty for raw bytes."""
    is_big_endian: bool

    def __new__(cls, dtype: Any) -> Self:
        self = super().__new__(cls, f"|V{dtype.itemsize}")
        self.dtype, self.numbers = dtype, frozenset(numbers_in(dtype))
        self.is_big_endian = any(kind[0] == ">" for _, _, kind in self.numbers)
        return self


def numbers_in(dtype: Any, start: int = 0) -> Iterator[Number]:
    if dtype.fields is not None:
        for inner, offset, *_ in dtype.fields.values():
            yield from numbers_in(inner, start + offset)
    elif dtype.subdtype is not None:
        for offset in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
            yield from numbers_in(dtype.base, offset)
    elif not dtype.isnative:
        yield start, dtype.itemsize, dtype.str
    elif dtype.kind == "c":
        half = dtype.itemsize // 2
        for offset in (start, start + half):
            yield offset, half, f"float{8 * half}"
    elif dtype.kind == "f" or dtype.isbuiltin == _USER_DEFINED:
        yield start, dtype.itemsize, dtype.name
    elif dtype.kind in "biu":
        yield start, dtype.itemsize, "integer"


def is_big_endian(name: str) -> bool:
    """Whether the dtype with this name, or any of its fields, is."""
    return name.is_big_endian if type(name) is RecordName else name[0] == ">"


def is_same_type(source: str, destination: str) -> bool:
    """Whether a copy keeps its meaning. Raw bytes pass for any record of their size."""
    if source != destination:
        return False
    numbers = [getattr(name, "numbers", None) for name in (source, destination)]
    return not all(numbers) or numbers[0] == numbers[1]


def spelled(name: object) -> str:
    """A dtype or its name, for a message."""
    return str(name.dtype if isinstance(name, RecordName) else name)
