"""A stream as the lifetime rules see it: work that was queued, and may not be done."""

from __future__ import annotations

import ctypes
import threading
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from cu import _header as header

from ..driver import bindings as driver
from ..driver import direct
from ..driver.explain import call
from ..driver.status import driver_error

if TYPE_CHECKING:
    from .context_state import ContextState
    from .resource import Resource

LEGACY, PER_THREAD = header.CU_STREAM_LEGACY, header.CU_STREAM_PER_THREAD
_Mode = ctypes.c_int * 1

owned_streams: dict[int, StreamState] = {}
"""Those of the streams that this package made, by handle."""


class Capture(NamedTuple):
    id: int
    graph: int
    """Zero once the capture has failed."""


class StreamState:
    """The work of one stream. It outlives the stream, unlike the stream's handle.

    A stream is `lasting` if it exists until `finish` is called. Any other belongs to
    someone who may destroy it, so an event stands for its work: `mark` records that
    after each use. Whoever touches a stream that it was not given must `pin` it.
    """

    def __init__(
        self, context: ContextState, value: int, *, lasting: bool, plain: bool = False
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
        self.token: Any = lasting
        """Keeps a lasting stream in being, for as long as someone holds it."""
        self.event: Any = None
        self.tickets: dict[object, Any] = {}
        """The launchers' own: one for each type of pointer."""
        self.last_begun = 0
        """The id of the last capture begun here, which the driver hides if it fails."""
        self._guards: weakref.WeakSet[Resource] | None = None

    def share(self) -> None:
        if self.value != LEGACY:
            self.is_shared, self.plain = True, False

    def guard(self, keeper: Resource) -> None:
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
        return bool(capturing) or status == header.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT

    def capture(self) -> Capture | None:
        """The capture that the stream records into."""
        if self.value == LEGACY or not call("cuStreamIsCapturing", self.raw):
            self.plain = not self.is_shared
            return None
        status, number, graph = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_void_p()
        outputs = map(ctypes.byref, (status, number, graph))
        # Some bindings crash in this call. Before CUDA 13 it ignores the last argument.
        direct.cuStreamGetCaptureInfo(self.value, *outputs, None, None, None)
        if status.value != header.CU_STREAM_CAPTURE_STATUS_ACTIVE:
            return Capture(self.last_begun, 0)
        return Capture(number.value, graph.value or 0)

    def mark(self) -> None:
        """Lets `event` stand for the work so far, for when the stream is out of reach."""
        with self.context:
            if self.event is None:
                self.event = call("cuEventCreate", header.CU_EVENT_DISABLE_TIMING)
            call("cuEventRecord", self.event, self.raw)

    def wait_for(self, other: StreamState, *, exists: bool = False) -> None:
        """Orders later work after what `other` has queued. `exists` vouches for it."""
        pin = other.pin()
        if other.is_done:
            return
        with other.context, relaxed():
            is_fresh = exists or (pin and not other.is_blocked())
            event = (
                call("cuEventCreate", header.CU_EVENT_DISABLE_TIMING)
                if is_fresh
                else other.event
            )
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
        if owned_streams.get(self.value) is self:
            del owned_streams[self.value]
        self.token = None

    def destroy_event(self) -> None:
        event, self.event = self.event, None
        if event is not None:
            with self.context:
                driver.cuEventDestroy(event)


def stream_state(
    context: ContextState, value: int, *, lasting: bool = False
) -> StreamState:
    """The queue of the stream that the driver calls `value`, whoever made it."""
    if value <= LEGACY:
        return context.legacy
    key = (value, threading.get_ident()) if value == PER_THREAD else value
    state = owned_streams.get(value) or context.streams.get(key)
    if state is None:
        state = context.streams.setdefault(
            key, StreamState(context, value, lasting=False)
        )
    if lasting and not state.lasting and value != PER_THREAD:
        state.lasting = state.token = True
    return state


class relaxed:
    """Lets this thread allocate, free and wait without breaking anyone's capture."""

    __slots__ = ("_mode",)

    def __enter__(self) -> None:
        mode = self._mode = _Mode()
        mode[0] = header.CU_STREAM_CAPTURE_MODE_RELAXED
        direct.cuThreadExchangeStreamCaptureMode(mode)

    def __exit__(self, *exception: object) -> None:
        if self._mode[0] != header.CU_STREAM_CAPTURE_MODE_RELAXED:
            direct.cuThreadExchangeStreamCaptureMode(self._mode)


def wait_for_stream(state: StreamState) -> None:
    """Waits as within `relaxed`, but with the least left to do once the wait is over."""
    exchange = direct.cuThreadExchangeStreamCaptureMode
    exchange(mode := ctypes.byref(ctypes.c_int(header.CU_STREAM_CAPTURE_MODE_RELAXED)))
    try:
        status = direct.cuStreamSynchronize(state.value)
    finally:
        exchange(mode)
    if status:
        raise driver_error(status, "cuStreamSynchronize")
