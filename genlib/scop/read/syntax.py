"""The part of C that a region may hold, with macros expanded and types resolved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from ...support.diagnostics import Place


@dataclass(frozen=True)
class Type:
    """An arithmetic type. `name` is valid in both C and C++."""

    name: str
    values: range | None = None
    """The values of an integer type."""

    @property
    def is_integer(self) -> bool:
        return self.values is not None

    @property
    def size(self) -> int:
        """In bytes."""
        if self.values is None:
            return 4 if self == FLOAT else 8
        return ((self.values.stop - self.values.start - 1).bit_length() + 7) // 8

    @property
    def promoted(self) -> Type:
        """The type in which C computes with a value of this one."""
        is_small = self.values is not None and self.values.stop < 1 << 31
        return INT if is_small else self


def signed(name: str, bits: int) -> Type:
    return Type(name, range(-(1 << bits - 1), 1 << bits - 1))


def unsigned(name: str, bits: int) -> Type:
    return Type(name, range(1 << bits))


BOOL = unsigned("genlib_bool", 1)
INT = signed("int", 32)
LONG = signed("long", 64)
FLOAT = Type("float")
DOUBLE = Type("double")


@dataclass(frozen=True)
class Axis:
    stride: Expression | None
    """In elements, on the host. None for an array that the region declares."""
    extent: Expression | None
    """The number of subscripts, if it is known."""


@dataclass(frozen=True, eq=False)
class ProgramVariable:
    """A number or an array of numbers. Each member of a struct is a variable by itself.

    So `p[i].x[j]` is the element `[i][j]` of the variable `p.x`.
    """

    name: str
    """Unique in its region, and free for use in generated code."""
    spelling: str
    """The name in messages."""
    type: Type
    """For an array, the type of its elements."""
    place: Place
    axes: tuple[Axis, ...] = ()
    element: str = ""
    """The host file's text for the scalar, or for the array's first element."""
    owner: str = ""
    """Variables with the same owner are different members, and cannot overlap."""
    pointers: tuple[str, ...] = ()
    """The pointers that `element` follows, which must not be null."""
    loaded: str = ""
    """What the host must read to pass the variable: the scalar, or a pointer to the array."""
    is_enum: bool = False
    """For an enum, `type` is the underlying integer type."""
    is_local: bool = False
    """Declared inside the region."""
    is_used_outside: bool = False
    may_alias: bool = False
    """Whether a pointer may point to the variable, which may then overlap an array."""
    is_register: bool = False
    constant: int | None = None
    """The value of a `const` integer, where the compiler knows it."""
    definition: Expression | None = None
    """For a parameter that the analysis adds, such as `n * m`, how the host computes it."""
    has_narrow_subscripts: bool = False
    """Whether C computes the position of an element in 32 unsigned bits."""

    @property
    def rank(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The extents, if all are constants."""
        extents = [axis.extent for axis in self.axes]
        shape = tuple(int(e.value) for e in extents if isinstance(e, NumericConstant))
        return shape if len(shape) == self.rank else None

    @property
    def is_temporary(self) -> bool:
        """Whether the variable is declared in the region, and used only there."""
        return self.is_local and not self.is_used_outside


@dataclass(frozen=True)
class NumericConstant:
    type: Type
    value: int | float


@dataclass(frozen=True)
class HostText:
    """A size that the host file can evaluate, such as `sizeof A / sizeof A[0]`."""

    text: str
    expected: int | None = None
    declaration: str = ""
    """If `text` is a number, the text of the declaration that it was taken from."""
    type: Type = LONG


@dataclass(frozen=True, eq=False)
class Reference:
    """One mention of a scalar or of an array's element."""

    variable: ProgramVariable
    subscripts: tuple[Expression, ...]
    place: Place

    @property
    def type(self) -> Type:
        return self.variable.type


@dataclass(frozen=True)
class Operation:
    """A unary, binary or conditional operator; the last is spelled `?:`."""

    type: Type
    operator: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Cast:
    type: Type
    operand: Expression
    is_implicit: bool
    is_lossless: bool = False
    """Whether the value is known to fit, though not every one of its type would."""


@dataclass(frozen=True, eq=False)
class DeviceFunction:
    """A function of the program that depends on nothing but its arguments, all numbers."""

    name: str
    type: Type
    parameters: tuple[ProgramVariable, ...]
    body: tuple[Node, ...]


@dataclass(frozen=True)
class Call:
    type: Type
    function: str
    arguments: tuple[Expression, ...]
    definition: DeviceFunction | None = None
    """None for a math function."""


@dataclass(frozen=True, eq=False)
class Inlined:
    """Statements, and then a value: an inlined call, or an assignment such as `k++`."""

    body: tuple[Node, ...]
    result: Expression

    @property
    def type(self) -> Type:
        return self.result.type


Expression = NumericConstant | HostText | Reference | Operation | Cast | Call | Inlined


@dataclass(frozen=True, eq=False)
class Declare:
    variable: ProgramVariable
    place: Place


@dataclass(frozen=True, eq=False)
class Assign:
    """In `x += y`, `value` is `x + y`, with the same object for both `x`."""

    target: Reference
    value: Expression

    @property
    def place(self) -> Place:
        return self.target.place


@dataclass(frozen=True, eq=False)
class Loop:
    """`for`, `while` or `do`."""

    start: tuple[Node, ...]
    condition: Expression
    step: tuple[Node, ...]
    body: tuple[Node, ...]
    place: Place
    tests_first: bool = True
    is_independent: bool = False
    """Whether the program promises that the iterations may run in any order."""

    @cached_property
    def counter(self) -> ProgramVariable | None:
        """The integer that the loop starts and steps, if nothing else in it does."""
        match self.step:
            case (Assign(target=Reference(variable=variable, subscripts=())),):
                starts = [each for each in self.start if variable in mentioned([each])]
                changed = assigned([self.condition, *self.body])
                match starts:
                    case [Assign(target=target)] if target.variable is variable:
                        is_counter = (
                            variable.type.is_integer and variable not in changed
                        )
                        return variable if is_counter else None
        return None

    @property
    def start_of_counter(self) -> Assign:
        stores = (each for each in self.start if isinstance(each, Assign))
        return next(each for each in stores if each.target.variable is self.counter)

    @property
    def step_of_counter(self) -> Assign:
        return cast(Assign, self.step[0])


@dataclass(frozen=True, eq=False)
class If:
    condition: Expression
    then: tuple[Node, ...]
    otherwise: tuple[Node, ...]
    place: Place


@dataclass(frozen=True, eq=False)
class Compound:
    """The body of an inlined function, which `return` leaves."""

    body: tuple[Node, ...]
    place: Place


@dataclass(frozen=True, eq=False)
class Jump:
    keyword: str
    """`break`, `continue` or `return`."""
    place: Place
    value: Expression | None = None
    """The result of a device function."""


@dataclass(frozen=True, eq=False)
class Assume:
    """A condition that is checked before the kernels run, if it is affine."""

    condition: Expression
    place: Place
    refusal: str = ""
    """If the condition is needed, the message for when it cannot be checked."""


Node = Declare | Assign | Loop | If | Compound | Jump | Assume


@dataclass(frozen=True)
class RegionCode:
    """The statements and variables between a pair of pragmas."""

    body: tuple[Node, ...]
    variables: tuple[ProgramVariable, ...]
    place: Place
    dropped: frozenset[ProgramVariable] = frozenset()
    """The variables whose assignments were all dropped, since nothing reads them."""

    @cached_property
    def changing(self) -> frozenset[ProgramVariable]:
        """The variables that the region declares or assigns."""
        return self.dropped | declared(self.body) | assigned(self.body)


def integer(value: int) -> NumericConstant:
    return NumericConstant(LONG, value)


def converted(value: Expression, to: Type, *, is_implicit: bool = True) -> Expression:
    return value if value.type == to else Cast(to, value, is_implicit)


def explicit(value: Expression) -> Expression:
    """`value`, in a form that keeps its type wherever it is printed."""
    return replace(value, is_implicit=False) if isinstance(value, Cast) else value


def combined(operator: str, *operands: Expression) -> Operation:
    """Integer arithmetic in `long`."""
    wide = (converted(explicit(each), LONG, is_implicit=False) for each in operands)
    return Operation(LONG, operator, tuple(wide))


def temporary(name: str, kind: Type, place: Place) -> Reference:
    """A mention of a new scalar."""
    return Reference(ProgramVariable(name, name, kind, place, is_local=True), (), place)


def counting(counter: Reference, end: Expression, body: Sequence[Node]) -> Loop:
    """`for (long counter = 0; counter < end; counter++) body`."""
    start = (Declare(counter.variable, counter.place), Assign(counter, integer(0)))
    step = Assign(counter, combined("+", counter, integer(1)))
    return Loop(start, combined("<", counter, end), (step,), tuple(body), counter.place)


def children(item: Node | Expression) -> tuple[Node | Expression, ...]:
    """The parts of a statement or an expression."""
    match item:
        case Reference(subscripts=parts) | Operation(operands=parts):
            return parts
        case Call(arguments=parts):
            return parts
        case Cast(operand=only) | Assume(condition=only):
            return (only,)
        case Inlined():
            return (*item.body, item.result)
        case Assign():
            return (item.target, item.value)
        case Loop():
            return (*item.start, item.condition, *item.body, *item.step)
        case If():
            return (item.condition, *item.then, *item.otherwise)
        case Compound():
            return item.body
        case Jump():
            return (item.value,) if item.value else ()
        case NumericConstant() | HostText() | Declare():
            return ()


def rebuilt(
    value: Expression, change: Callable[[Expression], Expression]
) -> Expression:
    """`value`, with `change` applied to its operands. `Inlined` stays as it is."""
    match value:
        case Reference(subscripts=parts) if parts:
            return replace(value, subscripts=tuple([change(part) for part in parts]))
        case Operation(operands=parts):
            return replace(value, operands=tuple([change(part) for part in parts]))
        case Call(arguments=parts):
            return replace(value, arguments=tuple([change(part) for part in parts]))
        case Cast(operand=operand):
            return replace(value, operand=change(operand))
    return value


def walk(items: Sequence[Node | Expression]) -> Iterator[Node | Expression]:
    """`items` and all that they hold, in the order of the text."""
    pending = list(reversed(items))
    while pending:
        yield (item := pending.pop())
        pending += reversed(children(item))


def mentioned(items: Sequence[Node | Expression]) -> set[ProgramVariable]:
    return {each.variable for each in walk(items) if isinstance(each, Reference)}


def fetched(items: Sequence[Node | Expression]) -> set[ProgramVariable]:
    """The variables that are mentioned other than as the target of an assignment."""
    found = Counter(
        each.variable for each in walk(items) if isinstance(each, Reference)
    )
    found.subtract(
        each.target.variable for each in walk(items) if isinstance(each, Assign)
    )
    return set(+found)


def assigned(items: Sequence[Node | Expression]) -> set[ProgramVariable]:
    return {each.target.variable for each in walk(items) if isinstance(each, Assign)}


def declared(items: Sequence[Node | Expression]) -> set[ProgramVariable]:
    return {each.variable for each in walk(items) if isinstance(each, Declare)}


def depends_only_on(
    value: Expression, allowed: Callable[[ProgramVariable], bool]
) -> bool:
    """Whether `value` is arithmetic on constants and on allowed scalars."""
    return all(
        (
            not each.subscripts and allowed(each.variable)
            if isinstance(each, Reference)
            else not isinstance(each, Call | Inlined)
        )
        for each in walk([value])
    )


def escaping(nodes: Sequence[Node]) -> list[Jump]:
    """The jumps that leave `nodes`."""
    found = []
    for node in nodes:
        match node:
            case Jump():
                found.append(node)
            case If():
                found += escaping(node.then + node.otherwise)
            case Loop():
                found += [j for j in escaping(node.body) if j.keyword == "return"]
    return found


def signature(value: Expression) -> Hashable:
    """Equal for expressions that are written alike."""
    match value:
        case Reference():
            head: Hashable = value.variable
        case Operation():
            head = value.operator
        case Call():
            head = value.function
        case Cast():
            head = "cast"
        case _:
            return value
    parts = cast(tuple[Expression, ...], children(value))
    return (head, value.type, *[signature(part) for part in parts])
