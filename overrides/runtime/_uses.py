"""The resources that one call takes, and how they come to outlive the call."""

from __future__ import annotations

from contextvars import ContextVar
from functools import partial
from typing import Any, Self, TypeVar

from cu._arrays import pointer_attribute
from cu._block import Block
from cu._callbacks import Callback
from cu._captures import holder_of
from cu._context import Context, required_context
from cu._explain import call
from cu._life import Life
from cu._queue import Queue, queue_of
from cu._spans import Span, device_span, host_span

_B = TypeVar("_B", bound=Block)
_T = TypeVar("_T")
_ACCESS_FLAGS = 16


class Enclosing:
    """The `Stream.capture()` around a call. Its stream is None once that has ended."""

    def __init__(self, stream: Any = None) -> None:
        self.stream = stream


ambient = ContextVar("ambient", default=Enclosing())  # noqa: B039
"""Not a thread's, since another asyncio task may run while a capture awaits."""


class Uses:
    """Collects the arguments' lives, for a stream's work or for another resource.

    `with uses.on(stream):` stands around the call that queues the work.
    """

    __slots__ = ("_is_captured", "_others", "_spans", "lives", "queue", "stream")

    def __init__(self) -> None:
        self.lives: list[Life] = []
        self._spans: list[Span] = []
        self._others: set[Queue] | None = None
        """For a call with no stream: those that its memory was used on."""

    def handle(self, raw: _T) -> _T:
        self.lives.append(raw.life)  # type: ignore[attr-defined]
        return raw

    def life(self, life: Life) -> Life:
        self.lives.append(life)
        return life

    def callback(self, kind: Callback, function: Any, name: str) -> int:
        address, life = kind.wrap(function, name)
        self.lives.append(life)
        return address

    def block(self, block: _B) -> _B:
        self.lives.extend(block.lives())
        return block

    def device(
        self, value: Any, name: str, *, writes: bool = False, anywhere: bool = False
    ) -> Span:
        """Device memory, which the stream's device must reach unless `anywhere`."""
        span = device_span(value, name, writes)
        self.lives.append(span.life)
        if not anywhere:
            self._spans.append(span)
        return span

    def span(self, span: Span) -> Span:
        self.lives.append(span.life)
        self._spans.append(span)
        return span

    def host(self, value: Any, name: str, *, writes: bool = False) -> Span:
        span = host_span(value, name, writes)
        self.lives.append(span.life)
        return span

    def on(self, stream: Any, function: str) -> Self:
        """Aims at `stream`: by default that of the enclosing capture, or the legacy one."""
        stream = ambient.get().stream if stream is None else stream
        if stream is None:
            return self.on_queue(required_context(function).legacy)
        try:
            self.stream = stream._stream
        except AttributeError:
            # That of a struct or of the enclosing capture is no parameter to explain.
            if getattr(stream, "_attribute", "") == "_stream":
                stream._check(stream, "stream")
            raise
        self.queue = self.stream.life.queue or queue_of(
            required_context(function), stream._value
        )
        return self

    def on_legacy(self, function: str) -> Self:
        """For a function with no stream, which is done with host memory on return."""
        if ambient.get().stream is not None:
            raise ValueError(
                f"{function} cannot be captured; use its form with a stream"
            )
        queue = self.queue = required_context(function).legacy
        lives = []
        others: set[Queue] = set()
        for life in self.lives:
            if type(life.payload) is not memoryview:
                lives.append(life)
                others |= life.queues
                # A view is ordered as the memory is that it keeps.
                if life.payload is not None and life.kept:
                    others.update(*(kept.queues for kept in life.needs()))
        others.discard(queue)
        self.lives, self._others = lives, others
        return self

    def on_queue(self, queue: Queue, raw: Any = None) -> Self:
        """`raw` is that of a stream's handle, which keeps the stream in being."""
        self.queue, self.stream = queue, queue.raw if raw is None else raw
        return self

    def __enter__(self) -> Self:
        queue = self.queue
        for span in self._spans:
            if span.device is not None and span.device != queue.context.device:
                _require_peer(span, queue.context)
        capture = None if queue.plain else queue.capture()
        self._is_captured = capture is not None
        followed: tuple[Queue, ...] = ()
        for other in self._others or ():
            queue.wait_for(other)
        for life in self.lives:
            if life.producers:
                for producer in life.producers.difference(followed, [queue]):
                    # A graph is ordered at its launch, unless the producer is part of it.
                    if capture is None or producer.capture():
                        queue.wait_for(producer, exists=True)
                        followed += (producer,)
                if _is_at_home(life, queue):
                    continue
            if queue not in life.queues and capture is None:
                life.use_on(queue)
        if capture is not None:
            holder_of(capture, queue).keep(object(), self.lives)
        return self

    def __exit__(self, failure: object, error: object, traceback: object) -> None:
        if not (self.queue.lasting or self._is_captured or failure):
            self.queue.mark()
        if self._others is not None and not failure:
            for other in self._others:
                pin = other.pin()
                if pin and not other.is_blocked():
                    other.wait_for(self.queue)
            for life in self.lives:
                if not life.producers:
                    life.origin = self.queue

    def allocated(self, pointer: _T) -> _T:
        """Notes that the stream allocates `pointer`, so that others wait for that."""
        life: Life = pointer._life  # type: ignore[attr-defined]
        capture = self.queue.capture() if self._is_captured else None
        if capture:
            holder_of(capture, self.queue).keep(object(), [life])
        else:
            life.origin = self.queue
            life.release_on = partial(free_on, pointer._value)  # type: ignore[attr-defined]
            life.use_on(self.queue)
        return pointer


def using(queue: Queue, *lives: Life) -> Uses:
    """For the runtime's own calls, whose caller keeps the stream in being."""
    uses = Uses().on_queue(queue)
    uses.lives += lives
    return uses


def free_on(address: int, queue: Queue) -> None:
    call("cuMemFreeAsync", address, queue.raw)


def _is_at_home(life: Life, queue: Queue) -> bool:
    """An array's own library orders the reuse of its memory on its own stream."""
    return queue in life.producers and life.kept is None and life.release is None


def _require_peer(span: Span, context: Context) -> None:
    with context:
        access = pointer_attribute(_ACCESS_FLAGS, span.address)
    if span.size != 0 and not access:
        raise ValueError(
            f"`{span.name}` is on device {span.device}, which device {context.device} "
            "cannot reach; enable peer access, or copy it"
        )
