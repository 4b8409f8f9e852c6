"""Points in a stream's work, which other streams and the host can wait for.

A *mark* is a number that stands for all that a stream had queued up to some point. The
latest mark is *open*: new work joins it, until an event is recorded to close it.

A stream begins *coarse*: all its calls share the open mark, and so record no event. Once
it waits or is waited for, it is *precise* for a while, and closes a mark after each call.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from ctypes import addressof, c_int, c_uint64
from threading import get_ident
from typing import TYPE_CHECKING, Any

from cu import _header as header

from ..driver import bindings as driver
from ..driver import direct
from ..driver.capture_mode import call_relaxed, relaxed
from ..driver.cells import create_event
from ..driver.interrupts import RLock
from ..driver.status import driver_error
from ..driver.waits import MAIN_THREAD, NOT_READY, await_event, await_stream
from .wait_log import UNNAMED, Cause, log_wait

if TYPE_CHECKING:
    from .context_state import ContextState
    from .history import HistoryEntry

LEGACY, PER_THREAD = header.CU_STREAM_LEGACY, header.CU_STREAM_PER_THREAD
FOREVER = 1 << 64
"""Greater than any mark, and than any address."""
NO_CLAIM = -1

_PRECISE_CALLS = 256
_EVENTS_BETWEEN_POLLS = 32
_MOST_SEEN = 64
_MAY_LACK_CONTEXT = {
    header.CUDA_ERROR_CONTEXT_IS_DESTROYED,
    header.CUDA_ERROR_INVALID_CONTEXT,
    header.CUDA_ERROR_INVALID_HANDLE,
    header.CUDA_ERROR_INVALID_VALUE,
}

_marks = itertools.count(1)
"""Shared by all streams, so that a mark also tells its stream."""


class Timeline:
    """The marks of one stream.

    A `lasting` stream exists until `finish` is called. Any other may be destroyed at any
    time, and is touched only during a call that names it. So each such call records an
    event, even while the stream is coarse.
    """

    def __init__(self, context: ContextState, value: int, *, lasting: bool) -> None:
        self.context, self.value, self.lasting = context, value, lasting
        self.raw = driver.CUstream(value)
        self.token: Any = lasting
        """Keeps a lasting stream from being destroyed, for as long as someone holds it."""
        self.is_blocking = False
        """Whether the driver is known to order it with the legacy stream."""
        self.open = next(_marks)
        self.claim = self.open
        """The open mark while the stream is coarse, and else `NO_CLAIM`."""
        self.passed = 0
        """The latest mark whose work is known to be done."""
        self.blocked_until = 0
        """The latest mark with work that may wait for something that is not yet queued."""
        self._precise_calls = 0
        self._is_open_used = False
        self._unrecorded = 0
        """A mark that was closed, but that Ctrl-C kept from getting its event."""
        self._seen: dict[Timeline, int] = {}
        """For other streams: the latest mark that this one has waited for."""
        self._events: dict[int, int] = {}
        """By mark, in order, for those that have not passed."""
        self._spare_events: list[int] = []
        self._join_event = 0
        self._lock = RLock()

    def run(self, function: Callable[..., int], arguments: tuple[Any, ...]) -> int:
        """Calls a function of `direct` that acts on this stream, and returns its status.

        Drivers take the context from any stream but a default one, though they do not
        promise to. So the context is made current only when that is needed.
        """
        if self.value > PER_THREAD or driver.cuCtxGetCurrent()[1] == self.context.raw:
            status = function(*arguments)
            if (
                status not in _MAY_LACK_CONTEXT
                or driver.cuCtxGetCurrent()[1] == self.context.raw
            ):
                return status
        with self.context:
            return function(*arguments)

    def check(self, function: Any, *arguments: object) -> None:
        if status := self.run(function, arguments):
            raise driver_error(status, function.__name__)

    def is_blocked(self) -> bool:
        """Whether it captures, or is the legacy stream beside a blocking one that does."""
        if self.value <= PER_THREAD and driver.cuCtxGetCurrent()[1] != self.context.raw:
            with self.context:
                return self.is_blocked()
        capturing = c_int()
        if status := direct.cuStreamIsCapturing(self.value, addressof(capturing)):
            return bool(status == header.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return capturing.value != 0

    # What a call on this stream does.

    def mark(self) -> int:
        """The mark for the work that has just been queued."""
        if self._precise_calls > 0:
            mark = self.record()
            self._precise_calls -= 1
            if self._precise_calls <= 0:
                self._become_coarse()
            return mark
        self._is_open_used = True
        if self.lasting:
            return self.open
        with self._lock:
            self._record_at(self.open)
            return self.open

    def record(self) -> int:
        """Closes the open mark with an event, and returns that mark."""
        with self._lock:
            mark = self._open_next()
            self._record_at(mark)
            return mark

    def is_after(self, other: Timeline, mark: int) -> bool:
        """Whether new work here is certain to follow that mark of `other`."""
        return (
            other is self
            or mark <= other.passed
            or mark <= self._seen.get(other, 0)
            # The legacy stream and the blocking ones wait for each other by themselves.
            or (self.is_blocking and other is self.context.legacy)
            or (other.is_blocking and self is other.context.legacy)
        )

    def wait(self, other: Timeline, mark: int, cause: Cause = UNNAMED) -> None:
        """Makes new work here follow that mark of `other`. The host does not block."""
        _token = other.token  # Holding it keeps `other`'s events from being destroyed.
        if self.is_after(other, mark):
            return
        event = mark < other.open and other._events.get(mark)
        if not (event := event or other._event_for(mark)):
            return
        other.become_precise()
        self.before_wait()
        self.check(direct.cuStreamWaitEvent, self.value, event, 0)
        if other not in self._seen:
            # Drop the finished streams, or a long-lived one would keep them all alive.
            recent = list(self._seen.items())[-_MOST_SEEN:]
            self._seen = {each: seen for each, seen in recent if seen > each.passed}
        self._seen[other] = mark
        log_wait(self, other, cause)

    def join(self, other: Timeline, cause: Cause = UNNAMED) -> None:
        """Makes new work here follow all of `other`, including what libraries queued."""
        _tokens = self.token, other.token
        if other is self or FOREVER in (self.passed, other.passed):
            return
        # The legacy stream follows blocking ones by itself. The reverse needs the event,
        # which also orders this stream after the other blocking ones.
        if other.is_blocking and self is other.context.legacy:
            return
        if other.blocked_until > other.passed:
            self.before_wait()
        event = other._record_join_event()
        self.check(direct.cuStreamWaitEvent, self.value, event, 0)
        log_wait(self, other, cause)

    def follow_legacy(self, entries: Iterable[HistoryEntry]) -> None:
        """Orders this blocking stream after the legacy stream's unfinished `entries`.

        A call here is about to replace those entries in a history. The driver orders the
        two streams only when work is queued, and the call may queue none, as when it
        fails. So this records an event, which a precise stream would do anyway.
        """
        legacy = self.context.legacy
        if self.claim != NO_CLAIM and any(
            stream is legacy and mark > legacy.passed
            for _, _, _, stream, mark in list(entries)
        ):
            self._record_join_event()

    def before_wait(self) -> None:
        """Closes the open mark, so that no wait for earlier work ends up behind a wait."""
        self.become_precise()
        self.close_if_used()

    def before_blocking_call(self) -> None:
        """For a call that may not end until something that is queued later has run."""
        self.before_wait()
        self.blocked_until = self.open

    def become_precise(self) -> None:
        self._precise_calls = _PRECISE_CALLS
        if self.claim != NO_CLAIM:
            with self._lock:
                self.claim = NO_CLAIM

    def close_if_used(self) -> None:
        if self._is_open_used and not self.lasting:
            with self._lock:
                self._open_next()
        elif self._is_open_used and not self.is_blocked():
            self.record()

    # What the host asks, from any thread.

    def has_passed(self, mark: int) -> bool:
        """Asks without waiting. After a fault of the GPU, every mark has passed."""
        if mark <= self.passed:
            return True
        token = self.token
        if mark >= self.open and token and self.is_blocked():
            return False
        if (event := self._event_for(mark, ignores_faults=True)) is not None:
            status = call_relaxed(direct.cuEventQuery, event)
            if status == NOT_READY:
                return False
            self._note_passed(mark, status)
        return True

    def finish_if_passed(self, mark: int) -> bool:
        """`wait_on_host`, if that would not block. Call it in relaxed capture mode."""
        event = self._events.get(mark)
        if event and direct.cuEventQuery(event) == NOT_READY:
            # Another thread may have used the event again for a later mark.
            return mark <= self.passed
        self.wait_on_host(mark)
        return True

    def is_idle(self) -> bool:
        """Whether all its work is done, whoever queued it. A capture counts as work.

        Call it in relaxed capture mode.
        """
        token = self.token
        if not token:
            return self.has_passed(self.open)
        if self.is_blocked():
            return False
        return self.run(direct.cuStreamQuery, (self.value,)) != NOT_READY

    def wait_on_host(self, mark: int) -> bool:
        """Blocks until `mark` has passed. Tells whether there may have been work to wait for."""
        _token = self.token
        if mark <= self.passed or (event := self._event_for(mark)) is None:
            if self.context.has_faulted:
                self.context.raise_fault()
            return False
        with relaxed():
            if get_ident() == MAIN_THREAD:
                await_event(event)
            direct.checked(direct.cuEventSynchronize, event)
        self._note_passed(mark)
        return True

    def drain(self) -> None:
        """Blocks until all its work is done, whoever queued it. The stream must exist."""
        _token = self.token
        if self.passed == FOREVER:
            return
        if self.is_blocked():
            self.context.wait_for_all()
        else:
            self.synchronize()

    def wait_for_work(self) -> None:
        """Like `drain`, but if the stream may be gone, only for this package's calls."""
        token = self.token
        if token:
            self.drain()
        else:
            self.wait_on_host(self.open)

    def synchronize(self) -> None:
        """Blocks until it is idle. It must exist, and not be capturing."""
        if self.value > PER_THREAD or driver.cuCtxGetCurrent()[1] == self.context.raw:
            return call_relaxed(self._synchronize)
        with self.context:
            return call_relaxed(self._synchronize)

    def _synchronize(self) -> None:
        if get_ident() == MAIN_THREAD:
            await_stream(self.value)
        self.check(direct.cuStreamSynchronize, self.value)

    def finish(self) -> None:
        """Notes that all its work is done for good."""
        self.passed, self.claim, self.token = FOREVER, NO_CLAIM, None
        self._seen.clear()

    def events(self) -> list[int]:
        return [
            *self._events.values(),
            *self._spare_events,
            *filter(None, [self._join_event]),
        ]

    def destroy_events(self) -> None:
        if not self.events():
            return
        destroy = direct.cuEventDestroy
        with self._lock, self.context:
            # Each leaves the list as it is destroyed, so this is safe to repeat.
            self._spare_events, self._events, self._join_event = self.events(), {}, 0
            while self._spare_events:
                event = self._spare_events[-1]
                del self._spare_events[-1]
                destroy(event)

    def _event_for(self, mark: int, ignores_faults: bool = False) -> int | None:
        """An event that follows `mark`; None if the mark has passed."""
        with self._lock:
            lacks_event = self._unrecorded and self.token and mark not in self._events
            if mark >= self.open or lacks_event:
                self._close(ignores_faults)
            if mark <= self.passed:
                return None
            # On a stream that is not lasting, a mark with no calls has no event.
            return self._events.get(mark) or next(reversed(self._events.values()), None)

    def _close(self, ignores_faults: bool) -> None:
        """Closes the open mark on behalf of a call that does not name this stream."""
        token = self.token
        mark = self._open_next()
        if not token:
            return
        if self.is_blocked():
            # Another library has begun a capture, and the earlier work has no event.
            self.context.wait_for_unseen()
            return self._note_passed(mark)
        status = call_relaxed(self.run, direct.cuStreamQuery, (self.value,))
        if status == NOT_READY:
            return self._record_at(mark)
        self._note_passed(mark, status)
        if status and not ignores_faults:
            raise driver_error(status, "cuStreamQuery")

    def _open_next(self) -> int:
        """Opens a new mark, and returns the old one.

        Do this before recording the old mark's event: a call on another thread that still
        sees the old mark open then knows that the event will follow its work.
        """
        following = next(_marks)
        mark, self.open = self.open, following
        self.claim = NO_CLAIM if self._precise_calls > 0 else following
        self._is_open_used, self._unrecorded = False, mark
        return mark

    def _become_coarse(self) -> None:
        if not self.has_passed(self.blocked_until):
            return self.become_precise()
        with self._lock:
            if self._precise_calls <= 0:
                self.claim = self.open

    # An event moves from one list to another with no call to C on the way, such as `pop`
    # or `append`, since Ctrl-C could lose it there.

    def _record_at(self, mark: int) -> None:
        event = self._events.get(mark) or self._take_event()
        try:
            if status := self.run(direct.cuEventRecord, (event, self.value)):
                raise driver_error(status, "cuEventRecord")
        except BaseException:
            if mark not in self._events:
                self._spare_events += [event]
            raise
        # Listed only once recorded, since other threads read this without the lock.
        self._events[mark], self._unrecorded = event, 0

    def _record_join_event(self) -> int:
        event = self._join_event or self._first_join_event()
        self.check(direct.cuEventRecord, event, self.value)
        return event

    def _first_join_event(self) -> int:
        with self._lock:
            # A capture may be in progress, so no mark is asked about.
            if not (self._spare_events or self._join_event):
                self._add_spare_event()
            self._join_event = self._join_event or self._take_event()
            return self._join_event

    def _take_event(self) -> int:
        """One whose mark has passed, or else a new one."""
        if not self._spare_events:
            self._poll_marks()
        if not self._spare_events:
            self._add_spare_event()
        event = self._spare_events[-1]
        del self._spare_events[-1]
        return event

    def _poll_marks(self) -> None:
        pending = len(self._events)
        if pending and not pending % _EVENTS_BETWEEN_POLLS:
            marks = list(self._events)
            if not self.has_passed(marks[-_EVENTS_BETWEEN_POLLS // 2]):
                self.has_passed(marks[_EVENTS_BETWEEN_POLLS // 2])

    def _add_spare_event(self) -> None:
        cell = c_uint64()
        try:
            if status := create_event(self.context.value, cell):
                raise driver_error(status, "cuEventCreate")
        finally:
            if cell:
                self._spare_events += [cell.value]

    def _note_passed(self, mark: int, status: int = 0) -> None:
        if status:
            self.context.has_faulted = True
        with self._lock:
            if mark >= self._unrecorded:
                self._unrecorded = 0
            self.passed = max(self.passed, mark)
            for done in list(itertools.takewhile(mark.__ge__, self._events)):
                event = self._events[done]
                del self._events[done]
                self._spare_events += [event]
