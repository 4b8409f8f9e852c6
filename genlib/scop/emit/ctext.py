"""Prints C: literals, blocks and long lists."""

import ctypes
import math
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from ...support.diagnostics import Place
from ...support.sources import encode
from ..read.syntax import (
    FLOAT,
    NumericConstant,
)

_WIDTH = 88
_SUFFIXES = {
    "int": "",
    "unsigned": "U",
    "long": "L",
    "unsigned long": "UL",
    "long long": "LL",
    "unsigned long long": "ULL",
}


def literal(constant: NumericConstant) -> str:
    kind, value = constant.type, constant.value
    if kind.values is not None:
        if value >= 0 and kind.name in _SUFFIXES:
            return f"{value}{_SUFFIXES[kind.name]}"
        return f"({kind.name}){value}"
    if not math.isfinite(value):
        name = "NAN" if math.isnan(value) else "INFINITY"
        return f"({kind.name}){'-' * (value < 0)}{name}"
    return f"{_shortest_float(value)!r}f" if kind == FLOAT else repr(float(value))


def string(text: str) -> str:
    """A string literal that holds `text`, whatever is in it."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in encode(text)
    )
    return f'"{"".join(escaped)}"'


def short_place(place: Place) -> str:
    """A string literal that names a line, without the file's folder."""
    return string(f"{place.file.rpartition('/')[2]}:{place.line}")


def indent(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else line for line in lines]


def block(head: str | Sequence[str], body: Iterable[str]) -> list[str]:
    *above, last = [head] if isinstance(head, str) else head
    return [*above, f"{last} {{" if last else "{", *indent(body), "}"]


def branches(test: str, then: list[str], otherwise: list[str]) -> list[str]:
    lines = block(f"if ({test})", then)
    return lines[:-1] + block("} else", otherwise) if otherwise else lines


def call(head: str, items: Sequence[str], tail: str = "") -> list[str]:
    """`head(items)tail`, wrapped to the line width."""
    if len(line := f"{head}({', '.join(items)}){tail}") <= _WIDTH - 4 or not items:
        return [line]
    words = [*(f"{item}," for item in items[:-1]), f"{items[-1]}){tail}"]
    return filled(f"{head}(", words)


def filled(head: str, words: Iterable[str]) -> list[str]:
    """`head`, and then `words` on indented lines."""
    lines = [head, "   "]
    for word in words:
        if lines[-1].strip() and len(lines[-1]) + len(word) >= _WIDTH - 4:
            lines.append("   ")
        lines[-1] += f" {word}"
    return lines


def offset(index: Sequence[str], strides: Sequence[str]) -> str:
    """The linear index of an element. A last stride of 1 may be left out."""
    if len(index) < 2 and list(strides) in ([], ["1"]):
        return index[0] if index else "0"
    pairs = zip_longest(map(grouped, index), strides, fillvalue="1")
    return " + ".join(a if b == "1" else f"{a} * {b}" for a, b in pairs)


def subscripts(index: Iterable[object]) -> str:
    return "".join(f"[{each}]" for each in index)


def grouped(text: str) -> str:
    """`text`, in parentheses unless it is a single word."""
    return text if re.fullmatch(r"\w+", text) else f"({text})"


def _shortest_float(value: float) -> float:
    """The number with the fewest digits that rounds to the same `float`."""
    for digits in range(1, 9):
        short = float(f"{value:.{digits}g}")
        if ctypes.c_float(short).value == value:
            return short
    return value
