"""Attribute values, whose codec is looked up in a table of `cu._attributes`."""

from __future__ import annotations

from array import array
from collections.abc import Mapping, Sequence
from ctypes import addressof
from typing import TYPE_CHECKING, Any

from .codecs import CODECS, Codec, Integer

if TYPE_CHECKING:
    from ..lifetime.resource import Resource


def codec_for(codecs: Mapping[Any, Any], attribute: Any, name: str) -> Codec:
    """The codec of the value that goes with `attribute`."""
    try:
        return CODECS[codecs[attribute]]
    except KeyError:
        message = f"`{name}`: no type is known for the value of {attribute!r}"
        raise ValueError(message) from None


def integer_or(cell: Any, codec: Codec) -> Any:
    """For a `void *` that takes an integer by value, and anything else by address."""
    return cell[0] if isinstance(codec, Integer) else cell


class Row:
    """One cell for each of several attributes, with arrays of their addresses and sizes."""

    def __init__(
        self, codecs: Mapping[Any, Any], keys: Sequence[Any], name: str
    ) -> None:
        self._cells = []
        addresses, sizes = array("Q"), array("Q")
        for key in keys:
            codec = codec_for(codecs, key, name)
            cell = codec.cell()
            self._cells.append((key, codec, cell))
            addresses.append(addressof(cell))
            sizes.append(codec.size)
        self.addresses, self.sizes = addresses.tobytes(), sizes.tobytes()

    def by_attribute(self, source: Resource | None = None) -> dict[Any, Any]:
        return {key: codec.read(cell, source) for key, codec, cell in self._cells}
