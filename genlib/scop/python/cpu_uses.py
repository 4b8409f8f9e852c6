"""Finds the pointers whose targets CPU code may read or write.

Such a parameter cannot take a GPU array. Outside the regions, a pointer may be compared,
moved, copied to a local pointer, and passed to a function that does no more than that.
Anything else counts as a use, whether or not a given call reaches it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clang import cindex

from ...support.libclang import place_of
from ..emit.host import Replacement
from ..read import shapes
from ..read.cursors import in_main_file, kind_of, operator_of, unwrap
from ..read.objects import is_static_variable
from ..read.scope import Key, key_of
from ..read.types import form_of

_TESTS = ("==", "!=", "<", ">", "<=", ">=", "&&", "||", "!")
_STATEMENTS = ("IF_STMT", "FOR_STMT", "WHILE_STMT", "DO_STMT", "COMPOUND_STMT")
_SIZEOF = "CXX_UNARY_EXPR"
_TOUCHES, _LOSES = "touches its elements", "hands its address on"


@dataclass(frozen=True)
class _Node:
    cursor: cindex.Cursor
    parent: "_Node | None" = None
    position: int = 0
    """Among the parent's children."""


def cpu_uses(
    unit: cindex.TranslationUnit, regions: Sequence[Replacement]
) -> dict[Key, str]:
    """For each pointer variable that has one, a use such as "f.c:3 touches its elements"."""
    uses: dict[Key, str] = {}
    sources: dict[Key, set[Key]] = defaultdict(set)
    for node in _mentions(unit):
        key, place = key_of(node.cursor.referenced), place_of(node.cursor)
        for fate in _fates(node, regions):
            if isinstance(fate, str):
                file = place.file.rpartition("/")[2]
                uses.setdefault(key, f"{file}:{place.line} {fate}")
            else:
                sources[key_of(fate)].add(key)
    pending = list(uses)
    for key in pending:
        for source in sources[key] - uses.keys():
            uses[source] = uses[key]
            pending.append(source)
    return uses


def _mentions(unit: cindex.TranslationUnit) -> Iterator[_Node]:
    """Of the pointers that are followed here, in the order of the text."""
    functions = (c for c in unit.cursor.get_children() if kind_of(c) == "FUNCTION_DECL")
    pending = [_Node(each) for each in functions if each.is_definition()][::-1]
    while pending:
        node = pending.pop()
        if kind_of(node.cursor) == "DECL_REF_EXPR" and _is_followed(
            node.cursor.referenced
        ):
            yield node
        children = enumerate(node.cursor.get_children())
        pending += [_Node(child, node, position) for position, child in children][::-1]


def _is_followed(variable: cindex.Cursor) -> bool:
    """Whether it is a pointer that only its own function can name."""
    if kind_of(variable) == "PARM_DECL":
        return shapes.is_address(variable)
    is_local = kind_of(variable) == "VAR_DECL" and not is_static_variable(variable)
    return is_local and form_of(variable.type) == "pointer"


def _fates(
    node: _Node, regions: Sequence[Replacement]
) -> Iterator[str | cindex.Cursor]:
    """What becomes of a pointer's value: a use, or the variables that it is copied to."""
    cursor = node.cursor
    for each in regions:
        if in_main_file(cursor) and cursor.location.offset in each.region.inner:
            if cursor.spelling in _read_before_launching(each):
                yield "reads a member through it, to pass that to the kernels"
            return
    if operator_of(_user(node).cursor) == "&":
        yield _LOSES
    else:
        yield from _fates_of_address(node)


def _read_before_launching(region: Replacement) -> set[str]:
    variables = (each.variable for each in region.interface.arguments)
    return {
        name
        for each in variables
        if each.pointers and (each.loaded or each.pointers[1:])
        for name in re.findall(r"^\w+", each.pointers[0])
    }


def _user(node: _Node) -> _Node:
    """The nearest node above that is not a pair of parentheses."""
    assert node.parent is not None
    is_parenthesis = kind_of(node.parent.cursor) == "PAREN_EXPR"
    return _user(node.parent) if is_parenthesis else node.parent


def _fates_of_address(node: _Node) -> Iterator[str | cindex.Cursor]:
    parent = node.parent
    assert parent is not None
    cursor, is_first = parent.cursor, node.position == 0
    kind, operator = kind_of(cursor), operator_of(cursor)
    if kind in ("ARRAY_SUBSCRIPT_EXPR", "MEMBER_REF_EXPR") or operator == "*":
        yield from _fates_of_object(parent)
    elif kind == "VAR_DECL":
        yield cursor if _is_followed(cursor) else _LOSES
    elif kind == "CALL_EXPR":
        yield _receiver(cursor, node.position - 1)
    elif operator == "=" and not is_first:
        target = unwrap(next(cursor.get_children()))
        is_variable = kind_of(target) == "DECL_REF_EXPR"
        yield (
            target.referenced
            if is_variable and _is_followed(target.referenced)
            else _LOSES
        )
        yield from _fates_of_address(parent)
    elif _discards(parent, is_first):
        return
    elif (
        _converts(cursor) or kind == "CONDITIONAL_OPERATOR" or operator
    ) and shapes.is_address(cursor):
        yield from _fates_of_address(parent)
    else:
        yield _LOSES


def _converts(cursor: cindex.Cursor) -> bool:
    """An implicit conversion is unexposed, but so is a built-in such as `__atomic_load`."""
    if kind_of(cursor) == "UNEXPOSED_EXPR":
        return len(list(cursor.get_children())) == 1
    return kind_of(cursor) in ("PAREN_EXPR", "CSTYLE_CAST_EXPR")


def _discards(node: _Node, is_first: bool) -> bool:
    """Whether nothing can be reached through the value that `node` makes of an address."""
    cursor = node.cursor
    kind, operator = kind_of(cursor), operator_of(cursor)
    if kind in _STATEMENTS:
        return node.parent is None or kind_of(node.parent.cursor) != "StmtExpr"
    if _converts(cursor):
        return cursor.type.get_canonical().kind.name in ("BOOL", "VOID")
    if kind == "CONDITIONAL_OPERATOR" or operator == ",":
        return is_first
    is_distance = operator == "-" and not shapes.is_address(cursor)
    return kind == _SIZEOF or operator in _TESTS or is_distance


def _fates_of_object(node: _Node) -> Iterator[str | cindex.Cursor]:
    """`node` is an element, a row or a member."""
    user = _user(node)
    if form_of(node.cursor.type) == "array":
        yield from _fates_of_address(node)
    elif operator_of(user.cursor) == "&" and kind_of(user.cursor) == "UNARY_OPERATOR":
        yield from _fates_of_address(user)
    elif kind_of(user.cursor) == "MEMBER_REF_EXPR":
        yield from _fates_of_object(user)
    elif kind_of(user.cursor) != _SIZEOF:
        yield _TOUCHES


def _receiver(call: cindex.Cursor, position: int) -> str | cindex.Cursor:
    definition = shapes.definition_of(call)
    parameters = list(definition.get_arguments()) if definition else []
    if position in range(len(parameters)) and _is_followed(parameters[position]):
        return parameters[position]
    return f"passes it to `{call.spelling}`" if call.spelling else _LOSES
