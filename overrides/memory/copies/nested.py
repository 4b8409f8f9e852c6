"""Makes one array of anything that NumPy takes, checking each part as if it were alone."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cu._core import np
from cu._core.lifetime.span import Intent

from .host_arrays import unmasked, view_of
from .transfers import finish_host_work

_SCALARS = frozenset({bool, int, float, complex, str, bytes, type(None)})
_ARRAY_PROTOCOLS = "__array__", "__array_interface__", "__array_struct__"
_MOST_DIMENSIONS = 64
"""NumPy refuses deeper nesting, as of a list that holds itself."""


def assembled(
    value: Any, dtype: np.DTypeLike | None, intent: Intent
) -> np.NDArray[Any]:
    """`np.asarray`, which by itself drops masks, and waits for no work on pinned memory."""
    return np.asarray(_plain(value, "array", intent, 0), dtype)


def _plain(value: Any, name: str, intent: Intent, depth: int) -> Any:
    if _is_scalar(type(value)) or depth > _MOST_DIMENSIONS:
        return value
    if type(value) not in (list, tuple):
        if (array := _array_of(value, name)) is not None:
            if array.dtype.kind == "O":
                _plain(array.tolist(), name, intent, depth + 1)
            finish_host_work(array, intent)
            return array
        is_sequence = hasattr(value, "__len__") and hasattr(value, "__getitem__")
        if not is_sequence or isinstance(value, Mapping):
            return value
    if all(map(_is_scalar, set(map(type, value)))):
        return value
    items = [
        _plain(item, f"{name}[{number}]", intent, depth + 1)
        for number, item in enumerate(value)
    ]
    # To NumPy a tuple may be a record.
    return tuple(items) if isinstance(value, tuple) else items


def _is_scalar(cls: type) -> bool:
    return cls in _SCALARS or issubclass(cls, (np.generic, str, bytes))


def _array_of(value: Any, name: str) -> np.NDArray[Any] | None:
    if (array := view_of(value, name)) is not None:
        return array
    if any(hasattr(value, protocol) for protocol in _ARRAY_PROTOCOLS):
        # What it gives may be masked, as a netCDF variable's array is.
        return unmasked(np.asanyarray(value), name)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        return None
