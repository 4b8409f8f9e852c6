"""The handles into a graph: of itself, its nodes, and the graphs inside those.

The driver destroys and moves these by its own rules, so each graph's life lists them.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from cu._life import Life


def note_part(part: Any) -> None:
    parts = vars(part._life).setdefault("parts", {})
    others = parts.get(part._value)
    living = [each for each in others if each()] if others else []
    parts[part._value] = [*living, weakref.ref(part)]


def _take(life: Life, values: Iterable[int] | None) -> Iterator[Any]:
    parts = vars(life).get("parts", {})
    for value in list(parts) if values is None else values:
        handles = (reference() for reference in parts.pop(value, ()))
        yield from (each for each in handles if each is not None and not each.closed)


def close_parts(life: Life, values: Iterable[int] | None = None) -> None:
    """Closes the handles of what the driver has destroyed: by default, of everything."""
    for part in _take(life, values):
        part._is_destroyed = True
        part.close()


def move_parts(old: Life, new: Life) -> None:
    """Makes the handles of one graph borrowed parts of another, which now has it."""
    for part in _take(old, None):
        part._life = getattr(part, part._attribute).life = new
        part._releaser = None
        note_part(part)
    vars(new).setdefault("bodies", {}).update(vars(old).get("bodies", {}))
