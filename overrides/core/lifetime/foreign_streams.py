"""The streams of a context that others made, and may destroy at any time."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ..driver.errors import Error
from ..driver.explain import call
from ..driver.faults import dismiss
from ..driver.interrupts import RLock
from ..driver.waits import MAIN_THREAD
from .stream_state import StreamState, lasting_streams
from .timeline import LEGACY, PER_THREAD

if TYPE_CHECKING:
    from .context_state import ContextState

_NEW_BETWEEN_SWEEPS = 64


class _DrainAtThreadEnd:
    """Waits, as its thread ends, for that thread's own stream.

    Driver 580 hangs for good if a thread ends while its stream waits for another, once
    a memory pool has been used.
    """

    def __init__(self, stream: StreamState) -> None:
        self._stream, self._thread = stream, threading.get_ident()
        self._process = os.getpid()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        stream = self._stream
        if is_finalizing() or stream.is_done:
            return
        is_here = (threading.get_ident(), os.getpid()) == (self._thread, self._process)
        try:
            # An unordered kernel may be waiting for the thread that joins this one.
            if (
                is_here
                and stream.has_passed(stream.blocked_until)
                and not stream.is_blocked()
            ):
                stream.synchronize()
        except Error as error:
            dismiss(error)


class _ThisThread(threading.local):
    _keys = itertools.count(-1, -1)

    def __init__(self) -> None:
        self.key = next(self._keys)
        """Unlike a thread's ident, it is never used again for a later thread."""
        self.drains: dict[int, _DrainAtThreadEnd] = {}
        """By context."""


_this_thread = _ThisThread()


class ForeignStreams:
    """A `StreamState` for each foreign stream that calls have named.

    An unused state goes over several sweeps: its keeper is dropped, then it is forgotten,
    then its events are destroyed. So a call in progress never loses what it is using.
    """

    def __init__(self, context: ContextState) -> None:
        self._context = context
        self._states: dict[tuple[int, int], StreamState] = {}
        """By number and identity."""
        self._recent: set[StreamState] = set()
        self._forgotten: list[StreamState] = []
        self._count = itertools.count(1)
        self._lock = RLock()

    def find(self, number: int, keeper: object = None) -> StreamState:
        """The state of any stream of the context.

        `keeper` keeps the stream from being destroyed, or is True if it never is.
        """
        if number <= LEGACY:
            return self._context.legacy
        if state := lasting_streams.get(number):
            return state
        key = number, self._identity(number)
        with self._lock:
            if (state := self._states.get(key)) is None:
                if next(self._count) % _NEW_BETWEEN_SWEEPS == 0:
                    self._sweep()
                state = self._states[key] = StreamState(self._context, number)
                # The main thread ends with the process, and `__del__` would swallow Ctrl-C.
                if number == PER_THREAD and threading.get_ident() != MAIN_THREAD:
                    _this_thread.drains[self._context.value] = _DrainAtThreadEnd(state)
                elif self._context.is_primary:
                    # The stream's library goes on working there when the last `Ctx` closes.
                    self._context.is_pinned = True
            self._recent.add(state)
            if keeper and number != PER_THREAD:
                state.make_lasting(keeper)
        return state

    def adopt(self, state: StreamState) -> None:
        """Takes over a stream that this package has given away."""
        self._states[state.value, self._identity(state.value)] = state
        state.let_go()

    def __iter__(self) -> Iterator[StreamState]:
        return iter([*self._states.values(), *self._forgotten])

    def finish(self) -> None:
        for state in self:
            state.finish()
            state.destroy_events()

    def _identity(self, number: int) -> int:
        """Tells a stream from earlier ones of its number, whose work may still be running."""
        if number == PER_THREAD:
            return _this_thread.key
        # Asking for a stream's id would break its capture.
        if not call("cuStreamIsCapturing", number):
            return int(call("cuStreamGetId", number))
        info = StreamState(self._context, number).capture_info()
        return -info.id if info else 0

    def _sweep(self) -> None:
        while self._forgotten:
            self._forgotten[-1].destroy_events()
            del self._forgotten[-1]
        for key, state in list(self._states.items()):
            if state in self._recent or state.holders or state.token is True:
                continue
            if state.lasting:
                if not state.is_blocked():
                    state.let_go()
            elif state.has_passed(state.open):
                self._forgotten += [state]
                del self._states[key]
                state.finish()
        self._recent.clear()
