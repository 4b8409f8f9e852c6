"""The forms of the values that go with the members of an enum of attributes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..declarations import Shape
from ..model import EnumClass, Form
from ..report import Todo, Unsure, remedy
from ..tables import Entry

if TYPE_CHECKING:
    from .forms import Forms

_BUILT_IN = {
    "int": Form("INT32", "int"),
    "unsigned": Form("UINT32", "int"),
    "bool": Form("Converted(bool, INT32)", "bool"),
    "char bool": Form("Converted(bool, UINT8)", "bool"),
    "char[1024]": Form("Characters(1024)", "str"),
    "device list": Form("Ordinals()", "list[int]"),
    "host pointer": Form("Memory(HostPtr)", "HostPtr | None", "HostMemory | None"),
}


def bind_attributes(forms: "Forms", enum: EnumClass) -> dict[str, Form]:
    """By C member: the form of its value. One that the tables miss is reported."""
    entry = forms.tables.entry("attributes", enum.c_name)
    listed = dict(_listed_forms(forms, enum, entry))
    missing = [m for m in enum.members if m not in listed and not m.endswith("_MAX")]

    def giving(type_name: str) -> str:
        return remedy("attributes", enum.c_name, **dict.fromkeys(missing, type_name))

    remedies = {"Name the C type of each": giving("int")}
    if not entry:
        raise Unsure(f"needs the type of each value of `{enum.c_name}`", remedies)
    if missing:
        remedies["Refuse them at run time"] = giving("none")
        reason = f"the type of the value is not known for `{'`, `'.join(missing)}`"
        todo = Todo(enum.c_name, enum.place, reason, remedies)
        forms.api.report.declarations[enum.c_name] = todo
    return {member: form for member in enum.members if (form := listed.get(member))}


def _listed_forms(
    forms: "Forms", enum: EnumClass, entry: Entry
) -> Iterator[tuple[str, Form | None]]:
    for member in entry.values:
        type_name = entry.text(member)
        if member == "like":
            yield from _cases(forms, enum, entry)
        elif member not in enum.members:
            forms.unmatched(entry, f"`{member}`")
        elif type_name == "none":
            yield member, None
        else:
            yield member, _named_form(forms, type_name, entry)


def _cases(
    forms: "Forms", enum: EnumClass, entry: Entry
) -> Iterator[tuple[str, Form | None]]:
    """From a struct that has a tag for each member of the enum, and a field for it."""
    typedef = forms.header.typedefs.get(entry.text("like"))
    if typedef is None or typedef.type.shape is not Shape.RECORD:
        raise entry.failure("`like` must name a struct of the header", "like")
    fields = forms.struct(typedef.type, typedef.place).fields
    tagged = {tag: field.form for field in fields for tag in field.tag[1:]}
    for name, (_, value) in enum.members.items():
        yield name, tagged.get(value)


def _named_form(forms: "Forms", name: str, entry: Entry) -> Form | None:
    """The form of the type that a table calls `name`."""
    if typedef := forms.header.typedefs.get(name):
        return forms.form(typedef.type, typedef.place)
    if name not in _BUILT_IN:
        forms.unmatched(entry, f"the type `{name}`")
    return _BUILT_IN.get(name)
