"""What the package knows about each CUDA context, however many `Ctx` objects name it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from ctypes import addressof, c_int, c_uint64, c_void_p
from functools import partial
from threading import get_ident
from typing import Any, Protocol, Self, TypeVar

from cu import _header as header

from ..driver import bindings as driver
from ..driver import direct
from ..driver.capture_mode import relaxed
from ..driver.cells import destroy
from ..driver.errors import Error
from ..driver.explain import call
from ..driver.faults import Faults, dismiss, is_fault
from ..driver.interrupts import RLock, checked_once, exit_by, exit_function
from ..driver.status import driver_error, no_context
from ..driver.waits import MAIN_THREAD, on_another_thread, stalls
from .foreign_streams import ForeignStreams
from .other_copies import context_synchronizers
from .stream_state import StreamState, lasting_streams
from .timeline import LEGACY

lock = RLock()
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
        self.pop = partial(exit_function("cuCtxPopCurrent", c_void_p), None)
        """Ends `with context:`."""
        with self:
            self.device = int(call("cuCtxGetDevice"))
        self.legacy = StreamState(self, LEGACY, is_ours=True)
        self.streams = ForeignStreams(self)
        self.shared_streams: set[StreamState] = set()
        """This package's streams whose raw handle the program has read."""
        self.children: dict[int, Any] = {}
        """By the id of each `Resource` in it: a weak reference to its handle, or None."""
        self.unowned: dict[int, c_uint64] = {}
        """The cells of its new objects. Each keeps it until its object has an owner."""
        self.pools: set[Any] = set()
        """The memory pools that have been used, until they are closed and empty. Each
        lists its buffers."""
        self.attachments: dict[object, Any] = {}
        self.openings: set[int] = set()
        """The ids of the resources of the owning `Ctx` objects that are open."""
        self.wait_event = c_uint64()
        """The event by which the main thread waits for the context, once there is one."""
        self.has_faulted = False
        """Whether a query found a fault of the GPU, and took its work for finished."""
        Faults.raised = 0
        self.is_pinned = False
        """Whether it is kept even when unused, since other libraries may work in it."""
        self.release: Callable[[], object] | None = None
        """It must be safe to repeat."""

    def __enter__(self) -> Self:
        push = driver.cuCtxPushCurrent
        try:
            (status,) = push(self.raw)
        except BaseException:
            # Ctrl-C arrives after the push has succeeded, and `__exit__` will not run.
            driver.cuCtxPopCurrent()
            raise
        if status:
            raise driver_error(status, "cuCtxPushCurrent")
        return self

    __exit__ = exit_by("pop")

    @property
    def is_primary(self) -> bool:
        return _primaries.get(self.device) is self

    def known_streams(self) -> list[StreamState]:
        """All that this package has made or seen. The driver cannot list the rest."""
        lasting = [s for s in list(lasting_streams.values()) if s.context is self]
        return list({self.legacy, *lasting, *self.streams})

    def seems_idle(self) -> bool:
        """Whether the known streams are. Asking about all would break any capture."""
        try:
            return all(stream.is_idle() for stream in self.known_streams())
        except Error as error:
            dismiss(error)
            return True

    def may_be_blocked(self) -> bool:
        """Whether it has work that may not end until something is queued later."""
        return not all(s.has_passed(s.blocked_until) for s in self.known_streams())

    def wait_for_known(self) -> None:
        for stream in self.known_streams():
            token = stream.token
            if not (token and stream.is_blocked()):
                stream.wait_for_work()

    def wait_for_all(self) -> None:
        """Blocks until every stream of the context is idle."""
        if get_ident() == MAIN_THREAD:
            # If Ctrl-C ends this first wait, nothing is left blocking the driver.
            self.wait_for_known()
        self.wait_for_unseen()

    def wait_for_unseen(self) -> None:
        """Freeing pinned memory waits for all streams, and unlike `cuCtxSynchronize` it
        breaks no capture. It also works when the device is full."""
        call_stalling(self, lambda: call("cuMemFreeHost", call("cuMemAllocHost", 1)))

    def status(self) -> int:
        """What any call would fail with, as after a fault; or 0."""
        capturing = c_int()
        try:
            arguments = LEGACY, addressof(capturing)
            status = self.legacy.run(direct.cuStreamIsCapturing, arguments)
        except Error as error:
            Faults.raised -= is_fault(error.code)
            return error.code
        return 0 if status == header.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT else status

    def raise_fault(self) -> None:
        if is_fault(status := self.status()):
            raise driver_error(status, "queued work")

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

    def trim(self) -> bool:
        """Empties the attachments' caches, the latest first. Tells if that freed any."""
        caches = [
            each for each in [*self.attachments.values()] if hasattr(each, "trim")
        ]
        freed = [cache.trim() for cache in reversed(caches)]
        return any(freed)

    def drop_attachments(self) -> None:
        # Each is closed even if one fails, as after a fault of the GPU.
        for key, attachment in reversed(list(self.attachments.items())):
            try:
                attachment.close()
            except Error as error:
                dismiss(error)
            self.attachments.pop(key, None)

    def while_kept(self, function: Callable[[], object]) -> None:
        """Calls `function` unless the context has gone, and keeps it from going meanwhile."""
        key = id(function)
        try:
            with lock:
                if _contexts.get(self.value) is not self:
                    return
                self.children[key] = None
            function()
        finally:
            self.children.pop(key, None)
            # After Ctrl-C, a free that is waiting for the GPU may have the lock.
            if not self.children:
                with lock:
                    self.finish_if_unused()

    def finish_if_unused(self) -> None:
        if self.children or self.is_pinned or _contexts.get(self.value) is not self:
            return
        if any([*self.unowned.values()]):
            return
        self.legacy.finish()
        self.legacy.destroy_events()
        self.streams.finish()
        if self.wait_event:
            with self:
                destroy("cuEventDestroy", self.wait_event)
        if self.is_primary:
            del _primaries[self.device]
        del _contexts[self.value]
        release, self.release = self.release, None
        if release:
            try:
                release()
            finally:
                # Ctrl-C may have come first, and nothing else would try again.
                release()


def stall(function: Callable[[], object]) -> None:
    """Calls `function`, in which the driver waits for the GPU and holds up other threads."""
    key = object()
    try:
        stalls[key] = get_ident()
        for context in all_contexts():
            for stream in context.known_streams():
                # So calls there look for a stall, at no cost to those that follow.
                stream.may_capture = True
        function()
    finally:
        stalls.pop(key, None)


def call_stalling(context: ContextState | None, function: Callable[[], object]) -> None:
    """`stall` in `context`, in such a way that Ctrl-C can end the wait."""

    def run() -> None:
        with context or nullcontext(), relaxed():
            stall(function)

    on_another_thread(run)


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
    if not context.release and _retain(context.device, context):
        context.is_pinned = True


def _retain(device: int, only: ContextState | None = None) -> bool:
    """Takes the package's one reference to the primary context, if that is `only`."""
    cell, release = c_uint64(), checked_once("cuDevicePrimaryCtxRelease", device)
    try:
        direct.checked(direct.cuDevicePrimaryCtxRetain, addressof(cell), device)
        if only and only.value != cell.value:
            release()
            return False
        value = cell.value
        context = _contexts[value] = _contexts.get(value) or ContextState(value)
        context.release, _primaries[device], cell.value = release, context, 0
        return True
    except BaseException:
        if cell:
            release()
        raise


def retained_primary(device: int) -> ContextState | None:
    return _primaries.get(device)


def open_primary(device: int) -> ContextState:
    """The primary context of `device`. Hold `lock` until the context has a child resource."""
    if device not in _primaries:
        _retain(device)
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


def _synchronize_all() -> None:
    for context in all_contexts():
        # A fault on the GPU is for the program's own calls to report, and another library
        # may have destroyed the context.
        with suppress(Error), context:
            driver.cuCtxSynchronize()


context_synchronizers.append(_synchronize_all)
