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
        self.holds: dict[int, object] = {}
        """Keeps each context that this thread made, for as long as it is there."""


_this_thread = _Stack()
_open: set[int] = set()
"""The created contexts that have an owner."""


class StackEntries(Finalized):
    """The owner of a created context holds this, and drops it when closed or collected.

    If that happens on another thread, the entries go when their own thread next makes
    or closes a context.
    """

    _value = 0

    def __init__(self, value: int, hold: object = None) -> None:
        _remove_closed()
        self._value = value
        _open.add(value)
        _this_thread.entries[value] += 1
        _this_thread.holds[value] = hold

    def retire(self) -> None:
        _open.discard(self._value)
        _remove_closed()


def forget(value: int) -> None:
    """The context stays where it is on the stack, as when it is given away."""
    _this_thread.entries.pop(value, None)
    _this_thread.holds.pop(value, None)


def note_push(value: int) -> None:
    if value in _open:
        _this_thread.entries[value] += 1


def note_pop(value: int) -> None:
    if _this_thread.entries[value] > 1:
        _this_thread.entries[value] -= 1
    else:
        forget(value)


def _remove_closed() -> None:
    """Leaves their upper entries, which `with` blocks are going to pop."""
    closed = Counter({v: n for v, n in _this_thread.entries.items() if v not in _open})
    cells: list[c_uint64] = []
    try:
        while closed and int(driver.cuCtxGetCurrent()[1] or 0):
            cells.append(c_uint64())
            if direct.cuCtxPopCurrent(addressof(cells[-1])):
                break
    finally:
        stack = [cell.value for cell in reversed(cells) if cell]
        for value in closed.elements():
            if value in stack:
                stack.remove(value)
        list(map(direct.cuCtxPushCurrent, stack))
        for value in closed:
            forget(value)
