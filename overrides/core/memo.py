"""Bounded caches that a hot path reads as plain dictionaries."""

from __future__ import annotations

from typing import Any

_MOST_ENTRIES = 1024


def remember(known: dict[Any, Any], key: object, value: object) -> None:
    """Stores an entry, after emptying the cache if it is full. Ignores an unhashable key."""
    if len(known) >= _MOST_ENTRIES:
        known.clear()
    try:
        known[key] = value
    except TypeError:
        return
