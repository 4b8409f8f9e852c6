"""Conditions that a release waits for. None of them blocks."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Protocol

from cu import _driver as driver
from cu._explain import call
from cu._queue import NO_TIMING, NOT_READY, Queue


class Fence(Protocol):
    is_finite: bool
    """Whether it passes by itself, given time, so that it is safe to block on."""

    def has_passed(self, busy: set[Queue]) -> bool:
        """`busy` collects the streams found busy in this round of asking."""
        ...


class StreamFence:
    """The work that a stream had queued when this was first asked."""

    def __init__(self, queue: Queue) -> None:
        self.is_finite = True
        self._queue = queue
        self._event: object = None
        self._has_passed = False

    def has_passed(self, busy: set[Queue]) -> bool:
        queue = self._queue
        if self._has_passed or (self._event is not None and queue in busy):
            return self._has_passed
        if driver.cuCtxGetCurrent()[1] != queue.context.raw:
            with queue.context:
                return self.has_passed(busy)
        self._has_passed = (
            self._ask(queue) if self._event is None else self._ask_event()
        )
        if not self._has_passed:
            busy.add(queue)
        return self._has_passed

    def _ask(self, queue: Queue) -> bool:
        # Any status but "not ready" ends the wait: after a fault, no work is running.
        if queue.is_done:
            return True
        pin = queue.pin()
        if not pin:
            event = queue.event
            return event is None or driver.cuEventQuery(event)[0] != NOT_READY
        self.is_finite = not queue.is_blocked()
        if not self.is_finite:
            return False
        if driver.cuStreamQuery(queue.raw)[0] != NOT_READY:
            return True
        event = call("cuEventCreate", NO_TIMING)
        driver.cuEventRecord(event, queue.raw)
        if queue.is_shared and queue.is_blocked():
            # A capture began just now, and asking about this event would break it.
            driver.cuEventDestroy(event)
        else:
            self._event = event
        return False

    def _ask_event(self) -> bool:
        if driver.cuEventQuery(self._event)[0] == NOT_READY:
            return False
        driver.cuEventDestroy(self._event)
        return True


class UserObjectFence:
    """The end of a CUDA user object, which graphs keep alive.

    The driver announces that on a thread of its own, possibly while Python is
    shutting down. So its destructor is libc's `sem_post`, and no Python function.
    """

    is_finite = False
    _SEMAPHORE_BYTES = 64
    _NO_DESTRUCTOR_SYNC = 1

    def __init__(self, references: int = 1, flags: int = _NO_DESTRUCTOR_SYNC) -> None:
        libc = _libc()
        self._semaphore = ctypes.c_void_p(libc.malloc(self._SEMAPHORE_BYTES))
        libc.sem_init(self._semaphore, 0, 0)
        post = ctypes.cast(libc.sem_post, ctypes.c_void_p).value
        self.user_object = call(
            "cuUserObjectCreate", self._semaphore.value, post, references, flags
        )

    def has_passed(self, busy: set[Queue]) -> bool:
        if _libc().sem_trywait(self._semaphore):
            return False
        _libc().free(self._semaphore)
        return True


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    return libc
