"""The driver's entry points that are called through ctypes. `_prototypes` lists them.

Each is found by its linker symbol, as a C program finds it, since that names the very
version which the header declares.

ctypes is told no types, which makes a call a third shorter. So nothing is checked, and
an `int` is passed as 32 bits: one for a pointer or a 64-bit parameter must be made a
`word`. `bytes` and ctypes arrays are passed by address, and None as null.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from typing import Any

from cu._error import driver_error
from cu._explain import unavailable
from cu._loader import initialize, library
from cu._prototypes import SYMBOLS, WITHOUT_INIT

word: Callable[[int | None], Any] = ctypes.c_void_p.from_param

_pointer_at = ctypes.c_void_p.from_address
_DATA = object.__basicsize__


def data_of(array: object) -> object:
    """Where a NumPy array's elements are, at a tenth of the cost of its `ctypes`.

    NumPy's binary interface puts that first in the object. Hold the array meanwhile.
    """
    return _pointer_at(id(array) + _DATA)


def checked(function: Any, *arguments: object) -> None:
    """Calls one of these entry points for the runtime's own needs."""
    if status := function(*arguments):
        raise driver_error(status, function.__name__)


def entry_point(name: str, symbol: str) -> Any:
    try:
        function = library()[symbol]
    except AttributeError:
        raise unavailable(name, "this driver") from None
    function.__name__ = name
    return function


def __getattr__(name: str) -> Any:
    """Finds the function `name`, and leaves it here until a fork."""
    if name not in SYMBOLS:
        raise AttributeError(name)
    if name not in WITHOUT_INIT:
        initialize()
    function = globals()[name] = entry_point(name, SYMBOLS[name])
    return function


def _after_fork() -> None:
    for name in SYMBOLS:
        globals().pop(name, None)


os.register_at_fork(after_in_child=_after_fork)
