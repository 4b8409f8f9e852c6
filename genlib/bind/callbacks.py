"""The form of a pointer to a function."""

from dataclasses import replace
from typing import TYPE_CHECKING

from .. import naming
from ..declarations import CType, Shape
from ..diagnostics import Place
from ..model import Form
from ..report import Blocked
from .types import STATUS

if TYPE_CHECKING:
    from .forms import Forms


def callback_form(forms: "Forms", ctype: CType, place: Place) -> Form:
    c_name, function = ctype.label, ctype.inner
    if not ctype.typedefs or any(
        each.shape in (Shape.REAL, Shape.RECORD)
        for each in (function.inner, *function.parameters)
    ):
        raise forms.unknown(ctype, place, "a callback that takes floats or structs")
    kinds, annotations = list[str](), list[str]()
    for number, parameter in enumerate(function.parameters):
        is_hidden = parameter.points_to(Shape.VOID) or (
            forms.entry(c_name).part(str(number)).text("role") == "hidden"
        )
        form = None if is_hidden else _callback_argument(forms, parameter, place)
        kinds.append(form.kind if form else "None")
        annotations += [form.annotation.removesuffix(" | None")] if form else []
    returns = "object"
    if function.inner.shape is not Shape.VOID:
        result = forms.form(function.inner, place)
        is_status = function.inner.name == STATUS
        kinds += [f"result={result.kind}", *["status=True"] * is_status]
        returns = result.annotation + " | None" * is_status
    annotation = f"Callable[[{', '.join(annotations)}], {returns}]"
    stem = naming.snake(forms.entry(c_name).text("rename") or c_name).upper()
    name = f"{stem.removesuffix('_CALLBACK')}_CALLBACK"
    if not forms.claim_class(name, c_name, forms.header.typedefs[c_name].place):
        raise Blocked(c_name)
    definition = Form(f"Callback({', '.join(kinds)})", annotation)
    forms.api.callbacks[c_name] = (name, definition)
    return Form(name, f"{annotation} | None")


def _callback_argument(forms: "Forms", ctype: CType, place: Place) -> Form:
    if ctype.shape is not Shape.POINTER or ctype.typedefs:
        return forms.form(ctype, place)
    if ctype.inner.is_char:
        return Form("TEXT", "str")
    form = forms.form(ctype.inner, place)
    return replace(form, kind=f"Pointed({form.kind})")
