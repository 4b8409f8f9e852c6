"""Breaks the long lines of generated code where black most likely would.

black has the last word, but it costs half as much on text that it leaves unchanged.
"""

import re

from .text import WIDTH

_DEFINITION = re.compile(r"( *)(def \w+\()(.*)(\) -> .*)")
_START = r"(?:raise|return|else|if \w+ :=|\(?[\w, ]+\)? =|\w+: [^=]+ =) "
_CALL = re.compile(rf"( *)((?:{_START}|\w+=)?[\w.\[\]]*\()(.*)(\)(?: from None|[,:])?)")
_LITERAL = re.compile(r"( *)(\w+: Literal\[)(.*)(\],)")
_CHOICE = re.compile(
    r"( *)([\w, ]+ = )(None|\(None, \(\)\)) (if \w+ is None) (else .*)"
)
_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][(){},#]""")


def folded(text: str) -> str:
    lines = text.split("\n")
    return "\n".join(_fold(line) if len(line) > WIDTH else line for line in lines)


def _fold(line: str) -> str:
    if choice := _CHOICE.fullmatch(line):
        margin, head, *parts = choice.groups()
        return _bracketed(margin, f"{head}(", parts, ")", " ")
    definition = _DEFINITION.fullmatch(line)
    found = definition or _CALL.fullmatch(line) or _LITERAL.fullmatch(line)
    items = _items(found[3]) if found else []
    if not (found and items):
        return line
    margin, head, _, tail = found.groups()
    if definition and len(items) == 1:
        items = [f"{items[0]},"]
    return _bracketed(margin, head, items, tail, ", ")


def _bracketed(margin: str, head: str, parts: list[str], tail: str, gap: str) -> str:
    """The parts on one line between the brackets if they fit, else on one each."""
    rows = [gap.join(parts)]
    if len(parts) > 1 and len(f"{margin}    {rows[0]}") > WIDTH:
        rows = [part + gap.strip() for part in parts]
    body = folded("\n".join(f"{margin}    {row}" for row in rows))
    return f"{margin}{head}\n{body}\n{margin}{tail}"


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
