"""The entry points of `_direct`, for arguments that ctypes need not convert.

So called, they take less than half the time. But nothing is checked, and an `int` is
passed as 32 bits: one for a pointer or a 64-bit parameter must be made a `word`.
`bytes` and ctypes arrays are passed by address, and None as null.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from cu import _direct as direct

word: Callable[[int | None], object] = ctypes.c_void_p.from_param


def __getattr__(name: str) -> Any:
    return direct.bind(globals(), name, converts=False)
