"""What a role is: all that one C parameter means to its Python function."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar

from ...header.declarations import CType, Function, Parameter, Shape
from ..model import PythonParameter, PythonType
from ..report import Unsure
from ..routes import Passing, Route, address_of
from ..tables import Entry
from ..types.binder import TypeBinder

_IS_CODEC = re.compile(r"U?INT\d+|FLOAT|DOUBLE|ADDRESS|TEXT|.*\)")


class Phase(IntEnum):
    """When a statement runs before the call. Each may use the results of earlier ones."""

    CONVERT = 1
    MEASURE = 2
    FILL = 3
    VERIFY = 4
    PROBE = 5
    ALLOCATE = 6


Step = tuple[Phase, str]


@dataclass(frozen=True)
class Claim:
    """A parameter, such as a count, that another one's role fills in."""

    expression: str
    is_output: bool = False


@dataclass(frozen=True)
class FunctionContext:
    """The function that is being bound."""

    binder: TypeBinder
    function: Function
    entry: Entry
    names: Mapping[str, str]
    claims: dict[str, Claim] = field(default_factory=dict)

    def parameter(self, name: str) -> Parameter:
        for parameter in self.function.parameters:
            if parameter.name == name:
                return parameter
        raise Unsure(f"has no parameter `{name}`, of which its table entry speaks")

    def claim(self, name: str, expression: str, *, is_output: bool = False) -> Claim:
        """Fills the parameter `name`. The first claim on it stands, and is returned."""
        self.parameter(name)
        return self.claims.setdefault(name, Claim(expression, is_output))


@dataclass(frozen=True)
class CallPlan:
    """How the function is called, which is known once all its roles are."""

    function: Function
    roles: Mapping[str, "Role"]
    route: Route
    is_tracked: bool
    """Its arguments must outlive it, and are collected in `accesses`."""
    is_queued: bool
    holder: "Role | None"

    def expression(self, text: str) -> str:
        """A table's expression over C parameters, as one over Python variables."""

        def value(name: re.Match[str]) -> str:
            role = self.roles.get(name[0])
            return role.value(self) if role else name[0]

        return re.sub(r"(?<![.\w])[A-Za-z_]\w*", value, text)

    def mentions(self, c_name: str) -> bool:
        """Whether the table entry of any parameter names this one."""
        said = " ".join(str(role.entry.values) for role in self.roles.values())
        return c_name in re.findall(r"\w+", said)

    @property
    def source(self) -> "Role | None":
        """What keeps alive the handles that the function only lends."""
        roles = self.roles.values()
        named = (self.roles.get(role.entry.values.get("lends", "")) for role in roles)
        sources = (self.holder, *named, *(role for role in roles if role.resource))
        return next(filter(None, sources), None)


class Role:
    """A subclass sets, in `bind`, those attributes that apply to it."""

    keys: ClassVar[tuple[str, ...]] = ()
    """What its table entry may say."""
    needs: ClassVar[tuple[str, ...]] = ()
    """What it must say. Of keys that `|` joins, one will do."""

    argument: PythonParameter | None = None
    has_soft_default = False
    """Its default is dropped, not made a keyword, if required arguments follow."""
    output: str | None = None
    """The annotation of what it adds to the result."""
    check: str | None = None
    """The codec that tells what is wrong with the argument, once the call has raised."""
    resource: str | None = None
    """The expression for the resource of the resource that it passes."""
    passing = Passing.VALUE
    """What crosses to the driver, which decides the route of the call."""
    needs_accesses = False
    is_resource = False
    """The driver may go on using it after the call."""
    keeps_resources = False
    """It is a new object, which needs the call's other resources."""
    lends = False
    names_slot = False
    """It tells which of a holder's resources the call replaces."""

    def __init__(
        self, context: FunctionContext, parameter: Parameter, entry: Entry
    ) -> None:
        entry.allow("role", "rename", *self.keys)
        for keys in self.needs:
            if not any(key in entry for key in keys.split("|")):
                raise entry.failure(f"this role needs `{keys.replace('|', '` or `')}`")
        self.context, self.binder, self.entry = context, context.binder, entry
        self.c_name, self.ctype = parameter.name, parameter.type
        self.name = context.names[parameter.name]
        self.bind()

    def bind(self) -> None:
        raise NotImplementedError

    def before(self, call: CallPlan) -> Iterable[Step]:
        return ()

    def passed(self, call: CallPlan) -> str | None:
        """What the driver gets; None for a result that the call returns."""
        return self.name

    def probed(self, call: CallPlan) -> str | None:
        """What the driver gets in a first call that only asks for a count."""
        return self.passed(call)

    def after(self, call: CallPlan) -> Iterable[str]:
        return ()

    def value(self, call: CallPlan) -> str:
        """What its name means in a table's expression."""
        return self.name

    def result(self, call: CallPlan) -> str:
        raise NotImplementedError

    def late_check(self, call: CallPlan) -> str | None:
        """Its `check`, unless that is made before the call."""
        return self.check

    def recovery(self, call: CallPlan) -> Iterable[str]:
        """Lines that may yet return a result, once the call has raised `cause`."""
        return ()

    def failure(self, call: CallPlan) -> Iterable[tuple[str, str]]:
        """Keywords for the exception of a failed call."""
        return ()

    def constants(self) -> Iterable[tuple[str, str]]:
        """The names that its code needs in the module, each with its statement."""
        return ()

    def variants(self) -> Iterable[tuple[dict[str, str], str | None]]:
        """Overloads: for each, annotations by parameter, and that of the result."""
        return ()

    @property
    def label(self) -> str:
        return f'"{self.name}"'

    @property
    def is_optional(self) -> bool:
        return self.entry.flag("optional")

    @property
    def pointee(self) -> CType:
        if self.ctype.shape is not Shape.POINTER:
            raise Unsure(f"has a role for a pointer on `{self.c_name}`, which is none")
        return self.ctype.inner

    def python_type(self, ctype: CType) -> PythonType:
        try:
            return self.binder.python_type(
                ctype, self.context.function.place, self.entry
            )
        except Unsure as unsure:
            raise Unsure(f"takes `{self.c_name}`, which {unsure.reason}") from None

    def source(self, call: CallPlan) -> str:
        """The last argument of what makes its result: the resource to keep, if any."""
        return ", source" if self.lends and call.source else ""

    def resources(self, call: CallPlan, keyword: str = "") -> str:
        """The last argument of what converts it: the list for the resources that it needs."""
        return (
            f", {keyword}accesses.needs" if self.is_resource and call.is_tracked else ""
        )

    def takes(self, annotation: str, default: str | None = None) -> None:
        if self.is_optional:
            annotation, default = f"{annotation} | None", "None"
        self.argument = PythonParameter(self.name, annotation, default)

    def unless_none(self, expression: str, otherwise: str = "None") -> str:
        if not self.is_optional:
            return expression
        return f"{otherwise} if {self.name} is None else {expression}"


class Filled(Role):
    """A parameter that the caller does not see."""

    keys = ("value",)

    def bind(self) -> None:
        claim = self.context.claims.get(self.c_name)
        self._claim = claim or Claim(self.entry.text("value", "0"))

    def passed(self, call: CallPlan) -> str:
        claim = self._claim
        return address_of(claim.expression) if claim.is_output else claim.expression

    def value(self, call: CallPlan) -> str:
        return self._claim.expression + "[0]" * self._claim.is_output


def codec_expression(python_type: PythonType) -> str:
    """The expression for the codec itself, where the Python type's is a class."""
    return (
        python_type.codec
        if _IS_CODEC.fullmatch(python_type.codec)
        else f"CODECS[{python_type.codec}]"
    )
