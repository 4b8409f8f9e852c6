"""The decorator that override files import. genlib reads it, and never runs it."""

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def replaces(*c_functions: str) -> Callable[[_T], _T]:
    """Marks a function or method as the Python form of `c_functions`."""
    return lambda definition: definition
