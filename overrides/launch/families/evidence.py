"""What an argument tells about the parameter that it is meant for."""

from __future__ import annotations

import sys
from enum import Enum
from typing import Any, NamedTuple

from cu._core.abi.block import Block
from cu._core.abi.codecs import Codec
from cu._core.abi.pointer import Pointer
from cu._core.abi.struct_base import Struct
from cu._core.arguments.marks import Marked
from cu._core.arguments.memory import READERS
from cu._core.interop.dtypes import dtype_name
from cu._core.lifetime.span import REINTERPRETED, Intent

from ..host.memory import OnHost
from ..parameters.numbers import NUMBERS, Enumerated
from ..parameters.pointer_lists import PointerList
from ..parameters.pointers import ArrayCodec
from ..parameters.signature import WRONG_ARGUMENT
from ..parameters.wrappers import LibraryType

EXACT, CLOSE, LOOSE = range(3)
"""How well an argument fits a parameter."""

_PYTHON_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_KINDS = ("bool", "int", "float", "complex")
"""Each converts to those after it."""
_LOOKS = Intent("an argument", is_for_kernel=True, is_strided=True)


class Evidence(NamedTuple):
    value: Any
    dtype: str | None
    is_array: bool
    is_weak: bool = False
    """Whether it is one of Python's own numbers, which have no fixed size."""

    def __str__(self) -> str:
        if self.is_weak or not self.dtype:
            return type(self.value).__name__
        return f"{self.dtype} {'array' if self.is_array else 'scalar'}"

    def fit(self, codec: Codec) -> int | None:
        """None if `codec` would refuse it. A number's size is left for the launcher."""
        if isinstance(codec, PointerList) and (items := self.items()) is not None:
            fits = [item.fit(codec.item) for item in items]
            return None if None in fits else max(filter(None, fits), default=EXACT)
        if isinstance(codec, ArrayCodec):
            return self._array_fit(codec)
        if isinstance(codec, LibraryType) and _kind(self.dtype) is not None:
            return self.fit(codec.meaning)
        if self.is_array:
            return None
        if isinstance(codec, Enumerated) and not isinstance(self.value, Enum):
            return LOOSE if _kind(self.dtype) == _KINDS.index("int") else None
        name = next((name for name, each in NUMBERS.items() if each is codec), None)
        if name is None:
            return EXACT if _accepts(codec, self.value) else None
        ours, theirs = _kind(self.dtype), _kind(name)
        if ours is None or theirs is None:
            return LOOSE if _accepts(codec, self.value) else None
        if ours > theirs:
            return None
        return EXACT if self.dtype == name else CLOSE if ours == theirs else LOOSE

    def items(self) -> list[Evidence] | None:
        """If it is a list, the evidence of each item."""
        value = self.value
        marked = Marked(value.array if isinstance(value, OnHost) else value)
        if not isinstance(marked.array, list | tuple):
            return None
        return [evidence_of(Marked(item, marked.marks)) for item in marked.array]

    def _array_fit(self, codec: ArrayCodec) -> int | None:
        pointee = codec.pointee
        if not self.is_array:
            return None
        if self.dtype is None or pointee.dtypes is None:
            return LOOSE
        if not pointee.fits(self.dtype):
            return None
        is_as_parts = pointee.record_size and not self.dtype.startswith("|V")
        return CLOSE if is_as_parts and self.dtype not in pointee.meant else EXACT


def evidence_of(value: Any) -> Evidence:
    if isinstance(value, Enum):
        return Evidence(value, None, False)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        return Evidence(value, dtype_name(value.dtype), False)
    for cls, name in _PYTHON_DTYPES.items():
        if isinstance(value, cls):
            return Evidence(value, name, False, is_weak=True)
    if isinstance(value, OnHost):
        return evidence_of(value.array)._replace(value=value, is_array=True)
    if isinstance(value, Marked):
        inner = evidence_of(value.array)._replace(value=value)
        return inner._replace(dtype=None) if value.marks & REINTERPRETED else inner
    if hasattr(value, "dtype") and not isinstance(value, Struct):
        return Evidence(value, name_of_dtype(value.dtype), True)
    if value is None or isinstance(value, Pointer):
        return Evidence(value, None, True)
    if hasattr(value, "__cuda_array_interface__") or hasattr(value, "__dlpack__"):
        return Evidence(value, READERS[type(value)](value, _LOOKS).dtype, True)
    return Evidence(value, None, False)


def name_of_dtype(dtype: Any) -> str:
    """For a dtype of NumPy or PyTorch."""
    if hasattr(dtype, "fields"):
        return dtype_name(dtype)
    return str(dtype).removeprefix("torch.")


def is_told_by_class(value: Any) -> bool:
    """Whether all values with the class and `dtype` of this one give the same evidence."""
    return (
        value is None
        or hasattr(value, "dtype")
        or isinstance(value, (*_PYTHON_DTYPES, Pointer))
    )


def _kind(dtype: str | None) -> int | None:
    name = "int8" if dtype == "char" else dtype or ""
    return next((n for n, kind in enumerate(_KINDS) if kind in name), None)


def _accepts(codec: Codec, value: Any) -> bool:
    try:
        codec.store(Block(codec.size), 0, value, "")
    except WRONG_ARGUMENT:
        return False
    return True
