"""The forms of values that lie in memory: fields, elements, outputs and attributes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from .. import naming
from ..declarations import CType, Field, Record, Shape
from ..diagnostics import Place
from ..model import EnumClass, Form, StructClass, StructField
from ..report import Blocked, Todo, Unsure
from ..tables import Entry
from .types import STATUS, Types, integer_kind

_PADDING = re.compile(r"_|reserved|pad(ding)?\d*$|opaque$|asBytes$")
_REFERRING = re.compile(r"Memory|Counted|KernelArguments|_CALLBACK|TEXT")
_FIELD_KEYS = ("role", "type", "count", "rename", "of", "writes")
_BUILT_IN = {
    "int": Form("INT32", "int"),
    "unsigned": Form("UINT32", "int"),
    "bool": Form("Converted(bool, INT32)", "bool"),
    "char bool": Form("Converted(bool, UINT8)", "bool"),
    "char[1024]": Form("Characters(1024)", "str"),
    "device list": Form("Ordinals()", "list[int]"),
    "host pointer": Form("Memory(HostPtr)", "HostPtr | None", "HostMemory | None"),
}


class Forms(Types):
    """Adds structs, callbacks and attributes, each bound when first asked for."""

    def form(self, ctype: CType, place: Place, entry: Entry | None = None) -> Form:
        if scalar := self.scalar(ctype, entry):
            return scalar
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
            return self.callback(ctype, place)
        if ctype.shape is Shape.POINTER and not ctype.typedefs:
            if ctype.inner.is_char and ctype.inner.const:
                return Form("TEXT", "str")
            raise Unsure("is a pointer, and the tables do not say to what")
        raise self.unknown(ctype, place)

    def named_form(self, name: str, entry: Entry) -> Form | None:
        """The form of the type that a table calls `name`."""
        if typedef := self.header.typedefs.get(name):
            return self.form(typedef.type, typedef.place)
        if name not in _BUILT_IN:
            self.unmatched(entry, f"the type `{name}`")
        return _BUILT_IN.get(name)

    def refers(self, form: Form) -> bool:
        """Whether a value of `form` can stand for a resource that must be kept."""
        names = set(re.findall(r"\w+", form.kind))
        return bool(
            _REFERRING.search(form.kind)
            or any(s.refers and s.name in names for s in self.api.structs.values())
            or any(
                handle.name in names and "plain" not in handle.traits
                for handle in self.api.handles.values()
            )
        )

    def callback(self, ctype: CType, place: Place) -> Form:
        c_name, function = ctype.label, ctype.inner
        if not ctype.typedefs or any(
            each.shape in (Shape.REAL, Shape.RECORD)
            for each in (function.inner, *function.parameters)
        ):
            raise self.unknown(ctype, place, "a callback that takes floats or structs")
        kinds, annotations = list[str](), list[str]()
        for number, parameter in enumerate(function.parameters):
            is_hidden = parameter.points_to(Shape.VOID) or (
                self.entry(c_name).part(str(number)).text("role") == "hidden"
            )
            form = None if is_hidden else self._callback_argument(parameter, place)
            kinds.append(form.kind if form else "None")
            annotations += [form.annotation.removesuffix(" | None")] if form else []
        returns = "object"
        if function.inner.shape is not Shape.VOID:
            result = self.form(function.inner, place)
            is_status = function.inner.name == STATUS
            kinds += [f"result={result.kind}", *["status=True"] * is_status]
            returns = result.annotation + " | None" * is_status
        annotation = f"Callable[[{', '.join(annotations)}], {returns}]"
        name = f"{naming.snake(c_name).upper().removesuffix('_CALLBACK')}_CALLBACK"
        definition = Form(f"Callback({', '.join(kinds)})", annotation)
        self.api.callbacks[c_name] = (name, definition)
        return Form(name, f"{annotation} | None")

    def _callback_argument(self, ctype: CType, place: Place) -> Form:
        if ctype.shape is not Shape.POINTER or ctype.typedefs:
            return self.form(ctype, place)
        if ctype.inner.is_char:
            return Form("TEXT", "str")
        form = self.form(ctype.inner, place)
        return replace(form, kind=f"Pointed({form.kind})")

    def attribute_forms(self, enum: EnumClass) -> dict[str, Form]:
        """For each member of `enum`, the form of the value that goes with it."""
        if enum.c_name not in self.api.attributes:
            entry = self.tables.entry("attributes", enum.c_name)
            if not entry:
                raise Unsure(f"needs an `[attributes.{enum.c_name}]` table")
            forms = dict(self._attribute_forms(enum, entry))
            for member in enum.members.keys() - forms.keys():
                if not member.endswith("_MAX"):
                    self._untyped_attribute(enum, member)
            self.api.attributes[enum.c_name] = {
                member: form for member in enum.members if (form := forms.get(member))
            }
        return self.api.attributes[enum.c_name]

    def _attribute_forms(
        self, enum: EnumClass, entry: Entry
    ) -> Iterator[tuple[str, Form | None]]:
        for member in entry.values:
            type_name = entry.text(member)
            if member == "like":
                # The struct has a tag for each member of the enum, and a field for it.
                record = self.header.typedefs[type_name]
                fields = self.struct(record.type, record.place).fields
                tagged = {tag: f.form for f in fields for tag in f.tag[1:]}
                for name, (_, value) in enum.members.items():
                    yield name, tagged.get(value)
            elif member not in enum.members:
                self.unmatched(entry, f"`{member}`")
            else:
                is_typed = type_name != "none"
                yield member, self.named_form(type_name, entry) if is_typed else None

    def _untyped_attribute(self, enum: EnumClass, member: str) -> None:
        heading = f"[attributes.{enum.c_name}]\n{member}"
        self.api.report.declarations[member] = Todo(
            member,
            enum.place,
            f"the type of the value of `{member}` is not known",
            {
                "Name its C type": f'{heading} = "int"',
                "Refuse it at run time": f'{heading} = "none"',
            },
        )

    def struct(self, ctype: CType, place: Place) -> StructClass:
        if ctype.name not in self.api.structs:
            record = self.header.records[ctype.name]
            try:
                is_bytes = self.mapping(ctype) == "bytes"
                fields = () if is_bytes else tuple(_Layout(self, record).fields())
            except Unsure as unsure:
                blocked = self.unknown(ctype, place, unsure.reason)
                remedies = self.api.report.ctypes[blocked.name].remedies
                remedies.update(unsure.remedies)
                raise blocked from None
            except Blocked as blocked:
                self.blocked(record.name, blocked)
                raise
            self.api.structs[record.name] = StructClass(
                c_name=record.name,
                name=self._struct_name(record.name),
                size=record.size,
                alignment=record.alignment,
                fields=fields,
                refers=any(self.refers(field.form) for field in fields)
                or self.entry(record.name).flag("holds"),
                aliases=tuple(map(self.class_name, record.aliases)),
                place=record.place,
            )
        return self.api.structs[ctype.name]

    def _struct_name(self, c_name: str) -> str:
        outer, *path = c_name.split(".")
        if not path or "rename" in self.entry(c_name):
            return self.class_name(c_name)
        return self.class_name(outer) + naming.pascal(path[-1])


def sequence(kind: str, element: Form) -> Form:
    gives, takes = (
        annotation.removesuffix(" | None")
        for annotation in (element.annotation, element.input)
    )
    return Form(kind, f"tuple[{gives}, ...]", f"Sequence[{takes}]")


class _Layout:
    """The fields of one struct, with the members of its unions among them."""

    def __init__(self, forms: Forms, record: Record) -> None:
        self._forms, self._record = forms, record
        self._entry = forms.entry(record.name)
        self._members = {
            path: (field, offset, in_union)
            for path, field, offset, in_union in self._flatten(record, "", 0, False)
        }
        self._by_name = {f.name: path for path, (f, _, _) in self._members.items()}
        self._tags = self._read_tags()

    def _flatten(
        self, record: Record, path: str, start: int, in_union: bool
    ) -> Iterator[tuple[str, Field, int, bool]]:
        in_union |= record.is_union
        for field in record.fields:
            inner = self._forms.header.records.get(field.type.name)
            is_tagged = inner and inner.is_union and "tags" in self._entry
            if inner and (not field.name or is_tagged):
                inner_path = f"{path}{field.name}." if field.name else path
                yield from self._flatten(
                    inner, inner_path, start + field.offset, in_union
                )
            else:
                yield path + field.name, field, start + field.offset, in_union

    def _member(self, name: str, entry: Entry) -> tuple[Field, int] | None:
        if name not in self._by_name:
            self._forms.unmatched(entry, f"the field `{name}`")
            return None
        return self._members[self._by_name[name]][:2]

    def _read_tags(self) -> dict[str, tuple[int, ...]]:
        """For each member that is a case: its tag's offset, and the tag's values."""
        tags, entry = {}, self._entry.part("tags")
        for tag_name in entry.values:
            cases = entry.part(tag_name)
            tag = self._member(tag_name, entry)
            enum = self._forms.enum(tag[0].type) if tag else None
            for name in cases.values if tag and enum else ():
                assert tag and enum
                values = [enum.members.get(n) for n in cases.text(name).split()]
                if self._member(name, cases) and any(values):
                    tags[name] = (tag[1], *(value[1] for value in values if value))
        return tags

    def fields(self) -> Iterator[StructField]:
        entries = self._entry.part("fields")
        counts = {
            entries.part(name).text("count")
            for name in entries.parts()
            if self._member(name, entries)
            and entries.part(name).text("role") != "output"
        }
        shown = {
            path: member
            for path, member in self._members.items()
            if not _PADDING.match(member[0].name)
            and member[0].name not in counts
            and entries.part(member[0].name).text("role") != "hidden"
        }
        only = next(iter(shown.values()))[0].type if len(shown) == 1 else None
        if only and only.shape is Shape.ARRAY and only.inner.size == 1:
            return
        for path, (field, offset, in_union) in shown.items():
            try:
                yield self._field(path, field, offset, in_union)
            except Blocked as blocked:
                if not in_union:
                    raise
                self._forms.blocked(f"{self._record.name}.{path}", blocked)
            except Unsure as unsure:
                self._leave_out(field, in_union, unsure)

    def _leave_out(self, field: Field, in_union: bool, unsure: Unsure) -> None:
        """A union does without one case. A struct cannot do without a field."""
        name, reason = self._record.name, f"its field `{field.name}` {unsure.reason}"
        heading = (
            f'[types."{name}".fields]' if "." in name else f"[types.{name}.fields]"
        )
        remedies = unsure.remedies | {
            "Leave the field at zero": f'{heading}\n{field.name} = {{ role = "hidden" }}'
        }
        if not in_union:
            raise Unsure(reason, remedies)
        key = f"{name}.{field.name}"
        todo = Todo(key, field.place, f"`{name}`: {reason}", remedies)
        self._forms.api.report.declarations[key] = todo

    def _field(
        self, path: str, field: Field, offset: int, in_union: bool
    ) -> StructField:
        entry = self._entry.part("fields").part(field.name)
        entry.allow(*_FIELD_KEYS)
        if field.is_bit_field:
            raise Unsure("is a bit-field")
        tag = self._tags.get(field.name, ())
        is_tag = any(offset == each[0] for each in self._tags.values())
        if in_union and self._tags and not (tag or is_tag):
            raise Unsure("is a case of a union, and the tables give no tag for it")
        form = self._form(field, offset, entry)
        if in_union and not tag and re.search("Counted|TEXT", form.kind):
            raise Unsure("is a pointer in a union that has no tag")
        name = entry.text("rename") or naming.variable(field.name)
        return StructField(path, name, offset, form, tag)

    def _form(self, field: Field, offset: int, entry: Entry) -> Form:
        forms, ctype, role = self._forms, field.type, entry.text("role")
        writes = ", writes=True" if entry.flag("writes") else ""
        match role:
            case "":
                if "count" not in entry:
                    return forms.form(ctype, field.place, entry)
            case "address":
                return Form("ADDRESS", "int")
            case "host":
                kind = f"Memory(HostPtr{writes})"
                return Form(kind, "HostMemory | None")
            case "device":
                kind = f"Memory(DevicePtr{writes})"
                return Form(kind, "DevicePtr | None", "DeviceMemory | None")
            case "kernel-arguments":
                owners = (self._member(n, entry) for n in entry.text("of").split())
                distances = ", ".join(str(o[1] - offset) for o in owners if o)
                annotation = "KernelArgument"
                return sequence(f"KernelArguments({distances})", Form("", annotation))
            case "one":
                element = forms.form(ctype.inner, field.place)
                return Form(f"Counted({element.kind})", f"{element.annotation} | None")
            case unknown if unknown != "output":
                raise entry.failure(f"unknown role `{role}` for a field")
        count = self._member(entry.text("count"), entry)
        if count is None or ctype.shape is not Shape.POINTER:
            raise Unsure("is not a pointer with a count")
        element = forms.form(ctype.inner, field.place, entry)
        output = ", output=True" if role else ""
        details = f"{integer_kind(count[0].type)}, {count[1] - offset}{output}"
        return sequence(f"Counted({element.kind}, {details})", element)
