"""The handles into a graph: of itself, its nodes, and the graphs inside those.

The driver destroys and moves these by its own rules, so each graph's life lists them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import ref

from cu._life import Life


class _Several(list[ref[Any]]):
    """Stands for a weak reference where a part has more than one handle."""

    def __call__(self) -> Any:
        return [part for each in self if (part := each()) is not None] or None


def _living(entry: Any) -> list[Any]:
    found = entry and entry()
    return found if isinstance(found, list) else [] if found is None else [found]


def note_part(part: Any) -> None:
    value, life = part._value, part._life
    try:
        parts = life.parts
    except AttributeError:
        parts = vars(life).setdefault("parts", {})
    entry = parts.get(value)
    if entry is None or entry() is None:
        parts[value] = ref(part)
    else:
        parts[value] = _Several(map(ref, [*_living(entry), part]))


def _take(life: Life, values: Iterable[int] | None) -> Iterator[Any]:
    parts = vars(life).get("parts", {})
    for value in list(parts) if values is None else values:
        yield from (each for each in _living(parts.pop(value, None)) if not each.closed)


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
