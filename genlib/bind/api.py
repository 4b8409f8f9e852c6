"""Turns C declarations into the Python API, and reports those that no rule can bind."""

import re
from collections.abc import Iterable

from ..header.declarations import CType, Function, Header, Macro, Shape
from ..support.diagnostics import Failure, Place
from . import naming
from .effects import released_by, require_known_effects
from .functions import FUNCTION_KEYS, bind_function, bind_releaser
from .methods import find_method
from .model import ConstantMacro
from .report import Blocked, Report, Todo, Unsure, remedy
from .tables import Entry, Tables
from .types.binder import TypeBinder
from .types.scalars import AS_BYTES, STATUS
from .wrappers import Api


def bind(
    header: Header, tables: Tables, source: str, reserved: Iterable[str] = ()
) -> Api:
    """Binds `header`, read from the file `source`. No declaration gets a `reserved` name."""
    if STATUS not in header.enums:
        raise Failure(Place(source), f"not a CUDA header: it does not declare {STATUS}")
    api = Api(header, Report(), tables)
    binder = TypeBinder(api, reserved)
    _bind_errors(binder)
    _bind_types(binder)
    _bind_functions(api, binder)
    for macro in header.macros.values():
        try:
            _bind_macro(binder, macro)
        except Unsure as unsure:
            _leave_out(binder, unsure, macro.place, "macros", macro.name)
    for name, place in header.variables.items():
        if not _is_skipped(binder, tables.entry("functions", name)):
            _leave_out(binder, Unsure("is a variable"), place, name)
    _note_unmatched(binder)
    for name, todo in api.report.ctypes.items():
        # `as = "bytes"` suits a struct or a field, so do not offer it for a parameter's
        # type.
        if name not in header.records and header.functions.keys() >= set(todo.blocks):
            todo.remedies.pop(AS_BYTES, None)
    return api


def _bind_errors(binder: TypeBinder) -> None:
    status = binder.header.enums[STATUS]
    for member, code in status.members.items():
        entry = binder.tables.entry("macros", member)
        if not code or _is_skipped(binder, entry):
            continue
        stem = naming.pascal(member.replace("_ERROR", "", 1)).removesuffix("Error")
        name = entry.text("rename") or f"{stem}Error"
        try:
            binder.claim(name, member, status.place, "macros")
        except Unsure as unsure:
            _leave_out(binder, unsure, status.place, "macros", member)
        else:
            binder.catalog.errors[member] = (name, code)


def _bind_types(binder: TypeBinder) -> None:
    header = binder.header
    for record in header.records.values():
        # An unnamed struct or union is bound along with the field that declares it.
        if "." not in record.name:
            ctype = CType(Shape.RECORD, record.name, record.size, name=record.name)
            _try_type(binder, record.name, ctype, record.place)
    for typedef in header.typedefs.values():
        if typedef.type.points_to(Shape.FUNCTION):
            _try_type(binder, typedef.name, typedef.type, typedef.place)


def _try_type(binder: TypeBinder, name: str, ctype: CType, place: Place) -> None:
    try:
        binder.python_type(ctype, place)
    except Blocked as blocked:
        binder.blocked(name, blocked)
    except Unsure as unsure:
        binder.unknown(ctype, place, f"it has a part that {unsure.reason}")


def _bind_functions(api: Api, binder: TypeBinder) -> None:
    for function in binder.header.functions.values():
        entry = binder.tables.entry("functions", function.name)
        try:
            _bind_function(api, binder, function, entry)
        except Blocked as blocked:
            binder.blocked(function.name, blocked)
        except Unsure as unsure:
            _leave_out(binder, unsure, function.place, function.name)


def _bind_function(
    api: Api, binder: TypeBinder, function: Function, entry: Entry
) -> None:
    entry.allow(*FUNCTION_KEYS)
    if _is_skipped(binder, entry):
        return
    if function.is_inline:
        raise Unsure("is defined in the header, and so is not in the driver")
    name = entry.text("rename") or naming.snake(function.name)
    binder.claim(name, function.name, function.place)
    api.names[function.name] = name
    if released := released_by(binder, function):
        wrapper = bind_releaser(binder, function, name, released)
    else:
        if method := find_method(binder, function, name):
            api.methods[function.name] = method
        wrapper = bind_function(binder, function, name)
        require_known_effects(binder, wrapper)
    for role in wrapper.roles:
        if "default" in role.entry and role.argument and role.argument.default:
            role.entry.require_expression("default", role.argument.default)
    if wrapper.result_class:
        binder.claim(wrapper.result_class, function.name, function.place)
    api.wrappers[function.name] = wrapper


def _is_skipped(binder: TypeBinder, entry: Entry) -> bool:
    if "skip" in entry:
        binder.catalog.report.skipped[entry.name] = entry.text("skip")
    return "skip" in entry


def _leave_out(binder: TypeBinder, unsure: Unsure, place: Place, *path: str) -> None:
    """Adds a declaration to the to-do list. `path` is its heading in the tables."""
    name = path[-1]
    remedies = unsure.remedies | {"Skip it": remedy(*path, skip="say why")}
    todo = Todo(name, place, f"`{name}` {unsure.reason}", remedies)
    binder.catalog.report.declarations[name] = todo


def _bind_macro(binder: TypeBinder, macro: Macro) -> None:
    api, entry = binder.catalog, binder.tables.entry("macros", macro.name)
    entry.allow("skip", "rename")
    if _is_skipped(binder, entry):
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
        binder.claim(name, macro.name, macro.place, "macros")
    api.constants[macro.name] = ConstantMacro(name, value, owner, macro.place)


def _prefix(macro: Macro) -> str:
    start = macro.name.partition("_")[0]
    is_version = macro.name == "CUDA_VERSION"
    return start if start in ("CU", "CUDA") and not is_version else ""


def _note_unmatched(binder: TypeBinder) -> None:
    header, api = binder.header, binder.catalog
    known = {
        "functions": {*header.functions, *header.variables},
        "types": {
            *header.typedefs,
            *header.records,
            *header.enums,
            *api.enums,
            *binder.asked,
        },
        "macros": {*header.macros, *header.enums[STATUS].members},
        "attributes": header.enums.keys(),
        "groups": {function.group for function in header.functions.values()},
    }
    for entry in binder.tables.entries("groups"):
        entry.allow("context_free")
    for section, names in known.items():
        for entry in binder.tables.entries(section):
            if entry.name not in names and entry.name.isidentifier():
                text = f"the table entry `{entry.name}` names nothing in the header"
                api.report.unmatched[text] = entry.place
