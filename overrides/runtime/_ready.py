"""The entry points of `_direct`, for arguments that ctypes need not convert.

With those made beforehand, a call is a third shorter. But nothing is checked, and an `int` is
passed as 32 bits: one for a pointer or a 64-bit parameter must be made a `word`.
`bytes` and ctypes arrays are passed by address, and None as null.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from cu import _direct as direct
from cu._error import driver_error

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


def __getattr__(name: str) -> Any:
    return direct.bind(globals(), name, converts=False)
