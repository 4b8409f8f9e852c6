"""Values whose type an `[attributes]` table looks up by the enum parameter `of`."""

from collections import defaultdict
from collections.abc import Iterable

from ...header.declarations import Shape
from .. import naming
from ..model import EnumClass, PythonParameter, PythonType
from ..report import Unsure
from ..routes import Passing, address_of
from .base import CallPlan, Phase, Role, Step


def table_name(enum: EnumClass) -> str:
    return f"{naming.snake(enum.name).upper()}_CODECS"


class _Attribute(Role):
    needs = ("of",)
    passing = Passing.MEMORY

    def bind(self) -> None:
        selector = self.context.parameter(self.entry.text("of"))
        ctype = selector.type
        enum = self.binder.enum(ctype.inner if ctype.shape is Shape.POINTER else ctype)
        if enum is None:
            raise Unsure(f"has `{selector.name}` choose a type, but it is no enum")
        self._enum, self._selector = enum, self.context.names[selector.name]
        self._value_types = self.binder.attribute_types(enum)
        self._cell, self._codec = f"{self.name}_cell", f"{self.name}_codec"
        if size := self.entry.text("size"):
            self.context.claim_size(size, f"{self._codec}.size")

    def _find_codec(self) -> str:
        selector = f'{self._selector}, "{self._selector}"'
        return f"{self._codec} = codec_for({table_name(self._enum)}, {selector})"

    def passed(self, call: CallPlan) -> str:
        return self._cell

    def _only_type(self) -> PythonType:
        """The Python type of every attribute, if they share one."""
        distinct = [python_type for _, python_type in self._groups()]
        return distinct[0] if len(distinct) == 1 else PythonType("", "Any")

    def _groups(self) -> Iterable[tuple[str, PythonType]]:
        """Each Python type, with a `Literal` of the enum members that have it."""
        groups = defaultdict[tuple[str, str], list[str]](list)
        for member, python_type in self._value_types.items():
            groups[python_type.annotation, python_type.input].append(
                self._enum.literal(member)
            )
        for (gives, takes), members in groups.items():
            yield f"Literal[{', '.join(members)}]", PythonType("", gives, takes)


class AttributeOut(_Attribute):
    keys = ("of", "size")

    def bind(self) -> None:
        super().bind()
        self.lends = any(map(self.binder.refers, self._value_types.values()))
        self.output = self._only_type().annotation

    def before(self, call: CallPlan) -> Iterable[Step]:
        yield Phase.ALLOCATE, self._find_codec()
        yield Phase.ALLOCATE, f"{self._cell} = {self._codec}.cell()"

    def passed(self, call: CallPlan) -> str:
        return address_of(self._cell)

    def result(self, call: CallPlan) -> str:
        return f"{self._codec}.read({self._cell}{self.source(call)})"

    def variants(self) -> Iterable[tuple[dict[str, str], str | None]]:
        if self.output == "Any":
            for literal, python_type in self._groups():
                yield {self._selector: literal}, python_type.annotation
            yield {}, "object"


class AttributeIn(_Attribute):
    """An attribute's value. `integer_by_value` passes an integer itself, not its address."""

    keys = ("of", "size", "integer_by_value")

    def bind(self) -> None:
        super().bind()
        self.is_resource = any(map(self.binder.refers, self._value_types.values()))
        self.names_slot = self.is_resource
        self.argument = PythonParameter(self.name, self._only_type().input)

    def before(self, call: CallPlan) -> Iterable[Step]:
        arguments = f"{self.name}, {self.label}{self.resources(call)}"
        yield Phase.MEASURE, self._find_codec()
        yield Phase.MEASURE, f"{self._cell} = {self._codec}.holding({arguments})"

    def passed(self, call: CallPlan) -> str:
        is_by_value = self.entry.flag("integer_by_value")
        return f"integer_or({self._cell}, {self._codec})" if is_by_value else self._cell

    def value(self, call: CallPlan) -> str:
        return self._selector

    def variants(self) -> Iterable[tuple[dict[str, str], str | None]]:
        for literal, python_type in self._groups():
            yield {self._selector: literal, self.name: python_type.input}, None


class AttributesOut(_Attribute):
    """The values of several attributes. `sizes` names the parameter for their sizes."""

    keys = ("of", "sizes")

    def bind(self) -> None:
        super().bind()
        self.lends = any(map(self.binder.refers, self._value_types.values()))
        self.output = f"dict[{self._enum.name}, Any]"
        if sizes := self.entry.text("sizes"):
            self.context.claim(sizes, f"{self._cell}.sizes")

    def before(self, call: CallPlan) -> Iterable[Step]:
        keys = f'{self._selector}_items, "{self._selector}"'
        row = f"Row({table_name(self._enum)}, {keys})"
        yield Phase.ALLOCATE, f"{self._cell} = {row}"

    def passed(self, call: CallPlan) -> str:
        return f"{self._cell}.addresses"

    def result(self, call: CallPlan) -> str:
        return f"{self._cell}.by_attribute({self.source(call).lstrip(', ')})"
