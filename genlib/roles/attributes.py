"""Values whose type follows another parameter, `of`, by an `[attributes]` table."""

from collections import defaultdict
from collections.abc import Iterable

from .. import naming
from ..bind.types import integer_kind
from ..declarations import Shape
from ..model import Argument, EnumClass, Form
from ..report import Unsure
from .base import Call, Phase, Role, Step


def table_name(enum: EnumClass) -> str:
    return f"{naming.snake(enum.name).upper()}_KINDS"


class _Attribute(Role):
    needs = ("of",)
    needs_direct = passes_memory = True

    def bind(self) -> None:
        selector = self.site.parameter(self.entry.text("of"))
        ctype = selector.type
        enum = self.forms.enum(ctype.inner if ctype.shape is Shape.POINTER else ctype)
        if enum is None:
            raise Unsure(f"has `{selector.name}` choose a type, but it is no enum")
        self._enum, self._selector = enum, self.site.names[selector.name]
        self._forms = self.forms.attribute_forms(enum)
        self._cell, self._kind = f"{self.name}_cell", f"{self.name}_kind"
        if size := self.entry.text("size"):
            ctype, told = self.site.parameter(size).type, f"{self._kind}.size"
            if ctype.shape is Shape.POINTER:
                told = f"{integer_kind(ctype.inner)}.cell({told})"
            self.site.claim(size, told)

    def _find_kind(self) -> str:
        selector = f'{self._selector}, "{self._selector}"'
        return f"{self._kind} = kind_for({table_name(self._enum)}, {selector})"

    def passed(self, call: Call) -> str:
        return self._cell

    def _only_form(self) -> Form:
        """The form of every attribute, if they share one."""
        forms = [form for _, form in self._groups()]
        return forms[0] if len(forms) == 1 else Form("", "Any")

    def _groups(self) -> Iterable[tuple[str, Form]]:
        """The members that share a form, as a `Literal`."""
        groups = defaultdict[tuple[str, str], list[str]](list)
        for member, form in self._forms.items():
            groups[form.annotation, form.input].append(self._enum.literal(member))
        for (gives, takes), members in groups.items():
            yield f"Literal[{', '.join(members)}]", Form("", gives, takes)


class AttributeOut(_Attribute):
    keys = ("of", "size")

    def bind(self) -> None:
        super().bind()
        self.lends = any(map(self.forms.refers, self._forms.values()))
        self.output = self._only_form().annotation

    def before(self, call: Call) -> Iterable[Step]:
        yield Phase.ALLOCATE, self._find_kind()
        yield Phase.ALLOCATE, f"{self._cell} = {self._kind}.cell()"

    def result(self, call: Call) -> str:
        return f"{self._kind}.read({self._cell}{self.source(call)})"

    def variants(self) -> Iterable[tuple[dict[str, str], str | None]]:
        if self.output == "Any":
            for literal, form in self._groups():
                yield {self._selector: literal}, form.annotation
            yield {}, "object"


class AttributeIn(_Attribute):
    """With `integer_by_value`, an integer stands where the pointer to it would."""

    keys = ("of", "size", "integer_by_value")

    def bind(self) -> None:
        super().bind()
        self.is_resource = any(map(self.forms.refers, self._forms.values()))
        self.names_slot = self.is_resource
        self.argument = Argument(self.name, self._only_form().input)

    def before(self, call: Call) -> Iterable[Step]:
        arguments = f"{self.name}, {self.label}{self.lives(call)}"
        yield Phase.MEASURE, self._find_kind()
        yield Phase.MEASURE, f"{self._cell} = {self._kind}.holding({arguments})"

    def passed(self, call: Call) -> str:
        is_by_value = self.entry.flag("integer_by_value")
        return f"integer_or({self._cell}, {self._kind})" if is_by_value else self._cell

    def value(self, call: Call) -> str:
        return self._selector

    def variants(self) -> Iterable[tuple[dict[str, str], str | None]]:
        for literal, form in self._groups():
            yield {self._selector: literal, self.name: form.input}, None


class AttributesOut(_Attribute):
    """One value for each of several attributes, whose `sizes` are filled in."""

    keys = ("of", "sizes")

    def bind(self) -> None:
        super().bind()
        self.lends = any(map(self.forms.refers, self._forms.values()))
        self.output = f"dict[{self._enum.name}, Any]"
        if sizes := self.entry.text("sizes"):
            self.site.claim(sizes, f"{self._cell}.sizes")

    def before(self, call: Call) -> Iterable[Step]:
        keys = f'{self._selector}_items, "{self._selector}"'
        row = f"Row({table_name(self._enum)}, {keys})"
        yield Phase.ALLOCATE, f"{self._cell} = {row}"

    def passed(self, call: Call) -> str:
        return f"{self._cell}.addresses"

    def result(self, call: Call) -> str:
        return f"{self._cell}.by_attribute({self.source(call).lstrip(', ')})"
