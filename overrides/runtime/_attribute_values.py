"""Values whose type follows an attribute, by a table of `_attributes`."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from ctypes import addressof
from typing import TYPE_CHECKING, Any

from cu._kinds import KINDS, Integer, Kind
from cu._ready import word

if TYPE_CHECKING:
    from cu._life import Life


def kind_for(kinds: Mapping[Any, Any], attribute: Any, name: str) -> Kind:
    """The kind of the value that goes with `attribute`."""
    try:
        return KINDS[kinds[attribute]]
    except KeyError:
        message = f"`{name}`: no type is known for the value of {attribute!r}"
        raise ValueError(message) from None


def integer_or(cell: Any, kind: Kind) -> Any:
    """For a `void *` that takes an integer by value, and anything else by address."""
    return word(cell[0]) if isinstance(kind, Integer) else cell


class Row:
    """One cell for each of several attributes, with arrays of their addresses and sizes."""

    def __init__(
        self, kinds: Mapping[Any, Any], keys: Sequence[Any], name: str
    ) -> None:
        self._cells = []
        addresses, sizes = array("Q"), array("Q")
        for key in keys:
            kind = kind_for(kinds, key, name)
            cell = kind.cell()
            self._cells.append((key, kind, cell))
            addresses.append(addressof(cell))
            sizes.append(kind.size)
        self.addresses, self.sizes = addresses.tobytes(), sizes.tobytes()

    def by_attribute(self, source: Life | None = None) -> dict[Any, Any]:
        return {key: kind.read(cell, source) for key, kind, cell in self._cells}
