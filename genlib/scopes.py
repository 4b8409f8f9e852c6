"""Which global names a Python statement reads."""

import ast
import re
from collections.abc import Iterator


def global_reads(node: ast.AST) -> set[str]:
    """The names that `node` takes from its module, those in quoted types included."""
    if isinstance(node, ast.ClassDef):
        parts = [*node.decorator_list, *node.bases, *node.keywords, *node.body]
        return set[str]().union(*map(global_reads, parts))
    read, outer = set[str](), set[str]()
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Load):
            read.add(inner.id)
        elif isinstance(inner, ast.arguments):
            # In `def f(name=name)`, the default is the global one.
            outer.update(d.id for d in inner.defaults if isinstance(d, ast.Name))
    for _, text in quoted_types(node):
        read.update(re.findall(r"(?<![.\w])\w+", text))
    return read - bound_names(node) | outer


def bound_names(node: ast.AST) -> set[str]:
    bound = set[str]()
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name) and not isinstance(inner.ctx, ast.Load):
            bound.add(inner.id)
        elif isinstance(inner, ast.arg):
            bound.add(inner.arg)
        elif isinstance(inner, ast.alias):
            bound.add(inner.asname or inner.name)
    return bound


def quoted_types(node: ast.AST) -> Iterator[tuple[ast.Constant, str]]:
    for inner in ast.walk(node):
        annotation = getattr(inner, "annotation", None) or getattr(
            inner, "returns", None
        )
        if isinstance(annotation, ast.Name) and annotation.id == "TypeAlias":
            annotation = getattr(inner, "value", None)
        for each in ast.walk(annotation) if annotation else ():
            if isinstance(each, ast.Constant) and isinstance(each.value, str):
                yield each, each.value
