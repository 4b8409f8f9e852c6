"""Makes a context's work follow one stream, and then that stream follow the work."""

from __future__ import annotations

from contextlib import suppress

import cu
from cu._core.driver import direct
from cu._core.interop.adapters import LIBRARIES
from cu._core.lifetime.stream_state import StreamState


class ContextGate:
    """Covers every stream of the context, which must be current."""

    def __init__(self, stream: StreamState) -> None:
        self._stream = stream
        self._wait, self._record = direct.cuCtxWaitEvent, direct.cuCtxRecordEvent
        self._all_done = cu.event_create(cu.EventFlags.DISABLE_TIMING)

    def hold(self, start: cu.Event) -> None:
        """Makes later work follow `start`, which the stream has just recorded."""
        direct.checked(self._wait, self._stream.context.value, start._value)

    def gather(self) -> bool:
        """Makes the stream follow that work. Tells whether all of it was held."""
        stream, done = self._stream, self._all_done._value
        direct.checked(self._record, stream.context.value, done)
        stream.check(direct.cuStreamWaitEvent, stream.value, done, 0)
        return True


class StreamsGate:
    """The same for a driver for CUDA 12.4, which has no events for a whole context.

    It covers the streams that this package has met, and the libraries' current ones.
    """

    def __init__(self, stream: StreamState) -> None:
        self._stream = stream
        self._held: set[StreamState] = set()
        self._marks: dict[StreamState, int] = {}

    def hold(self, start: cu.Event) -> None:
        known = self._known()
        # The others may have been destroyed, and so cannot be touched.
        self._held = {self._stream, *(each for each in known if each.lasting)}
        self._marks = _open_marks(known - self._held)
        for each in self._held:
            each.join(self._stream)

    def gather(self) -> bool:
        for each in self._held:
            self._stream.join(each)
        marks = _open_marks(self._known() - self._held)
        used = [each for each in marks if marks[each] != self._marks.get(each)]
        for each in used:
            self._stream.wait(each, marks[each])
        return not used

    def _known(self) -> set[StreamState]:
        context = self._stream.context
        current = filter(None, (each.side_stream(context) for each in LIBRARIES))
        return {*current, *context.known_streams()}


def gate_for(stream: StreamState) -> ContextGate | StreamsGate:
    # A header before CUDA 12.5 does not even declare the functions.
    with suppress(AttributeError, cu.UnavailableError):
        return ContextGate(stream)
    return StreamsGate(stream)


def _open_marks(streams: set[StreamState]) -> dict[StreamState, int]:
    """A stream's mark differs from the last time if it has had a call since."""
    for each in streams:
        each.close_if_used()
    return {each: each.open for each in streams}
