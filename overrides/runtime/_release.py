"""Releases what has retired: once, in order, and when the GPU is done with it.

A finalizer can run anywhere, so it only queues. The queue is worked off at once where
that is safe, and by a thread that exists only while something is left waiting.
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

from cu import _driver as driver
from cu._context import Context, all_contexts, lock
from cu._error import Error
from cu._explain import OUT_OF_MEMORY
from cu._fences import StreamFence
from cu._loader import process
from cu._queue import Queue, relaxed

if TYPE_CHECKING:
    from cu._life import Life

anchors: dict[int, dict[Any, Any]] = {}
"""What each `Life` keeps, by its id, and the contexts that it holds, by minus that."""
waiting: deque[Life] = deque()

_SHORTEST_NAP, _LONGEST_NAP, _LONGEST_IDLE_NAP = 0.0002, 0.01, 0.05
_FIRST_NAP = 0.002
_PATIENCE_AT_EXIT = 10.0
# After these the context is lost, and the call that met them first has reported it.
_FATAL = frozenset({4, 214, 220, 226, 700, 702, 709, 710, *range(714, 720), 721, 999})

_due: deque[Life] = deque()
_serials = itertools.count(1)
_reaper = threading.Lock()


class _Thread(threading.local):
    callbacks = 0
    """How many callbacks from the driver it is inside of."""
    releasing: Life | None = None
    is_draining = False


this_thread = _Thread()


class _Exit:
    has_begun = False
    leaked: list[Life] = []  # noqa: RUF012


def retire(life: Life, exit: type[_Exit] = _Exit) -> None:
    if exit.has_begun or process.was_forked:
        exit.leaked.append(life)
        return
    if not (life.release or life.queues or life.kept or life.fences):
        context = life.context
        if context is None:
            return
        del context.children[id(life)]
        if context.children:
            return
        # The last child takes the long way, on which the context itself may go.
        context.children[id(life)] = None
    # What a release sets free belongs to the same wave, which `settle` waits for.
    cause = this_thread.releasing
    life.serial = cause.serial if cause else next(_serials)
    if life.queues and not (life.release or life.kept or life.producers or cause):
        # Only host memory is held, such as the array of a copy. Asking about that
        # costs more than the copy, and so is left to a round that asks about many.
        waiting.append(life)
        return _start_reaper()
    _due.append(life)
    return _work(None, False)


def drain() -> None:
    """Releases all that has retired, and that waits for nothing."""
    _work(None, True)


def poll() -> None:
    """Also asks again about all that is waiting."""
    _work(_ask_again, True)


def settle(context: Context | None = None, patience: float = float("inf")) -> bool:
    """Blocks until what has retired so far is released. Tells if anything waited."""
    if not _may_call_driver() or this_thread.is_draining:
        return False
    limit, deadline = next(_serials), time.monotonic() + patience
    nap, had_waiters = _SHORTEST_NAP, bool(waiting or _due)
    poll()
    while time.monotonic() < deadline and _is_any_ending(context, limit):
        time.sleep(nap)
        nap = min(nap * 2, _LONGEST_NAP)
        poll()
    return had_waiters


def reclaim(status: int) -> bool:
    """After running out of memory, frees what it can. Tells if a retry may help."""
    if status != OUT_OF_MEMORY:
        return False
    before = _census()
    gc.collect()
    settle()
    trimmed = [
        attachment.trim()
        for context in all_contexts()
        for attachment in list(context.attachments.values())
        if hasattr(attachment, "trim")
    ]
    return any(trimmed) or _census() < before


def _census() -> int:
    return sum(len(context.children) for context in all_contexts())


def _is_any_ending(context: Context | None, limit: int) -> bool:
    with lock:
        return any(_will_end(life, context, limit) for life in waiting.copy())


def _will_end(life: Life, context: Context | None, limit: int) -> bool:
    concerned = {None, life.context, *(queue.context for queue in tuple(life.queues))}
    fences = life.fences or ()
    return (
        life.serial < limit
        and context in concerned
        and all(fence.is_finite for fence in fences)
    )


def _may_call_driver() -> bool:
    # A thread that Python did not start may be the driver's, in another's callback.
    is_foreign = isinstance(threading.current_thread(), threading._DummyThread)
    return not (this_thread.callbacks or is_foreign or process.was_forked)


def _work(
    first: Callable[[], None] | None, block: bool, *, is_reaper: bool = False
) -> None:
    if this_thread.is_draining or _Exit.has_begun or not (_due or waiting):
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
    """Asks about lives that had all retired before it began, and so can share fences."""

    def __init__(self) -> None:
        self.busy: set[Queue] = set()
        self.fences: dict[Queue, StreamFence] = {}


def _ask_again() -> None:
    round_ = _Round()
    for _ in range(len(waiting)):
        _advance(waiting.popleft(), round_)


def _advance(life: Life, round_: _Round | None) -> None:
    """Releases `life`, or leaves it waiting."""
    if not (life.queues or life.origin or life.fences or life.on_retire):
        return _release(life)
    round_ = round_ or _Round()
    try:
        if life.fences is None:
            if life.on_retire:
                life.on_retire()
            life.fences = _fences_of(life, round_)
        life.fences = [
            fence for fence in life.fences if not fence.has_passed(round_.busy)
        ]
    except Error as error:
        _report(error)
        life.fences = []
    except BaseException:
        waiting.append(life)
        raise
    return waiting.append(life) if life.fences else _release(life)


def _fences_of(life: Life, round_: _Round) -> list[Any]:
    used = life.queues or (life.origin,)
    queues = [queue for queue in used if queue and not queue.is_done]
    if life.release_on and len(queues) == 1:
        with queues[0].context:
            pin = queues[0].pin()
            if pin and not queues[0].is_blocked():
                life.release = None
                life.release_on(queues[0])
                return []
    for queue in queues:
        if queue not in round_.fences:
            round_.fences[queue] = StreamFence(queue)
    return [round_.fences[queue] for queue in queues]


def _release(life: Life) -> None:
    this_thread.releasing = life
    context, release = life.context, life.release
    life.release = life.release_on = None
    try:
        if release and context and driver.cuCtxGetCurrent()[1] != context.raw:
            with context:
                release()
        elif release:
            release()
    except Error as error:
        _report(error)
        # The driver may yet call what it would not let go of.
        _Exit.leaked += [kept for kept in life.needs() if kept.calls_back]
    del release
    life.payload = life.kept = life.context = None
    life.queues.clear()
    key = id(life)
    anchors.pop(key, None)
    anchors.pop(-key, None)
    if context:
        del context.children[key]
        context.finish_if_unused()


def _report(error: Error) -> None:
    if error.code not in _FATAL:
        with suppress(ResourceWarning):
            warnings.warn(f"a release failed: {error}", ResourceWarning, stacklevel=1)


def _reap() -> None:
    nap = _FIRST_NAP
    try:
        while (_due or waiting or nap < _LONGEST_NAP) and not _Exit.has_begun:
            time.sleep(nap)
            _work(_ask_again, True, is_reaper=True)
            # With nothing to do it leaves the lock alone, or others' releases are put off.
            is_active = bool(waiting) and _is_any_ending(None, 1 << 63)
            nap = min(nap * 2, _LONGEST_NAP if is_active else _LONGEST_IDLE_NAP)
    finally:
        _reaper.release()
    # Something may have retired between the last look and the release of the lock.
    _work(_ask_again, True, is_reaper=True)


@atexit.register
def _leave() -> None:
    """Ends all callbacks. Everything else is left to the end of the process."""
    if process.uses_cuda and not process.was_forked:
        for close in list(closers_of_callbacks.values()):
            close()
        settle(patience=_PATIENCE_AT_EXIT)
        if lock.acquire(timeout=_PATIENCE_AT_EXIT):
            _Exit.has_begun = True
            lock.release()
    _Exit.has_begun = True


closers_of_callbacks: dict[int, Callable[[], None]] = {}
"""For each registered callback, what unregisters it."""
