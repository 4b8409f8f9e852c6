"""Breaks the long lines of generated code where black most likely would.

black has the last word, but it costs half as much on text that it leaves unchanged.
"""

import re

from .text import WIDTH

_DEFINITION = re.compile(r"( *)(def \w+\()(.*)(\) -> .*)")
_CALL = re.compile(
    r"( *)((?:raise|return|\(?[\w, ]+\)? =|\w+: [^=]+ =) [\w.]+\()(.*)(\)(?: from None)?)"
)
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(){},#]""")


def folded(text: str) -> str:
    lines = text.split("\n")
    return "\n".join(_fold(line) if len(line) > WIDTH else line for line in lines)


def _fold(line: str) -> str:
    found = _DEFINITION.fullmatch(line) or _CALL.fullmatch(line)
    items = _items(found[3]) if found else []
    if not (found and items):
        return line
    margin, head, body, tail = found.groups()
    if len(f"{margin}    {body}") <= WIDTH:
        rows = [body]
    elif len(items) > 1:
        rows = [f"{item}," for item in items]
    else:
        return line
    return f"\n{margin}".join([margin + head, *(f"    {row}" for row in rows), tail])


def _items(body: str) -> list[str]:
    """What commas part in `body`; nothing if its brackets are not its own."""
    items, depth, start = [], 0, 0
    for token in _TOKEN.finditer(body):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0 or token[0] == "#":
            return []
        if token[0] == "," and not depth:
            items.append(body[start : token.start()].strip())
            start = token.end()
    last = body[start:].strip()
    return [*items, last] if last and not depth else []
