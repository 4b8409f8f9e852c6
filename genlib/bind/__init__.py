"""Turns C declarations into the Python API. What is unsure goes to the report."""

import re
from collections.abc import Iterator

from .. import naming
from ..declarations import CType, Function, Header, Macro, Shape
from ..diagnostics import Failure, Place
from ..model import Api, Constant
from ..report import Blocked, Report, Todo, Unsure
from ..tables import Tables
from .forms import Forms
from .types import STATUS


def bind(header: Header, tables: Tables, source: str) -> Api:
    """The API of `header`, which was read from the file `source`."""
    if STATUS not in header.enums:
        raise Failure(Place(source), f"not a CUDA header: it does not declare {STATUS}")
    api = Api(header, Report())
    forms = Forms(api, tables)
    for member, code in header.enums[STATUS].members.items():
        if code:
            name = naming.pascal(member.replace("_ERROR", "", 1)).removesuffix("Error")
            api.errors[member] = (f"{name}Error", code)
    _bind_types(forms)
    _bind_functions(forms)
    for macro in header.macros.values():
        _bind_macro(forms, macro)
    _note_unmatched(forms)
    return api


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
    # The roles need the forms, which this package's own import must not wait for.
    from .functions import FUNCTION_KEYS, bind_function, bind_releaser
    from .methods import find_method

    api, functions = forms.api, forms.header.functions
    releasers = dict(_releasers(forms))
    for function in functions.values():
        entry = forms.tables.entry("functions", function.name)
        entry.allow(*FUNCTION_KEYS)
        if "skip" in entry:
            api.report.skipped[function.name] = entry.text("skip")
            continue
        name = entry.text("rename") or naming.snake(function.name)
        api.names[function.name] = name
        released = releasers.get(function.name)
        if not released and (method := find_method(forms, function, name)):
            api.methods[function.name] = method
        try:
            if released:
                wrapper = bind_releaser(forms, function, name, released)
            else:
                wrapper = bind_function(forms, function, name)
        except Blocked as blocked:
            forms.blocked(function.name, blocked)
        except Unsure as unsure:
            api.report.declarations[function.name] = _todo(function, unsure)
        else:
            api.wrappers[function.name] = wrapper


def _releasers(forms: Forms) -> Iterator[tuple[str, str]]:
    """The functions that release a handle, each with that handle's C type."""
    for function in forms.header.functions.values():
        entry = forms.tables.entry("functions", function.name)
        handles = [forms.handle(parameter.type) for parameter in function.parameters]
        if "releases" in entry:
            yield function.name, entry.text("releases")
        elif function.name.endswith("Destroy") and len(handles) == 1 and handles[0]:
            yield function.name, handles[0].c_name


def _todo(function: Function, unsure: Unsure) -> Todo:
    skip = {"Skip it": f'[{function.name}]\nskip = "say why"'}
    reason = f"`{function.name}` {unsure.reason}"
    return Todo(function.name, function.place, reason, unsure.remedies | skip)


def _bind_macro(forms: Forms, macro: Macro) -> None:
    api, entry = forms.api, forms.tables.entry("macros", macro.name)
    entry.allow("skip", "rename")
    if "skip" in entry:
        api.report.skipped[macro.name] = entry.text("skip")
        return
    if macro.value is None:
        reason = f"the macro `{macro.name}` is not an integer"
        skip = {"Skip it": f'[macros.{macro.name}]\nskip = "say why"'}
        api.report.declarations[macro.name] = Todo(
            macro.name, macro.place, reason, skip
        )
        return
    name, value, owner = naming.member(macro.name, _prefix(macro)), str(macro.value), ""
    cast = re.match(r"\(*(\w+)\)", macro.body)
    if handle := api.handles.get(cast[1]) if cast else None:
        owner = handle.c_name
        name = naming.member(macro.name, f"CU{handle.attribute.upper()}")
    elif enum := next((e for e in api.enums.values() if macro.body in e.members), None):
        value = enum.literal(macro.body)
    name = entry.text("rename") or name
    api.constants[macro.name] = Constant(macro.name, name, value, owner, macro.place)


def _prefix(macro: Macro) -> str:
    start = macro.name.partition("_")[0]
    is_version = macro.name == "CUDA_VERSION"
    return start if start in ("CU", "CUDA") and not is_version else ""


def _note_unmatched(forms: Forms) -> None:
    header, api = forms.header, forms.api
    known = {
        "functions": header.functions.keys(),
        "types": {*header.typedefs, *header.records, *api.enums},
        "macros": header.macros.keys(),
        "attributes": header.enums.keys(),
        "groups": {function.group for function in header.functions.values()},
    }
    for section, names in known.items():
        for entry in forms.tables.entries(section):
            if entry.name not in names and entry.name.isidentifier():
                text = f"the table entry `{entry.name}` names nothing in the header"
                api.report.unmatched[text] = entry.place
