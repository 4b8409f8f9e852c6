"""A shape and a dtype, checked once and then remembered."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from operator import index
from typing import Any, TypeAlias

from cu._core import np
from cu._core.abi.codecs import ADDRESS
from cu._core.abi.number_types import Int
from cu._core.abi.struct_base import Struct
from cu._core.interop.dtypes import dtype_name, is_same_type, spelled
from cu._core.memo import remember

Shape: TypeAlias = Int | Iterable[Int]

_Element: TypeAlias = tuple[Any, str, int, bool, Any]
"""What a layout takes from its dtype: the NumPy dtype, its name, its size, whether it has
gaps, and `np.ndarray`."""

_GRANULE = 512


class Layout:
    dtype: np.dtype[Any]
    array_type: type[np.ndarray[Any, Any]]
    """`np.ndarray`, kept here for the hot paths."""

    def __init__(self, shape: tuple[int, ...], element: _Element) -> None:
        """Takes what `layout_of` has checked."""
        self.dtype, self.dtype_name, size, self.has_gaps, self.array_type = element
        self.shape = shape
        self.row_bytes = size = size * prod(shape[1:]) if len(shape) > 1 else size
        self.nbytes = size = size * shape[0] if shape else size
        if size >> 64:
            ADDRESS._check(size, "shape")
        self.block_size = size + -size % _GRANULE or _GRANULE
        self._rows: dict[int | None, Layout] = {}

    def rows(self, count: int | None) -> Layout:
        """The layout of `count` rows; for None, of one row without the first axis."""
        if (layout := self._rows.get(count)) is None:
            shape = self.shape[1:] if count is None else (count, *self.shape[1:])
            remember(self._rows, count, layout := layout_of(shape, self.dtype))
        return layout

    def require(self, shape: tuple[int, ...], dtype: Any, name: str) -> None:
        """Checks that another array has this shape and dtype. `dtype` may be a name."""
        is_name = isinstance(dtype, str)
        if not (
            is_same_type(dtype, self.dtype_name) if is_name else dtype == self.dtype
        ):
            raise TypeError(
                f"`{name}` is {spelled(dtype)}, but the Buffer is {self.dtype}"
            )
        if shape != self.shape:
            raise ValueError(f"`{name}` has shape {shape}, but the Buffer {self.shape}")


_layouts: dict[object, Layout] = {}
_elements: dict[object, _Element] = {}


def layout_of(shape: Any, dtype: Any) -> Layout:
    # Only plain integers may be looked up, since 2.0 equals 2 and must be refused.
    if type(shape) is tuple:
        for length in shape:
            if type(length) is not int or length < 0:
                shape = _checked_shape(shape)
                break
    elif type(shape) is not int or shape < 0:
        shape = _checked_shape(shape)
    key = shape, dtype
    try:
        if (layout := _layouts.get(key)) is not None:
            return layout
        element = _elements[dtype]
    except (KeyError, TypeError):
        if is_struct_class(dtype) or not isinstance(dtype, str | type | np.dtype):
            # Nor is a description such as ("S", 2) a key, since it equals ("S", 2.0).
            return layout_of(shape, np.dtype(dtype))
        remember(_elements, dtype, element := _element_of(dtype))
    layout = Layout(shape if isinstance(shape, tuple) else (shape,), element)
    remember(_layouts, key, layout)
    return layout


def is_struct_class(dtype: object) -> bool:
    """As a cache's key, such a class would keep its module from `load` alive."""
    return isinstance(dtype, type) and issubclass(dtype, Struct)


def _integers(shape: Any) -> tuple[int, ...]:
    try:
        return tuple(map(index, shape if np.ndim(shape) else [shape]))
    except (TypeError, ValueError):
        message = f"`shape` must be an integer or several, not {shape!r}"
        raise TypeError(message) from None


def _checked_shape(shape: Any) -> tuple[int, ...]:
    lengths = _integers(shape)
    if any(length < 0 for length in lengths):
        raise ValueError(f"`shape` must not be negative, but is {lengths}")
    return lengths


def _element_of(given: Any) -> _Element:
    dtype = np.dtype(given)
    if dtype.hasobject or not dtype.itemsize or dtype.subdtype:
        raise TypeError(f"`dtype` must be plain data of a fixed size, not {given}")
    has_gaps = _filled_bytes(dtype) < dtype.itemsize
    return dtype, dtype_name(dtype), dtype.itemsize, has_gaps, np.ndarray


def _filled_bytes(dtype: Any) -> int:
    if dtype.names is not None:
        return sum(_filled_bytes(dtype[name]) for name in dtype.names)
    if dtype.subdtype is not None:
        return int(prod(dtype.shape)) * _filled_bytes(dtype.base)
    return int(dtype.itemsize)


def resolved(shape: Any, count: int) -> Any:
    """`shape` with its one -1, if any, replaced by what makes `count` elements."""
    lengths = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    if lengths.count(-1) != 1:
        return lengths
    if any(type(length) is not int for length in lengths):
        lengths = _integers(lengths)
    others = -prod(lengths)
    return tuple(count // (others or 1) if each == -1 else each for each in lengths)
