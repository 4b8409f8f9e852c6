"""Values whose type follows another parameter, `of`, by an `[attributes]` table."""

from collections import defaultdict
from collections.abc import Iterable

from .. import naming
from ..declarations import Shape
from ..model import Argument, EnumClass, Form
from ..report import Unsure
from .base import Call, Phase, Role, Step


def table_name(enum: EnumClass) -> str:
    return f"{naming.snake(enum.name).upper()}_KINDS"


class _Attribute(Role):
    needs = ("of",)
    needs_direct = True

    def bind(self) -> None:
        selector = self.site.parameter(self.entry.text("of"))
        ctype = selector.type
        enum = self.forms.enum(ctype.inner if ctype.shape is Shape.POINTER else ctype)
        if enum is None:
            raise Unsure(f"has `{selector.name}` choose a type, but it is no enum")
        self._enum, self._selector = enum, self.site.names[selector.name]
        self._forms = self.forms.attribute_forms(enum)
        self._cell = f"{self.name}_cell"
        self._kind = (
            f'kind_for({table_name(enum)}, {self._selector}, "{self._selector}")'
        )
        if size := self.entry.text("size"):
            is_pointer = self.site.parameter(size).type.shape is Shape.POINTER
            self.site.claim(
                size, f"{self._cell}.{'size_cell()' if is_pointer else 'size'}"
            )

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
        cell = f"Cell({self._kind}{self.source(call)}, spare=True)"
        yield Phase.ALLOCATE, f"{self._cell} = {cell}"

    def result(self, call: Call) -> str:
        return f"{self._cell}.get()"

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
        self.needs_uses = self.names_slot = self.is_resource
        self.argument = Argument(self.name, self._only_form().input)

    def before(self, call: Call) -> Iterable[Step]:
        cell = f"Cell.of({self._kind}, {self.name}, {self.label}, spare=True)"
        if self.needs_uses:
            cell = f"uses.block({cell})"
        yield Phase.MEASURE, f"{self._cell} = {cell}"

    def passed(self, call: Call) -> str:
        return self._cell + ".or_integer()" * self.entry.flag("integer_by_value")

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
        keys = f'{self._selector}_cells.items(), "{self._selector}"'
        row = f"Row({table_name(self._enum)}, {keys}{self.source(call)})"
        yield Phase.ALLOCATE, f"{self._cell} = {row}"

    def result(self, call: Call) -> str:
        return f"{self._cell}.by_attribute()"
