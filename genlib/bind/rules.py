"""The role of a parameter that the tables give none. A rule is sure, or gives up."""

import re
from collections.abc import Iterable

from ..declarations import CType, Parameter, Shape
from ..report import Unsure
from ..roles.base import Site
from ..tables import Entry

_COUNT = re.compile(r"^(num|nb|n)[A-Z]|^count$|Count$|Rank$")
_GIVES = re.compile(
    r"Get|Create|Alloc|Load|Import|Export|Query|Is[A-Z]|Can[A-Z]|Add|Retain|Open|"
    r"Occupancy|Reserve|Register|Current|Find|Instantiate|Clone|Encode"
)
_PLURAL = re.compile(r"(?<![sui])s(_out|Out)?$|List$|sArray$")
_NOT_PLURAL = re.compile(
    r"(?i)(flags|params|props|properties|requirements|bytes|Blocks)"
)


def role_by_rule(site: Site, parameter: Parameter, entry: Entry) -> tuple[str, Entry]:
    """The name of the role, and its entry with what the rule found out."""
    forms, ctype = site.forms, parameter.type
    handle = forms.handle(ctype)
    if handle and handle.is_pointer:
        return _device_memory(site, parameter, entry)
    if handle:
        return "handle", entry
    if ctype.shape is Shape.RECORD:
        return "struct", entry
    if ctype.shape is not Shape.POINTER or forms.mapping(ctype):
        return "value", entry
    if ctype.points_to(Shape.FUNCTION) or ctype.typedefs:
        forms.form(ctype, site.function.place)
        raise _unsure(site, parameter, "a callback, and for how long is it called?")
    if "owns" in entry or "lends" in entry:
        return "handle-out", entry
    if "count" in entry or "length" in entry:
        return "array", entry
    return _pointer(site, parameter, entry)


def _device_memory(site: Site, parameter: Parameter, entry: Entry) -> tuple[str, Entry]:
    if "size" not in entry and _sizes(site, parameter):
        raise _unsure(site, parameter, "device memory, and how much of it is used?")
    return "device", entry


def _pointer(site: Site, parameter: Parameter, entry: Entry) -> tuple[str, Entry]:
    forms, name, pointee = site.forms, parameter.name, parameter.type.inner
    if pointee.is_char and pointee.const:
        return "text", entry
    is_text_out = pointee.shape is Shape.POINTER and _is_text(pointee)
    if pointee.is_char or pointee.shape is Shape.VOID:
        raise _unsure(
            site, parameter, "a pointer to bytes of unknown size and direction"
        )
    if pointee.shape is Shape.POINTER and not (pointee.typedefs or is_text_out):
        raise _unsure(site, parameter, "a pointer to a pointer")
    forms.form(pointee, site.function.place)

    counts = [p.name for p in _others(site, parameter) if _COUNT.search(p.name)]
    own_count = f"num{name[0].upper()}{name[1:]}"
    if pointee.const and own_count in counts:
        return "array", _with(entry, count=own_count)
    looks_plural = bool(_PLURAL.search(name)) and not _NOT_PLURAL.search(name)
    # The count of another array, found by name, is no count of this one.
    arrays = {f"num{p.name[0].upper()}{p.name[1:]}" for p in _others(site, parameter)}
    may_be_array = looks_plural or any(
        count not in arrays and count not in site.claims for count in counts
    )
    if pointee.const:
        if may_be_array or pointee.shape is not Shape.RECORD:
            raise _unsure(site, parameter, "one input, or an array of them?")
        return "struct", entry
    return _output(site, parameter, may_be_array), entry


def _output(site: Site, parameter: Parameter, may_be_array: bool) -> str:
    pointee, function = parameter.type.inner, site.function.name
    if not (_GIVES.search(function) or parameter.name.endswith(("_out", "Out"))):
        raise _unsure(site, parameter, "an input or an output?")
    if pointee.shape is Shape.RECORD:
        pointers = [p for p in _others(site, parameter) if _is_mutable_pointer(p.type)]
        if "Get" not in function or pointers:
            raise _unsure(site, parameter, "an input or an output?")
        may_be_array |= bool(_sizes(site, parameter))
    # The driver's arrays of floats have no count beside them.
    if may_be_array or pointee.shape is Shape.REAL:
        raise _unsure(site, parameter, "one output, or an array of them?")
    return "handle-out" if site.forms.handle(pointee) else "out"


def _is_text(ctype: CType) -> bool:
    return ctype.inner.is_char and ctype.inner.const


def _is_mutable_pointer(ctype: CType) -> bool:
    return ctype.shape is Shape.POINTER and not (ctype.typedefs or ctype.inner.const)


def _others(site: Site, parameter: Parameter) -> Iterable[Parameter]:
    return (each for each in site.function.parameters if each is not parameter)


def _sizes(site: Site, parameter: Parameter) -> list[Parameter]:
    return [
        other
        for other in _others(site, parameter)
        if other.type.label in ("size_t", "cuuint64_t")
        and other.name not in site.claims
    ]


def _with(entry: Entry, **values: str) -> Entry:
    return Entry(entry.name, entry.values | values, entry.places)


def _unsure(site: Site, parameter: Parameter, question: str) -> Unsure:
    role = f'{parameter.name} = {{ role = "out" }}  # or another role'
    return Unsure(
        f"takes `{parameter}`: {question}",
        {"Give the parameter its role": f"[{site.function.name}]\n{role}"},
    )
