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

Format 2 adds:

    "conditional", "graph exec", "device node"
    ("wrapper", cls, type)              a library's struct that stands for another type
    ("view", cls, pointer, *facts)      a span or mdspan; `ViewLayout` names the facts
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any, ClassVar, Self, cast

import cu
from cu._core import np
from cu._core.abi.block import Block
from cu._core.abi.codecs import Codec, Integer, Repeated, codec_of
from cu._core.abi.fields import Field
from cu._core.abi.struct_base import Struct
from cu._core.arguments.required import REQUIRED, not_given
from cu._core.interop.dtypes import Number, is_raw, numbers_in

from ..frameworks import hooks
from .field_order import FieldGroup, misplaced_field
from .numbers import ARRAY_DTYPES, NUMBERS, Enumerated
from .pointer_lists import PointerList
from .pointers import Pointee, TypedPointer
from .records import record_bytes
from .views import View, ViewLayout
from .wrappers import HandleOrRaw, LibraryType

__all__ = ["KernelStruct", "kernel_field"]

_HANDLES = ("texture", "surface", "conditional", "graph exec", "device node")


class _Member(Field[Any, Any]):
    def __init__(self, offset: int, ctype: Any, default: Any) -> None:
        super().__init__(offset, codec_for(ctype))
        self.ctype, self.default = ctype, default


def kernel_field(offset: int, ctype: Any, *, default: Any = None) -> Any:
    """Declares a field of a `KernelStruct`. Generated modules call this."""
    return _Member(offset, ctype, default)


class _Dtype:
    def __get__(self, instance: object, owner: type[KernelStruct]) -> np.dtype[Any]:
        return numpy_dtype(owner)


class KernelStruct(Struct):
    """A struct of a CUDA source, laid out as its compiler did."""

    __slots__ = ()
    dtype: ClassVar[_Dtype] = _Dtype()
    """NumPy's form of it, for arrays of such structs."""

    _defaults: ClassVar[dict[str, Any]] = {}
    """Of the fields that have an initializer."""
    _as_pointee: ClassVar[Pointee | None]
    """Kept on the class, since a global cache would keep the class's module alive."""

    def __init_subclass__(cls, size: int = 0, alignment: int = 1) -> None:
        super().__init_subclass__(size, alignment)
        cls._as_pointee = None
        members: Any = getattr(cls, "_fields", {})
        cls._defaults = {
            n: m.default for n, m in members.items() if m.default is not None
        }
        if size and cls._defaults:
            cls.__init__ = _init_with_defaults  # type: ignore[method-assign, assignment]

    def _values(self) -> dict[str, Any]:
        """A zero counts too, where it is not the default."""
        values = super()._values()
        return {
            n: getattr(self, n)
            for n in self._fields
            if n in values or n in self._defaults
        }

    @classmethod
    def _check(cls, value: Any, name: str) -> Self:
        """A NumPy record or a ctypes struct with the same layout passes too."""
        if isinstance(value, cls):
            return value
        made = object.__new__(cls)
        Struct.__init__(made)
        ctype: Any = cls
        made._data.raw = record_bytes(value, name, cls.__name__, _pointee(ctype))
        return made


@hooks.traced_as(hooks.trace_new_struct)
def _init_with_defaults(self: KernelStruct, **values: Any) -> None:
    values = self._defaults | values
    for name, value in values.items():
        if value is REQUIRED:
            raise not_given(f"{type(self).__name__}.{name}")
    Struct.__init__(self, **values)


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
        case "conditional":
            return HandleOrRaw(cu.GraphConditionalHandle, NUMBERS["uint64"])
        case "graph exec" | "device node":
            cls = cu.GraphExec if ctype == "graph exec" else cu.GraphDeviceNode
            return HandleOrRaw(cls, codec_for(("pointer", "void", cls._c_name)))
        case str():
            return NUMBERS[ctype]
        case ("wrapper", cls, meaning):
            return LibraryType(cls, codec_for(meaning))
        case ("view", cls, (tag, element, spelling), *facts):
            layout = ViewLayout(codec_for(element).size, *facts)
            return View(spelling, _pointee(element), tag, cls, layout)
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
            tag += " volatile" * is_volatile
            if not _is_pointer(pointee):
                return TypedPointer(spelling, _pointee(pointee), tag)
            item = codec_for((*pointee[:2], _pointed_to(spelling)))
            assert isinstance(item, TypedPointer)
            return PointerList(spelling, _pointee(pointee), tag, item)
    # `codec_of` would remember the class, and so keep its module alive.
    codec: Codec = ctype._codec
    return codec


def _pointed_to(spelling: str) -> str:
    """`const float *` for `const float *const *`. A typedef's name becomes `*name`."""
    inner = spelling.rpartition("*")[0]
    return (
        inner[: inner.rindex("*") + 1]
        if "*" in inner
        else inner.strip() or f"*{spelling}"
    )


def _dtypes_of(number: str) -> tuple[str, ...]:
    return ARRAY_DTYPES.get(number, (number,))


def _is_pointer(ctype: Any) -> bool:
    return isinstance(ctype, tuple) and ctype[0].endswith("pointer")


def _is_address(ctype: Any) -> bool:
    return _is_pointer(ctype) or ctype in _HANDLES


def _pointee(ctype: Any) -> Pointee:
    """Which arrays a pointer to `ctype` takes."""
    match ctype:
        case "void" | "tensor map":
            return Pointee(may_hold_pointers=True)
        case "int128" | "uint128":
            return Pointee()
        case _ if _is_address(ctype):
            dtypes = frozenset({"int64", "uint64"})
            return Pointee(dtypes, alignment=8, may_hold_pointers=True)
        case str():
            return Pointee(frozenset(_dtypes_of(ctype)), alignment=NUMBERS[ctype].size)
        case ("enum", _, storage):
            signed = storage.removeprefix("u")
            return _pointee(storage)._replace(dtypes=frozenset({signed, f"u{signed}"}))
        case ("array", element, _) | ("view", element, *_):
            return _pointee(element)
        case ("vector", element, length, size):
            own = _pointee(element)
            is_pair = length == 2 and element in ("float16", "float32", "float64")
            pairs = {f"complex{8 * size}"} if is_pair else set()
            alignment = own.alignment if length % 2 else min(size, 16)
            fitting, numbers = own.dtypes and own.dtypes | pairs, _numbers(ctype)
            return Pointee(
                fitting, size, alignment, numbers, misplaced=_misplaced(ctype)
            )
        case ("wrapper", cls, meaning):
            raw, own = _pointee(cls), _pointee(meaning)
            return raw._replace(
                dtypes=own.dtypes and raw.dtypes and own.dtypes | raw.dtypes,
                alignment=own.alignment,
                numbers=_numbers(ctype),
                meant=frozenset(
                    _dtypes_of(meaning) if isinstance(meaning, str) else ()
                ),
            )
    pointee: Pointee = ctype._as_pointee or _struct_pointee(ctype)
    ctype._as_pointee = pointee
    return pointee


def _struct_pointee(cls: Any) -> Pointee:
    """A struct lies in records of its size, in bytes, or in its only type of number."""
    members = [_pointee(field.ctype) for field in cls._fields.values()]
    dtypes = frozenset({"uint8"})
    if members and all(member.dtypes for member in members):
        dtypes |= frozenset.intersection(*(m.dtypes or dtypes for m in members))
    holds_pointers = any(member.may_hold_pointers for member in members)
    return Pointee(
        dtypes, cls._size, 1, _numbers(cls), holds_pointers, misplaced=_misplaced(cls)
    )


def _misplaced(ctype: Any) -> Callable[[Any], str]:
    return lru_cache(16)(lambda dtype: misplaced_field(dtype, [*_groups(ctype, 0)]))


def _groups(ctype: Any, start: int) -> Iterator[FieldGroup]:
    """The first element of an array stands for the rest."""
    match ctype:
        case ("array" | "wrapper" | "view", inner, *_):
            yield from _groups(inner, start)
        case ("vector", element, length, size):
            step = NUMBERS[element].size
            offsets = {name: start + n * step for n, name in enumerate("xyzw"[:length])}
            yield FieldGroup(range(start, start + size), offsets, is_vector=True)
        case type():
            fields = cast(Any, ctype)._fields
            offsets = {name: start + field.offset for name, field in fields.items()}
            yield FieldGroup(range(start, start + codec_for(ctype).size), offsets)
            for name, field in fields.items():
                yield from _groups(field.ctype, offsets[name])


def _numbers(ctype: Any) -> Callable[[], frozenset[Number]]:
    """Gives the numbers of its NumPy form, and those that its wrappers are made of."""

    @cache
    def numbers(known_dtypes: int) -> frozenset[Number]:
        forms = numpy_dtype(ctype), numpy_dtype(ctype, as_stored=True)
        return frozenset(number for form in forms for number in numbers_in(form))

    # Importing `ml_dtypes` teaches NumPy more dtypes, and so changes the answer.
    return lambda: numbers(len(np.sctypeDict))


def numpy_dtype(ctype: Any, *, as_stored: bool = False) -> np.dtype[Any]:
    """What NumPy lacks, such as bfloat16 without `ml_dtypes`, becomes raw bytes.

    A wrapper becomes what it stands for, unless `as_stored` or NumPy lacks that.
    """
    convert = partial(numpy_dtype, as_stored=as_stored)
    match ctype:
        case _ if _is_address(ctype):
            return np.dtype("uint64")
        case str():
            name = _dtypes_of(ctype)[0]
            is_known = name in np.sctypeDict
            return np.dtype(name if is_known else f"V{codec_for(ctype).size}")
        case ("wrapper", cls, meaning):
            own = convert(meaning)
            return convert(cls) if as_stored or is_raw(own.base) else own
        case ("view", cls, *_):
            return convert(cls)
        case ("enum", _, storage):
            return numpy_dtype(storage)
        case ("array", element, length) | ("vector", element, length, _):
            inner = convert(element)
            return np.dtype((inner.base, (length, *inner.shape)))
    fields = ctype._fields
    return np.dtype(
        {
            "names": list(fields),
            "formats": [convert(field.ctype) for field in fields.values()],
            "offsets": [field.offset for field in fields.values()],
            "itemsize": ctype._size,
        }
    )
