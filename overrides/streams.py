"""What ties a `Stream` to the lifetime rules, and to other libraries' streams."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, Protocol, Self

import cu
from cu import _driver as driver
from cu._api.stream import stream_wait_event as wait_and_keep
from cu._context import Context, all_contexts, context_of
from cu._error import driver_error
from cu._explain import call, explain
from cu._life import Life
from cu._queue import LEGACY, PER_THREAD, Queue, owned_queues, queue_of
from cu._release import this_thread
from cu._uses import ambient
from genlib.override import replaces

__all__ = ["StreamLike"]


class StreamLike(Protocol):
    """A stream of any library, such as PyTorch's or CuPy's."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


class Stream(cu.Stream):
    @classmethod
    def from_object(cls, stream: StreamLike) -> cu.Stream:
        """Borrows another library's stream, by `__cuda_stream__`, and keeps it alive."""
        if isinstance(stream, cu.Stream):
            return stream
        if not hasattr(stream, "__cuda_stream__"):
            raise TypeError(f"`stream` must be a stream, not {type(stream).__name__}")
        version, value = stream.__cuda_stream__()
        if version != 0:
            raise ValueError(f"`stream` speaks version {version} of __cuda_stream__")
        self = cls.from_handle(value)
        if self._is_foreign and self._life.queue:
            self._life.payload = stream
            self._life.queue.guard(self._life)
        return self

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.value

    @property
    def value(self) -> int:
        """The driver's number for it, which is good for as long as this is open."""
        if queue := self._check(self, "self")._life.queue:
            queue.share()
        return self._value

    def detach(self) -> int:
        queue: Any = self._check(self, "self")._life.queue
        if self._releaser:
            queue.mark()
            queue.token.release = None
            queue.lasting = queue.token = False
            queue.share()
            queue.context.queues[self._value] = owned_queues.pop(self._value)
        return super().detach()

    @classmethod
    def _context_of(cls, value: int) -> Context:
        return context_of(int(call("cuStreamGetCtx", value)))

    @classmethod
    def _own(
        cls, raw: Any, releaser: str, *arguments: object, keep: Iterable[Life] = ()
    ) -> Self:
        self = super()._own(raw, releaser, *arguments, keep=keep)
        life = self._life
        assert life.context and life.release
        queue = Queue(life.context, self._value, lasting=True, plain=True)
        # In this order, Ctrl-C never leaves the stream with two that would destroy it.
        destroy, life.release = life.release, queue.finish
        queue.token = Life(life.context, partial(_destroy, queue, destroy))
        if life.kept:
            queue.token.keep(None, life.needs())
        life.queue = owned_queues[self._value] = queue
        # It stays until its work is done, so that others can always ask about that.
        life.queues.add(queue)
        return self

    @classmethod
    def _lend(cls, raw: Any, source: Life | None = None) -> Self:
        value = int(raw) or LEGACY
        if value <= PER_THREAD or cls._owner_of(value):
            return super()._lend(value)
        # No CUDA call may be made inside a callback, whose stream is known by then.
        known = (each for each in all_contexts() if value in each.queues)
        context = next(known, None) if this_thread.callbacks else cls._context_of(value)
        if context is None:
            return super()._lend(value)
        self = cls._wrap(value, Life(context, payload=source))
        self._life.queue, self._is_foreign = queue_of(context, value), True
        return self

    @classmethod
    def _refuse(cls, value: object, name: str) -> Any:
        if hasattr(value, "__cuda_stream__"):
            raise TypeError(f"`{name}` is another library's: use Stream.from_object()")
        return super()._refuse(value, name)


def raw_stream(stream: Any) -> Any:
    """The bindings' object for any library's stream. It holds the stream's `life`."""
    handle = stream if type(stream) is cu.Stream else cu.Stream.from_object(stream)
    try:
        return handle._stream
    except AttributeError:
        return cu.Stream._check(handle, "stream")._stream


def _destroy(queue: Queue, release: Any) -> None:
    queue.destroy_event()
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
    if queue := raw.life.queue:
        queue.plain = False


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
