"""Arrays and buffers, with their counts."""

from collections.abc import Iterable
from typing import ClassVar

from ..bind.forms import sequence
from ..bind.types import integer_kind
from ..declarations import Shape
from ..model import Argument
from ..report import Unsure
from .base import Call, Phase, Role, Step


class ArrayIn(Role):
    """A sequence, whose `count` is filled in, or whose `length` is an expression."""

    keys = ("count", "length", "optional", "updated", "sizes", "writes", "type")
    needs = ("count|length",)
    needs_direct = True

    def bind(self) -> None:
        self._element = self.form(self.pointee)
        self.is_resource = self.needs_uses = self.forms.refers(self._element)
        handle = self.forms.handle(self.pointee)
        if handle and "unretained" in handle.traits:
            self.is_resource = self.needs_uses = False
        self._cells = f"{self.name}_cells"
        self._length, self._phase = self.entry.text("length"), Phase.FILL
        if count := self.entry.text("count"):
            own = f"{self._cells}.length"
            first = self.site.claim(count, own).expression
            self._length = "" if first == own else count
            self._phase = Phase.CONVERT if first == own else Phase.MEASURE
        # Only a list of nodes can be left out: an empty batch is most likely a slip.
        self.has_soft_default = not self.is_optional
        is_nodes = handle is not None and self.c_name.startswith("dependencies")
        self.takes(sequence("", self._element).input, "()" if is_nodes else None)

    def before(self, call: Call) -> Iterable[Step]:
        length = f", {call.expression(self._length)}" if self._length else ""
        cells = (
            f"Cells.holding({self._element.kind}, {self.name}, {self.label}{length})"
        )
        if self.needs_uses:
            cells = f"uses.block({cells})"
        yield self._phase, f"{self._cells} = {self.unless_none(cells)}"
        if sizes := self.entry.text("sizes"):
            arguments = f"{self._cells}, {call.expression(sizes)}, {self.label}"
            yield Phase.VERIFY, f"require_sizes({arguments})"

    def passed(self, call: Call) -> str:
        is_counted = "count" in self.entry and not self.is_optional
        return self._cells + ".or_null()" * is_counted

    def value(self, call: Call) -> str:
        return f"{self._cells}.items()"

    def after(self, call: Call) -> Iterable[str]:
        if self.entry.flag("updated"):
            yield f"{self._cells}.update({self.name})"


class ArrayOut(Role):
    """A list whose `length` is an expression. `count` gets that, and may cut it short."""

    keys: ClassVar[tuple[str, ...]] = ("length", "count", "type")
    needs: ClassVar[tuple[str, ...]] = ("length",)
    needs_direct = True

    def bind(self) -> None:
        self._element = self.form(self.pointee)
        self.lends = self.forms.refers(self._element)
        self.output = f"list[{self._element.annotation.removesuffix(' | None')}]"
        self._counter = ""
        if count := self.entry.text("count"):
            ctype = self.site.parameter(count).type
            if ctype.shape is Shape.POINTER:
                self._counter = self.site.names[count]
                self._count_kind = integer_kind(ctype.inner)
                self._is_first = count not in self.site.claims
                self.site.claim(count, self._counter, is_output=True)
            else:
                self.site.claim(count, f"{self.name}.length")

    def _cells(self, call: Call, length: str) -> str:
        return f"{self.name} = Cells({self._element.kind}, {length}{self.source(call)})"

    def before(self, call: Call) -> Iterable[Step]:
        yield Phase.ALLOCATE, self._cells(
            call, call.expression(self.entry.text("length"))
        )
        if self._counter:
            counter = f'Cell.of({self._count_kind}, {self.name}.length, "count")'
            yield Phase.ALLOCATE, f"{self._counter} = {counter}"

    def result(self, call: Call) -> str:
        count = f"{self._counter}.get()" if self._counter else ""
        return f"{self.name}.items({count})"


class TwoCall(ArrayOut):
    """A list whose `count` a first call tells. With `limit`, the caller may cap it."""

    keys = ("count", "limit")
    needs = ("count",)

    def bind(self) -> None:
        _require_pointer_count(self)
        super().bind()
        if self.entry.flag("limit"):
            self.argument = Argument("limit", "int | None", "None", keyword_only=True)

    def before(self, call: Call) -> Iterable[Step]:
        counter = self._counter
        if self._is_first:
            yield Phase.FILL, f"{counter} = Cell({self._count_kind})"
            yield Phase.PROBE, ""
        if self.argument:
            yield Phase.ALLOCATE, f'{counter}.cap(limit, "limit")'
        yield Phase.ALLOCATE, self._cells(call, f"{counter}.get()")

    def passed(self, call: Call) -> str:
        return f"{self.name}.or_null()"

    def probed(self, call: Call) -> str:
        return "None"


class LentArray(ArrayOut):
    """A list that the driver keeps and points to. It is copied at once."""

    keys = needs = ("count",)

    def bind(self) -> None:
        _require_pointer_count(self)
        self.ctype = self.pointee
        super().bind()

    def before(self, call: Call) -> Iterable[Step]:
        if self._is_first:
            yield Phase.ALLOCATE, f"{self._counter} = Cell({self._count_kind})"
        yield Phase.ALLOCATE, f"{self.name} = Cell(ADDRESS)"

    def result(self, call: Call) -> str:
        where = f"{self.name}.get(), {self._counter}.get()"
        return f"Cells.at({self._element.kind}, {where}{self.source(call)}).items()"


class LentBytes(Role):
    """Bytes that the driver keeps and points to. They are copied at once."""

    keys = needs = ("count",)
    needs_direct = True

    def bind(self) -> None:
        _require_pointer_count(self)
        self._counter = f"{self.name}_size"
        self.site.claim(self.entry.text("count"), self._counter, is_output=True)
        self.output = "bytes"

    def before(self, call: Call) -> Iterable[Step]:
        yield Phase.ALLOCATE, f"{self.name}, {self._counter} = Cell(ADDRESS), Cell(UINT64)"

    def result(self, call: Call) -> str:
        return f"string_at({self.name}.get(), {self._counter}.get())"


class TextOut(Role):
    """A buffer of `size` characters, which `count` is told. `raw` makes it bytes."""

    keys = ("size", "count", "raw")
    needs_direct = True

    def bind(self) -> None:
        self._size = self.entry.get("size", int) or 256
        self.output = "bytes" if self.entry.flag("raw") else "str"
        if count := self.entry.text("count"):
            ctype, size = self.site.parameter(count).type, str(self._size)
            if ctype.shape is Shape.POINTER:
                size = f'Cell.of({integer_kind(ctype.inner)}, {size}, "size")'
            self.site.claim(count, size)

    def before(self, call: Call) -> Iterable[Step]:
        kind = "Bytes" if self.entry.flag("raw") else "Characters"
        yield Phase.ALLOCATE, f"{self.name} = Cell({kind}({self._size}))"

    def result(self, call: Call) -> str:
        return f"{self.name}.get()"


def _require_pointer_count(role: Role) -> None:
    count = role.site.parameter(role.entry.text("count"))
    if not count.type.points_to(Shape.INTEGER):
        raise Unsure(f"has the driver tell a count in `{count}`, which it cannot")
