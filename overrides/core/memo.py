"""Bounded caches that a hot path reads as plain dictionaries."""

from __future__ import annotations

from typing import Any

_MOST_ENTRIES = 1024


def remember(known: dict[Any, Any], key: object, value: object) -> None:
    """Keeps a bounded number of entries, and none with a list, which can change."""
    if len(known) >= _MOST_ENTRIES:
        known.clear()
    try:
        known[key] = value
    except TypeError:
        return
