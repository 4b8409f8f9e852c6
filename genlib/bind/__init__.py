"""Turns C declarations into the Python API. What is unsure goes to the report."""

import re
from collections.abc import Iterable

from .. import naming
from ..declarations import CType, Function, Header, Macro, Shape
from ..diagnostics import Failure, Place
from ..model import Api, Constant
from ..report import Blocked, Report, Todo, Unsure, remedy
from ..tables import Entry, Tables
from .effects import released_by, require_known_effects
from .forms import Forms
from .types import AS_BYTES, STATUS


def bind(
    header: Header, tables: Tables, source: str, reserved: Iterable[str] = ()
) -> Api:
    """The API of `header`, from the file `source`, with none of the names `reserved`."""
    if STATUS not in header.enums:
        raise Failure(Place(source), f"not a CUDA header: it does not declare {STATUS}")
    api = Api(header, Report(), tables)
    forms = Forms(api, reserved)
    _bind_errors(forms)
    _bind_types(forms)
    _bind_functions(forms)
    for macro in header.macros.values():
        try:
            _bind_macro(forms, macro)
        except Unsure as unsure:
            _leave_out(forms, unsure, macro.place, "macros", macro.name)
    for name, place in header.variables.items():
        if not _is_skipped(forms, tables.entry("functions", name)):
            _leave_out(forms, Unsure("is a variable"), place, name)
    _note_unmatched(forms)
    for name, todo in api.report.ctypes.items():
        # Plain bytes can be a struct or a field, but no other parameter.
        if name not in header.records and header.functions.keys() >= set(todo.blocks):
            todo.remedies.pop(AS_BYTES, None)
    return api


def _bind_errors(forms: Forms) -> None:
    status = forms.header.enums[STATUS]
    for member, code in status.members.items():
        entry = forms.tables.entry("macros", member)
        if not code or _is_skipped(forms, entry):
            continue
        stem = naming.pascal(member.replace("_ERROR", "", 1)).removesuffix("Error")
        name = entry.text("rename") or f"{stem}Error"
        try:
            forms.claim(name, member, status.place, "macros")
        except Unsure as unsure:
            _leave_out(forms, unsure, status.place, "macros", member)
        else:
            forms.api.errors[member] = (name, code)


def _bind_types(forms: Forms) -> None:
    header = forms.header
    for record in header.records.values():
        # One without a name of its own is bound with the field that has it.
        if "." not in record.name:
            ctype = CType(Shape.RECORD, record.name, record.size, name=record.name)
            _try_type(forms, record.name, ctype, record.place)
    for typedef in header.typedefs.values():
        if typedef.type.points_to(Shape.FUNCTION):
            _try_type(forms, typedef.name, typedef.type, typedef.place)


def _try_type(forms: Forms, name: str, ctype: CType, place: Place) -> None:
    try:
        forms.form(ctype, place)
    except Blocked as blocked:
        forms.blocked(name, blocked)
    except Unsure as unsure:
        forms.unknown(ctype, place, f"it has a part that {unsure.reason}")


def _bind_functions(forms: Forms) -> None:
    for function in forms.header.functions.values():
        entry = forms.tables.entry("functions", function.name)
        try:
            _bind_function(forms, function, entry)
        except Blocked as blocked:
            forms.blocked(function.name, blocked)
        except Unsure as unsure:
            _leave_out(forms, unsure, function.place, function.name)


def _bind_function(forms: Forms, function: Function, entry: Entry) -> None:
    # The roles need the forms, which this package's own import must not wait for.
    from .functions import FUNCTION_KEYS, bind_function, bind_releaser
    from .methods import find_method

    entry.allow(*FUNCTION_KEYS)
    if _is_skipped(forms, entry):
        return
    if function.is_inline:
        raise Unsure("is defined in the header, and so is not in the driver")
    api, name = forms.api, entry.text("rename") or naming.snake(function.name)
    forms.claim(name, function.name, function.place)
    api.names[function.name] = name
    if released := released_by(forms, function):
        wrapper = bind_releaser(forms, function, name, released)
    else:
        if method := find_method(forms, function, name):
            api.methods[function.name] = method
        wrapper = bind_function(forms, function, name)
        require_known_effects(forms, wrapper)
    for role in wrapper.roles:
        if "default" in role.entry and role.argument and role.argument.default:
            role.entry.require_expression("default", role.argument.default)
    if wrapper.result_class:
        forms.claim(wrapper.result_class, function.name, function.place)
    api.wrappers[function.name] = wrapper


def _is_skipped(forms: Forms, entry: Entry) -> bool:
    if "skip" in entry:
        forms.api.report.skipped[entry.name] = entry.text("skip")
    return "skip" in entry


def _leave_out(forms: Forms, unsure: Unsure, place: Place, *path: str) -> None:
    """Reports the declaration whose table is at `path`."""
    name = path[-1]
    remedies = unsure.remedies | {"Skip it": remedy(*path, skip="say why")}
    todo = Todo(name, place, f"`{name}` {unsure.reason}", remedies)
    forms.api.report.declarations[name] = todo


def _bind_macro(forms: Forms, macro: Macro) -> None:
    api, entry = forms.api, forms.tables.entry("macros", macro.name)
    entry.allow("skip", "rename")
    if _is_skipped(forms, entry):
        return
    if macro.value is None:
        raise Unsure("is a macro, but not an integer")
    name, value, owner = naming.member(macro.name, _prefix(macro)), str(macro.value), ""
    cast = re.match(r"\(*(\w+)\)", macro.body)
    if handle := api.handles.get(cast[1]) if cast else None:
        owner = handle.c_name
        name = naming.member(macro.name, f"CU{handle.attribute.upper()}")
    elif enum := next((e for e in api.enums.values() if macro.body in e.members), None):
        value = enum.literal(macro.body)
    name = entry.text("rename") or name
    if not owner:
        forms.claim(name, macro.name, macro.place, "macros")
    api.constants[macro.name] = Constant(macro.name, name, value, owner, macro.place)


def _prefix(macro: Macro) -> str:
    start = macro.name.partition("_")[0]
    is_version = macro.name == "CUDA_VERSION"
    return start if start in ("CU", "CUDA") and not is_version else ""


def _note_unmatched(forms: Forms) -> None:
    header, api = forms.header, forms.api
    known = {
        "functions": {*header.functions, *header.variables},
        "types": {
            *header.typedefs,
            *header.records,
            *header.enums,
            *api.enums,
            *forms.asked,
        },
        "macros": {*header.macros, *header.enums[STATUS].members},
        "attributes": header.enums.keys(),
        "groups": {function.group for function in header.functions.values()},
    }
    for entry in forms.tables.entries("groups"):
        entry.allow("context_free")
    for section, names in known.items():
        for entry in forms.tables.entries(section):
            if entry.name not in names and entry.name.isidentifier():
                text = f"the table entry `{entry.name}` names nothing in the header"
                api.report.unmatched[text] = entry.place
