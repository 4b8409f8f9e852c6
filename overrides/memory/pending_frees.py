"""Tells the driver that the frees which were queued on a stream have run.

Until the host has waited for such a free, only the same pool can use its memory. A query
does not count.
"""

from __future__ import annotations

from ctypes import c_uint64

from cu._core.driver import direct
from cu._core.driver.cells import create_event, destroy
from cu._core.driver.status import driver_error
from cu._core.driver.waits import NOT_READY
from cu._core.lifetime.stream_state import StreamState


class PendingFrees:
    """A fence that passes after the latest free on `stream`. Releases' lock guards it."""

    def __init__(self, stream: StreamState) -> None:
        self.stream, self._event = stream, c_uint64()
        self.is_finite = False
        """It is not while the pool is open, since more frees may follow for ever."""
        self.is_over = False

    def add(self) -> None:
        """Covers the free that has just been queued."""
        stream, event = self.stream, self._event
        if not event and (status := create_event(stream.context.value, event)):
            raise driver_error(status, "cuEventCreate")
        stream.check(direct.cuEventRecord, event.value, stream.value)

    def has_passed(self, busy: set[StreamState]) -> bool:
        if event := self._event.value:
            with self.stream.context:
                if direct.cuEventQuery(event) == NOT_READY:
                    return False
                direct.cuEventSynchronize(event)
                destroy("cuEventDestroy", self._event)
        self.is_over = True
        return True
