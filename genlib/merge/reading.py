"""Reads an override file into pieces of text, without running it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..cache import remembered
from ..diagnostics import Failure, Place
from ..emit.text import Import
from ..model import Argument, Signature
from ..scopes import bound_names, global_reads, quoted_types
from ..sources import read_source

PACKAGE = "cu"
_MARKS = "genlib.override"
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Piece:
    """A statement with the comments before it, as it is to stand in the package."""

    text: str
    names: tuple[str, ...]
    place: Place
    replaces: tuple[str, ...]
    uses: frozenset[str]
    """The global names that it reads."""
    from_package: dict[str, Place]
    """What it reads as `cu.name`."""
    signature: Signature | None


@dataclass(frozen=True)
class Extension:
    """`class Ctx(cu.Ctx):`, whose members go into the generated class."""

    name: str
    place: Place
    members: tuple[Piece, ...]


@dataclass(frozen=True)
class OverrideFile:
    place: Place
    module: str
    doc: str
    imports: dict[str, Import]
    pieces: tuple[Piece, ...]
    extensions: tuple[Extension, ...]
    exports: frozenset[str]


def read_override(path: Path) -> OverrideFile:
    text = read_source(path)
    return remembered("overrides", (str(path), text), _Reader(path, text).file)


class _Reader:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text

    def file(self) -> OverrideFile:
        tree = self._parse()
        # The syntax tree counts columns in bytes.
        self._lines = self._text.encode().split(b"\n")
        doc = ast.get_docstring(tree)
        imports: dict[str, Import] = {}
        pieces, extensions, listed = list[Piece](), list[Extension](), None
        for node, start in _spans(tree.body, 0, skip_first=doc is not None):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imports.update(self._imports(node))
            elif statements := _typing_imports(node):
                for name, origin in (
                    pair for s in statements for pair in self._imports(s)
                ):
                    imports[name] = replace(origin, is_for_typing=True)
            elif isinstance(node, ast.ClassDef) and self._extends(node):
                extensions.append(self._extension(node))
            elif isinstance(node, ast.Assign) and _names(node) == ("__all__",):
                listed = self._literal(node.value, "`__all__` must list plain strings")
            else:
                pieces.append(self._piece(node, start))
        stem = self._path.stem
        if listed is None:
            public = (p for p in pieces if not stem.startswith("_"))
            listed = [n for p in public for n in p.names if not n.startswith("_")]
        return OverrideFile(
            place=Place.of(self._path),
            module=stem if stem.startswith("_") else f"_{stem}",
            doc=doc or "",
            imports=imports,
            pieces=tuple(pieces),
            extensions=tuple(extensions),
            exports=frozenset(listed).union(*(p.names for p in pieces if p.replaces)),
        )

    def _parse(self) -> ast.Module:
        if not self._path.stem.isidentifier():
            raise Failure(Place.of(self._path), "its name must be that of a module")
        try:
            tree = ast.parse(self._text, feature_version=(3, 11))
            # Some mistakes, such as a stray `return`, show only when compiling.
            compile(tree, self._path, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise Failure(Place.of(self._path, error.lineno or 1), error.msg) from error
        except (UnicodeEncodeError, RecursionError, MemoryError) as error:
            message = f"Python cannot read it as UTF-8 source: {error}"
            raise Failure(Place.of(self._path), message) from error
        return tree

    def _place(self, node: ast.stmt | ast.expr) -> Place:
        return Place.of(self._path, node.lineno)

    def _literal(self, node: ast.expr, message: str) -> list[str]:
        items = node.elts if isinstance(node, ast.List | ast.Tuple) else [node]
        values = [item.value for item in items if isinstance(item, ast.Constant)]
        strings = [value for value in values if isinstance(value, str)]
        if len(strings) != len(items):
            raise Failure(self._place(node), message)
        return strings

    def _imports(
        self, node: ast.Import | ast.ImportFrom
    ) -> Iterator[tuple[str, Import]]:
        for each in node.names:
            alias = each.asname or ""
            if isinstance(node, ast.Import):
                if each.name.partition(".")[0] != PACKAGE:
                    yield alias or each.name, Import(each.name, "", alias)
                elif each.name != PACKAGE or alias:
                    message = "write `import cu` or `from cu._module import name`"
                    raise Failure(self._place(node), message)
                else:
                    yield PACKAGE, Import(PACKAGE)
            elif node.level or each.name == "*":
                message = "name what is imported in full: `from cu._module import name`"
                raise Failure(self._place(node), message)
            elif node.module not in (_MARKS, "__future__"):
                yield alias or each.name, Import(_within(node), each.name, alias)

    def _extends(self, node: ast.ClassDef) -> bool:
        return [ast.unparse(base) for base in node.bases] == [f"{PACKAGE}.{node.name}"]

    def _extension(self, node: ast.ClassDef) -> Extension:
        if node.body[0].lineno == node.lineno:
            raise Failure(self._place(node), "put the members on lines of their own")
        has_doc = ast.get_docstring(node) is not None
        spans = _spans(node.body, node.bases[0].end_lineno or 0, skip_first=has_doc)
        members = [self._piece(member, start) for member, start in spans]
        return Extension(node.name, self._place(node), tuple(members))

    def _piece(self, node: ast.stmt, start: int) -> Piece:
        lines = self._lines[start : node.end_lineno]
        edits: list[tuple[int, int, int, bytes]] = []
        from_package: dict[str, Place] = {}
        for inner in ast.walk(node):
            if isinstance(inner, ast.Attribute) and _is_package(inner.value):
                from_package[inner.attr] = self._place(inner)
                at = inner.value.col_offset
                edits.append((inner.lineno, at, at + len("cu."), b""))
            elif isinstance(inner, ast.ImportFrom) and _within(inner).startswith("."):
                at, old = inner.col_offset + len("from "), inner.module or ""
                edits.append((inner.lineno, at, at + len(old), _within(inner).encode()))
        for quoted, text in quoted_types(node):
            for found in re.finditer(rf"\b{PACKAGE}\.(\w+)", text):
                from_package[found[1]] = self._place(quoted)
                at = quoted.col_offset + len('"') + found.start()
                edits.append((quoted.lineno, at, at + len("cu."), b""))
        if isinstance(node, _Definition):
            for name in sorted(bound_names(node) & from_package.keys()):
                message = f"`cu.{name}` would be hidden by the local name `{name}`"
                raise Failure(from_package[name], message)
        for line, begin, end, new in sorted(edits, reverse=True):
            old_line = lines[line - 1 - start]
            lines[line - 1 - start] = old_line[:begin] + new + old_line[end:]

        replaces = list[str]()
        for mark in reversed(_marks(node)):
            names = ast.copy_location(ast.List(mark.args), mark)
            replaces += self._literal(
                names, "`replaces` takes C names as plain strings"
            )
            del lines[mark.lineno - 1 - start : (mark.end_lineno or 0) - start]
        return Piece(
            text=b"\n".join(lines).decode(),
            names=_names(node),
            place=self._place(node),
            replaces=tuple(replaces),
            uses=frozenset(global_reads(node) - {PACKAGE}),
            from_package=from_package,
            signature=_signature(node) if replaces else None,
        )


def _spans(
    body: list[ast.stmt], start: int, *, skip_first: bool
) -> Iterator[tuple[ast.stmt, int]]:
    """Each statement, with the number of lines before the comments that lead to it."""
    for number, node in enumerate(body):
        if number or not skip_first:
            yield node, start
        start = node.end_lineno or node.lineno


def _typing_imports(node: ast.stmt) -> list[ast.Import | ast.ImportFrom]:
    """The body of an `if TYPE_CHECKING:` that only imports."""
    if not isinstance(node, ast.If) or ast.unparse(node.test) != "TYPE_CHECKING":
        return []
    imports = [
        each for each in node.body if isinstance(each, ast.Import | ast.ImportFrom)
    ]
    return [] if node.orelse or len(imports) < len(node.body) else imports


def _within(node: ast.ImportFrom) -> str:
    """The module, as a relative one if it is the package's."""
    first, _, rest = (node.module or "").partition(".")
    return f".{rest}" if first == PACKAGE else node.module or ""


def _is_package(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == PACKAGE


def _marks(node: ast.stmt) -> list[ast.Call]:
    decorators = node.decorator_list if isinstance(node, _Definition) else []
    calls = (each for each in decorators if isinstance(each, ast.Call))
    return [call for call in calls if ast.unparse(call.func).endswith("replaces")]


def _names(node: ast.stmt) -> tuple[str, ...]:
    if isinstance(node, _Definition):
        return (node.name,)
    if isinstance(node, ast.If):
        return tuple(name for inner in node.orelse for name in _names(inner))
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return ()
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    inner = (each for target in targets for each in ast.walk(target))
    names = (each for each in inner if isinstance(each, ast.Name))
    return tuple(name.id for name in names if isinstance(name.ctx, ast.Store))


def _signature(node: ast.stmt) -> Signature | None:
    """That of a function plain enough for a method to be made from it."""
    if not isinstance(node, ast.FunctionDef) or node.args.vararg or node.args.kwarg:
        return None
    given = node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    pairs = zip(
        [*positional, *given.kwonlyargs], [*defaults, *given.kw_defaults], strict=True
    )
    arguments = (
        Argument(a.arg, _text(a.annotation) or "Any", _text(d), a in given.kwonlyargs)
        for a, d in pairs
    )
    return Signature(tuple(arguments), _text(node.returns) or "Any")


class _Unqualify(ast.NodeTransformer):
    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return (
            ast.Name(node.attr) if _is_package(node.value) else self.generic_visit(node)
        )


def _text(node: ast.expr | None) -> str | None:
    return None if node is None else ast.unparse(_Unqualify().visit(node))
