"""The messages for C that a region cannot hold. Each says what to write instead."""

from clang import cindex

from ...support.diagnostics import Failure
from ...support.libclang import place_of
from .cursors import descendants, kind_of, operator_of
from .syntax import Jump

_GOTO = ("`goto`", "use `break`, `continue` or `if`")
_SWITCH = ("`switch`", "use `if` and `else`")
_UNSUPPORTED = {
    **dict.fromkeys(("GOTO_STMT", "INDIRECT_GOTO_STMT", "LABEL_STMT"), _GOTO),
    **dict.fromkeys(("SWITCH_STMT", "CASE_STMT", "DEFAULT_STMT"), _SWITCH),
    "ASM_STMT": ("`asm`", "move it out of the region"),
    "STRING_LITERAL": ("a string", "put it in an array before the region"),
    "StmtExpr": ("a statement expression", "make it a function"),
    "CXX_UNARY_EXPR": (
        "`sizeof` of an array with a run-time size",
        "put it in a variable before the region",
    ),
}
_FAILED_ASSERTION = "__assert_fail"
_ASSERT = (
    "`assert` is not supported in a region, or in a function that it calls; "
    "remove it, or translate and build with `-DNDEBUG`"
)
# These macros of `math.h` expand to built-in functions.
_MATH_MACROS = {
    "signbit": "`copysign(1, x) < 0`",
    "isnormal": "`isfinite(x) && fabs(x) >= DBL_MIN`, or `FLT_MIN` for a `float`",
    "fpclassify": "it with `isnan`, `isinf` and comparisons",
    "isunordered": "`isnan(x) || isnan(y)`",
    "isgreater": "`x > y`",
    "isgreaterequal": "`x >= y`",
    "isless": "`x < y`",
    "islessequal": "`x <= y`",
    "islessgreater": "`x < y || x > y`",
}


def refuse(cursor: cindex.Cursor, message: str) -> Failure:
    return Failure(place_of(cursor), message)


def unsupported(cursor: cindex.Cursor) -> Failure:
    if any(each.spelling == _FAILED_ASSERTION for each in descendants(cursor)):
        return refuse(cursor, _ASSERT)
    operator = operator_of(cursor)
    other = f"the operator `{operator}`" if operator else "this construct"
    default = (other, "use numbers, arrays and structs")
    what, advice = _UNSUPPORTED.get(kind_of(cursor), default)
    return refuse(cursor, f"{what} is not supported in a region; {advice}")


def unknown_call(call: cindex.Cursor) -> Failure:
    name = call.spelling or "a pointer"
    if name == _FAILED_ASSERTION:
        return refuse(call, _ASSERT)
    advice = "define it in this file, or give its file with `-include`"
    if (macro := name.removeprefix("__builtin_")) in _MATH_MACROS:
        name, advice = macro, f"write {_MATH_MACROS[macro]}"
    elif name.startswith("__builtin_"):
        advice = "write it with operators, or as a function of this file"
    return refuse(
        call,
        f"unknown call of `{name}`: it is not among the math functions that a region "
        f"can call; {advice}",
    )


def leaving(jump: Jump) -> Failure:
    return Failure(
        jump.place,
        f"`{jump.keyword}` would leave the region; set a variable, and test it after "
        f"`#pragma endscop`",
    )
