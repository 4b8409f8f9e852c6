"""What ties a `Stream` to the lifetime rules, and to other libraries' streams."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal, Self

import cu
from cu._api import green_contexts
from cu._api import stream as generated
from cu._core.driver import bindings as driver
from cu._core.driver.explain import call, explain
from cu._core.driver.status import driver_error
from cu._core.lifetime.context_state import (
    ContextState,
    all_contexts,
    context_of,
    current_context,
    lock,
)
from cu._core.lifetime.release import this_thread
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import Need
from cu._core.lifetime.stream_state import StreamState
from cu._core.lifetime.timeline import LEGACY, PER_THREAD
from cu._core.order.captures import captures
from cu._core.order.stream_choice import (
    foreign_state,
    library_number,
    number_of,
)
from genlib.override import replaces


class Stream(cu.Stream):
    @classmethod
    def from_object(cls, stream: cu.StreamLike) -> cu.Stream:
        """Borrows another library's stream, and keeps it alive."""
        if isinstance(stream, cu.Stream):
            return stream
        number = number_of(stream)
        self = cls.from_handle(number)
        if self._is_foreign and self._resource.stream:
            self._resource.payload = stream
            # This finds the same state, and may learn that the stream is lasting.
            foreign_state(stream, number)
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
            state.token.release = None
            state.context.streams.adopt(state)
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
        keep: Iterable[Need] = (),
    ) -> Self:
        self = super()._own(value, releaser, *arguments, keep=keep)
        resource = self._resource
        assert resource.context and resource.release
        state = StreamState(resource.context, self._value, is_ours=True)
        flags = call("cuStreamGetFlags", value)
        state.is_blocking = not flags & cu.StreamFlags.NON_BLOCKING
        token, destroy = Resource(resource.context), partial(
            _destroy, state, resource.release
        )
        # In one step, so that Ctrl-C leaves the stream with exactly one that destroys it.
        token.release, resource.release = destroy, state.finish
        state.make_lasting(token)
        if resource.kept:
            state.token.keep(None, resource.needs())
        resource.stream = state
        # It stays until its work is done, so that others can always ask about that.
        resource.streams.add(state)
        return self

    @classmethod
    def _lend(cls, value: int, source: Resource | None = None) -> Self:
        value = value or LEGACY
        if value <= PER_THREAD or cls._owner_of(value):
            return super()._lend(value)
        if this_thread.callbacks:
            # No CUDA call may be made here, but the callback's stream is known by now.
            known = [s for c in all_contexts() for s in c.streams if s.value == value]
            if not known:
                return super()._lend(value)
            state = max(known, key=lambda each: each.open)
        else:
            state = cls._context_of(value).streams.find(value)
        self = cls._wrap(value, Resource(state.context, payload=source))
        self._resource.stream = state
        state.add_holder(self._resource)
        self._is_foreign = True
        return self

    @classmethod
    def _refuse(cls, value: object, name: str) -> Any:
        if hasattr(value, "__cuda_stream__") or library_number(value) is not None:
            raise TypeError(f"`{name}` is another library's: use Stream.from_object()")
        return super()._refuse(value, name)


def _destroy(state: StreamState, release: Any) -> None:
    state.destroy_events()
    release()


def _with_order(stream: cu.Stream, ordered: bool) -> cu.Stream:
    state: Any = stream._resource.stream
    state.is_ordered = bool(ordered)
    return stream


@replaces("cuStreamCreate")
def stream_create(
    flags: cu.StreamFlags | Literal[0] = 0, *, ordered: bool = True
) -> cu.Stream:
    """A new stream, whose calls run in turn, and beside those of other streams.

    Each call there first waits for the work on other streams that conflicts with it, so
    results are those of program order. With `ordered=False` there are no such waits, in
    either direction, and the order is yours to make with events.

    Unless `flags` is `StreamFlags.NON_BLOCKING`, the driver also makes this stream and
    the legacy one wait for each other.
    """
    return _with_order(generated.stream_create(flags), ordered)


@replaces("cuStreamCreateWithPriority")
def stream_create_with_priority(
    priority: cu.Int, *, flags: cu.StreamFlags | Literal[0] = 0, ordered: bool = True
) -> cu.Stream:
    """`stream_create`, with a priority. Lower numbers run first."""
    return _with_order(
        generated.stream_create_with_priority(priority, flags=flags), ordered
    )


@replaces("cuGreenCtxStreamCreate")
def green_ctx_stream_create(
    green_ctx: cu.GreenCtx,
    flags: cu.StreamFlags | Literal[0] = cu.StreamFlags.NON_BLOCKING,
    priority: cu.Int = 0,
    *,
    ordered: bool = True,
) -> cu.Stream:
    """`stream_create`, in a green context."""
    stream = green_contexts.green_ctx_stream_create(green_ctx, flags, priority)
    return _with_order(stream, ordered)


@replaces("cuStreamWaitEvent")
def stream_wait_event(
    stream: cu.Stream, event: cu.Event, flags: cu.EventWaitFlags | Literal[0] = 0
) -> None:
    """Makes later work on `stream` wait for what `event` last recorded."""
    try:
        raw = stream._stream
        state = raw.resource.stream
        if state is None and (context := current_context()):
            state = context.streams.find(raw.number)
        if state and state.is_ordered:
            state.before_wait()
        if flags:
            # This becomes a node of the captured graph, which must keep the event.
            return generated.stream_wait_event(stream, event, flags)
        # No release may ask about the stream just as this forks a capture into it.
        with lock if captures else nullcontext():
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
    if state:
        # Waiting is how a stream joins a capture.
        state.may_capture = True
