"""Finds the regions that a call of certain functions may run."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from clang import cindex

from .cursors import descendants, in_main_file, kind_of, span_of
from .pragmas import MarkedRegion


def reached_regions(
    unit: cindex.TranslationUnit,
    regions: Sequence[MarkedRegion],
    functions: Collection[str],
) -> list[MarkedRegion]:
    """Any mention counts as a call, even one in the initializer of a global."""
    declarations = defaultdict(list)
    for cursor in unit.cursor.get_children():
        if kind_of(cursor) in ("FUNCTION_DECL", "VAR_DECL"):
            declarations[cursor.spelling].append(cursor)
    pending, spans = list(functions), []
    while pending:
        for cursor in declarations.pop(pending.pop(), []):
            spans += [span_of(cursor)] * in_main_file(cursor)
            inner = descendants(cursor)
            pending += [c.spelling for c in inner if kind_of(c) == "DECL_REF_EXPR"]
    return [each for each in regions if any(each.outer.start in s for s in spans)]
