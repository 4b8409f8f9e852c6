"""The two routes of a call to the driver: through cuda-bindings, or through ctypes.

This module alone knows which route a function takes, and how each is written. A role
only says what sort of thing its parameter is, and asks the route for the spelling.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from ..header.declarations import CType, Function, Shape
from .report import Unsure

_LARGEST_IN_REGISTERS = 32


class Passing(Enum):
    """How one parameter is passed to the driver."""

    VALUE = auto()
    """A number, an address, a handle or a text."""
    RESULT = auto()
    """A value that the driver writes."""
    ENUM_RESULT = auto()
    ALLOCATION = auto()
    """A new object. Ctrl-C can lose what a call returns, but not what it writes to a cell."""
    STRUCT_ADDRESS = auto()
    STRUCT_VALUE = auto()
    HANDLE_ADDRESS = auto()
    MEMORY = auto()
    """Memory that the package lays out itself, as for an array, an attribute or a
    callback. Some version of the bindings gets each of those wrong."""


class Route(ABC):
    checks_numbers: bool
    """Whether a number out of range raises, so that it need not be checked first."""
    holds_handles: bool
    """Whether a handle's argument keeps the resource alive during the call."""
    stream: str
    """The argument for the stream of queued work."""

    @abstractmethod
    def call(
        self, name: str, arguments: str, results: Sequence[str], init: bool
    ) -> str:
        """The statement that sets `status`, and any `results` that are not arguments."""

    @abstractmethod
    def takes_as_it_is(self, ctype: CType, is_enum: bool) -> bool:
        """Whether a number that is not known to be an `int` can be passed."""

    @abstractmethod
    def handle(self, raw: str) -> str:
        """The argument for a handle, given the expression `raw` for its bindings object."""

    @abstractmethod
    def struct(self, c_name: str, memory: str) -> str:
        """The argument for a struct's `memory`."""

    @abstractmethod
    def result_cell(self, codec: str) -> str | None:
        """An expression that allocates an output; None if the call returns its outputs."""

    @abstractmethod
    def result(self, name: str, ctype: CType) -> str:
        """An expression for the number or string in the output variable `name`."""

    def recovery(self, c_enum: str, enum: str) -> Iterable[str]:
        """Lines that recover an output of `enum` too new for the bindings from `cause`."""
        return ()


class _Bindings(Route):
    checks_numbers = holds_handles = True
    stream = "accesses.stream.raw"

    def call(
        self, name: str, arguments: str, results: Sequence[str], init: bool
    ) -> str:
        targets = ", ".join(["status", *results]) if results else "(status,)"
        return f"{targets} = {'driver' if init else 'bindings()'}.{name}({arguments})"

    def takes_as_it_is(self, ctype: CType, is_enum: bool) -> bool:
        # The bindings would silently truncate a float.
        return is_enum or ctype.shape is not Shape.INTEGER

    def handle(self, raw: str) -> str:
        return raw

    def struct(self, c_name: str, memory: str) -> str:
        return f'wrapped("{c_name}", {memory})'

    def result_cell(self, codec: str) -> None:
        return None

    def result(self, name: str, ctype: CType) -> str:
        if _is_text(ctype):
            return f"{name}.decode()"
        # For a typedef of the header's own, the bindings return an object.
        is_object = ctype.typedefs not in ((), ("size_t",))
        is_integer = ctype.shape in (Shape.INTEGER, Shape.POINTER)
        return f"int({name})" if is_object and is_integer else name

    def recovery(self, c_enum: str, enum: str) -> Iterable[str]:
        yield f'if (newer := newer_value(cause, "{c_enum}")) is not None:'
        yield f"    return {enum}(newer)"


class _Ctypes(Route):
    checks_numbers = holds_handles = False
    stream = "accesses.stream.value"

    def call(
        self, name: str, arguments: str, results: Sequence[str], init: bool
    ) -> str:
        return f"status = direct.{name}({arguments})"

    def takes_as_it_is(self, ctype: CType, is_enum: bool) -> bool:
        # ctypes takes no NumPy integer.
        return False

    def handle(self, raw: str) -> str:
        return f"{raw}.number"

    def struct(self, c_name: str, memory: str) -> str:
        return address_of(memory)

    def result_cell(self, codec: str) -> str:
        return f"{codec}.cell()"

    def result(self, name: str, ctype: CType) -> str:
        return f"TEXT.read({name})" if _is_text(ctype) else f"{name}[0]"


BINDINGS: Route = _Bindings()
CTYPES: Route = _Ctypes()


def choose_route(
    function: Function, passings: Sequence[Passing], results: int, is_forced: bool
) -> Route:
    """The route for a function with `results` outputs. A table can force ctypes."""
    # The bindings raise on an enum value newer than they are, and lose the other results.
    is_lossy = Passing.ENUM_RESULT in passings and results > 1
    if is_forced or is_lossy or {Passing.MEMORY, Passing.HANDLE_ADDRESS} & {*passings}:
        if argtypes(function) is None:
            raise Unsure(
                "takes a small struct by value, beside what the bindings cannot pass"
            )
        return CTYPES
    if Passing.ALLOCATION in passings and argtypes(function) is not None:
        return CTYPES
    # Wrapping a struct for the bindings takes longer than a whole call through ctypes,
    # but the bindings are faster when there are outputs.
    if Passing.STRUCT_ADDRESS in passings:
        return BINDINGS if results or Passing.STRUCT_VALUE in passings else CTYPES
    return BINDINGS


def address_of(memory: str) -> str:
    """The argument for ctypes `memory`. An address converts faster than the object does."""
    return f"addressof({memory})"


def argtypes(function: Function) -> list[str] | None:
    """The ctypes type of each parameter; None if ctypes cannot call `function`."""
    types = [_argtype(parameter.type) for parameter in function.parameters]
    return None if "" in types or function.is_inline else types


def _argtype(ctype: CType) -> str:
    if ctype.shape is Shape.RECORD:
        # How a smaller one travels depends on its fields. A larger one is given by its size.
        return str(ctype.size) if ctype.size > _LARGEST_IN_REGISTERS else ""
    if ctype.shape is Shape.REAL:
        return {4: "c_float", 8: "c_double"}.get(ctype.size, "")
    # An integer of any width travels as one 64-bit word, just as a pointer does, and
    # ctypes converts to `c_void_p` three times as fast as to its integer types.
    is_word = ctype.shape in (Shape.INTEGER, Shape.ENUM, Shape.POINTER)
    return "c_void_p" if is_word else ""


def _is_text(ctype: CType) -> bool:
    is_plain_pointer = ctype.shape is Shape.POINTER and not ctype.typedefs
    return is_plain_pointer and ctype.inner.is_char
