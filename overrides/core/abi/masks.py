"""Masked arrays, whose mask has no place in C."""

from __future__ import annotations

import sys
from typing import NoReturn


def is_masked(cls: type) -> bool:
    module = sys.modules.get("numpy.ma")
    return module is not None and issubclass(cls, getattr(module, "MaskedArray", ()))


def refuse_masked(name: str) -> NoReturn:
    raise TypeError(
        f"`{name}` is a masked array, whose mask would be ignored; pass its `filled()`, "
        "or its `data` and `mask` apart"
    )
