"""Queries on libclang's cursors that its Python bindings lack."""

import ctypes
from collections.abc import Iterator
from functools import cache
from typing import Any

from clang import cindex

# In the order of CXBinaryOperatorKind and CXUnaryOperatorKind.
_BINARY = (
    *("", ".*", "->*", "*", "/", "%", "+", "-", "<<", ">>", "<=>", "<", ">", "<="),
    *(">=", "==", "!=", "&", "^", "|", "&&", "||", "=", "*=", "/=", "%=", "+=", "-="),
    *("<<=", ">>=", "&=", "^=", "|=", ","),
)
_UNARY = (
    *("", "++", "--", "++", "--", "&", "*", "+", "-", "~", "!"),
    *("__real__", "__imag__", "__extension__", "co_await"),
)
_EVALUATED_TO_INT, _EVALUATED_TO_FLOAT = 1, 2


class _RangeList(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_uint),
        ("ranges", ctypes.POINTER(cindex.SourceRange)),
    )


def kind_of(cursor: cindex.Cursor) -> str:
    """The name of the cursor's kind, or "UNKNOWN" for a kind that the bindings lack."""
    try:
        return str(cursor.kind.name)
    except ValueError:
        return "UNKNOWN"


def operator_of(cursor: cindex.Cursor) -> str:
    """The operator of an expression, even inside a macro. Empty if there is none."""
    match kind_of(cursor):
        case "UNARY_OPERATOR":
            table, name = _UNARY, "clang_getCursorUnaryOperatorKind"
            return str(table[_function(name, ctypes.c_int, cindex.Cursor)(cursor)])
        case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR":
            name = "clang_getCursorBinaryOperatorKind"
            return str(_BINARY[_function(name, ctypes.c_int, cindex.Cursor)(cursor)])
    return ""


def is_postfix(cursor: cindex.Cursor) -> bool:
    ask = _function("clang_getCursorUnaryOperatorKind", ctypes.c_int, cindex.Cursor)
    return ask(cursor) in (1, 2)


def assigns(cursor: cindex.Cursor) -> bool:
    is_compound = kind_of(cursor) == "COMPOUND_ASSIGNMENT_OPERATOR"
    return is_compound or operator_of(cursor) in ("=", "++", "--")


def evaluate(cursor: cindex.Cursor) -> int | float | None:
    """The value of a constant expression."""
    handle = _function("clang_Cursor_Evaluate", ctypes.c_void_p, cindex.Cursor)(cursor)
    if not handle:
        return None

    def ask(question: str, answer: Any) -> Any:
        name = f"clang_EvalResult_{question}"
        return _function(name, answer, ctypes.c_void_p)(handle)

    try:
        kind = ask("getKind", ctypes.c_int)
        if kind == _EVALUATED_TO_FLOAT:
            return float(ask("getAsDouble", ctypes.c_double))
        if kind != _EVALUATED_TO_INT:
            return None
        if ask("isUnsignedInt", ctypes.c_uint):
            return int(ask("getAsUnsigned", ctypes.c_ulonglong))
        return int(ask("getAsLongLong", ctypes.c_longlong))
    finally:
        ask("dispose", None)


def skipped_spans(unit: cindex.TranslationUnit) -> list[range]:
    """The bytes of the main file that `#if` and its like leave out."""
    pointer = ctypes.POINTER(_RangeList)
    get = _function(
        "clang_getSkippedRanges", pointer, cindex.TranslationUnit, cindex.File
    )
    handle = get(unit, unit.get_file(unit.spelling))
    try:
        found = handle.contents.ranges[: handle.contents.count]
        return [range(each.start.offset, each.end.offset) for each in found]
    finally:
        _function("clang_disposeSourceRangeList", None, pointer)(handle)


def presumed_line(unit: cindex.TranslationUnit, offset: int) -> int:
    """What `__LINE__` is at a byte of the main file, given the file's own `#line`s."""
    file, line = unit.get_file(unit.spelling), ctypes.c_uint()
    outputs = ctypes.c_void_p, ctypes.POINTER(ctypes.c_uint), ctypes.c_void_p
    get = _function("clang_getPresumedLocation", None, cindex.SourceLocation, *outputs)
    get(cindex.SourceLocation.from_offset(unit, file, offset), None, line, None)
    return line.value


def span_of(cursor: cindex.Cursor) -> range:
    """The cursor's bytes in its file."""
    extent = cursor.extent
    return range(extent.start.offset, extent.end.offset)


def source_of(cursor: cindex.Cursor) -> bytes:
    """The content of the cursor's file, as libclang read it."""
    size = ctypes.c_size_t()
    parameters = cindex.TranslationUnit, cindex.File, ctypes.POINTER(ctypes.c_size_t)
    get = _function("clang_getFileContents", ctypes.c_void_p, *parameters)
    start = get(cursor.translation_unit, cursor.location.file, size)
    return ctypes.string_at(start, size.value)


def in_main_file(cursor: cindex.Cursor) -> bool:
    file = cursor.location.file
    return file is not None and file.name == cursor.translation_unit.spelling


def descendants(cursor: cindex.Cursor) -> Iterator[cindex.Cursor]:
    """Like `walk_preorder`, but in no set order, and free of the recursion limit."""
    pending = [cursor]
    while pending:
        yield (cursor := pending.pop())
        pending.extend(cursor.get_children())


def unwrap(cursor: cindex.Cursor) -> cindex.Cursor:
    """The expression without its parentheses and implicit conversions."""
    while kind_of(cursor) in ("PAREN_EXPR", "UNEXPOSED_EXPR"):
        inner = list(cursor.get_children())
        if len(inner) != 1:
            break
        cursor = inner[0]
    return cursor


@cache
def _function(name: str, result: Any, *parameters: Any) -> Any:
    # A prototype of our own leaves the bindings' declarations as they are.
    return ctypes.CFUNCTYPE(result, *parameters)((name, cindex.conf.lib))
