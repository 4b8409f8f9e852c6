"""A shape and a dtype, checked once and then remembered."""

from __future__ import annotations

import math
from collections.abc import Iterable
from operator import index
from typing import Any

from cu._core import np
from cu._core.abi.codecs import ADDRESS
from cu._core.interop.dtypes import dtype_name
from cu._core.memo import remember

Shape = int | Iterable[int]

_GRANULE = 512


class Layout:
    def __init__(self, shape: Any, dtype: Any) -> None:

        try:
            self.shape = tuple(map(index, shape if np.ndim(shape) else [shape]))
        except TypeError:
            message = f"`shape` must be an integer or several, not {shape!r}"
            raise TypeError(message) from None
        if any(length < 0 for length in self.shape):
            raise ValueError(f"`shape` must not be negative, but is {self.shape}")
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        if self.dtype.hasobject or not self.dtype.itemsize or self.dtype.subdtype:
            raise TypeError(f"`dtype` must be plain data of a fixed size, not {dtype}")
        self.dtype_name = dtype_name(self.dtype)
        self.has_gaps = _filled_bytes(self.dtype) < self.dtype.itemsize
        self.nbytes = ADDRESS._check(
            math.prod(self.shape) * self.dtype.itemsize, "shape"
        )
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._rows: dict[int | None, Layout] = {}
        self.block_size = -(-self.nbytes // _GRANULE) * _GRANULE or _GRANULE
        self.array_type = np.ndarray
        """`np.ndarray`, kept here for the hot paths."""

    def rows(self, count: int | None) -> Layout:
        """The layout of `count` rows; for None, of one row without the first axis."""
        if (layout := self._rows.get(count)) is None:
            shape = self.shape[1:] if count is None else (count, *self.shape[1:])
            remember(self._rows, count, layout := layout_of(shape, self.dtype))
        return layout

    def require(self, shape: tuple[int, ...], dtype: Any, name: str) -> None:
        """Checks that another array has this shape and dtype. `dtype` may be a name."""
        if dtype != (self.dtype_name if isinstance(dtype, str) else self.dtype):
            raise TypeError(f"`{name}` is {dtype}, but the Buffer is {self.dtype}")
        if shape != self.shape:
            raise ValueError(f"`{name}` has shape {shape}, but the Buffer {self.shape}")


def _filled_bytes(dtype: Any) -> int:
    if dtype.names is not None:
        return sum(_filled_bytes(dtype[name]) for name in dtype.names)
    if dtype.subdtype is not None:
        return int(math.prod(dtype.shape)) * _filled_bytes(dtype.base)
    return int(dtype.itemsize)


_layouts: dict[object, Layout] = {}


def layout_of(shape: Any, dtype: Any) -> Layout:
    try:
        return _layouts[shape, dtype]
    except (KeyError, TypeError):
        pass
    layout = Layout(shape, dtype)
    remember(_layouts, (shape, dtype), layout)
    return layout


def resolved(shape: Any, count: int) -> Any:
    """`shape` with its one -1, if any, replaced by what makes `count` elements."""
    lengths = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    if lengths.count(-1) != 1:
        return lengths
    others = -math.prod(lengths)
    return tuple(count // (others or 1) if each == -1 else each for each in lengths)
