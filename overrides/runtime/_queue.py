"""A stream as the lifetime rules see it: work that was queued, and may not be done."""

from __future__ import annotations

import ctypes
import threading
import weakref
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from cu import _driver as driver
from cu import _ready as ready
from cu._error import driver_error
from cu._explain import call
from cu._ready import word

if TYPE_CHECKING:
    from cu._context import Context
    from cu._life import Life

LEGACY, PER_THREAD = 1, 2
NOT_READY = 600
NO_TIMING = 2
_RELAXED = 2
_Mode = ctypes.c_int * 1
_CAPTURE_ACTIVE = 1
_CAPTURE_IMPLICIT = 906

owned_queues: dict[int, Queue] = {}
"""Those of the streams that this package made, by handle."""


class Capture(NamedTuple):
    id: int
    graph: int
    """Zero once the capture has failed."""


class Queue:
    """The work of one stream. It outlives the stream, unlike the stream's handle.

    A stream is `lasting` if it exists until `finish` is called. Any other belongs to
    someone who may destroy it, so an event stands for its work: `mark` records that
    after each use. Whoever touches a stream that it was not given must `pin` it.
    """

    def __init__(
        self, context: Context, value: int, *, lasting: bool, plain: bool = False
    ) -> None:
        self.context = context
        self.value = value
        self.raw = driver.CUstream(value)
        self.word = word(value)
        self.lasting = lasting
        self.plain = plain
        """It is lasting and known not to capture, so a use needs no driver call."""
        self.is_shared = not plain
        """Others know the stream, and may begin a capture on it at any time."""
        self.is_done = False
        self.token: Any = lasting
        """Keeps a lasting stream in being, for as long as someone holds it."""
        self.event: Any = None
        self.tickets: dict[object, Any] = {}
        """The launchers' own: one for each type of pointer."""
        self.last_begun = 0
        """The id of the last capture begun here, which the driver hides if it fails."""
        self._guards: weakref.WeakSet[Life] | None = None

    def share(self) -> None:
        if self.value != LEGACY:
            self.is_shared, self.plain = True, False

    def guard(self, keeper: Life) -> None:
        """Notes that the payload of `keeper` keeps another library's stream in being."""
        if self._guards is None:
            self._guards = weakref.WeakSet()
        self._guards.add(keeper)

    def pin(self) -> object:
        """What keeps the stream in being while it is held; None if nothing can."""
        if token := self.token:
            return token
        keepers = (guard.payload for guard in list(self._guards or ()))
        return next(([each] for each in keepers if each is not None), None)

    def is_blocked(self) -> bool:
        """Whether it captures, or is the legacy stream beside one that captures."""
        status, capturing = driver.cuStreamIsCapturing(self.raw)
        return bool(capturing) or status == _CAPTURE_IMPLICIT

    def capture(self) -> Capture | None:
        """The capture that the stream records into."""
        if self.value == LEGACY or not call("cuStreamIsCapturing", self.raw):
            self.plain = not self.is_shared
            return None
        status, number, graph = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_void_p()
        outputs = map(ctypes.byref, (status, number, graph))
        _capture_info()(self.word, *outputs, None, None, None)
        if status.value != _CAPTURE_ACTIVE:
            return Capture(self.last_begun, 0)
        return Capture(number.value, graph.value or 0)

    def mark(self) -> None:
        """Lets `event` stand for the work so far, for when the stream is out of reach."""
        with self.context:
            if self.event is None:
                self.event = call("cuEventCreate", NO_TIMING)
            call("cuEventRecord", self.event, self.raw)

    def wait_for(self, other: Queue, *, exists: bool = False) -> None:
        """Orders later work after what `other` has queued. `exists` vouches for it."""
        pin = other.pin()
        if other.is_done:
            return
        with other.context, relaxed():
            is_fresh = exists or (pin and not other.is_blocked())
            event = call("cuEventCreate", NO_TIMING) if is_fresh else other.event
            try:
                if is_fresh:
                    call("cuEventRecord", event, other.raw)
                if event is not None:
                    with self.context:
                        call("cuStreamWaitEvent", self.raw, event, 0)
            finally:
                if is_fresh:
                    driver.cuEventDestroy(event)
        # Waiting is how a stream joins a capture.
        self.plain = self.value == LEGACY

    def synchronize(self) -> None:
        pin = self.pin()
        if self.is_done:
            return
        with self.context, relaxed():
            if pin and not self.is_blocked():
                call("cuStreamSynchronize", self.raw)
            elif self.event is not None:
                call("cuEventSynchronize", self.event)

    def finish(self) -> None:
        """Notes that the work is done. The stream may go once it is no longer pinned."""
        self.is_done, self.plain = True, False
        if owned_queues.get(self.value) is self:
            del owned_queues[self.value]
        self.token = None

    def destroy_event(self) -> None:
        event, self.event = self.event, None
        if event is not None:
            with self.context:
                driver.cuEventDestroy(event)


def queue_of(context: Context, value: int, *, lasting: bool = False) -> Queue:
    """The queue of the stream that the driver calls `value`, whoever made it."""
    if value <= LEGACY:
        return context.legacy
    key = (value, threading.get_ident()) if value == PER_THREAD else value
    queue = owned_queues.get(value) or context.queues.get(key)
    if queue is None:
        queue = context.queues.setdefault(key, Queue(context, value, lasting=False))
    if lasting and not queue.lasting and value != PER_THREAD:
        queue.lasting = queue.token = True
    return queue


class relaxed:
    """Lets this thread allocate, free and wait without breaking anyone's capture."""

    __slots__ = ("_mode",)

    def __enter__(self) -> None:
        mode = self._mode = _Mode()
        mode[0] = _RELAXED
        ready.cuThreadExchangeStreamCaptureMode(mode)

    def __exit__(self, *exception: object) -> None:
        if self._mode[0] != _RELAXED:
            ready.cuThreadExchangeStreamCaptureMode(self._mode)


def wait_for_stream(queue: Queue) -> None:
    """Waits as within `relaxed`, but with the least left to do once the wait is over."""
    exchange = ready.cuThreadExchangeStreamCaptureMode
    exchange(mode := ctypes.byref(ctypes.c_int(_RELAXED)))
    try:
        status = ready.cuStreamSynchronize(queue.word)
    finally:
        exchange(mode)
    if status:
        raise driver_error(status, "cuStreamSynchronize")


@cache
def _capture_info() -> Any:
    # Some bindings crash in this function when the driver gives no edge data.
    return ready.entry_point("cuStreamGetCaptureInfo", "cuStreamGetCaptureInfo_v3")
