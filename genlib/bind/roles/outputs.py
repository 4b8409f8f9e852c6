"""The roles of single output values."""

import re
from collections.abc import Iterable
from typing import ClassVar

from ...header.declarations import Shape
from .. import naming
from ..model import PythonType
from ..report import Unsure, blank, remedy
from ..routes import Passing, address_of
from ..types.scalars import HOST_POINTER, integer_codec
from .base import CallPlan, Phase, Role, Step, codec_expression


class Out(Role):
    """A number, enum, string or struct. With `reason`, only the exception carries it."""

    keys: ClassVar[tuple[str, ...]] = ("type", "reason")

    def bind(self) -> None:
        self._python_type = self._pointee_type()
        self._is_reason = self.entry.flag("reason")
        self._is_struct = self.pointee.shape is Shape.RECORD
        # A reason must be readable after a failure, and a struct needs its own memory.
        if self._is_reason or self._is_struct:
            self.passing = Passing.MEMORY
        else:
            is_enum = self.pointee.shape is Shape.ENUM
            self.passing = Passing.ENUM_RESULT if is_enum else Passing.RESULT
        if self._is_struct:
            self.keeps_resources = self.binder.entry(self.pointee.name).flag("holds")
            self.lends = (
                self.binder.refers(self._python_type) and not self.keeps_resources
            )
        self.output = None if self._is_reason else self._python_type.annotation

    def _pointee_type(self) -> PythonType:
        if self.pointee.points_to(Shape.VOID):
            return PythonType("ADDRESS", "int")
        return self.python_type(self.pointee)

    def before(self, call: CallPlan) -> Iterable[Step]:
        if self._is_struct:
            yield Phase.ALLOCATE, f"{self.name} = {self._python_type.codec}()"
        elif cell := call.route.result_cell(self._storage()):
            yield Phase.ALLOCATE, f"{self.name} = {cell}"

    def _storage(self) -> str:
        """The codec of the output's memory: a plain integer for an enum or a bool."""
        if self._python_type.codec.startswith("Converted("):
            return integer_codec(self.pointee)
        is_enum = self._is_enum(self._python_type.codec)
        return "INT32" if is_enum else codec_expression(self._python_type)

    def passed(self, call: CallPlan) -> str | None:
        if self._is_struct:
            return address_of(f"{self.name}._data")
        return call.route.result_cell(self._storage()) and address_of(self.name)

    def probed(self, call: CallPlan) -> str:
        return "None"

    def value(self, call: CallPlan) -> str:
        if self.lends:
            return f"{self.name}._received({self.source(call).lstrip(', ')})"
        return (
            self.name if self._is_struct else call.route.result(self.name, self.pointee)
        )

    def result(self, call: CallPlan) -> str:
        value, annotation = self.value(call), self._python_type.annotation
        if self.keeps_resources:
            return f"{value}._keeping(accesses.spans)"
        if self._is_enum(annotation):
            return f"{self._members()}[{value}]"
        return f"{value} != 0" if annotation == "bool" else value

    def recovery(self, call: CallPlan) -> Iterable[str]:
        if self.passing is Passing.ENUM_RESULT:
            yield from call.route.recovery(
                self.pointee.name, self._python_type.annotation
            )

    def _members(self) -> str:
        return f"_{naming.snake(self._python_type.annotation).upper()}"

    def constants(self) -> Iterable[tuple[str, str]]:
        # Before Python 3.12, looking `_of` up in an enum takes as long as a call.
        name, enum = self._members(), self._python_type.annotation
        if self.output and self._is_enum(enum):
            yield name, f"{name}: Mapping[int, {enum}] = {enum}._of"

    def _is_enum(self, name: str) -> bool:
        return any(enum.name == name for enum in self.binder.catalog.enums.values())

    def failure(self, call: CallPlan) -> Iterable[tuple[str, str]]:
        if self._is_reason:
            yield "reason", self.value(call)


class InOut(Out):
    """A number or an enum that the driver reads and then replaces."""

    keys = ("optional",)

    def bind(self) -> None:
        self._python_type, self._is_reason = self.python_type(self.pointee), False
        if not self.binder.scalar(self.pointee):
            raise Unsure(
                f"reads and replaces `{self.c_name}`, which is no number or enum"
            )
        self.passing = Passing.MEMORY
        self.output = self._python_type.annotation + " | None" * self.is_optional
        self.takes(self._python_type.input)

    def before(self, call: CallPlan) -> Iterable[Step]:
        cell = (
            f"{codec_expression(self._python_type)}.holding({self.name}, {self.label})"
        )
        yield Phase.CONVERT, f"{self.name}_cell = {self.unless_none(cell)}"

    def constants(self) -> Iterable[tuple[str, str]]:
        return ()

    def passed(self, call: CallPlan) -> str:
        return f"{self.name}_cell"

    def result(self, call: CallPlan) -> str:
        cell = f"{self.name}_cell"
        return (
            f"{codec_expression(self._python_type)}.read({cell})"
            + f" if {cell} else None" * self.is_optional
        )


class HandleOut(Role):
    """An output handle: owned if `owns` names its releaser, or borrowed with `lends`."""

    keys = ("owns", "keeps", "lends", "optional", "size", "reach", "ordered")
    passing = Passing.RESULT

    def bind(self) -> None:
        self.handle = self.binder.handle(self.pointee) or HOST_POINTER
        self.releaser, self._release_arguments = self._releaser()
        keeps = self.entry.get("keeps", bool) is not False
        self.keeps_resources = bool(self.releaser) and keeps
        self.lends = not self.releaser and "plain" not in self.handle.traits
        self.names_slot = {"lent", "unretained"} <= self.handle.traits
        self.is_resource = self.needs_accesses = self.entry.flag("ordered")
        self.output = self.handle.name + " | None" * self.is_optional
        if self.releaser:
            self.passing = Passing.ALLOCATION

    def _releaser(self) -> tuple[str, list[str]]:
        functions = self.binder.header.functions
        if owns := self.entry.text("owns"):
            name, *arguments = re.findall(r"\w+", owns)
            if name not in functions:
                raise Unsure(f"is released by `{name}`, which the header lacks")
            return name, arguments
        if "lends" in self.entry or self.handle.traits & {"lent", "plain"}:
            return "", []
        stem, created, _ = self.context.function.name.partition("Create")
        destroyer = functions.get(f"{stem}Destroy") if created else None
        taken = [p.type for p in destroyer.parameters] if destroyer else []
        if destroyer and list(map(self.binder.handle, taken)) == [self.handle]:
            return destroyer.name, []
        path = self.context.function.name, self.c_name
        releaser = blank("the C function that releases it")
        raise Unsure(
            f"returns a `{self.handle.c_name}`, and no rule knows who releases it",
            {
                "If the caller must release it": remedy(*path, owns=releaser),
                "If it is only lent": remedy(*path, lends=True),
            },
        )

    def before(self, call: CallPlan) -> Iterable[Step]:
        if self._is_unowned(call):
            arguments = ", ".join([self.handle.name, *self._ownership(call)])
            yield Phase.ALLOCATE, f"{self.name} = Unowned({arguments})"
        elif cell := call.route.result_cell(self.handle.storage):
            yield Phase.ALLOCATE, f"{self.name} = {cell}"

    def _is_unowned(self, call: CallPlan) -> bool:
        if not (self.releaser and call.route.result_cell(self.handle.storage)):
            return False
        # The releaser's other arguments must be known before the call.
        others = (call.roles.get(name) for name in self._release_arguments)
        return not any(role and role is not self and role.output for role in others)

    def _ownership(self, call: CallPlan) -> Iterable[str]:
        """The arguments that say how the object is released, and what it keeps."""
        yield f'"{self.releaser}"'
        for name in self._release_arguments:
            is_unknown = name == self.c_name and self._is_unowned(call)
            yield "Unowned.OBJECT" if is_unknown else call.expression(name)
        if call.is_tracked:
            yield "keep=accesses.needs"

    def passed(self, call: CallPlan) -> str | None:
        if self._is_unowned(call):
            return address_of(f"{self.name}.cell")
        return call.route.result_cell(self.handle.storage) and address_of(self.name)

    def value(self, call: CallPlan) -> str:
        if self._is_unowned(call):
            return f"{self.name}.cell.value"
        return call.route.result(self.name, self.pointee)

    def result(self, call: CallPlan) -> str:
        raw = self.value(call)
        if self._is_unowned(call):
            made = f"{self.name}.own()"
        elif self.releaser:
            arguments = ", ".join([raw, *self._ownership(call)])
            made = f"{self.handle.name}._own({arguments})"
        else:
            maker = "_lend_if_any" if self.is_optional else "_lend"
            made = f"{self.handle.name}.{maker}({raw}{self.source(call)})"
        if self.entry.text("size") == "ask":
            made += "._measured()"
        elif "size" in self.entry:
            reach = f', "{self.entry.text("reach")}"' if "reach" in self.entry else ""
            made += f"._sized({call.expression(self.entry.text('size'))}{reach})"
        return f"accesses.allocated({made})" if self.entry.flag("ordered") else made

    def failure(self, call: CallPlan) -> Iterable[tuple[str, str]]:
        if self.releaser and "reach" in self.entry:
            size = call.expression(self.entry.text("size"))
            # A size that is itself an output is not known after a failure.
            if not any(r.output and r.name in size for r in call.roles.values()):
                yield "advice", f"shortage(status, {size})"
