"""JAX. Only a DLPack capsule holds an array's memory, which may else be deleted or donated."""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

from ..lifetime.span import Intent, Span
from . import dlpack
from .protocols import capsule_span, consume

_in_use: WeakValueDictionary[int, dlpack.Consumed] = WeakValueDictionary()
"""By the id of each array that queued work still holds: its capsule, which is slow to make."""


def read_jax(array: Any, intent: Intent) -> Span:
    if array.is_deleted():
        raise ValueError(f"`{intent.name}` is a JAX array that has been deleted")
    tensor = _in_use.get(id(array))
    if tensor is None:
        tensor = consume(array, intent)
        # The array is immutable, which its capsule has no way to say.
        tensor.is_readonly = True
        _in_use[id(array)] = tensor
    return capsule_span(tensor, intent)
