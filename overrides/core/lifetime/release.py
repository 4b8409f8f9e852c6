"""Releases retired resources: once, in order, and when the GPU is done with them.

A resource retires when its last reference goes. That can happen anywhere, so it is only
queued. The queue is processed at once where that is safe, and otherwise by the
*reaper*, a thread that exists only while releases are pending.
"""

from __future__ import annotations

import _thread
import atexit
import gc
import itertools
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cu import _header as header

from ..driver import bindings as driver
from ..driver.capture_mode import relaxed
from ..driver.errors import Error
from ..driver.loader import process
from .context_state import ContextState, all_contexts, lock
from .fences import StreamFence
from .known_ranges import forget_range
from .stream_state import StreamState

if TYPE_CHECKING:
    from .resource import Resource

anchors: dict[int, dict[Any, Any]] = {}
"""Keeps a `Resource`'s dependencies out of garbage cycles. Under its id are the
resources that it keeps, and under minus its id, the other contexts that it holds."""
waiting: deque[Resource] = deque()
"""The retired resources that the GPU may still be using."""

_SHORTEST_NAP, _LONGEST_NAP, _LONGEST_IDLE_NAP = 0.0002, 0.01, 0.05
_FIRST_NAP = 0.002
_PATIENCE_AT_EXIT = 10.0
_FATAL = {
    *("ASSERT", "CONTAINED", "CONTEXT_IS_DESTROYED", "DEINITIALIZED", "UNKNOWN"),
    *("ECC_UNCORRECTABLE", "NVLINK_UNCORRECTABLE", "HARDWARE_STACK_ERROR"),
    *("ILLEGAL_ADDRESS", "ILLEGAL_INSTRUCTION", "INVALID_ADDRESS_SPACE", "INVALID_PC"),
    *("LAUNCH_FAILED", "LAUNCH_TIMEOUT", "MISALIGNED_ADDRESS", "TENSOR_MEMORY_LEAK"),
}
"""These errors are sticky, and the user's own calls raise them, so a release does not
warn."""

_due: deque[Resource] = deque()
"""The retired resources that have not been looked at yet."""
_serials = itertools.count(1)
_reaper = threading.Lock()


class _Thread(threading.local):
    callbacks = 0
    """How many driver callbacks this thread is inside."""
    releasing: Resource | None = None
    is_draining = False


this_thread = _Thread()


class Exit:
    """The state of process exit. Once that has begun, nothing is released."""

    has_begun = False
    leaked: list[Resource] = []  # noqa: RUF012


def retire(resource: Resource, exit: type[Exit] = Exit) -> None:
    if exit.has_begun or process.was_forked:
        exit.leaked.append(resource)
        return
    forget_range(resource)
    if not (resource.release or resource.streams or resource.kept or resource.fences):
        context = resource.context
        if context is None:
            return
        del context.children[id(resource)]
        if context.children:
            return
        # Releasing the last child may release the context too, so queue it.
        context.children[id(resource)] = None
    # A resource that a release frees inherits its serial, so `settle` waits for both.
    cause = this_thread.releasing
    resource.serial = cause.serial if cause else next(_serials)
    if resource.streams and not (resource.release or resource.kept or cause):
        # Only host memory is held, such as the array of a copy. Polling its stream
        # costs more than the copy did, so leave that to the reaper, which polls many at
        # once.
        waiting.append(resource)
        return _start_reaper()
    _due.append(resource)
    return _process(None, False)


def drain() -> None:
    """Releases the newly retired resources that have nothing to wait for."""
    _process(None, True)


def poll() -> None:
    """Like `drain`, but also polls the resources that are already waiting."""
    _process(_poll_waiting, True)


def settle(context: ContextState | None = None, patience: float = float("inf")) -> bool:
    """Blocks until the resources retired so far are released. Returns whether there were any.

    It waits only for those of `context`, if given, and never on a fence that may not
    pass. `patience` is a timeout in seconds.
    """
    if not _may_call_driver() or this_thread.is_draining:
        return False
    limit, deadline = next(_serials), time.monotonic() + patience
    nap, had_waiters = _SHORTEST_NAP, bool(waiting or _due)
    poll()
    while time.monotonic() < deadline and _any_has_finite_wait(context, limit):
        time.sleep(nap)
        nap = min(nap * 2, _LONGEST_NAP)
        poll()
    return had_waiters


def reclaim(status: int) -> bool:
    """After an out-of-memory status, frees what it can. Returns whether a retry may help."""
    if status != header.CUDA_ERROR_OUT_OF_MEMORY:
        return False
    before = _resource_count()
    gc.collect()
    settle()
    trimmed = [
        attachment.trim()
        for context in all_contexts()
        for attachment in list(context.attachments.values())
        if hasattr(attachment, "trim")
    ]
    return any(trimmed) or _resource_count() < before


def _resource_count() -> int:
    return sum(len(context.children) for context in all_contexts())


def _any_has_finite_wait(context: ContextState | None, limit: int) -> bool:
    with lock:
        return any(
            _has_finite_wait(resource, context, limit) for resource in waiting.copy()
        )


def _has_finite_wait(
    resource: Resource, context: ContextState | None, limit: int
) -> bool:
    concerned = {
        None,
        resource.context,
        *(state.context for state in tuple(resource.streams)),
    }
    fences = resource.fences or ()
    return (
        resource.serial < limit
        and context in concerned
        and all(fence.is_finite for fence in fences)
    )


def _may_call_driver() -> bool:
    # A thread that Python did not start may be the driver's, in another library's callback.
    is_foreign = isinstance(threading.current_thread(), threading._DummyThread)
    return not (this_thread.callbacks or is_foreign or process.was_forked)


def _process(
    first: Callable[[], None] | None, block: bool, *, is_reaper: bool = False
) -> None:
    if this_thread.is_draining or Exit.has_begun or not (_due or waiting):
        return
    if (is_reaper or _may_call_driver()) and lock.acquire(block):
        this_thread.is_draining = True
        try:
            with relaxed():
                if first:
                    first()
                while _due:
                    _advance(_due.popleft(), None)
        except Error as error:
            _report(error)
        finally:
            this_thread.is_draining, this_thread.releasing = False, None
            lock.release()
    if (_due or waiting) and not process.was_forked:
        _start_reaper()


def _start_reaper() -> None:
    if _reaper.acquire(False):
        # Not `threading.Thread`, which takes locks that this thread may be holding.
        _thread.start_new_thread(_reap, ())


class _Round:
    """A round of polling. Its resources all retired before it, and so can share fences."""

    def __init__(self) -> None:
        self.busy: set[StreamState] = set()
        self.fences: dict[StreamState, StreamFence] = {}


def _poll_waiting() -> None:
    round_ = _Round()
    for _ in range(len(waiting)):
        _advance(waiting.popleft(), round_)


def _advance(resource: Resource, round_: _Round | None) -> None:
    """Releases `resource`, or leaves it waiting."""
    if not (
        resource.streams or resource.origin or resource.fences or resource.on_retire
    ):
        return _release(resource)
    round_ = round_ or _Round()
    try:
        if resource.fences is None:
            if resource.on_retire:
                resource.on_retire()
            resource.fences = _fences_of(resource, round_)
        resource.fences = [
            fence for fence in resource.fences if not fence.has_passed(round_.busy)
        ]
    except Error as error:
        _report(error)
        resource.fences = []
    except BaseException:
        waiting.append(resource)
        raise
    return waiting.append(resource) if resource.fences else _release(resource)


def _fences_of(resource: Resource, round_: _Round) -> list[Any]:
    used: set[Any] = resource.streams or {stream for stream, _ in resource.origin}
    states = [state for state in used if not state.is_done]
    if resource.release_on and len(states) == 1:
        with states[0].context:
            token = states[0].token
            if token and not states[0].is_blocked():
                resource.release = None
                resource.release_on(states[0])
                return []
    for state in states:
        if state not in round_.fences:
            round_.fences[state] = StreamFence(state)
    return [round_.fences[state] for state in states]


def _release(resource: Resource) -> None:
    this_thread.releasing = resource
    context, release = resource.context, resource.release
    resource.release = resource.release_on = None
    try:
        if release and context and driver.cuCtxGetCurrent()[1] != context.raw:
            with context:
                release()
        elif release:
            release()
    except Error as error:
        _report(error)
        # The release failed, so the driver may still call these callbacks.
        Exit.leaked += [kept for kept in resource.needs() if kept.calls_back]
    del release
    resource.payload = resource.kept = resource.context = None
    resource.forget_memory()
    resource.streams.clear()
    key = id(resource)
    anchors.pop(key, None)
    anchors.pop(-key, None)
    if context:
        del context.children[key]
        context.finish_if_unused()


def _report(error: Error) -> None:
    if error.code.name.removeprefix("ERROR_") not in _FATAL:
        with suppress(ResourceWarning):
            warnings.warn(f"a release failed: {error}", ResourceWarning, stacklevel=1)


def _reap() -> None:
    nap = _FIRST_NAP
    try:
        while (_due or waiting or nap < _LONGEST_NAP) and not Exit.has_begun:
            time.sleep(nap)
            _process(_poll_waiting, True, is_reaper=True)
            # When idle, avoid the lock: while it is held, other threads defer their
            # releases.
            is_active = bool(waiting) and _any_has_finite_wait(None, 1 << 63)
            nap = min(nap * 2, _LONGEST_NAP if is_active else _LONGEST_IDLE_NAP)
    finally:
        _reaper.release()
    # Something may have retired between the last check and the release of `_reaper`.
    _process(_poll_waiting, True, is_reaper=True)


@atexit.register
def _at_exit() -> None:
    """Unregisters callbacks and waits for pending releases. The rest is left to the OS."""
    if process.uses_cuda and not process.was_forked:
        for close in list(closers_of_callbacks.values()):
            close()
        settle(patience=_PATIENCE_AT_EXIT)
        if lock.acquire(timeout=_PATIENCE_AT_EXIT):
            Exit.has_begun = True
            lock.release()
    Exit.has_begun = True


closers_of_callbacks: dict[int, Callable[[], None]] = {}
"""For each registered callback, the function that unregisters it."""
