"""Finds the directives in the text of a C file, and the regions that they mark."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from clang import cindex

from ...support.diagnostics import Failure, Place
from ...support.sources import encode
from .cursors import presumed_line, skipped_spans

_BLOCK_COMMENT = rb"/\*.*?\*/"
_COMMENT = _BLOCK_COMMENT + rb"| //(?:\\\n|[^\n])*+"
LITERAL = rb""" "(?:\\.|[^"\\\n])*+" | '(?:\\.|[^'\\\n])*+' """
_OPAQUE = _COMMENT + b"|" + LITERAL
_GAP = rb"(?>[ \t\f\v] | \\\n | %b)" % _BLOCK_COMMENT
_FLAGS = re.DOTALL | re.MULTILINE | re.VERBOSE
# Comments and literals are matched only so that the search steps over them.
_DIRECTIVE = re.compile(
    rb"""^%b*+ \# %b*+ (?P<verb>\w*) %b*+ (?P<word>\w*) (?:%b | \\\n | [^\n])*+ \n?
    | %b""" % (_GAP, _GAP, _GAP, _OPAQUE, _OPAQUE),
    _FLAGS,
)
_COMMENT_OR_LITERAL = re.compile(rb"%b | (%b)" % (_COMMENT, LITERAL), _FLAGS)
_BEFORE_STATEMENT = re.compile(
    rb"(?:\s | %b | \#(?:\\\n|[^\n])*+)*+" % _COMMENT, _FLAGS
)
OPENERS = (b"if", b"ifdef", b"ifndef")
ALTERNATIVES = (b"elif", b"elifdef", b"elifndef", b"else")
_INCLUDE = re.compile(rb"[ \t]*#[ \t]*include")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class MarkedRegion:
    place: Place
    inner: range
    """The bytes between the pragmas."""
    outer: range
    """The region's bytes, including the lines of the pragmas."""
    first_line: int
    next_line: int
    """What `__LINE__` is after each of the two pragmas."""


def directives(source: bytes) -> Iterator[re.Match[bytes]]:
    """Each has the groups `verb`, such as `define`, and `word`, which follows it."""
    return (each for each in _DIRECTIVE.finditer(source) if each["verb"] is not None)


def without_comments(source: bytes) -> bytes:
    """`source`, with a space for each comment and with continued lines joined."""
    spaced = _COMMENT_OR_LITERAL.sub(lambda found: found[1] or b" ", source)
    return spaced.replace(b"\\\n", b"")


def with_escapes(text: str) -> str:
    """`text`, with `\\351` for a literal's byte that is not UTF-8, which nvcc rejects."""

    def escaped(found: re.Match[bytes]) -> bytes:
        line = found.string.rfind(b"\n", 0, found.start()) + 1
        if not found[1] or _INCLUDE.match(found.string, line):
            return found[0]
        literal = found[1].decode(errors="surrogateescape")
        return _STRAY_BYTE.sub(lambda c: f"\\{ord(c[0]) & 255:o}", literal).encode()

    if not _STRAY_BYTE.search(text):
        return text
    source = _COMMENT_OR_LITERAL.sub(escaped, encode(text))
    return source.decode(errors="surrogateescape")


def conditions_at(source: bytes, offset: int) -> list[bytes]:
    """For each `#if` around a byte, its directives up to there."""
    groups: list[bytes] = []
    for found in directives(source[:offset].replace(b"\r\n", b"\n")):
        if found["verb"] in OPENERS:
            groups.append(found[0])
        elif found["verb"] in ALTERNATIVES:
            groups[-1] += found[0]
        elif found["verb"] == b"endif":
            groups.pop()
    return groups


def find_regions(unit: cindex.TranslationUnit, source: bytes) -> list[MarkedRegion]:
    """The regions of `source`, which is the main file of `unit`."""

    def place_at(offset: int) -> Place:
        return Place(unit.spelling, source.count(b"\n", 0, offset) + 1)

    def refuse(directive: re.Match[bytes], message: str) -> Failure:
        return Failure(place_at(directive.start("verb")), message)

    regions = []
    opening: re.Match[bytes] | None = None
    for found in _active_directives(unit, source):
        match found["verb"], found["word"]:
            case b"pragma", b"scop":
                if opening:
                    line = place_at(opening.start("verb")).line
                    raise refuse(
                        found,
                        f"`#pragma scop` inside the region that starts on line "
                        f"{line}; end that one with `#pragma endscop`",
                    )
                opening = found
            case b"pragma", b"endscop":
                if not opening:
                    raise refuse(found, "`#pragma endscop` without `#pragma scop`")
                regions.append(
                    MarkedRegion(
                        place=place_at(opening.start("verb")),
                        inner=range(opening.end(), found.start()),
                        outer=range(opening.start(), found.end()),
                        first_line=presumed_line(unit, opening.end()),
                        next_line=presumed_line(unit, found.end()),
                    )
                )
                opening = None
            case b"include", _ if opening:
                raise refuse(
                    found, "`#include` cannot stand inside a region; paste its text"
                )
    if opening:
        raise refuse(opening, "`#pragma scop` without `#pragma endscop`")
    return regions


def independent_loops(unit: cindex.TranslationUnit, source: bytes) -> frozenset[int]:
    """The offsets of the statements that follow `#pragma pencil independent`.

    A clause, such as `reduction`, promises less, so a pragma with one does not count.
    """
    offsets = set()
    for found in _active_directives(unit, source):
        words = without_comments(source[found.start("verb") : found.end()]).split()
        if words == [b"pragma", b"pencil", b"independent"]:
            gap = _BEFORE_STATEMENT.match(source, found.end())
            assert gap is not None
            offsets.add(gap.end())
    return frozenset(offsets)


def _active_directives(
    unit: cindex.TranslationUnit, source: bytes
) -> Iterator[re.Match[bytes]]:
    skipped = skipped_spans(unit)
    for found in directives(source):
        if not any(found.start("verb") in span for span in skipped):
            yield found
