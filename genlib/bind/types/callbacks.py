"""The Python type of a pointer to a function."""

from dataclasses import replace

from ...header.declarations import CType, Shape
from ...support.diagnostics import Place
from .. import naming
from ..model import PythonType
from ..report import Blocked
from .scalars import STATUS, ScalarBinder


def callback_type(binder: ScalarBinder, ctype: CType, place: Place) -> PythonType:
    c_name, function = ctype.label, ctype.inner
    if not ctype.typedefs:
        raise binder.unknown(ctype, place, "a function pointer with no typedef")
    if any(
        each.shape in (Shape.REAL, Shape.RECORD)
        for each in (function.inner, *function.parameters)
    ):
        raise binder.unknown(ctype, place, "a callback that takes floats or structs")
    codecs, annotations = list[str](), list[str]()
    for number, parameter in enumerate(function.parameters):
        is_hidden = parameter.points_to(Shape.VOID) or (
            binder.entry(c_name).part(str(number)).text("role") == "hidden"
        )
        python_type = (
            None if is_hidden else _callback_argument(binder, parameter, place)
        )
        codecs.append(python_type.codec if python_type else "None")
        annotations += (
            [python_type.annotation.removesuffix(" | None")] if python_type else []
        )
    returns = "object"
    if function.inner.shape is not Shape.VOID:
        result = binder.python_type(function.inner, place)
        is_status = function.inner.name == STATUS
        codecs += [f"result={result.codec}", *["status=True"] * is_status]
        returns = result.annotation + " | None" * is_status
    annotation = f"Callable[[{', '.join(annotations)}], {returns}]"
    stem = naming.snake(binder.entry(c_name).text("rename") or c_name).upper()
    name = f"{stem.removesuffix('_CALLBACK')}_CALLBACK"
    if not binder.claim_class(name, c_name, binder.header.typedefs[c_name].place):
        raise Blocked(c_name)
    definition = PythonType(f"Callback({', '.join(codecs)})", annotation)
    binder.catalog.callbacks[c_name] = (name, definition)
    return PythonType(name, f"{annotation} | None")


def _callback_argument(binder: ScalarBinder, ctype: CType, place: Place) -> PythonType:
    if ctype.shape is not Shape.POINTER or ctype.typedefs:
        return binder.python_type(ctype, place)
    if ctype.inner.is_char:
        return PythonType("TEXT", "str")
    python_type = binder.python_type(ctype.inner, place)
    return replace(python_type, codec=f"Pointed({python_type.codec})")
