"""The resources that one call takes, and how they come to outlive the call."""

from __future__ import annotations

from contextvars import ContextVar
from functools import partial
from typing import Any, Self, TypeVar

from cu import _header as header

from ..abi.block import Block
from ..abi.callbacks import Callback
from ..driver.explain import call
from ..interop.arrays import pointer_attribute
from ..lifetime.capture_owners import resource_of_capture
from ..lifetime.context_state import ContextState, required_context
from ..lifetime.resource import Resource
from ..lifetime.stream_state import StreamState, stream_state
from .spans import Span, device_span, host_span

_B = TypeVar("_B", bound=Block)
_T = TypeVar("_T")


class Enclosing:
    """The `Stream.capture()` around a call. Its stream is None once that has ended."""

    def __init__(self, stream: Any = None) -> None:
        self.stream = stream


ambient = ContextVar("ambient", default=Enclosing())  # noqa: B039
"""Not a thread's, since another asyncio task may run while a capture awaits."""


class Accesses:
    """Collects the arguments' resources, for a stream's work or for another resource.

    `with accesses.on(stream):` stands around the call that queues the work.
    """

    __slots__ = (
        "_is_captured",
        "_others",
        "raw_stream",
        "resources",
        "spans",
        "stream",
    )

    def __init__(self) -> None:
        self.resources: list[Resource] = []
        self.spans: list[Span] = []
        self._others: set[StreamState] | None = None
        """For a call with no stream: those that its memory was used on."""

    def handle(self, raw: _T) -> _T:
        self.resources.append(raw.resource)  # type: ignore[attr-defined]
        return raw

    def resource(self, resource: Resource) -> Resource:
        self.resources.append(resource)
        return resource

    def callback(self, codec: Callback, function: Any, name: str) -> int:
        address, resource = codec.wrap(function, name)
        self.resources.append(resource)
        return address

    def block(self, block: _B) -> _B:
        self.resources.extend(block.resources())
        return block

    def device(
        self, value: Any, name: str, *, writes: bool = False, anywhere: bool = False
    ) -> Span:
        """Device memory, which the stream's device must reach unless `anywhere`."""
        span = device_span(value, name, writes)
        self.resources.append(span.resource)
        if not anywhere:
            self.spans.append(span)
        return span

    def span(self, span: Span) -> Span:
        self.resources.append(span.resource)
        self.spans.append(span)
        return span

    def host(self, value: Any, name: str, *, writes: bool = False) -> Span:
        span = host_span(value, name, writes)
        self.resources.append(span.resource)
        return span

    def on(self, stream: Any, function: str) -> Self:
        """Aims at `stream`: by default that of the enclosing capture, or the legacy one."""
        stream = ambient.get().stream if stream is None else stream
        if stream is None:
            return self.on_state(required_context(function).legacy)
        try:
            self.raw_stream = stream._stream
        except AttributeError:
            # That of a struct or of the enclosing capture is no parameter to explain.
            if getattr(stream, "_attribute", "") == "_stream":
                stream._check(stream, "stream")
            raise
        self.stream = self.raw_stream.resource.stream or stream_state(
            required_context(function), stream._value
        )
        return self

    def on_legacy(self, function: str) -> Self:
        """For a function with no stream, which is done with host memory on return."""
        if ambient.get().stream is not None:
            raise ValueError(
                f"{function} cannot be captured; use its form with a stream"
            )
        state = self.stream = required_context(function).legacy
        resources = []
        others: set[StreamState] = set()
        for resource in self.resources:
            if type(resource.payload) is not memoryview:
                resources.append(resource)
                others |= resource.streams
                # A view is ordered as the memory is that it keeps.
                if resource.payload is not None and resource.kept:
                    others.update(*(kept.streams for kept in resource.needs()))
        others.discard(state)
        self.resources, self._others = resources, others
        return self

    def on_state(self, state: StreamState, raw: Any = None) -> Self:
        """`raw` is that of a stream's handle, which keeps the stream in being."""
        self.stream, self.raw_stream = state, state.raw if raw is None else raw
        return self

    def __enter__(self) -> Self:
        state = self.stream
        for span in self.spans:
            if span.device is not None and span.device != state.context.device:
                require_peer(span, state.context)
        capture = None if state.plain else state.capture()
        self._is_captured = capture is not None
        followed: tuple[StreamState, ...] = ()
        for other in self._others or ():
            state.wait_for(other)
        for resource in self.resources:
            if resource.producers:
                for producer in resource.producers.difference(followed, [state]):
                    # A graph is ordered at its launch, unless the producer is part of it.
                    if capture is None or producer.capture():
                        state.wait_for(producer, exists=True)
                        followed += (producer,)
                if _is_at_home(resource, state):
                    continue
            if state not in resource.streams and capture is None:
                resource.use_on(state)
        if capture is not None:
            resource_of_capture(capture, state).keep(object(), self.resources)
        return self

    def __exit__(self, failure: object, error: object, traceback: object) -> None:
        if not (self.stream.lasting or self._is_captured or failure):
            self.stream.mark()
        if self._others is not None and not failure:
            for other in self._others:
                pin = other.pin()
                if pin and not other.is_blocked():
                    other.wait_for(self.stream)
            for resource in self.resources:
                if not resource.producers:
                    resource.origin = self.stream

    def allocated(self, pointer: _T) -> _T:
        """Notes that the stream allocates `pointer`, so that others wait for that."""
        resource: Resource = pointer._resource  # type: ignore[attr-defined]
        capture = self.stream.capture() if self._is_captured else None
        if capture:
            resource_of_capture(capture, self.stream).keep(object(), [resource])
        else:
            resource.origin = self.stream
            resource.release_on = partial(free_on, pointer._value)  # type: ignore[attr-defined]
            resource.use_on(self.stream)
        return pointer


def using(state: StreamState, *resources: Resource) -> Accesses:
    """For the runtime's own calls, whose caller keeps the stream in being."""
    accesses = Accesses().on_state(state)
    accesses.resources += resources
    return accesses


def free_on(address: int, state: StreamState) -> None:
    call("cuMemFreeAsync", address, state.raw)


def _is_at_home(resource: Resource, state: StreamState) -> bool:
    """An array's own library orders the reuse of its memory on its own stream."""
    return (
        state in resource.producers
        and resource.kept is None
        and resource.release is None
    )


def require_peer(span: Span, context: ContextState) -> None:
    with context:
        access = pointer_attribute(
            header.CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, span.address
        )
    if span.size != 0 and not access:
        raise ValueError(
            f"`{span.name}` is on device {span.device}, which device {context.device} "
            "cannot reach; enable peer access, or copy it"
        )
