"""What the package knows about each CUDA context, however many `Ctx` objects name it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from ..driver import bindings as driver
from ..driver.capture_mode import relaxed
from ..driver.explain import call
from ..driver.status import driver_error, no_context
from .foreign_streams import ForeignStreams
from .stream_state import StreamState
from .timeline import LEGACY

lock = threading.RLock()
"""Held while a context is opened, a graph is worked on, or anything is released."""

_contexts: dict[int, ContextState] = {}
_primaries: dict[int, ContextState] = {}


class Attachment(Protocol):
    """An object that the package makes for its own use in a context, such as a pool."""

    def close(self) -> None: ...


_A = TypeVar("_A", bound=Attachment)


class ContextState:
    """A context. It is released when no `Ctx` is open and no resource is left in it.

    `with context:` makes it current.
    """

    def __init__(self, value: int) -> None:
        self.value = value
        self.raw = driver.CUcontext(value)
        with self:
            self.device = int(call("cuCtxGetDevice"))
        self.legacy = StreamState(self, LEGACY, is_ours=True)
        self.streams = ForeignStreams(self)
        self.shared_streams: set[StreamState] = set()
        """This package's streams whose raw handle the program has read."""
        self.children: dict[int, Any] = {}
        """By the id of each `Resource` in it: a weak reference to its handle, or None."""
        self.pools: set[Any] = set()
        """The memory pools that are open or still have memory in use. Each lists its
        buffers."""
        self.attachments: dict[object, Any] = {}
        self.openings = 0
        """How many owning `Ctx` objects are open."""
        self.is_pinned = False
        """Whether it is kept even when unused, since other libraries may work in it."""
        self.release: Callable[[], object] | None = None

    def __enter__(self) -> Self:
        push = driver.cuCtxPushCurrent
        try:
            (status,) = push(self.raw)
        except KeyboardInterrupt:
            # Ctrl-C arrives after the push has succeeded, and `__exit__` will not run.
            driver.cuCtxPopCurrent()
            raise
        if status:
            raise driver_error(status, "cuCtxPushCurrent")
        return self

    def __exit__(self, *exception: object) -> None:
        driver.cuCtxPopCurrent()

    @property
    def is_primary(self) -> bool:
        return _primaries.get(self.device) is self

    def wait_for_all(self) -> None:
        """Blocks until every stream of the context is idle.

        Freeing pinned memory waits for them, and unlike `cuCtxSynchronize` it breaks
        no capture. It also works when the device is full.
        """
        with self, relaxed():
            call("cuMemFreeHost", call("cuMemAllocHost", 1))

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
        """Weak references to the handles made in this context. Some entries are None."""
        buffers = [ref for each in list(self.pools) for ref in each.buffers()]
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
        if self.is_primary:
            del _primaries[self.device]
        self.legacy.finish()
        self.legacy.destroy_events()
        self.streams.finish()
        release, self.release = self.release, None
        if release:
            release()


def context_of(value: int) -> ContextState:
    """The state of the context with the raw handle `value`, whoever made it."""
    context = _contexts.get(value)
    if context is None:
        with lock:
            context = _contexts.get(value) or ContextState(value)
            _contexts[value] = context
            _, _, is_active = driver.cuDevicePrimaryCtxGetState(context.device)
            if is_active:
                _retain_if_primary(context)
    return context


def _retain_if_primary(context: ContextState) -> None:
    """Keeps another library's primary context for good, as that library does."""
    if context.release:
        return
    if int(call("cuDevicePrimaryCtxRetain", context.device)) == context.value:
        _set_primary(context)
        context.is_pinned = True
    else:
        call("cuDevicePrimaryCtxRelease", context.device)


def _set_primary(context: ContextState) -> None:
    context.release = partial(call, "cuDevicePrimaryCtxRelease", context.device)
    _primaries[context.device] = context


def retained_primary(device: int) -> ContextState | None:
    return _primaries.get(device)


def open_primary(device: int) -> ContextState:
    """The primary context of `device`. Hold `lock` until the context has a child resource."""
    if device not in _primaries:
        value = int(call("cuDevicePrimaryCtxRetain", device))
        context = _contexts[value] = _contexts.get(value) or ContextState(value)
        _set_primary(context)
    return _primaries[device]


def shared_primary(device: int) -> ContextState:
    """The primary context of `device`, kept for good since another library uses it."""
    context = _primaries.get(device)
    if context is None or not context.is_pinned:
        with lock:
            context = open_primary(device)
            context.is_pinned = True
    return context


def current_context() -> ContextState | None:
    value = int(driver.cuCtxGetCurrent()[1] or 0)
    return _contexts.get(value) or (context_of(value) if value else None)


def required_context(function: str) -> ContextState:
    context = current_context()
    if context is None:
        raise no_context(function)
    return context


def all_contexts() -> list[ContextState]:
    return list(_contexts.values())
