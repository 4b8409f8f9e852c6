"""A stream as the lifetime rules see it: work that was queued, and may not be done."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from cu import _driver as driver
from cu._direct import entry_point
from cu._explain import call

if TYPE_CHECKING:
    from cu._context import Context

LEGACY, PER_THREAD = 1, 2
NOT_READY = 600
NO_TIMING = 2
_RELAXED = 2

owned_queues: dict[int, Queue] = {}
"""Those of the streams that this package made, by handle."""


class Capture(NamedTuple):
    id: int
    graph: int


class Queue:
    """The work of one stream. It outlives the stream, unlike the stream's handle.

    A stream is `lasting` if it exists until `finish` is called. Any other belongs
    to someone who may destroy it, so an event stands for its work: `mark` records
    that after each use, and the stream itself is touched only while it has `guards`.
    """

    def __init__(
        self, context: Context, value: int, *, lasting: bool, plain: bool = False
    ) -> None:
        self.context = context
        self.value = value
        self.raw = driver.CUstream(value)
        self.lasting = lasting
        self.plain = plain
        """It is lasting and known not to capture, so a use needs no driver call."""
        self.is_shared = not plain
        """Others know the stream, and may begin a capture on it at any time."""
        self.is_done = False
        self.guards: weakref.WeakSet[object] | None = None
        self.event: Any = None

    def share(self) -> None:
        if self.value != LEGACY:
            self.is_shared, self.plain = True, False

    def guard(self, keeper: object) -> None:
        """Notes that the stream exists for at least as long as `keeper`."""
        if self.guards is None:
            self.guards = weakref.WeakSet()
        self.guards.add(keeper)

    def is_touchable(self) -> bool:
        """Whether a call on the stream is safe, and stays out of any capture."""
        exists = not self.is_done and (self.lasting or bool(self.guards))
        return exists and not self.is_blocked()

    def is_blocked(self) -> bool:
        """Whether it captures, or is the legacy stream beside one that captures."""
        status, capturing = driver.cuStreamIsCapturing(self.raw)
        return bool(capturing) or status == driver.CUresult(906)

    def capture(self) -> Capture | None:
        """The capture that the stream records into."""
        if self.value == LEGACY or not call("cuStreamIsCapturing", self.raw):
            self.plain = not self.is_shared
            return None
        status, number, graph = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_void_p()
        outputs = map(ctypes.byref, (status, number, graph))
        _capture_info()(self.value, *outputs, None, None, None)
        return Capture(number.value, graph.value or 0)

    def mark(self) -> None:
        """Lets `event` stand for the work so far, for when the stream is out of reach."""
        with self.context:
            if self.event is None:
                self.event = call("cuEventCreate", NO_TIMING)
            call("cuEventRecord", self.event, self.raw)

    def wait_for(self, other: Queue, *, exists: bool = False) -> None:
        """Orders later work after what `other` has queued. `exists` vouches for it."""
        with other.context, relaxed():
            if not (exists or other.is_touchable()):
                event, temporary = other.event, False
            else:
                event, temporary = call("cuEventCreate", NO_TIMING), True
                call("cuEventRecord", event, other.raw)
            if event is not None:
                with self.context:
                    call("cuStreamWaitEvent", self.raw, event, 0)
            if temporary:
                call("cuEventDestroy", event)
        # Waiting is how a stream joins a capture.
        self.plain = self.value == LEGACY

    def synchronize(self) -> None:
        with self.context, relaxed():
            if self.is_touchable():
                call("cuStreamSynchronize", self.raw)
            elif self.event is not None:
                call("cuEventSynchronize", self.event)

    def finish(self) -> None:
        """Notes that the work is done, and that the stream is about to go."""
        self.is_done, self.plain = True, False
        if owned_queues.get(self.value) is self:
            del owned_queues[self.value]
        event, self.event = self.event, None
        if event is not None:
            driver.cuEventDestroy(event)


def queue_of(context: Context, value: int, *, lasting: bool = False) -> Queue:
    """The queue of the stream that the driver calls `value`, whoever made it."""
    if value <= LEGACY:
        return context.legacy
    key = (value, threading.get_ident()) if value == PER_THREAD else value
    queue = owned_queues.get(value) or context.queues.get(key)
    if queue is None:
        queue = context.queues.setdefault(key, Queue(context, value, lasting=False))
    queue.lasting |= lasting and value != PER_THREAD
    return queue


@contextmanager
def relaxed() -> Iterator[None]:
    """Lets this thread allocate, free and wait without breaking anyone's capture."""
    exchange = "cuThreadExchangeStreamCaptureMode"
    previous = call(exchange, driver.CUstreamCaptureMode(_RELAXED))
    try:
        yield
    finally:
        call(exchange, previous)


@cache
def _capture_info() -> Any:
    # Some bindings crash in this function when the driver gives no edge data.
    return entry_point("cuStreamGetCaptureInfo", "cuStreamGetCaptureInfo_v3", "P" * 7)
