"""Takes a created context off the thread's stack before it is destroyed.

`cuCtxCreate` pushes the context, and `cuCtxDestroy` pops it, but only from the top of the
calling thread's stack. Here the destruction may come later, and on another thread. A
destroyed context would then stay current, and fail the calls of every library.
"""

from __future__ import annotations

import threading
from collections import Counter
from ctypes import addressof, c_uint64

from ..driver import bindings as driver
from ..driver import direct
from .finalizers import Finalized


class _Stack(threading.local):
    def __init__(self) -> None:
        self.entries = Counter[int]()
        """By created context: how often the program has it there, `with` blocks aside."""


_this_thread = _Stack()


class StackEntries(Finalized):
    """The owner of a created context holds this, and drops it when closed or collected."""

    _value = 0

    def __init__(self, value: int) -> None:
        self._value = value
        _this_thread.entries[value] = 1

    def retire(self) -> None:
        if count := _this_thread.entries.pop(self._value, 0):
            _remove(self._value, count)


def forget(value: int) -> None:
    """The context stays where it is on the stack, as when it is given away."""
    _this_thread.entries.pop(value, None)


def note_push(value: int) -> None:
    if value in _this_thread.entries:
        _this_thread.entries[value] += 1


def note_pop(value: int) -> None:
    if _this_thread.entries[value]:
        _this_thread.entries[value] -= 1


def _remove(value: int, count: int) -> None:
    """Leaves the upper entries of `value`, which `with` blocks are going to pop."""
    cells: list[c_uint64] = []
    push = direct.cuCtxPushCurrent
    try:
        while int(driver.cuCtxGetCurrent()[1] or 0):
            cells.append(c_uint64())
            if direct.cuCtxPopCurrent(addressof(cells[-1])):
                break
    finally:
        stack = [cell.value for cell in reversed(cells) if cell]
        for _ in range(min(count, stack.count(value))):
            stack.remove(value)
        list(map(push, stack))
