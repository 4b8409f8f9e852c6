"""The base of the structs: bytes laid out as in C, behind typed fields."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from ctypes import addressof, c_char
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from ..driver import bindings as driver
from ..type_names import type_name
from .block import (
    NATURAL_ALIGNMENT,
    Block,
    Referent,
    allocator,
    array_type,
)
from .codecs import INT32, SPARE_BYTES, Codec
from .fields import Field

if TYPE_CHECKING:
    from ..lifetime.resource import Resource
    from ..lifetime.span import Need

__all__ = ["Struct"]

_new = object.__new__
_SPARE = bytes(SPARE_BYTES)
_read_tag = INT32._layout.unpack_from


class _Keywords:
    """A `__signature__` with a struct's fields as keywords, for `help` and notebooks."""

    def __get__(self, instance: object, owner: type[Struct]) -> Any:
        from inspect import Parameter, Signature

        names, defaults = getattr(owner, "_fields", ()), getattr(owner, "_defaults", {})
        return Signature(
            [
                Parameter(n, Parameter.KEYWORD_ONLY, default=defaults.get(n, 0))
                for n in names
            ]
        )


class _CodecOnUse:
    """Builds a struct's codec on first use, since most programs use few structs."""

    def __get__(self, instance: object, owner: type[Struct]) -> _StructCodec:
        codec = owner._codec = _StructCodec(owner)
        return codec


@dataclass_transform(kw_only_default=True, eq_default=False)
class Struct:
    """A C struct. Its fields are keywords and attributes, and start as zero.

    It keeps alive what it points to. A nested struct is a view of the outer one.
    """

    _size: ClassVar[int]
    _alignment: ClassVar[int]
    _fields: ClassVar[Mapping[str, Field[Any, Any]]]
    _codec: ClassVar[_StructCodec]
    __slots__ = ("_block", "_data", "_offset", "_postponed")
    __signature__ = _Keywords()

    def __init_subclass__(cls, size: int = 0, alignment: int = 1) -> None:
        if size:
            cls._size, cls._alignment = size, alignment
            cls._fields = {k: v for k, v in vars(cls).items() if isinstance(v, Field)}
        cls._codec = _CodecOnUse()  # type: ignore[assignment]

    def __init__(self, **values: Any) -> None:
        codec = self._codec
        # What `Block()` does, in a third of the time.
        block = _new(Block)
        data = block.data = codec.allocate()
        block.referents = {}
        self._block: Block = block
        self._offset: int = 0
        self._data: Any = data
        """This struct's part of the block, which ctypes passes by address."""
        if not values:
            return
        integers, setters = codec.integers, codec.setters
        for name in values:
            if name in integers:
                write, offset = integers[name]
                try:
                    write(data, offset, values[name])
                    continue
                except (struct.error, TypeError):
                    pass
            elif name not in setters:
                raise TypeError(
                    f"{type(self).__name__} has no field `{name}`; "
                    f"it has {', '.join(setters) or 'none'}"
                )
            setters[name](self, values[name])
        # An explicit tag wins over the one that setting a union's member implies.
        for name in codec.tags:
            if name in values:
                setters[name](self, values[name])

    def __bytes__(self) -> bytes:
        data: bytes = self._data.raw
        return data

    def __copy__(self) -> Self:
        twin = _new(type(self))
        Struct.__init__(twin)
        twin._block.copy(0, self._block, self._offset, self._size)
        return twin

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return bytes(self) == bytes(other) or (
            bool(self._fields) and _same(self._values(), other._values())
        )

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self._values().items())
        return f"{type(self).__name__}({', '.join(shown)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self._values())

    def _plain(self) -> Self:
        """A copy with only the numbers and enums."""
        values = self._values().items()
        return type(self)(**{k: v for k, v in values if isinstance(v, int | float)})

    def _values(self) -> dict[str, Any]:
        """The fields that are not zero."""
        data = bytes(self)
        return {
            f.name: getattr(self, f.name)
            for f in self._fields.values()
            if f.is_active(self) and any(data[f.offset : f.offset + f.codec.size])
        }

    @classmethod
    def _check(cls, value: Any, name: str) -> Self:
        if not isinstance(value, cls):
            message = f"`{name}` must be a {cls.__name__}, not {type_name(value)}"
            raise TypeError(message)
        return value

    @classmethod
    def _ready(cls, value: Any, name: str, resources: list[Need] | None = None) -> Any:
        """Validates the struct `value`, and returns its memory for the driver to read.

        The resources that it refers to are added to `resources`.
        """
        if value.__class__ is not cls:
            value = cls._check(value, name)
        block, data, codec = value._block, value._data, cls._codec
        if codec.is_deep:
            codec.validate(block, value._offset, name, value)
        if resources is not None:
            resources += block.resources()
        return data

    def _validate(self, name: str) -> None:
        """A hook for overrides, to check before each call that the fields agree."""

    def _received(self, source: Resource | None = None) -> Self:
        """Copies what the driver's pointers lead to. `source` keeps its handles alive."""
        block = self._block
        if source is not None:
            block.source = source
        if self._codec.is_deep:
            self._codec.settle(block, self._offset)
        return self

    def _keeping(self, spans: Sequence[Any]) -> Self:
        """Keeps alive the memory that an opaque struct, such as a tensor map, refers to."""
        self._block.referents[self._offset] = Referent(0, spans, tuple(spans))
        return self

    def _kept_spans(self) -> Sequence[Any]:
        referent = self._block.referents.get(self._offset)
        return referent.value if referent else ()


class Opaque(Struct):
    """A struct that is only bytes, such as a handle for another process."""

    __slots__ = ()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        data = bytes(memoryview(data))
        if len(data) != cls._size:
            raise ValueError(f"`data` must be {cls._size} bytes, not {len(data)}")
        self = cls()
        self._data.raw = data
        return self

    def __hash__(self) -> int:
        return hash(bytes(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {bytes(self).hex()}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (bytes(self),)


def _rebuild(cls: type[Struct], values: dict[str, Any]) -> Struct:
    return cls(**values)


def _same(ours: Any, theirs: Any) -> bool:
    """Compares field values, among which arrays compare by identity."""
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(
            _same(value, theirs[name]) for name, value in ours.items()
        )
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    is_array = getattr(ours, "ndim", 0) or getattr(theirs, "ndim", 0)
    return ours is theirs or (not is_array and bool(ours == theirs))


class _StructCodec(Codec):
    def __init__(self, cls: type[Struct]) -> None:
        self._cls = cls
        self.size, self.alignment = cls._size, cls._alignment
        fields = cls._fields.values()
        readers = {k: v for field in fields for k, v in field.readers().items()}
        bases = (array_type(c_char, self.size),)
        self._memory: Any = type(cls.__name__, bases, {"wrapper": None, **readers})
        self.allocate = allocator(self._memory, self.alignment)
        self.setters = {field.name: field.open(cls.__name__) for field in fields}
        self.integers = {f.name: (w, f.offset) for f in fields if (w := f.writer())}
        tags = {field.tag[0] for field in fields if field.tag}
        self.tags = [f.name for f in fields if f.offset in tags and not f.tag]

        deep = [field for field in fields if field.codec.is_deep]
        self._always = [field for field in deep if not field.tag]
        self._cases: dict[int, dict[int, list[Field[Any, Any]]]] = {}
        """The other deep fields, by their tag's offset and then by its value."""
        for field in deep:
            for value in field.tag[1:]:
                cases = self._cases.setdefault(field.tag[0], {})
                cases.setdefault(value, []).append(field)
        self._validates = cls._validate is not Struct._validate
        self.is_deep = bool(deep) or self._validates

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        source = self._cls._check(value, name)
        block.copy(offset, source._block, source._offset, self.size)

    def load(self, block: Block, offset: int) -> Struct:
        view = _new(self._cls)
        view._block, view._offset = block, offset
        view._data = self._memory.from_address(addressof(block.data) + offset)
        return view

    def _deep(self, block: Block, offset: int) -> list[Field[Any, Any]]:
        """The deep fields, without the inactive cases of unions."""
        fields = self._always
        for at, cases in self._cases.items():
            if held := cases.get(_read_tag(block.data, offset + at)[0]):
                fields = fields + held
        return fields

    def validate(
        self, block: Block, offset: int, name: str, view: Struct | None = None
    ) -> None:
        for f in self._deep(block, offset) if self._cases else self._always:
            f.codec.validate(block, offset + f.offset, f"{name}.{f.name}")
        if self._validates:
            view = self.load(block, offset) if view is None else view
            view._validate(name)

    def settle(self, block: Block, offset: int) -> None:
        for f in self._deep(block, offset) if self._cases else self._always:
            f.codec.settle(block, offset + f.offset)

    def _read_bytes(self, data: bytes, source: Resource | None) -> Struct:
        made = self._cls()
        made._data.raw = data
        return made._received(source) if source or self.is_deep else made

    def holding(
        self, value: Any, name: str, resources: list[Need] | None = None
    ) -> Any:
        if self.alignment > NATURAL_ALIGNMENT:
            return super().holding(value, name, resources)
        return self._cls._ready(value, name, resources).raw + _SPARE

    def _pack(
        self, items: tuple[Any, ...], name: str, resources: list[Need] | None
    ) -> tuple[Any, Sequence[Any]]:
        if self.alignment > NATURAL_ALIGNMENT:
            return super()._pack(items, name, resources)
        ready, parts = self._cls._ready, []
        for item in items:
            parts.append(ready(item, name, resources))
        return b"".join(parts), items


def wrapped(c_name: str, memory: Any) -> Any:
    """The bindings' object for a struct's memory. Making one takes longer than a call.

    It is made by address, since older bindings have no place for newer fields.
    """
    if memory.wrapper is None:
        memory.wrapper = getattr(driver, c_name)(_ptr=addressof(memory))
    return memory.wrapper


def updatable(packed: Any) -> Any:
    """A copy of an array from `pack`, for the driver to write to."""
    if isinstance(packed, bytes):
        return array_type(c_char, len(packed)).from_buffer_copy(packed)
    return packed and packed.data


def hand_back(packed: Any, structs: Sequence[Struct]) -> None:
    """Copies the driver's changes in `packed` back to the structs that it was packed from."""
    for number, each in enumerate(structs):
        each._data.raw = packed[number * each._size : (number + 1) * each._size]
