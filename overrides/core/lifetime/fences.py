"""Conditions that a release waits for. None of them blocks."""

from __future__ import annotations

import ctypes
from functools import cache
from itertools import starmap
from typing import Protocol

from cu import _header as header

from ..driver import bindings as driver
from ..driver import direct
from ..driver.cells import destroy
from ..driver.status import driver_error
from .stream_state import StreamState


class Fence(Protocol):
    is_finite: bool
    """Whether it is sure to pass eventually, so that it is safe to block on."""

    def has_passed(self, busy: set[StreamState]) -> bool:
        """Once true, it stays so. `busy` collects the streams found busy in this round."""
        ...


class StreamFence:
    """Passes once a stream finishes the work that it had when the fence was first polled."""

    def __init__(self, state: StreamState) -> None:
        self.is_finite = True
        self._state = state
        self._event = ctypes.c_uint64()
        self._is_recorded = False
        self._mark = 0
        self._has_passed = False

    def has_passed(self, busy: set[StreamState]) -> bool:
        state = self._state
        if self._has_passed or (self._is_recorded and state in busy):
            return self._has_passed
        if driver.cuCtxGetCurrent()[1] != state.context.raw:
            with state.context:
                return self.has_passed(busy)
        if self._query_event() if self._is_recorded else self._query_stream(state):
            destroy("cuEventDestroy", self._event)
            self._has_passed = True
        else:
            busy.add(state)
        return self._has_passed

    def _query_stream(self, state: StreamState) -> bool:
        # Any status but "not ready" ends the wait: after a fault, no work is running.
        if state.is_done:
            return True
        token = state.token
        if not token:
            self._mark = self._mark or state.open
            return state.has_passed(self._mark)
        self.is_finite = not state.is_blocked()
        if not self.is_finite:
            return False
        if driver.cuStreamQuery(state.raw)[0] != header.CUDA_ERROR_NOT_READY:
            # The query also fails if another library has begun a capture just now.
            return not (state.is_shared and state.is_blocked())
        if not (event := self._event):
            flags = header.CU_EVENT_DISABLE_TIMING
            direct.checked(direct.cuEventCreate, ctypes.addressof(event), flags)
        direct.cuEventRecord(event.value, state.value)
        # If a capture has just begun, querying this event would break it.
        self._is_recorded = not (state.is_shared and state.is_blocked())
        return False

    def _query_event(self) -> bool:
        event = self._event.value
        return not event or direct.cuEventQuery(event) != header.CUDA_ERROR_NOT_READY


class UserObjectFence:
    """Passes once a CUDA user object, which graphs keep alive, is destroyed.

    The driver runs the destructor on its own thread, possibly while Python is shutting
    down. So the destructor is libc's `sem_post`, and not a Python function.
    """

    is_finite = False
    _SEMAPHORE_BYTES = 64

    def __init__(self) -> None:
        """Until there is a user object, it has passed."""
        self._semaphore = ctypes.c_void_p()

    def create(self, cell: ctypes.c_uint64) -> None:
        """Makes the user object in `cell`, with one reference."""
        libc, semaphore = _libc(), ctypes.c_void_p()
        post = ctypes.cast(libc.sem_post, ctypes.c_void_p).value
        flags = header.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
        try:
            (semaphore.value,) = map(libc.malloc, [self._SEMAPHORE_BYTES])
            libc.sem_init(semaphore, 0, 0)
            output = ctypes.addressof(cell)
            direct.checked(direct.cuUserObjectCreate, output, semaphore, post, 1, flags)
        finally:
            if cell:
                self._semaphore = semaphore
            else:
                libc.free(semaphore)

    def create_for(self, graph: int) -> None:
        """Makes the user object, and gives its one reference to `graph`."""
        cell, move = ctypes.c_uint64(), header.CU_GRAPH_USER_OBJECT_MOVE
        try:
            self.create(cell)
            retain = direct.cuGraphRetainUserObject
            (status,) = starmap(retain, [(graph, cell.value, 1, move)])
            if status:
                raise driver_error(status, "cuGraphRetainUserObject")
        except BaseException:
            destroy("cuUserObjectRelease", cell, 1)
            raise

    def has_passed(self, busy: set[StreamState]) -> bool:
        libc, value = _libc(), ctypes.c_int()
        if semaphore := self._semaphore:
            libc.sem_getvalue(semaphore, ctypes.byref(value))
            if value:
                self._semaphore = ctypes.c_void_p()
                libc.free(semaphore)
        return not self._semaphore


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
    return libc
