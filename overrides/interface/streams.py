"""What ties a `Stream` to the lifetime rules, and to other libraries' streams."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, Self

import cu
from cu._api.stream import stream_wait_event as wait_and_keep
from cu._core.arguments.accesses import ambient
from cu._core.driver import bindings as driver
from cu._core.driver.explain import call, explain
from cu._core.driver.status import driver_error
from cu._core.lifetime.context_state import ContextState, all_contexts, context_of
from cu._core.lifetime.release import this_thread
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import (
    LEGACY,
    PER_THREAD,
    StreamState,
    owned_streams,
    stream_state,
)
from genlib.override import replaces


class Stream(cu.Stream):
    @classmethod
    def from_object(cls, stream: cu.StreamLike) -> cu.Stream:
        """Borrows another library's stream, by `__cuda_stream__`, and keeps it alive."""
        if isinstance(stream, cu.Stream):
            return stream
        if not hasattr(stream, "__cuda_stream__"):
            raise TypeError(f"`stream` must be a stream, not {type(stream).__name__}")
        version, value = stream.__cuda_stream__()
        if version != 0:
            raise ValueError(f"`stream` speaks version {version} of __cuda_stream__")
        self = cls.from_handle(value)
        if self._is_foreign and self._resource.stream:
            self._resource.payload = stream
            self._resource.stream.guard(self._resource)
        return self

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.value

    @property
    def value(self) -> int:
        """The driver's number for it, which is good for as long as this is open."""
        if state := self._check(self, "self")._resource.stream:
            state.share()
        return self._value

    def detach(self) -> int:
        state: Any = self._check(self, "self")._resource.stream
        if self._releaser:
            state.mark()
            state.token.release = None
            state.lasting = state.token = False
            state.share()
            state.context.streams[self._value] = owned_streams.pop(self._value)
        return super().detach()

    @classmethod
    def _context_of(cls, value: int) -> ContextState:
        return context_of(int(call("cuStreamGetCtx", value)))

    @classmethod
    def _own(
        cls,
        value: int,
        releaser: str,
        *arguments: object,
        keep: Iterable[Resource] = (),
    ) -> Self:
        self = super()._own(value, releaser, *arguments, keep=keep)
        resource = self._resource
        assert resource.context and resource.release
        state = StreamState(resource.context, self._value, lasting=True, plain=True)
        # In this order, Ctrl-C never leaves the stream with two that would destroy it.
        destroy, resource.release = resource.release, state.finish
        state.token = Resource(resource.context, partial(_destroy, state, destroy))
        if resource.kept:
            state.token.keep(None, resource.needs())
        resource.stream = owned_streams[self._value] = state
        # It stays until its work is done, so that others can always ask about that.
        resource.streams.add(state)
        return self

    @classmethod
    def _lend(cls, value: int, source: Resource | None = None) -> Self:
        value = value or LEGACY
        if value <= PER_THREAD or cls._owner_of(value):
            return super()._lend(value)
        # No CUDA call may be made inside a callback, whose stream is known by then.
        known = (each for each in all_contexts() if value in each.streams)
        context = next(known, None) if this_thread.callbacks else cls._context_of(value)
        if context is None:
            return super()._lend(value)
        self = cls._wrap(value, Resource(context, payload=source))
        self._resource.stream, self._is_foreign = stream_state(context, value), True
        return self

    @classmethod
    def _refuse(cls, value: object, name: str) -> Any:
        if hasattr(value, "__cuda_stream__"):
            raise TypeError(f"`{name}` is another library's: use Stream.from_object()")
        return super()._refuse(value, name)


def _destroy(state: StreamState, release: Any) -> None:
    state.destroy_event()
    release()


@replaces("cuStreamWaitEvent")
def stream_wait_event(
    stream: cu.Stream, event: cu.Event, flags: cu.EventWaitFlags | Literal[0] = 0
) -> None:
    """Makes later work on `stream` wait for what `event` last recorded."""
    try:
        raw = stream._stream
        if flags:
            # This becomes a node of the captured graph, which must keep the event.
            return wait_and_keep(stream, event, flags)
        (status,) = driver.cuStreamWaitEvent(raw, event._event, 0)
    except Exception as cause:
        raise explain(
            cause,
            "cuStreamWaitEvent",
            stream=(stream, cu.Stream),
            event=(event, cu.Event),
        ) from None
    if status:
        raise driver_error(status, "cuStreamWaitEvent")
    # Waiting is how a stream joins a capture.
    if state := raw.resource.stream:
        state.plain = False


@replaces("cuEventRecord")
def event_record(event: cu.Event, stream: cu.Stream | None = None) -> None:
    """Marks the work that is queued on `stream` by now."""
    target: Any = stream
    if stream is None:
        target = ambient.get().stream or cu.Stream.LEGACY
    try:
        (status,) = driver.cuEventRecord(event._event, target._stream)
    except Exception as cause:
        raise explain(
            cause, "cuEventRecord", event=(event, cu.Event), stream=(target, cu.Stream)
        ) from None
    if status:
        raise driver_error(status, "cuEventRecord")
