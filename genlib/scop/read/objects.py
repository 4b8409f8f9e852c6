"""C's objects, and the variables of `syntax` that stand for the numbers in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from clang import cindex

from ...support.diagnostics import Failure, Place
from ...support.libclang import place_of
from .cursors import evaluate, kind_of
from .names import RegionNames
from .scope import Scope, key_of
from .syntax import (
    INT,
    Axis,
    Expression,
    HostText,
    NumericConstant,
    ProgramVariable,
    Reference,
    combined,
    integer,
)
from .types import TYPES, form_of, stored_as

MAX_RANK = 6
FIRST = integer(0)
"""The subscript that a pointer starts at. A written `[0]` is another object."""
_NOT_NULL = ("?",)
"""In place of members' names, the key of the variable that tells if a pointer is set."""


@dataclass(frozen=True, eq=False)
class Root:
    """A declared variable, or what a pointer outside the region points to."""

    text: str
    type: cindex.Type
    place: Place
    is_local: bool = False
    is_used_outside: bool = False
    may_alias: bool = False
    is_register: bool = False
    constant: int | None = None
    pointers: tuple[str, ...] = ()
    has_size: bool = True
    """Whether `sizeof` knows the first axis, as it does not for a parameter."""
    extent: Expression | None = None
    """The declared length of the first axis, where `sizeof` cannot give it."""


@dataclass(frozen=True)
class Location:
    """An object: the part of `root` that the subscripts and members in `steps` select."""

    root: Root
    steps: tuple[Expression | str, ...]
    type: cindex.Type

    @classmethod
    def of(cls, root: Root) -> Location:
        return cls(root, (), root.type)

    @property
    def form(self) -> str:
        return form_of(self.type)

    @property
    def spelling(self) -> str:
        members = (step for step in self.steps if isinstance(step, str))
        return ".".join([self.root.text, *members])

    def at(self, index: Expression) -> Location:
        return Location(self.root, (*self.steps, index), _inner(self.type))

    def member(self, field: cindex.Cursor) -> Location:
        if field.is_bitfield() or kind_of(field.semantic_parent) != "STRUCT_DECL":
            problem = "is a bit-field, or a member of a union; use a plain member"
        elif field.semantic_parent.type.get_canonical() != _unqualified(self.type):
            problem = "is in a struct without a name; name that struct's member"
        elif self.type.get_align() < field.type.get_align():
            problem = "is in a packed struct; remove the attribute"
        else:
            steps = (*self.steps, field.spelling)
            return Location(self.root, steps, field.type.get_canonical())
        raise Failure(place_of(field), f"`{field.spelling}` {problem}")

    def moved(self, operator: str, distance: Expression, place: Place) -> Location:
        """The object that a pointer to this one reaches by `+` or `-`."""
        last = self.steps[-1] if self.steps else ""
        if isinstance(last, str):
            if isinstance(distance, NumericConstant) and distance.value == 0:
                return self
            raise Failure(place, f"`{self.spelling}` is not an array; pass one")
        is_plain = last is FIRST and operator == "+"
        index = distance if is_plain else combined(operator, last, distance)
        return replace(self, steps=(*self.steps[:-1], index))


class Objects:
    """Gives each object one root, and each number or array of numbers one variable."""

    def __init__(self, scope: Scope, names: RegionNames) -> None:
        self.variables: dict[tuple[Root, tuple[str, ...]], ProgramVariable] = {}
        self.mentions: list[ProgramVariable] = []
        """The variable of each reference so far."""
        self._scope = scope
        self._names = names
        self._indirect: dict[tuple[Root, str], Root] = {}

    def outer(self, declaration: cindex.Cursor, extent: Expression | None) -> Root:
        """The root for a variable from outside the region."""
        key, kind = key_of(declaration), declaration.type.get_canonical()
        is_static, is_const = is_static_variable(declaration), kind.is_const_qualified()
        is_plain = form_of(kind) == "number"
        is_reachable = is_static or key in self._scope.addressed or not is_plain
        is_variable = kind_of(declaration) == "VAR_DECL"
        value = evaluate(declaration) if is_const and is_plain and is_variable else None
        return Root(
            declaration.spelling,
            kind,
            place_of(declaration),
            is_used_outside=is_reachable or key in self._scope.read_outside,
            may_alias=is_reachable and not (is_const and is_plain),
            is_register=declaration.storage_class == cindex.StorageClass.REGISTER,
            constant=value if isinstance(value, int) else None,
            has_size=is_variable,
            extent=extent,
        )

    def pointee(self, pointer: Location, place: Place) -> Location:
        """What the pointer or array at `pointer` points to."""
        if pointer.form == "pointer" and pointer.steps:
            pointer = Location.of(self._rooted(pointer, place))
        return pointer.at(FIRST)

    def member(self, record: Location, field: cindex.Cursor, place: Place) -> Location:
        """`p->n` is a scalar, and so can be a size, where `p[i].n` is an array."""
        is_first = len(record.steps) == 1 and record.steps[0] is FIRST
        if is_first and form_of(record.root.type) == "pointer":
            record = Location.of(self._rooted(record, place))
        return record.member(field)

    def reference(self, location: Location, place: Place) -> Reference:
        subscripts = (step for step in location.steps if not isinstance(step, str))
        self.mentions.append(variable := self.variable(location, place))
        return Reference(variable, tuple(subscripts), place)

    def has_address(self, pointee: Location, place: Place) -> Expression:
        """0 if the pointer that led to `pointee` is null, or else 1."""
        root = pointee.root
        is_parameter = form_of(root.type) == "array" and not root.has_size
        if form_of(root.type) != "pointer" and not is_parameter:
            return NumericConstant(INT, 1)
        if (key := (root, _NOT_NULL)) not in self.variables:
            self.variables[key] = ProgramVariable(
                name=self._names.fresh(f"has_{_as_name(root.text)}"),
                spelling=root.text,
                type=INT,
                place=root.place,
                element=f"({root.text} ? 1 : 0)",
                pointers=root.pointers,
                loaded=root.text,
            )
        return Reference(self.variables[key], (), place)

    def variable(self, location: Location, place: Place) -> ProgramVariable:
        root = location.root
        key = root, tuple(step for step in location.steps if isinstance(step, str))
        _check_number(location, place)
        if key not in self.variables:
            *outer, (element, _) = _path(location)
            axes = tuple(
                Axis(_stride(root, text, element), _extent(root, text, kind))
                for text, kind in outer
                if form_of(kind) != "record"
            )
            if len(axes) > MAX_RANK:
                message = f"has more dimensions than the limit of {MAX_RANK}; merge two"
                raise Failure(place, f"`{location.spelling}` {message}")
            self.variables[key] = ProgramVariable(
                name=self._names.fresh(_as_name(location.spelling)),
                spelling=location.spelling,
                type=TYPES[stored_as(location.type)],
                place=root.place,
                axes=axes,
                element=element,
                owner=root.text if "]." in element[len(root.text) :] else "",
                pointers=root.pointers,
                loaded=(
                    root.text * (form_of(root.type) == "pointer") if axes else element
                ),
                is_enum=location.type.kind.name == "ENUM",
                is_local=root.is_local,
                is_used_outside=root.is_used_outside,
                may_alias=root.may_alias,
                is_register=root.is_register,
                constant=root.constant,
            )
        return self.variables[key]

    def within(self, root: Root) -> set[ProgramVariable]:
        return {each for (owner, _), each in self.variables.items() if owner is root}

    def _rooted(self, location: Location, place: Place) -> Root:
        """A root for an object that is the same one throughout the region."""
        root, text = location.root, location.root.text
        pointers = root.pointers + (text,) * (form_of(root.type) == "pointer")
        for step in location.steps:
            if root.is_local or not isinstance(step, str | NumericConstant):
                raise Failure(
                    place,
                    f"`{location.spelling}` holds pointers, so its rows may be "
                    f"anywhere; declare it as `[][n]`",
                )
            text += f".{step}" if isinstance(step, str) else f"[{step.value}]"
        rooted = Root(
            text,
            location.type,
            root.place,
            is_used_outside=True,
            may_alias=True,
            pointers=pointers,
        )
        return self._indirect.setdefault((root, text), rooted)


def extent_of(array: Location) -> Expression | None:
    *_, (text, kind) = _path(array)
    return _extent(array.root, text, kind)


def numbers_in(location: Location) -> Iterator[Location]:
    """One location for each variable that the object is made of."""
    match location.form:
        case "array":
            yield from numbers_in(location.at(FIRST))
        case "record":
            for field in location.type.get_fields():
                yield from numbers_in(location.member(field))
        case _:
            yield location


def is_static_variable(declaration: cindex.Cursor) -> bool:
    classes = (cindex.StorageClass.STATIC, cindex.StorageClass.EXTERN)
    is_global = kind_of(declaration.semantic_parent) == "TRANSLATION_UNIT"
    return is_global or declaration.storage_class in classes


def _path(location: Location) -> Iterator[tuple[str, cindex.Type]]:
    """The text and type of each object on the way, with all subscripts zero."""
    text, kind = location.root.text, location.root.type
    for step in location.steps:
        yield text, kind
        if isinstance(step, str):
            field = next(each for each in kind.get_fields() if each.spelling == step)
            text, kind = f"{text}.{step}", field.type.get_canonical()
        else:
            text, kind = f"{text}[0]", _inner(kind)
    yield text, kind


def _stride(root: Root, array: str, element: str) -> Expression | None:
    if root.is_local:
        return None
    if f"{array}[0]" == element:
        return integer(1)
    return HostText(f"sizeof {array}[0] / (sizeof {element})")


def _extent(root: Root, array: str, kind: cindex.Type) -> Expression | None:
    is_first = array == root.text
    count = kind.element_count if kind.kind.name == "CONSTANTARRAY" else None
    if is_first and not root.has_size:
        return root.extent
    if root.is_local:
        return integer(count) if count else root.extent if is_first else None
    # A last member of length 0 or 1 often stands for a longer one.
    is_open = count in (0, 1) and not (is_first or array.endswith("]"))
    if is_open or kind.kind.name in ("POINTER", "INCOMPLETEARRAY"):
        return None
    row = f"sizeof {array}[0]"
    if form_of(kind.element_type) == "array" and not count:
        return HostText(f"{row} ? sizeof {array} / {row} : 0")
    return HostText(f"sizeof {array} / ({row})", count)


def _check_number(location: Location, place: Place) -> None:
    if any(kind.is_volatile_qualified() for _, kind in _path(location)):
        problem = "is volatile; copy it to a plain variable before the region"
    elif location.form in ("pointer", "array"):
        problem = "is used as a pointer; leave it as it is, and give it a subscript"
    elif location.form != "number":
        problem = (
            f"needs the type `{location.type.spelling}`, which a region does not "
            f"support; use an integer type, `float` or `double`"
        )
    else:
        return
    raise Failure(place, f"`{location.spelling}` {problem}")


def _inner(kind: cindex.Type) -> cindex.Type:
    return kind.get_pointee() if kind.kind.name == "POINTER" else kind.element_type


def _unqualified(record: cindex.Type) -> cindex.Type:
    return record.get_declaration().type.get_canonical()


def _as_name(spelling: str) -> str:
    return spelling.replace("[0]", "").replace(".", "_") or "unnamed"
