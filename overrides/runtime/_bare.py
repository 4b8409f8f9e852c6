"""Entry points for the hottest calls, with arguments that ctypes need not convert.

So called, they take half the time that the bindings do. Nothing is checked: a plain
`int` is cut to 32 bits, so an address, a size or a handle must go through `word`.
"""

from __future__ import annotations

import ctypes
from typing import Any

from cu._direct import entry_point
from cu._error import driver_error

TO_DEVICE, TO_HOST = "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"
WAIT = "cuStreamSynchronize"


class _EntryPoints(dict[str, Any]):
    def __missing__(self, symbol: str) -> Any:
        function = self[symbol] = entry_point(name_of(symbol), symbol, "")
        function.argtypes = None
        return function


bare = _EntryPoints()
"""By linker symbol."""

word = ctypes.c_void_p.from_param

_pointer_at = ctypes.c_void_p.from_address
_DATA = object.__basicsize__


def name_of(symbol: str) -> str:
    return symbol.removesuffix("_v2")


def checked(symbol: str, *arguments: object) -> None:
    if status := bare[symbol](*arguments):
        raise driver_error(status, name_of(symbol))


def data_of(array: object) -> ctypes.c_void_p:
    """Where a NumPy array's elements are, at a tenth of the cost of its `ctypes`.

    NumPy's binary interface puts that first in the object. Hold the array meanwhile.
    """
    return _pointer_at(id(array) + _DATA)
