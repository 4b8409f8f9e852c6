"""Records what the preprocessor made of a region, for the host file to assert.

The kernels are built from the region as it was read. A build whose macros, `#if`s, enums
or types give another region must fail, rather than run the old one. So the host file has
the compiler expand the region's text into a string, and compare it with clang's.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from clang import cindex

from ...support.sources import encode
from .cursors import descendants, in_main_file, kind_of, source_of, span_of
from .functions import ASSUMPTIONS
from .parse import parse_program
from .pragmas import (
    ALTERNATIVES,
    LITERAL,
    OPENERS,
    conditions_at,
    directives,
    without_comments,
)
from .scope import Key, Scope, key_of
from .types import TYPES, form_of, stored_as

_PROBE = "genlib_probe"
_QUOTING = """\
#define GENLIB_QUOTE(...) #__VA_ARGS__
#define GENLIB_TEXT(...) GENLIB_QUOTE(__VA_ARGS__)
"""
_WORDS = ("IDENTIFIER", "KEYWORD")
# These expand differently in the probe and in the host file.
_POSITIONAL = re.compile(r"\b__(LINE|FILE|COUNTER)__\b")


@dataclass(frozen=True)
class Excerpt:
    """The text that a region is made from, as lines that expand to a string literal."""

    lines: list[str]
    hidden: list[str]
    """Macros to undefine meanwhile, since each compiler has its own version."""
    restored: list[str]
    """Macros to restore afterwards: the hidden ones, and those that `lines` change."""

    def around(self, before: str, after: Sequence[str]) -> list[str]:
        return [
            *(f'#pragma push_macro("{name}")' for name in self.restored),
            *(f"#undef {name}" for name in self.hidden),
            before,
            *self.lines,
            *after,
            *(f'#pragma pop_macro("{name}")' for name in self.restored),
        ]


@dataclass(frozen=True)
class Fingerprint:
    excerpt: Excerpt
    expansion: str
    """The string literal that clang made of `excerpt`."""
    facts: list[str]
    """Constant expressions about enums and types, which were true."""


def fingerprints(
    unit: cindex.TranslationUnit,
    source: bytes,
    options: Sequence[str],
    regions: Sequence[tuple[Scope, Sequence[str]]],
    renamed: Collection[str],
) -> list[Fingerprint]:
    """Each region comes with any further text that it relies on.

    `renamed` are the names that the host file makes macros of.
    """
    if not regions:
        return []
    macros = _Macros(unit, renamed)
    excerpts, facts = [], []
    for scope, further in regions:
        callees = _callees(scope)
        lines = [line for each in callees for line in _function_lines(each)]
        lines += [line for text in further for line in _quoted(encode(text))]
        inner = scope.region.inner
        lines += _lines(source[inner.start : inner.stop], with_definitions=True)
        excerpts.append(macros.excerpt(lines))
        facts.append(list(dict.fromkeys(_facts(scope, callees))))
    scopes = [scope for scope, _ in regions]
    expansions = _expand(unit.spelling, source, options, scopes, excerpts)
    return list(map(Fingerprint, excerpts, expansions, facts))


def _callees(scope: Scope) -> list[cindex.Cursor]:
    """The definitions of the user's functions that the region reaches."""
    found: dict[Key, cindex.Cursor] = {}
    pending = list(scope.statements)
    while pending:
        for cursor in descendants(pending.pop()):
            if kind_of(cursor) == "CALL_EXPR" and cursor.referenced is not None:
                body = cursor.referenced.get_definition()
                if body is not None and key_of(body) not in found:
                    found[key_of(body)] = body
                    pending.append(body)
    return [each for each in found.values() if not each.location.is_in_system_header]


def _function_lines(function: cindex.Cursor) -> list[str]:
    """The function's text, after a word for each `#if` around it that still holds."""
    source, span = source_of(function), span_of(function)
    text = source[span.start : span.stop].replace(b"\r\n", b"\n")
    groups = conditions_at(source, span.start)
    parts = [*(group + b"holds\n" for group in groups), text]
    return [line for part in parts for line in _lines(part, with_definitions=False)]


def _lines(text: bytes, *, with_definitions: bool) -> list[str]:
    """The conditional directives of `text`, with the code between them quoted."""
    lines, done, depth = [], 0, 0
    for found in directives(text):
        lines += _quoted(text[done : found.start()])
        done, verb = found.end(), found["verb"]
        depth += verb in OPENERS
        if (depth and verb in (*OPENERS, *ALTERNATIVES, b"endif")) or (
            with_definitions and verb in (b"define", b"undef")
        ):
            lines.append(_decode(without_comments(found[0])).strip())
            depth -= verb == b"endif"
    return [*lines, *_quoted(text[done:]), *["#endif"] * depth]


def _quoted(code: bytes) -> list[str]:
    text = _POSITIONAL.sub(r"\1", _decode(_balanced(without_comments(code))))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return ("    GENLIB_TEXT(" + "\n      ".join(lines) + ")").split("\n") * bool(lines)


def _balanced(code: bytes) -> bytes:
    """`code`, with brackets for the parentheses that a directive has parted."""
    result, opened = bytearray(code), []
    for found in re.finditer(LITERAL + rb"| [()]", code, re.VERBOSE):
        if found[0] == b"(":
            opened.append(found.start())
        elif found[0] == b")" and opened:
            opened.pop()
        elif found[0] == b")":
            result[found.start()] = ord("]")
    for position in opened:
        result[position] = ord("[")
    return bytes(result)


class _Macros:
    def __init__(self, unit: cindex.TranslationUnit, renamed: Collection[str]) -> None:
        self._renamed = renamed
        self._definitions: dict[str, list[cindex.Cursor]] = {}
        for cursor in unit.cursor.get_children():
            if kind_of(cursor) == "MACRO_DEFINITION":
                self._definitions.setdefault(cursor.spelling, []).append(cursor)

    def excerpt(self, lines: list[str]) -> Excerpt:
        code = (line for line in lines if not re.match(r"#\s*(if|el)", line))
        pending, reached, hidden = re.findall(r"\w+", "\n".join(code)), set(), set()
        while pending:
            if (word := pending.pop()) not in reached:
                reached.add(word)
                if (words := self._words_of(word)) is None:
                    hidden.add(word)
                pending += words or []
        changed = re.findall(r"^#\s*(?:define|undef)\s+(\w+)", "\n".join(lines), re.M)
        return Excerpt(lines, sorted(hidden), sorted(hidden.union(changed)))

    def _words_of(self, name: str) -> list[str] | None:
        """The words that `name` may expand to, or None if it must not be expanded."""
        definitions = self._definitions.get(name, [])
        if (
            name in self._renamed
            or name in ASSUMPTIONS
            or (definitions and name.startswith("__"))
            or any(each.location.is_in_system_header for each in definitions)
        ):
            return None
        tokens = (token for each in definitions for token in each.get_tokens())
        words = [each.spelling for each in tokens if each.kind.name in _WORDS]
        return None if any(map(_POSITIONAL.match, words)) else words


def _expand(
    name: str,
    source: bytes,
    options: Sequence[str],
    scopes: Sequence[Scope],
    excerpts: Sequence[Excerpt],
) -> list[str]:
    """Only the compiler can expand macros, so parse again, with a probe at each start."""
    text, done = _QUOTING, 0
    for number, (scope, excerpt) in enumerate(zip(scopes, excerpts, strict=True)):
        # The region may be the one statement that a `do` or an `if` governs.
        body = ";" if kind_of(scope.statements[0]) == "DECL_STMT" else ""
        probe = excerpt.around(f'for (char *{_PROBE}{number} = ""', [f";;){body}"])
        start = scope.region.outer.start
        text += _decode(source[done:start]) + "\n".join(probe) + "\n"
        done = start
    lenient = [*options, "-ferror-limit=0"]
    unit = parse_program(name, text + _decode(source[done:]), lenient, check=False)
    literals = {
        cursor.spelling: inner.spelling
        for function in unit.cursor.get_children()
        if kind_of(function) == "FUNCTION_DECL" and in_main_file(function)
        for cursor in descendants(function)
        if kind_of(cursor) == "VAR_DECL" and cursor.spelling.startswith(_PROBE)
        for inner in descendants(cursor)
        if kind_of(inner) == "STRING_LITERAL"
    }
    return [literals[f"{_PROBE}{number}"] for number in range(len(scopes))]


def _facts(scope: Scope, callees: Iterable[cindex.Cursor]) -> Iterator[str]:
    """What the code takes from declarations: enums' values, types, and sizes."""

    def is_visible(cursor: cindex.Cursor) -> bool:
        declaration = cursor.referenced
        return not declaration.location.is_in_system_header and scope.sees(declaration)

    for cursor in (
        c for top in (*scope.statements, *callees) for c in descendants(top)
    ):
        match kind_of(cursor):
            case "DECL_REF_EXPR" if kind_of(cursor.referenced) == "ENUM_CONSTANT_DECL":
                if is_visible(cursor):
                    yield f"{cursor.spelling} == {cursor.referenced.enum_value}"
            case "TYPE_REF" if is_visible(cursor):
                yield from _type_facts(f"(*({cursor.spelling} *)0)", cursor.type)
            case "CXX_UNARY_EXPR":
                for inner in descendants(cursor):
                    kind, name = kind_of(inner), inner.spelling
                    if kind not in ("DECL_REF_EXPR", "TYPE_REF") or not is_visible(
                        inner
                    ):
                        continue
                    if kind_of(inner.referenced) != "PARM_DECL":
                        yield from _size_facts(name, inner.type)


def _size_facts(text: str, kind: cindex.Type) -> Iterator[str]:
    is_fixed = "VARIABLEARRAY" not in kind.get_canonical().kind.name
    if is_fixed and (size := kind.get_size()) > 0:
        yield f"sizeof({text}) == {size}"


def _type_facts(text: str, kind: cindex.Type) -> Iterator[str]:
    """The type of each number in the object `text`."""
    kind = kind.get_canonical()
    match form_of(kind):
        case "number" if kind.kind.name != "ENUM":
            yield f"GENLIB_IS({text}, {TYPES[stored_as(kind)].name})"
        case "array":
            yield from _type_facts(f"{text}[0]", kind.element_type)
        case "record":
            for field in kind.get_fields():
                if field.spelling.isidentifier() and not field.is_bitfield():
                    yield from _type_facts(f"{text}.{field.spelling}", field.type)


def _decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")
