"""The memory behind one pointer argument of a direct call."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

from cu._block import Block
from cu._kinds import ADDRESS, UINT64, Integer, Kind, Repeated, kind_of, sequence
from cu._life import Life

_SPARE_BYTES = 128


class Cell(Block):
    """One C value."""

    def __init__(
        self, kind: Any, source: Life | None = None, *, spare: bool = False
    ) -> None:
        """With `spare`, it has room for the whole union that the value is a case of."""
        self.kind: Kind = kind_of(kind)
        super().__init__(self.kind.size + _SPARE_BYTES * spare, self.kind.alignment)
        self.source = source

    @classmethod
    def of(cls, kind: Any, value: Any, name: str, *, spare: bool = False) -> Cell:
        """A cell that holds `value`, which must be fit for the driver to read."""
        self = Cell(kind, spare=spare)
        self.kind.store(self, 0, value, name)
        if self.kind.is_deep:
            self.kind.validate(self, 0, name)
        return self

    def get(self) -> Any:
        """The value that the driver left."""
        if self.kind.is_deep:
            self.kind.settle(self, 0)
        return self.kind.load(self, 0)

    @property
    def size(self) -> int:
        return self.kind.size

    def size_cell(self) -> Cell:
        return Cell.of(UINT64, self.size, "size")

    def or_integer(self) -> Cell | int:
        """The integer that it holds, for a `void *` that takes those by value."""
        return int(self.get()) if isinstance(self.kind, Integer) else self

    def cap(self, limit: int | None, name: str) -> None:
        if limit is not None:
            self.kind.store(
                self, 0, min(self.get(), self.kind._check(limit, name)), name
            )


_repeated = lru_cache(maxsize=256)(Repeated)


class Cells(Cell):
    """An array of C values."""

    kind: Any

    def __init__(self, element: Any, length: int, source: Life | None = None) -> None:
        super().__init__(_repeated(element, length), source)

    def or_null(self) -> Self | None:
        """For a function that takes no array where the count is zero."""
        return self if self.length else None

    @classmethod
    def holding(
        cls, element: Any, values: Any, name: str, length: int | None = None
    ) -> Self:
        """An array of `values`, of which there must be `length` if that is given."""
        items = sequence(values, name)
        self = cls(element, len(items) if length is None else length)
        self.kind.store(self, 0, items, name)
        if self.kind.is_deep:
            self.kind.validate(self, 0, name)
        return self

    @classmethod
    def at(
        cls, element: Any, address: int, length: int, source: Life | None = None
    ) -> Self:
        """A copy of the driver's array at `address`, or zeros if that is null."""
        self = cls(element, length, source)
        if address:
            self.data[:] = type(self.data).from_address(address).raw
        return self

    @property
    def length(self) -> int:
        return int(self.kind.length)

    def items(self, length: int | None = None) -> list[Any]:
        return list(self.get()[:length])

    def update(self, structs: Any) -> None:
        """Hands the driver's changes back to the structs that this was made of."""
        for target, at in zip(structs, self.kind.offsets(0), strict=True):
            target._block.copy(target._offset, self, at, self.kind.element.size)


class Row(Cells):
    """Pointers to one cell for each of several attributes."""

    def __init__(
        self,
        kinds: Mapping[Any, Any],
        keys: list[Any],
        name: str,
        source: Life | None = None,
    ) -> None:
        self._cells = [
            (key, Cell(kind_for(kinds, key, name), source, spare=True)) for key in keys
        ]
        super().__init__(ADDRESS, len(keys))
        self.kind.store(self, 0, [cell.address for _, cell in self._cells], name)
        self.sizes = Cells.holding(UINT64, [cell.size for _, cell in self._cells], name)

    def by_attribute(self) -> dict[Any, Any]:
        return {key: cell.get() for key, cell in self._cells}


def kind_for(kinds: Mapping[Any, Any], attribute: Any, name: str) -> Kind:
    """The kind of the value that goes with `attribute`."""
    if attribute not in kinds:
        raise ValueError(f"`{name}`: no type is known for the value of {attribute!r}")
    return kind_of(kinds[attribute])
