"""Finds what reads each class of array. A new library gets its line here."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from ..lifetime.span import Intent, Span
from .cupy_adapter import CupyAdapter
from .jax_adapter import read_jax
from .protocols import read_by_protocol, read_numpy
from .torch_adapter import TorchAdapter

Reader: TypeAlias = Callable[[Any, Intent], Span]

TORCH = TorchAdapter()
LIBRARIES = (TORCH, CupyAdapter())
"""Those that have a current stream, in the order in which a default stream is sought."""


def reader_for(cls: type) -> Reader:
    for library in LIBRARIES:
        if library.owns(cls):
            return library.read
    if issubclass(cls, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return read_numpy
    return read_jax if cls.__module__.startswith("jax") else read_by_protocol
