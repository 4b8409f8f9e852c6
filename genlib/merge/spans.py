"""Cuts Python source into statements that keep their comments, and edits them."""

import ast
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, zip_longest

Edit = tuple[int, int, bytes]
"""A start offset, an end offset, and the bytes that replace that range."""


@dataclass(frozen=True)
class Statement:
    """A statement, with the comments above it, beside it and at the end of its body."""

    node: ast.stmt
    start: int
    end: int
    indent: bytes = b""
    """The indentation to add, if the statement does not start its line."""


class SourceText:
    """A file's source. Offsets are in bytes, as the columns of `ast` are."""

    def __init__(self, text: str) -> None:
        self._bytes = text.encode()
        self._lines = self._bytes.split(b"\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]

    def range(self, node: ast.stmt | ast.expr) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._starts[node.lineno - 1] + node.col_offset
        return start, self._starts[node.end_lineno - 1] + node.end_col_offset

    def of(self, node: ast.stmt | ast.expr) -> bytes:
        return self._bytes[slice(*self.range(node))]

    def children(self, node: ast.AST, words: Collection[str]) -> Iterator[ast.AST]:
        """The children of `node`, except constants and statements with none of `words`."""
        for child in ast.iter_child_nodes(node):
            # The range of a statement leaves out its decorators.
            if isinstance(child, ast.stmt) and not getattr(child, "decorator_list", ()):
                if any(map(self.of(child).decode().__contains__, words)):
                    yield child
            elif not isinstance(child, ast.Constant | ast.expr_context):
                yield child

    def text(self, span: Statement, edits: Iterable[Edit] = ()) -> str:
        return span.indent.decode() + self.edited(edits, span.start, span.end)

    def edited(
        self, edits: Iterable[Edit], start: int = 0, end: int | None = None
    ) -> str:
        text = self._bytes[start:end]
        for first, last, new in sorted(edits, reverse=True):
            text = text[: first - start] + new + text[last - start :]
        return text.decode()

    def comments_above(self, span: Statement) -> str:
        end = self._starts[span.node.lineno - 1]
        return self._bytes[span.start : end].decode()

    def without_decorator(self, decorator: ast.expr) -> Edit:
        """The edit that removes a decorator's lines, but keeps a trailing comment."""
        start, end = self._starts[decorator.lineno - 1], self.range(decorator)[1]
        line_end = self._starts[decorator.end_lineno or 0]
        comment = self._bytes[end:line_end].lstrip(b" \t")
        indent = self._indent(decorator.lineno)
        return start, line_end, indent + comment if comment.strip() else b""

    def spans(self, owner: ast.Module | ast.ClassDef) -> Iterator[Statement]:
        """The statements in the body of `owner`, each with its comments."""
        is_class = isinstance(owner, ast.ClassDef)
        done = self._heading_end(owner) if isinstance(owner, ast.ClassDef) else 0
        for node, following in zip_longest(owner.body, owner.body[1:]):
            start, end = self.range(node)
            indent = b"    " * is_class
            if node.lineno > done:
                start, indent = self._starts[done], b""
            done = node.end_lineno or node.lineno
            if following is None or following.lineno > done:
                # Comments indented less than this belong to what follows.
                least = len(self._indent(node.lineno)) + (following is not None)
                done = self._comments_end(done, max(least, is_class))
                end = self._starts[done] - 1
            yield Statement(node, start, end, indent)

    def _heading_end(self, owner: ast.ClassDef) -> int:
        line = max(owner.lineno, *(base.end_lineno or 0 for base in owner.bases))
        while b":" not in self._lines[line - 1].partition(b"#")[0]:
            line += 1
        return line

    def _comments_end(self, line: int, least_indent: int) -> int:
        """The last of the comment lines that follow `line`, or else `line` itself."""
        for number in range(line + 1, len(self._lines) + 1):
            if text := self._lines[number - 1].strip():
                if text[:1] != b"#" or len(self._indent(number)) < least_indent:
                    break
                line = number
        return line

    def _indent(self, line: int) -> bytes:
        text = self._lines[line - 1]
        return text[: len(text) - len(text.lstrip())]
