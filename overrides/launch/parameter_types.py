"""The types of kernels' parameters and variables, as a launcher module describes them.

Modules are kept for years, so these forms may gain company, but must never change:

    "float32"                           a number, by its name in `NUMBERS`
    "texture", "surface", "tensor map"
    a subclass of `KernelStruct`
    ("enum", cls, "uint32")
    ("array", type, length)
    ("vector", "float32", length, size in bytes)
    ("pointer", type or "void", its spelling in C), and likewise "const pointer", and
        from format 2 on "volatile pointer" and "const volatile pointer"
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar

import cu
from cu._core import np
from cu._core.abi.block import Block
from cu._core.abi.codecs import Codec, Integer, Repeated, codec_of
from cu._core.abi.fields import Field
from cu._core.abi.struct_base import Struct

from .numbers import NUMBERS, Enumerated
from .pointers import Pointee, TypedPointer

__all__ = ["KernelStruct", "kernel_field"]


class _Member(Field[Any, Any]):
    def __init__(self, offset: int, ctype: Any) -> None:
        super().__init__(offset, codec_for(ctype))
        self.ctype = ctype


def kernel_field(offset: int, ctype: Any) -> Any:
    """Declares a field of a `KernelStruct`. Generated modules call this."""
    return _Member(offset, ctype)


class _Dtype:
    def __get__(self, instance: object, owner: type[KernelStruct]) -> np.dtype[Any]:
        return numpy_dtype(owner)


class KernelStruct(Struct):
    """A struct of a CUDA source, laid out as its compiler did."""

    __slots__ = ()
    dtype: ClassVar[_Dtype] = _Dtype()
    """NumPy's form of it, for arrays of such structs."""


class _Bytes(Repeated):
    """An array of characters, which also takes a shorter `bytes`."""

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if not isinstance(value, bytes):
            return super().store(block, offset, value, name)
        if len(value) > self.size:
            raise ValueError(f"`{name}` holds {self.size} bytes, not {len(value)}")
        block.data[offset : offset + self.size] = value.ljust(self.size, b"\0")


class _Vector(Codec):
    """Unlike an array, it may end in padding."""

    def __init__(self, element: Codec, length: int, size: int) -> None:
        self._items, self.size = Repeated(element, length), size

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        self._items.store(block, offset, value, name)

    def load(self, block: Block, offset: int) -> Any:
        return self._items.load(block, offset)


def codec_for(ctype: Any) -> Codec:
    match ctype:
        case "texture":
            return codec_of(cu.TexObject)
        case "surface":
            return codec_of(cu.SurfObject)
        case "tensor map":
            return codec_of(cu.TensorMap)
        case str():
            return NUMBERS[ctype]
        case ("enum", cls, storage):
            integer = NUMBERS[storage]
            return Enumerated(cls, integer) if isinstance(integer, Integer) else integer
        case ("array", "char" | "int8" | "uint8" as element, length):
            return _Bytes(NUMBERS[element], length)
        case ("array", element, length):
            return Repeated(codec_for(element), length)
        case ("vector", element, length, size):
            return _Vector(NUMBERS[element], length, size)
        case (str(tag), pointee, spelling) if tag.endswith("pointer"):
            # Format 1 has no tag for a volatile pointee, but spells it.
            is_volatile = (
                "volatile" in spelling.partition("*")[0] and spelling.count("*") == 1
            )
            return TypedPointer(
                spelling, _pointee(pointee), tag + " volatile" * is_volatile
            )
    return codec_of(ctype)


def _is_address(ctype: Any) -> bool:
    is_pointer = isinstance(ctype, tuple) and ctype[0].endswith("pointer")
    return is_pointer or ctype in ("texture", "surface")


def _pointee(ctype: Any) -> Pointee:
    """Which arrays a pointer to `ctype` takes."""
    match ctype:
        case "void" | "tensor map" | "int128" | "uint128":
            return Pointee()
        case "char":
            return Pointee(frozenset({"int8", "uint8"}))
        case _ if _is_address(ctype):
            return Pointee(frozenset({"int64", "uint64"}), alignment=8)
        case str():
            return Pointee(frozenset({ctype}), alignment=NUMBERS[ctype].size)
        case ("enum", _, storage):
            signed = storage.removeprefix("u")
            return _pointee(storage)._replace(dtypes=frozenset({signed, f"u{signed}"}))
        case ("array", element, _):
            return _pointee(element)
        case ("vector", element, length, size):
            dtypes, _, alignment, _ = _pointee(element)
            is_pair = length == 2 and element in ("float32", "float64")
            pairs = {f"complex{8 * size}"} if is_pair else set()
            alignment = alignment if length % 2 else min(size, 16)
            return Pointee(
                dtypes and dtypes | pairs, size, alignment, _dtype_getter(ctype)
            )
    # A struct lies in records of its size, in bytes, or in its only type of number.
    members = [_pointee(field.ctype) for field in ctype._fields.values()]
    dtypes = frozenset({"uint8"})
    if members and all(member.dtypes for member in members):
        dtypes |= frozenset.intersection(*(m.dtypes or dtypes for m in members))
    return Pointee(dtypes, ctype._size, record_dtype=_dtype_getter(ctype))


@cache
def _dtype_getter(ctype: Any) -> Callable[[], np.dtype[Any]]:
    """Puts off the import of NumPy. Equal types get the same function."""
    return partial(numpy_dtype, ctype)


def numpy_dtype(ctype: Any) -> np.dtype[Any]:
    """What NumPy lacks, such as bfloat16 without `ml_dtypes`, becomes raw bytes."""

    match ctype:
        case "char":
            return np.dtype("int8")
        case _ if _is_address(ctype):
            return np.dtype("uint64")
        case str():
            is_known = ctype in np.sctypeDict
            return np.dtype(ctype if is_known else f"V{codec_for(ctype).size}")
        case ("enum", _, storage):
            return numpy_dtype(storage)
        case ("array", element, length) | ("vector", element, length, _):
            inner = numpy_dtype(element)
            return np.dtype((inner.base, (length, *inner.shape)))
    fields = ctype._fields
    return np.dtype(
        {
            "names": list(fields),
            "formats": [numpy_dtype(field.ctype) for field in fields.values()],
            "offsets": [field.offset for field in fields.values()],
            "itemsize": ctype._size,
        }
    )
