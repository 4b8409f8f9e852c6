"""Holds back resources that the cycle collector finalizes, until nothing refers to them.

The collector runs a cycle's finalizers in any order. So a user's `__del__` may still
use a handle whose resource has been finalized, or even resurrect the whole cycle.
"""

from __future__ import annotations

import gc
import sys
from collections import deque
from typing import Any


class _Collection:
    is_running = False


collection = _Collection()
held_back: deque[Any] = deque()


def _references(things: deque[Any]) -> int:
    return sys.getrefcount(things[0])


_UNREFERENCED = _references(deque([object()]))


def _on_collection(phase: str, details: object) -> None:
    collection.is_running = phase == "start"
    for _ in range(0 if collection.is_running else len(held_back)):
        if _references(held_back) > _UNREFERENCED:
            held_back.rotate(-1)
        else:
            # Python will not call the finalizer a second time, so call it here.
            held_back.popleft().__del__()


gc.callbacks.append(_on_collection)
