"""The forms of values that lie in memory: fields, elements, outputs and attributes."""

import re
from collections.abc import Iterable

from .. import naming
from ..declarations import CType, Shape
from ..diagnostics import Place
from ..model import Api, EnumClass, Form, StructClass, StructField
from ..report import Blocked, Unsure
from ..tables import Entry
from .attributes import bind_attributes
from .callbacks import callback_form
from .fields import Fields
from .types import Types, sequence

__all__ = ["Forms", "sequence"]

_REFERRING = re.compile(r"Memory\(|Counted|KernelArguments|_CALLBACK|TEXT")


class Forms(Types):
    """Adds structs, callbacks and attributes, each bound when first asked for."""

    def __init__(self, api: Api, reserved: Iterable[str]) -> None:
        super().__init__(api, reserved)
        self._begun = set[str]()
        handles = api.handles.values()
        self._referring = {each.name for each in handles if "plain" not in each.traits}

    def form(self, ctype: CType, place: Place, entry: Entry | None = None) -> Form:
        if scalar := self.scalar(ctype, entry):
            return scalar
        if ctype.key in self.api.report.ctypes:
            raise Blocked(ctype.key)
        if handle := self.handle(ctype):
            if handle.is_pointer:
                writes = ", writes=True" if entry and entry.flag("writes") else ""
                kind = f"Memory({handle.name}{writes})"
                return Form(kind, f"{handle.name} | None", "DeviceMemory | None")
            optional = "" if "plain" in handle.traits else " | None"
            return Form(handle.name, handle.name + optional)
        if ctype.shape is Shape.RECORD and ctype.size:
            name = self.struct(ctype, place).name
            return Form(name, name)
        if self.mapping(ctype) == "bytes":
            return Form(f"Bytes({ctype.size})", "bytes")
        if ctype.shape is Shape.ARRAY:
            if ctype.inner.is_char:
                return Form(f"Characters({ctype.length})", "str")
            element = self.form(ctype.inner, place)
            return sequence(f"Repeated({element.kind}, {ctype.length})", element)
        if ctype.points_to(Shape.FUNCTION):
            return callback_form(self, ctype, place)
        if ctype.shape is Shape.POINTER and not ctype.typedefs:
            if ctype.inner.is_char and ctype.inner.const:
                return Form("TEXT", "str")
            raise Unsure("is a pointer, and the tables do not say to what")
        if ctype.shape in (Shape.VOID, Shape.FUNCTION):
            raise Unsure(f"has a role for values, and `{ctype.spelling}` has none")
        raise self.unknown(ctype, place)

    def refers(self, form: Form) -> bool:
        """Whether a value of `form` can stand for a resource that must be kept."""
        names = re.findall(r"\w+", form.kind)
        return bool(_REFERRING.search(form.kind) or self._referring.intersection(names))

    def attribute_forms(self, enum: EnumClass) -> dict[str, Form]:
        """For each member of `enum`, the form of the value that goes with it."""
        if enum.c_name not in self.api.attributes:
            self.api.attributes[enum.c_name] = bind_attributes(self, enum)
        return self.api.attributes[enum.c_name]

    def struct(self, ctype: CType, place: Place) -> StructClass:
        if ctype.name not in self.api.structs:
            record = self.header.records[ctype.name]
            is_bytes = self.mapping(ctype) == "bytes"
            fields = () if is_bytes else self._fields(ctype, place)
            name = self._struct_name(record.name)
            if not self.claim_class(name, record.name, record.place):
                raise Blocked(record.name)
            self.api.structs[record.name] = StructClass(
                c_name=record.name,
                name=name,
                size=record.size,
                alignment=record.alignment,
                fields=fields,
                refers=any(self.refers(field.form) for field in fields)
                or self.entry(record.name).flag("holds"),
                aliases=self.claim_aliases(record.aliases, record.place),
                place=record.place,
            )
            if self.api.structs[record.name].refers:
                self._referring.add(name)
        return self.api.structs[ctype.name]

    def _fields(self, ctype: CType, place: Place) -> tuple[StructField, ...]:
        if ctype.name in self._begun:
            raise Unsure("leads back to its own struct")
        self._begun.add(ctype.name)
        try:
            return tuple(Fields(self, self.header.records[ctype.name]))
        except Unsure as unsure:
            raise self.unknown(ctype, place, unsure.reason, unsure.remedies) from None
        except Blocked as blocked:
            self.blocked(ctype.name, blocked)
            raise
        finally:
            self._begun.remove(ctype.name)

    def _struct_name(self, c_name: str) -> str:
        outer, *path = c_name.split(".")
        if not path or "rename" in self.entry(c_name):
            return self.class_name(c_name)
        return self.class_name(outer) + naming.pascal(path[-1])
