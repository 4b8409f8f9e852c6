"""The streams of a context that others made, and may destroy without a word."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .stream_state import StreamState, lasting_streams
from .timeline import LEGACY, PER_THREAD

if TYPE_CHECKING:
    from .context_state import ContextState

_NEW_BETWEEN_SWEEPS = 64


class _ThreadKey(threading.local):
    """Unlike a thread's ident, it is never used again for a later thread."""

    _keys = itertools.count(-1, -1)

    def __init__(self) -> None:
        self.key = next(self._keys)


_this_thread = _ThreadKey()


class ForeignStreams:
    """Their states. One that is not named for long is forgotten, a step at each sweep,
    so that no call in progress ever loses its stream or an event."""

    def __init__(self, context: ContextState) -> None:
        self._context = context
        self.states: dict[int, StreamState] = {}
        """By number; for a per-thread stream, by its thread's key."""
        self._recent: set[StreamState] = set()
        self._forgotten: list[StreamState] = []
        self._count = itertools.count(1)
        self._lock = threading.RLock()

    def find(self, number: int, keeper: object = None) -> StreamState:
        """The state of any stream of the context.

        `keeper` keeps the stream from being destroyed, or is True if it never is.
        """
        if number <= LEGACY:
            return self._context.legacy
        if state := lasting_streams.get(number):
            return state
        key = _this_thread.key if number == PER_THREAD else number
        with self._lock:
            if (state := self.states.get(key)) is None:
                if next(self._count) % _NEW_BETWEEN_SWEEPS == 0:
                    self._sweep()
                state = self.states[key] = StreamState(self._context, number)
            self._recent.add(state)
            if keeper and number != PER_THREAD:
                state.make_lasting(keeper)
        return state

    def __iter__(self) -> Iterator[StreamState]:
        return iter([*self.states.values(), *self._forgotten])

    def finish(self) -> None:
        for state in self:
            state.finish()
            state.destroy_events()

    def _sweep(self) -> None:
        while self._forgotten:
            self._forgotten.pop().destroy_events()
        for key, state in list(self.states.items()):
            if state in self._recent or state.holders or state.token is True:
                continue
            if state.lasting:
                if not state.is_blocked():
                    state.let_go()
            elif state.has_passed(state.open):
                self._forgotten.append(self.states.pop(key))
                state.finish()
        self._recent.clear()
