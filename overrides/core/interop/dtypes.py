"""Names for dtypes, which are the same for every array library."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, Self


@cache
def dtype_name(dtype: Any) -> str:
    if dtype.fields is not None:
        return RecordName(dtype)
    return str(dtype.name if dtype.isnative else dtype.str)


class RecordName(str):
    """Such as "|V8", which tells only the size, and so comes with the numbers inside."""

    numbers: frozenset[tuple[int, int, bool]]

    def __new__(cls, dtype: Any) -> Self:
        self = super().__new__(cls, dtype.str)
        self.numbers = frozenset(numbers_in(dtype))
        return self


def numbers_in(dtype: Any, start: int = 0) -> Iterator[tuple[int, int, bool]]:
    """For each number in a record: its offset, its size, and whether it is a float."""
    if dtype.fields is not None:
        for inner, offset, *_ in dtype.fields.values():
            yield from numbers_in(inner, start + offset)
    elif dtype.subdtype is not None:
        for offset in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
            yield from numbers_in(dtype.base, offset)
    elif dtype.kind == "c":
        half = dtype.itemsize // 2
        yield from ((start, half, True), (start + half, half, True))
    elif dtype.kind in "biuf":
        yield start, dtype.itemsize, dtype.kind == "f"
