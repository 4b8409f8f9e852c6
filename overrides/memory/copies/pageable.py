"""Keeps the driver's copies of ordinary memory from blocking, which Ctrl-C cannot end.

Each function waits, in a way that it can end, for just what the driver would wait for.
"""

from __future__ import annotations

from ctypes import c_uint64
from threading import get_ident

import cu
from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.cells import create_event, destroy
from cu._core.driver.status import driver_error
from cu._core.driver.waits import MAIN_THREAD, await_event
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.stream_state import StreamState

_INLINE_UP_TO = 64 << 10
"""The driver puts so little into the stream's own commands."""
_SLOT, _SLOTS = 1 << 20, 2
"""It stages more in this many slots, and blocks while it has none free."""
QUEUED_UP_TO = _SLOTS * _SLOT


def before_download(stream: StreamState, nbytes: int) -> None:
    stream.synchronize()


def before_upload(stream: StreamState, nbytes: int) -> None:
    if nbytes > QUEUED_UP_TO:
        stream.synchronize()
    elif nbytes > _INLINE_UP_TO and get_ident() == MAIN_THREAD:
        staging = stream.context.attached(DriverStaging)
        for _ in range(0, nbytes, _SLOT):
            staging.take_slot(stream)


class DriverStaging:
    """What is known of the driver's own staging in a context."""

    def __init__(self, context: ContextState) -> None:
        attribute = cu.DeviceAttribute.PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES
        device = cu.Device.from_handle(context.device)
        self.is_used = not cu.device_get_attribute(attribute, device)
        """Whether the GPU cannot reach ordinary memory. If so, the driver is done with an
        array when its call returns."""
        self._context = context
        self._events = [c_uint64() for _ in range(_SLOTS)]
        """For each slot: an event just before the main thread's last copy through it."""
        self._streams: list[StreamState | None] = [None] * _SLOTS
        self._next = 0

    def take_slot(self, stream: StreamState) -> None:
        """Waits for the work that holds up the oldest slot's copy, if that is on `stream`."""
        slot, event = self._next, self._events[self._next]
        if not event:
            if status := create_event(self._context.value, event):
                raise driver_error(status, "cuEventCreate")
        elif self._streams[slot] is stream:
            with relaxed():
                await_event(event.value)
        stream.check(direct.cuEventRecord, event.value, stream.value)
        self._streams[slot], self._next = stream, (slot + 1) % _SLOTS

    def close(self) -> None:
        with self._context:
            for event in self._events:
                destroy("cuEventDestroy", event)
