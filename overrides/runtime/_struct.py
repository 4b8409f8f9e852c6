"""The base of the structs: bytes laid out as in C, behind typed fields."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import (
    Any,
    ClassVar,
    Generic,
    Self,
    TypeAlias,
    TypeVar,
    dataclass_transform,
    overload,
)

from cu._block import Block, Referent
from cu._cells import Cells
from cu._kinds import (
    ADDRESS,
    INT32,
    Converted,
    Integer,
    Kind,
    Number,
    kind_of,
    point,
)
from cu._life import Life

__all__ = ["Struct"]

_Get = TypeVar("_Get")
_Set = TypeVar("_Set")


class Field(Generic[_Get, _Set]):
    """A member of a struct. With a `tag`, it is one case of a union.

    A tag is the offset of the field that tells the cases apart, and the values of
    it which mean this case. Setting the member sets the first, unless one is set.
    """

    def __init__(self, offset: int, kind: Any, tag: tuple[int, ...] = ()) -> None:
        self.offset = offset
        self._kind = kind
        self.tag = tag

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self._kind)

    def is_active(self, block: Block, start: int) -> bool:
        return not self.tag or INT32.load(block, start + self.tag[0]) in self.tag[1:]

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Struct, owner: type) -> _Get: ...
    def __get__(self, instance: Struct | None, owner: type) -> Any:
        if instance is None:
            return self
        block, start = instance._block, instance._offset
        # Another case's bytes would be read as pointers that lead nowhere.
        if self.is_active(block, start) or isinstance(self.kind, Number | Converted):
            return self.kind.load(block, start + self.offset)
        raise AttributeError(f"this {owner.__name__} holds no `{self.name}`")

    def __set__(self, instance: Struct, value: _Set) -> None:
        block, start = instance._block, instance._offset
        self.kind.store(block, start + self.offset, value, self.name)
        if self.tag and value is not None and not self.is_active(block, start):
            INT32.store(block, start + self.tag[0], self.tag[1], self.name)


class _IntegerField(Field[int, int]):
    """The commonest field, without the steps that only others need."""

    def __init__(self, offset: int, kind: Integer) -> None:
        super().__init__(offset, kind)
        self._read, self._write = kind._layout.unpack_from, kind._layout.pack_into
        self._lowest, self._highest = kind._lowest, kind._highest

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        return self._read(instance._block.data, instance._offset + self.offset)[0]

    def __set__(self, instance: Struct, value: int) -> None:
        if value.__class__ is not int or not self._lowest <= value <= self._highest:
            value = self.kind._check(value, self.name)
        self._write(instance._block.data, instance._offset + self.offset, value)


new_tuple = tuple.__new__
"""Makes a named tuple without the Python frame of its own `__new__`."""

Plain: TypeAlias = Field[_Get, _Get]
"""A field that gives what it takes."""


def field(offset: int, kind: Any, tag: tuple[int, ...] = ()) -> Any:
    """Declares a field. To a type checker, this makes it an optional keyword."""
    is_integer = type(kind) is Integer and not tag
    return _IntegerField(offset, kind) if is_integer else Field(offset, kind, tag)


class _Keywords:
    """Shows `help` and notebooks the fields of a struct as its keywords."""

    def __get__(self, instance: object, owner: type[Struct]) -> Any:
        from inspect import Parameter, Signature

        names = getattr(owner, "_fields", ())
        return Signature(
            [Parameter(n, Parameter.KEYWORD_ONLY, default=0) for n in names]
        )


@dataclass_transform(kw_only_default=True, eq_default=False)
class Struct:
    """A C struct. Its fields are keywords and attributes, and start as zero.

    It keeps alive what it points to. A nested struct is a view of the outer one.
    """

    _size: ClassVar[int]
    _alignment: ClassVar[int]
    _fields: ClassVar[Mapping[str, Field[Any, Any]]]
    _tags: ClassVar[frozenset[int]]
    __slots__ = ("_block", "_offset")
    __signature__ = _Keywords()

    def __init_subclass__(cls, size: int = 0, alignment: int = 1) -> None:
        if size:
            cls._size, cls._alignment = size, alignment
            cls._fields = {k: v for k, v in vars(cls).items() if isinstance(v, Field)}
            cls._tags = frozenset(f.tag[0] for f in cls._fields.values() if f.tag)

    def __init__(self, **values: Any) -> None:
        self._block: Block = Block(self._size, self._alignment)
        self._offset: int = 0
        fields = self._fields
        for name, value in values.items():
            if name not in fields:
                raise TypeError(
                    f"{type(self).__name__} has no field `{name}`; "
                    f"it has {', '.join(fields) or 'none'}"
                )
            fields[name].__set__(self, value)
        # A tag that was given wins over one that a member implies.
        for name in values if self._tags else ():
            if fields[name].offset in self._tags and not fields[name].tag:
                fields[name].__set__(self, values[name])

    def __bytes__(self) -> bytes:
        return bytes(self._block.data[self._offset : self._offset + self._size])

    def __copy__(self) -> Self:
        twin = self._blank()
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

    def _active(self) -> list[Field[Any, Any]]:
        fields = self._fields.values()
        return [f for f in fields if f.is_active(self._block, self._offset)]

    def _values(self) -> dict[str, Any]:
        """The fields that are not zero."""
        data = bytes(self)
        return {
            f.name: getattr(self, f.name)
            for f in self._active()
            if any(data[f.offset : f.offset + f.kind.size])
        }

    @classmethod
    def _blank(cls) -> Self:
        self = cls.__new__(cls)
        self._block, self._offset = Block(cls._size, cls._alignment), 0
        return self

    @classmethod
    def _view(cls, block: Block, offset: int) -> Self:
        self = cls.__new__(cls)
        self._block, self._offset = block, offset
        return self

    @classmethod
    def _kind(cls) -> Kind:
        return _StructKind(cls)

    @classmethod
    def _check(cls, value: Any, name: str) -> Self:
        if not isinstance(value, cls):
            message = f"`{name}` must be a {cls.__name__}, not {type(value).__name__}"
            raise TypeError(message)
        return value

    @classmethod
    def _address_of(cls, value: Any, name: str) -> int:
        """The address of `value`, which must be fit for the driver to read."""
        self: Struct = value if value.__class__ is cls else cls._check(value, name)
        kind = kind_of(cls)
        if kind.is_deep:
            kind.validate(self._block, self._offset, name)
        return self._block.address + self._offset

    def _validate(self, name: str) -> None:
        """Checks what no single field can. Overrides fill this in."""

    def _received(self, source: Life | None = None) -> Self:
        """Takes over what the driver wrote, whose handles `source` keeps alive."""
        self._block.source = source or self._block.source
        kind_of(type(self)).settle(self._block, self._offset)
        return self

    def _keeping(self, lives: list[Life]) -> Self:
        """Keeps `lives`, to which the driver made its opaque bytes refer."""
        self._block.referents[self._offset] = Referent(0, None, tuple(lives))
        return self


class Opaque(Struct):
    """A struct that is only bytes, such as a handle for another process."""

    __slots__ = ()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        data = bytes(memoryview(data))
        if len(data) != cls._size:
            raise ValueError(f"`data` must be {cls._size} bytes, not {len(data)}")
        self = cls()
        self._block.data[:] = data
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


class _StructKind(Kind):
    def __init__(self, cls: type[Struct]) -> None:
        self._cls = cls
        self.size, self.alignment = cls._size, cls._alignment
        self._deep = [f for f in cls._fields.values() if f.kind.is_deep]
        self.is_deep = bool(self._deep) or cls._validate is not Struct._validate

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        source = self._cls._check(value, name)
        block.copy(offset, source._block, source._offset, self.size)

    def load(self, block: Block, offset: int) -> Struct:
        return self._cls._view(block, offset)

    def validate(self, block: Block, offset: int, name: str) -> None:
        for f in self._deep:
            if f.is_active(block, offset):
                f.kind.validate(block, offset + f.offset, f"{name}.{f.name}")
        self.load(block, offset)._validate(name)

    def settle(self, block: Block, offset: int) -> None:
        for f in self._deep:
            if f.is_active(block, offset):
                f.kind.settle(block, offset + f.offset)


class Counted(Kind):
    """A pointer to an array whose length lies `distance` bytes from the pointer.

    Without a `count`, it points to one element, or is None. An `output` is an array
    that the driver provides, and its count is a field that the caller sets.
    """

    size = 8
    is_deep = True

    def __init__(
        self,
        element: Any,
        count: Integer | None = None,
        distance: int = 0,
        *,
        output: bool = False,
    ) -> None:
        self._element, self._count, self._distance = element, count, distance
        self._is_output = output

    def _length(self, block: Block, offset: int) -> int:
        count = self._count
        return count.load(block, offset + self._distance) if count else 1

    def _cells(self, block: Block, offset: int) -> Cells | None:
        referent = block.referent(offset, ADDRESS.load(block, offset))
        return referent.value if referent else None

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if self._is_output:
            raise AttributeError(f"`{name}` is set by the driver")
        if self._count is None:
            value = () if value is None else (value,)
        self._put(block, offset, Cells.holding(self._element, value, name))

    def _put(self, block: Block, offset: int, cells: Cells) -> None:
        address = cells.address if cells.length else 0
        point(block, offset, Referent(address, cells, block=cells))
        if self._count:
            self._count.store(block, offset + self._distance, cells.length, "count")

    def load(self, block: Block, offset: int) -> Any:
        cells = self._cells(block, offset)
        items = cells.kind.load(cells, 0) if cells else ()
        return items if self._count else next(iter(items), None)

    def validate(self, block: Block, offset: int, name: str) -> None:
        cells = self._cells(block, offset)
        if self._is_output:
            return
        if cells is None and ADDRESS.load(block, offset):
            raise ValueError(f"`{name}` was not set, though its union's tag says so")
        have, needed = cells.length if cells else 0, self._length(block, offset)
        if self._count and have != needed:
            raise ValueError(f"`{name}` must have {needed} items like its peers")
        if cells:
            cells.kind.validate(cells, 0, name)

    def settle(self, block: Block, offset: int) -> None:
        address = ADDRESS.load(block, offset)
        if address and self._cells(block, offset) is None:
            length = self._length(block, offset)
            cells = Cells.at(self._element, address, length, block.source)
            cells.kind.settle(cells, 0)
            self._put(block, offset, cells)
