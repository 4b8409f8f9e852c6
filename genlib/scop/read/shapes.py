"""Takes apart the cursors whose children libclang does not label."""

from clang import cindex

from .cursors import assigns, descendants, evaluate, kind_of, operator_of, unwrap
from .functions import EXPECT, ISINF, MATH
from .refusals import refuse
from .scope import Key, key_of
from .types import form_of

_LITERALS = ("INTEGER_LITERAL", "FLOATING_LITERAL", "CHARACTER_LITERAL")
_SIZEOF = "CXX_UNARY_EXPR"


def constant_of(cursor: cindex.Cursor) -> int | float | None:
    """The value of a leaf that has one at compile time."""
    match kind_of(cursor):
        case "DECL_REF_EXPR":
            is_leaf = kind_of(cursor.referenced) == "ENUM_CONSTANT_DECL"
        case "CALL_EXPR":
            # What INFINITY, NAN and HUGE_VAL expand to.
            makers = ("__builtin_inf", "__builtin_nan", "__builtin_huge_val")
            is_leaf = str(cursor.spelling).startswith(makers)
        case kind:
            is_leaf = kind in (*_LITERALS, _SIZEOF)
    return evaluate(cursor) if is_leaf else None


def is_object(cursor: cindex.Cursor) -> bool:
    kinds = (
        "DECL_REF_EXPR",
        "ARRAY_SUBSCRIPT_EXPR",
        "MEMBER_REF_EXPR",
        "COMPOUND_LITERAL_EXPR",
    )
    kind = kind_of(cursor)
    return kind in kinds or (kind, operator_of(cursor)) == ("UNARY_OPERATOR", "*")


def has_effect(cursor: cindex.Cursor) -> bool:
    return assigns(cursor) or kind_of(cursor) == "CALL_EXPR"


def is_zero(cursor: cindex.Cursor) -> bool:
    return constant_of(unwrap(cursor)) == 0


def is_address(cursor: cindex.Cursor) -> bool:
    return form_of(cursor.type) in ("pointer", "array")


def is_null(cursor: cindex.Cursor) -> bool:
    """Whether a pointer is `NULL` or 0."""
    while kind_of(cursor := unwrap(cursor)) == "CSTYLE_CAST_EXPR":
        *_, cursor = cursor.get_children()
    return is_zero(cursor)


def initializer_of(declaration: cindex.Cursor) -> cindex.Cursor | None:
    """An array's sizes, and the operand of `typeof`, are children too."""
    last = next(reversed(_expressions(declaration)), None)
    if last is None or kind_of(declaration) != "VAR_DECL":
        return None
    form = form_of(declaration.type)
    if form != "number" and form_of(last.type) == "number":
        return None
    return last if last.extent.end.offset >= declaration.location.offset else None


def sizes_of(declaration: cindex.Cursor) -> list[cindex.Cursor]:
    """The sizes that are written in an array's declaration, last axis first."""
    sizes = _expressions(declaration)
    return sizes[:-1] if initializer_of(declaration) is not None else sizes


def header_of(loop: cindex.Cursor) -> list[cindex.Cursor | None]:
    """The start, test and step of a `for`, any of which may be left out."""
    *parts, body = loop.get_children()
    if len(parts) in (0, 3):
        return parts or [None] * 3
    tokens = (
        t for t in loop.get_tokens() if t.location.offset < body.extent.start.offset
    )
    words = [(each.spelling, each.location.offset) for each in tokens]
    ends = [offset for word, offset in words if word == ";"]
    if len(ends) != 2 or words[0] != ("for", loop.extent.start.offset):
        raise refuse(
            loop, "a `for` from a macro needs a start, a test and a step; write it out"
        )
    slots = {
        sum(end < each.extent.start.offset for end in ends): each for each in parts
    }
    return [slots.get(slot) for slot in range(3)]


def definition_of(call: cindex.Cursor) -> cindex.Cursor | None:
    callee = call.referenced
    is_function = callee is not None and kind_of(callee) == "FUNCTION_DECL"
    return callee.get_definition() if is_function else None


def is_closed(function: cindex.Cursor, known: dict[Key, bool]) -> bool:
    """Whether a function takes and returns numbers, and uses no outside variable."""
    key = key_of(function)
    if key not in known:
        known[key] = False  # The verdict for a recursive call.
        types = [function.result_type, *(p.type for p in function.get_arguments())]
        inner = list(descendants(function))
        own = {key_of(each) for each in inner if kind_of(each).endswith("_DECL")}
        known[key] = all(form_of(each) == "number" for each in types) and all(
            key_of(each.referenced) in own or _is_fixed(each.referenced, known)
            for each in inner
            if kind_of(each) == "DECL_REF_EXPR"
        )
    return known[key]


def _is_fixed(declaration: cindex.Cursor, known: dict[Key, bool]) -> bool:
    if kind_of(declaration) != "FUNCTION_DECL":
        return kind_of(declaration) == "ENUM_CONSTANT_DECL"
    if (definition := declaration.get_definition()) is not None:
        return is_closed(definition, known)
    return declaration.spelling in (*MATH, *ISINF, EXPECT)


def _expressions(declaration: cindex.Cursor) -> list[cindex.Cursor]:
    parts = declaration.get_children()
    return [p for p in parts if kind_of(p) != "UNKNOWN" and p.kind.is_expression()]
