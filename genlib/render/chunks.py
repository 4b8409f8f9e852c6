"""Lays out each chunk with black, and finds the names that it reads.

black is most of the cost of a run. So it gets each chunk alone, on all cores, and
only the chunks that it has not seen lately.
"""

import ast
import sys
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from ..merge.scopes import NameUse, read_at_definition
from ..support.cache import Cache, code_version
from ..support.formatting import Unformattable, format_python
from ..support.parallel import spread

_MOST_CACHED = 4000
"""The cache keeps chunks of earlier runs too, up to this many in all."""


class LaidChunk(NamedTuple):
    text: str
    reads: tuple[str, ...] = ()
    """The global names that it reads."""
    early_reads: tuple[str, ...] = ()
    """For a class member: the names that it reads while its class is being defined."""
    fault: str = ""


def lay_out(texts: Iterable[str]) -> dict[str, LaidChunk]:
    wanted = set(texts)
    cache, key = Cache("layout"), code_version()
    known: dict[str, LaidChunk] = cache.get(key) or {}
    laid = {text: each for text, each in known.items() if text in wanted}
    if new := sorted(wanted - known.keys(), key=len, reverse=True):
        # Imports black once, before any workers are forked.
        format_python("")
        with spread(_lay_out, new) as results:
            laid.update(zip(new, results, strict=True))
        spare = ((text, each) for text, each in known.items() if text not in laid)
        cache.put(key, laid | dict(islice(spare, max(_MOST_CACHED - len(laid), 0))))
        cache.trim()
    return laid


def _lay_out(text: str) -> LaidChunk:
    code = [line for line in text.split("\n") if line.strip()[:1] not in ("", "#")]
    is_member = bool(code) and code[0][0].isspace()
    source = "class _:\n" * is_member + text.strip("\n") + "\n"
    body = ast.parse(source).body
    try:
        source = format_python(source)
    except Unformattable as fault:
        return LaidChunk("", fault=str(fault))
    early = set[str]()
    if is_member and isinstance(body[0], ast.ClassDef):
        source = source.partition("\n")[2]
        early.update(*map(read_at_definition, body[0].body))
    reads = map(sys.intern, sorted(NameUse(body).reads))
    return LaidChunk(source.strip("\n"), tuple(reads), tuple(sorted(early)))
