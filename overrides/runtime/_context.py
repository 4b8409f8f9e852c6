"""What the package knows about each CUDA context, however many `Ctx` objects name it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from cu import _driver as driver
from cu._error import driver_error
from cu._explain import call, no_context
from cu._queue import LEGACY, Queue

lock = threading.RLock()
"""Held while a context is opened, a graph is worked on, or anything is released."""

_contexts: dict[int, Context] = {}
_primaries: dict[int, Context] = {}


class Attachment(Protocol):
    """What the package makes for its own use in a context, such as a memory pool."""

    def close(self) -> None: ...


_A = TypeVar("_A", bound=Attachment)


class Context:
    """A context. It is released when no `Ctx` is open and nothing lives in it.

    `with context:` makes it current.
    """

    def __init__(self, value: int) -> None:
        self.value = value
        self.raw = driver.CUcontext(value)
        with self:
            self.device = int(call("cuCtxGetDevice"))
        self.legacy = Queue(self, LEGACY, lasting=True, plain=True)
        self.queues: dict[object, Queue] = {}
        """Those of the streams that belong to others."""
        self.children: dict[int, Any] = {}
        """By the id of each `Life` in it: a weak reference to its handle, or None."""
        self.allocators: set[Any] = set()
        """Those that are open, or whose memory is still in use. They list their buffers."""
        self.attachments: dict[object, Any] = {}
        self.openings = 0
        self.is_pinned = False
        self.release: Callable[[], object] | None = None

    def __enter__(self) -> Self:
        push = driver.cuCtxPushCurrent
        try:
            (status,) = push(self.raw)
        except KeyboardInterrupt:
            # Python raises it as the call returns, and `with` then never exits.
            driver.cuCtxPopCurrent()
            raise
        if status:
            raise driver_error(status, "cuCtxPushCurrent")
        return self

    def __exit__(self, *exception: object) -> None:
        driver.cuCtxPopCurrent()

    def attached(self, make: Callable[[Self], _A], key: object = None) -> _A:
        """The attachment that `make` builds on first use."""
        key = key or make
        if key not in self.attachments:
            if self.release and not (self.openings or self.is_pinned):
                raise ValueError("the context is closed")
            with self:
                fresh = make(self)
            if self.attachments.setdefault(key, fresh) is not fresh:
                fresh.close()
        attachment: _A = self.attachments[key]
        return attachment

    def handles(self) -> list[Any]:
        """Weak references to the handles that were made in it, among `None`s."""
        buffers = [ref for each in list(self.allocators) for ref in each.buffers()]
        return [*list(self.children.values()), *buffers]

    def drop_attachments(self) -> None:
        # Each is closed even if one fails, as after a fault of the GPU.
        with ExitStack() as closing:
            for key in list(self.attachments):
                closing.callback(self.attachments.pop(key).close)

    def finish_if_unused(self) -> None:
        if self.children or self.is_pinned or _contexts.get(self.value) is not self:
            return
        del _contexts[self.value]
        if _primaries.get(self.device) is self:
            del _primaries[self.device]
        for queue in (self.legacy, *self.queues.values()):
            queue.finish()
            queue.destroy_event()
        release, self.release = self.release, None
        if release:
            release()


def context_of(value: int) -> Context:
    """The context that the driver calls `value`, whoever made it."""
    context = _contexts.get(value)
    if context is None:
        with lock:
            context = _contexts.get(value) or Context(value)
            _contexts[value] = context
            _, _, is_active = driver.cuDevicePrimaryCtxGetState(context.device)
            if is_active:
                _retain_if_primary(context)
    return context


def _retain_if_primary(context: Context) -> None:
    """Keeps another library's primary context for good, as that library does."""
    if context.release:
        return
    if int(call("cuDevicePrimaryCtxRetain", context.device)) == context.value:
        _set_primary(context)
        context.is_pinned = True
    else:
        call("cuDevicePrimaryCtxRelease", context.device)


def _set_primary(context: Context) -> None:
    context.release = partial(call, "cuDevicePrimaryCtxRelease", context.device)
    _primaries[context.device] = context


def retained_primary(device: int) -> Context | None:
    return _primaries.get(device)


def open_primary(device: int) -> Context:
    """The primary context of `device`. The caller holds `lock` until it has a child."""
    if device not in _primaries:
        value = int(call("cuDevicePrimaryCtxRetain", device))
        context = _contexts[value] = _contexts.get(value) or Context(value)
        _set_primary(context)
    return _primaries[device]


def shared_primary(device: int) -> Context:
    """The primary context of `device`, in which another library's arrays live."""
    context = _primaries.get(device)
    if context is None or not context.is_pinned:
        with lock:
            context = open_primary(device)
            context.is_pinned = True
    return context


def current_context() -> Context | None:
    value = int(driver.cuCtxGetCurrent()[1] or 0)
    return _contexts.get(value) or (context_of(value) if value else None)


def required_context(function: str) -> Context:
    context = current_context()
    if context is None:
        raise no_context(function)
    return context


def all_contexts() -> list[Context]:
    return list(_contexts.values())
