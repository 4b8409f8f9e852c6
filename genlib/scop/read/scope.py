"""Where a region stands in its function, and what that means for its variables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Self

from clang import cindex

from ...support.diagnostics import Failure
from .cursors import (
    assigns,
    descendants,
    in_main_file,
    kind_of,
    operator_of,
    span_of,
    unwrap,
)
from .pragmas import MarkedRegion

Key = tuple[int, str]

_HAVE_SUBSTATEMENT = (
    *("FOR_STMT", "WHILE_STMT", "DO_STMT", "IF_STMT"),
    *("LABEL_STMT", "CASE_STMT", "DEFAULT_STMT"),
)
_BODIES = ("FOR_STMT", "IF_STMT", "COMPOUND_STMT", "UNEXPOSED_STMT")


def key_of(declaration: cindex.Cursor) -> Key:
    """A hashable identity for a variable. Cursors themselves are not hashable."""
    return declaration.canonical.hash, declaration.spelling


@dataclass(frozen=True)
class Scope:
    region: MarkedRegion
    function: cindex.Cursor
    statements: list[cindex.Cursor]

    @classmethod
    def of(cls, unit: cindex.TranslationUnit, region: MarkedRegion) -> Self:
        function = _function_around(unit, region)
        return cls(region, function, _statements_in(function, region))

    def holds(self, cursor: cindex.Cursor) -> bool:
        """Whether `cursor` is in the region."""
        return in_main_file(cursor) and cursor.location.offset in self.region.inner

    def sees(self, declaration: cindex.Cursor) -> bool:
        """Whether the declaration's name means it at the start of the region."""
        name = declaration.spelling
        for cursor in reversed(self._in_scope):
            if cursor.spelling == name:
                return key_of(cursor) == key_of(declaration)
        return False

    @cached_property
    def mentioned_outside(self) -> frozenset[Key]:
        """The variables that the rest of the function mentions."""
        return frozenset(key_of(each.referenced) for each in self._uses_outside)

    @cached_property
    def read_outside(self) -> frozenset[Key]:
        """Those of `mentioned_outside` that may be read as the region leaves them.

        Another loop that starts with `i = 0` cannot see the value of `i`.
        """
        resets = [
            (key, span_of(loop))
            for loop in self._cursors
            if not _overlap(span_of(loop), self.region.outer)
            and (key := _reset_by(loop))
        ]
        return self.addressed.union(
            key
            for use in self._uses_outside
            for key in [key_of(use.referenced)]
            if not any(k == key and use.location.offset in span for k, span in resets)
        )

    @cached_property
    def addressed(self) -> frozenset[Key]:
        """The variables whose address the function takes."""
        return self._operands(_is_address_of)

    @cached_property
    def unsteady(self) -> frozenset[Key]:
        """The variables that may change anywhere in the function."""
        return self.addressed | self._operands(assigns)

    def _operands(self, wanted: Callable[[cindex.Cursor], bool]) -> frozenset[Key]:
        operands = (unwrap(next(c.get_children())) for c in self._cursors if wanted(c))
        return frozenset(
            key_of(each.referenced)
            for each in operands
            if kind_of(each) == "DECL_REF_EXPR"
        )

    @cached_property
    def _cursors(self) -> list[cindex.Cursor]:
        return list(descendants(self.function))

    @cached_property
    def _uses_outside(self) -> list[cindex.Cursor]:
        uses = (each for each in self._cursors if kind_of(each) == "DECL_REF_EXPR")
        return [each for each in uses if not self.holds(each)]

    @cached_property
    def _in_scope(self) -> list[cindex.Cursor]:
        """The declarations in scope at the region, outermost first."""
        top = self.function.translation_unit.cursor.get_children()
        found = list(takewhile(lambda each: each != self.function, top))
        start, parents = self.region.outer.start, [self.function]
        while parents:
            for child in parents.pop().get_children():
                if span_of(child).stop <= start:
                    is_group = kind_of(child) == "DECL_STMT"
                    found += child.get_children() if is_group else [child]
                elif span_of(child).start < start:
                    parents.append(child)
        enums = (each for each in found if kind_of(each) == "ENUM_DECL")
        constants = [constant for each in enums for constant in each.get_children()]
        return constants + [each for each in found if kind_of(each).endswith("_DECL")]


def _is_address_of(cursor: cindex.Cursor) -> bool:
    return kind_of(cursor) == "UNARY_OPERATOR" and operator_of(cursor) == "&"


def _reset_by(loop: cindex.Cursor) -> Key | None:
    """The variable that a `for` sets first, without reading it."""
    if kind_of(loop) != "FOR_STMT" or len(parts := list(loop.get_children())) != 4:
        return None
    uses = [each for each in descendants(parts[0]) if kind_of(each) == "DECL_REF_EXPR"]
    labels = ("LABEL_STMT", "CASE_STMT", "DEFAULT_STMT")
    if operator_of(parts[0]) != "=" or any(
        kind_of(each) in labels for each in descendants(loop)
    ):
        return None
    if kind_of(target := next(parts[0].get_children())) != "DECL_REF_EXPR":
        return None
    key = key_of(target.referenced)
    return key if [key_of(each.referenced) for each in uses].count(key) == 1 else None


def _function_around(
    unit: cindex.TranslationUnit, region: MarkedRegion
) -> cindex.Cursor:
    for cursor in unit.cursor.get_children():
        is_ours = kind_of(cursor) == "FUNCTION_DECL" and in_main_file(cursor)
        if is_ours and _contains(span_of(cursor), region.outer):
            return cursor
    raise Failure(
        region.place,
        "a region must start and end inside one function; move the pragmas",
    )


def _statements_in(parent: cindex.Cursor, region: MarkedRegion) -> list[cindex.Cursor]:
    while True:
        touched = [
            child
            for child in parent.get_children()
            if in_main_file(child) and _overlap(span_of(child), region.outer)
        ]
        if len(touched) != 1 or span_of(touched[0]).start >= region.outer.start:
            break
        parent = touched[0]
    is_whole = all(_contains(region.inner, span_of(child)) for child in touched)
    is_in_block = kind_of(parent) == "COMPOUND_STMT" and _contains(
        span_of(parent), region.outer
    )
    if not (is_whole and (is_in_block or _is_body(parent, touched, region))):
        raise Failure(
            region.place,
            "a region must hold whole statements of one block; "
            "move the pragmas, or put braces around them",
        )
    return touched


def _is_body(
    parent: cindex.Cursor, touched: list[cindex.Cursor], region: MarkedRegion
) -> bool:
    """Whether the region is just the one statement that `parent` governs."""
    if kind_of(parent) not in _HAVE_SUBSTATEMENT or len(touched) != 1:
        return False
    words = (t for t in parent.get_tokens() if t.kind == cindex.TokenKind.KEYWORD)
    elses = (word.location.offset for word in words if word.spelling == "else")
    takes_else = any(
        at in region.inner and at not in span_of(touched[0]) for at in elses
    )
    return kind_of(touched[0]) in _BODIES and not takes_else


def _contains(outer: range, inner: range) -> bool:
    return outer.start <= inner.start and inner.stop <= outer.stop


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop
