"""The driver's entry points that the bindings cannot call safely, through ctypes.

`_prototypes` lists them. Each is found by its linker symbol, as a C program finds
it, since that names the very version which the header declares.
"""

from __future__ import annotations

import os
from typing import Any

from cu._block import C_TYPES
from cu._explain import unavailable
from cu._loader import initialize, library
from cu._prototypes import PROTOTYPES, WITHOUT_INIT

_bound: list[tuple[dict[str, Any], str]] = []


def __getattr__(name: str) -> Any:
    return bind(globals(), name, converts=True)


def bind(namespace: dict[str, Any], name: str, *, converts: bool) -> Any:
    """Finds the function `name`, and leaves it in `namespace` until a fork."""
    if name not in PROTOTYPES:
        raise AttributeError(name)
    if name not in WITHOUT_INIT:
        initialize()
    symbol, parameters = PROTOTYPES[name]
    function = namespace[name] = entry_point(name, symbol, parameters * converts)
    _bound.append((namespace, name))
    return function


def entry_point(name: str, symbol: str, parameters: str) -> Any:
    """The function at `symbol`, whose `parameters` are letters of `struct`."""
    try:
        function = library()[symbol]
    except AttributeError:
        raise unavailable(name, "this driver") from None
    function.__name__ = name
    function.argtypes = [C_TYPES[letter] for letter in parameters] or None  # type: ignore[assignment]
    return function


def _after_fork() -> None:
    while _bound:
        namespace, name = _bound.pop()
        namespace.pop(name, None)


os.register_at_fork(after_in_child=_after_fork)
