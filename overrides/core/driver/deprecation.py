"""Marks deprecated functions, and warns of each once per process."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import TYPE_CHECKING

_PACKAGE = __name__.removesuffix("_core.driver.deprecation")

warned: set[str] = set()
"""The warnings already given. One that was raised as an error does not count."""

if TYPE_CHECKING:
    from typing_extensions import deprecated as deprecated
else:
    # Python has `warnings.deprecated` only from 3.13 on, and that warns at every call.
    def deprecated(message, *, category=DeprecationWarning):
        def decorate(function):
            @functools.wraps(function)
            def warning(*args, **kwargs):
                if message not in warned:
                    warnings.warn(message, category, stacklevel=_levels_to_caller())
                    warned.add(message)
                return function(*args, **kwargs)

            marked = warning if category else function
            marked.__deprecated__ = message
            return marked

        return decorate


def warn_of(function: str) -> None:
    """Warns for a generated function, which checks `warned` itself to avoid a wrapper."""
    message = f"CUDA has deprecated {function}"
    warnings.warn(message, DeprecationWarning, stacklevel=_levels_to_caller())
    warned.add(function)


def _levels_to_caller() -> int:
    """The `stacklevel` of the user's line. Python hides a warning that points elsewhere."""
    frame, levels = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_PACKAGE):
        frame, levels = frame.f_back, levels + 1
    return levels
