"""Releases retired resources: once, in order, and when the GPU is done with them.

A resource retires when its last reference goes. That can happen anywhere, so it is only
queued. The queue is processed at once where that is safe, and otherwise by the
*reaper*, a thread that exists only while releases are pending. None of this waits for the
GPU: a resource whose release would is *parked* until the context is idle.

Ctrl-C may end any step. So a resource leaves a queue only after its step, and every step,
`Resource.release` too, is safe to repeat.
"""

from __future__ import annotations

import _thread
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ..driver import bindings as driver
from ..driver.capture_mode import call_relaxed, relaxed
from ..driver.errors import Error
from ..driver.faults import dismiss
from ..driver.waits import MAIN_THREAD, on_another_thread, stalls
from .context_state import ContextState, all_contexts, lock, stall
from .fences import Fence, StreamFence
from .finalizers import dropped, held_back, on_leftovers, report, retire_leftovers
from .known_ranges import forget_range
from .stream_state import StreamState

if TYPE_CHECKING:
    from .resource import Resource

BOUND = 256 << 20
"""The bytes that may wait for release before an allocation waits for them."""
SMALLEST_CHARGE = 64 << 10
"""What a resource counts as at the least, which bounds their number too."""

anchors: dict[int, dict[Any, Any]] = {}
"""Keeps a `Resource`'s dependencies out of garbage cycles. Under its id are the
resources that it keeps, and under minus its id, the other contexts that it holds."""
waiting: dict[Resource, int] = {}
"""The retired resources that the GPU may still be using, with their charge in bytes."""
parked: dict[Resource, int] = {}
"""The same for those that wait only for their context to be idle."""
serials = itertools.count(1)

_FIRST_NAP, _LONGEST_NAP = 0.002, 0.016
_NO_WAIT, _WAIT = (False,), (True,)

_due: deque[Resource] = deque()
"""Those to look at now."""
_unasked: deque[Resource] = deque()
"""Those to look at in the next round of polling."""
_behind: dict[Fence, list[Resource]] = {}
"""The other waiting ones, by a fence that has not passed."""
_leaked: list[Resource] = []
_reaper = threading.Lock()


class _Thread(threading.local):
    callbacks = 0
    """How many driver callbacks this thread is inside."""
    releasing: Resource | None = None
    is_draining = False


this_thread = _Thread()


class Releases:
    charged = 0
    """The bytes in `waiting` and `parked`. Threads can upset it, so the reaper recounts."""
    have_ended = False
    """Whether the process is exiting or was forked, so that nothing is released."""


def retire(resource: Resource) -> None:
    if resource.known_range:
        forget_range(resource)
    is_plain = not (resource.release or resource.release_waits or resource.kept)
    if is_plain and not (resource.streams or resource.fences):
        context = resource.context
        if context is None:
            return
        context.children.pop(id(resource), None)
        if context.children:
            return
        # Releasing the last child may release the context too, so queue it.
        context.children[id(resource)] = None
    # A resource that a release frees inherits its serial, so `settle` waits for both.
    cause = this_thread.releasing
    resource.serial = cause.serial if cause else next(serials)
    # What the program's own graphs hold is no backlog, nor what only its waits release.
    is_backlog = not (resource.fences or resource.has_destructors)
    charge = max(resource.nbytes, SMALLEST_CHARGE) if is_backlog else 0
    Releases.charged += charge
    if resource.release_waits and resource.context and not _may_have_work(resource):
        parked[resource] = charge
        return _start_reaper()
    waiting[resource] = charge
    if is_plain and resource.streams and not cause:
        # Only a Python object is held, such as the array of a copy. Polling its stream
        # costs more than the copy did, so leave that to the reaper, which polls many at
        # once.
        _unasked.append(resource)
        return _start_reaper()
    _due.append(resource)
    return attempt(None)


def _may_have_work(resource: Resource) -> bool:
    return bool(
        resource.streams or resource.origin or resource.fences or resource.on_retire
    )


def attempt(step: Callable[[], None] | None) -> None:
    """From a drop: takes `step` and the due releases, if that is safe here and now."""
    # A thread that Python did not start may be the driver's, in another library's callback.
    is_pythons = _thread.get_ident() == MAIN_THREAD or not isinstance(
        threading.current_thread(), threading._DummyThread
    )
    if is_pythons and not stalls:
        _process(step, _NO_WAIT)
    else:
        _start_reaper()


def drain() -> None:
    """Releases the newly retired resources that have nothing to wait for."""
    if dropped:
        retire_leftovers()
    if _due:
        _unless_stalled(None)


def poll() -> None:
    """Like `drain`, but also polls the resources that are already waiting."""
    if dropped or held_back:
        retire_leftovers()
    if waiting:
        _unless_stalled(_poll_waiting)


def _unless_stalled(step: Callable[[], None] | None) -> None:
    if stalls:
        _start_reaper()
    else:
        _process(step, _WAIT)


def may_wait() -> bool:
    """Whether this thread may block until releases are done."""
    return not (this_thread.callbacks or this_thread.is_draining or Releases.have_ended)


def waiting_for(context: ContextState | None, limit: int) -> list[Resource]:
    """Those that retired before `limit`, concern `context`, and are sure to be released."""
    return [
        resource
        for resource in list(waiting)
        if resource.serial < limit
        and all(fence.is_finite for fence in tuple(resource.fences or ()))
        and (context is None or context in resource.contexts())
    ]


def release_parked(context: ContextState, limit: int, is_asked: bool = True) -> None:
    """For a context that has been idle since `limit` was taken from `serials`.

    `is_asked` says that the program itself is waiting, and so is in no capture.
    """
    _unpark(
        lambda each: each.serial < limit
        and each.context in (context, None)
        and (is_asked or not each.has_destructors)
    )


def release_if_idle(resource_id: int) -> None:
    """Releases one parked resource, unless that is known to wait for the GPU."""
    if may_wait():
        _unpark(lambda each: id(each) == resource_id, only_if_idle=True)


def release_now(resource: Resource) -> None:
    """Destroys the driver's object, whose work must be done, before this returns.

    Closing its handle is not enough for that, since the reaper may take over the release.
    """
    assert resource.context and resource.release
    with lock, relaxed(), resource.context:
        resource.release()


def _unpark(is_chosen: Callable[[Resource], bool], only_if_idle: bool = False) -> None:
    """Any stream may be busy by now, and Ctrl-C could not end the driver's wait for it.
    So the main thread leaves the driver's frees to another."""

    def is_for_this_thread(resource: Resource) -> bool:
        is_local = resource.is_thread_bound or not resource.release
        return is_local and is_chosen(resource)

    def release(select: Callable[[Resource], bool]) -> None:
        _process(partial(_release_parked, select, only_if_idle), _WAIT)

    # Another thread could not get the lock.
    if lock._is_owned() or not may_wait():  # type: ignore[attr-defined]
        return release(is_chosen)
    release(is_for_this_thread)
    if any(map(is_chosen, list(parked))):
        on_another_thread(partial(release, is_chosen))


def contexts_with_parked(limit: int) -> set[ContextState]:
    older = (resource for resource in list(parked) if resource.serial < limit)
    return {context for resource in older for context in _awaited_by(resource)}


def _awaited_by(resource: Resource) -> list[ContextState]:
    """The contexts whose work its release waits for. A library is loaded in all."""
    return [context] if (context := resource.context) else all_contexts()


def _release_parked(is_chosen: Callable[[Resource], bool], only_if_idle: bool) -> None:
    # Those that one release sets free may be parked in turn.
    while ready := list(filter(is_chosen, list(parked))):
        for resource in ready:
            if only_if_idle and not all(c.seems_idle() for c in _awaited_by(resource)):
                return
            _release(resource)
        _advance_due()


def _process(first: Callable[[], None] | None, wait: tuple[bool]) -> None:
    thread = this_thread
    if thread.is_draining or Releases.have_ended:
        return
    # No interrupt can come between taking the lock in this way and the `try`.
    (has_lock,) = _NO_WAIT if thread.callbacks else map(lock.acquire, wait)
    try:
        if has_lock and not Releases.have_ended:
            thread.is_draining = True
            call_relaxed(_advance_due, first)
    finally:
        if has_lock:
            thread.is_draining, thread.releasing = False, None
            lock.release()
        if waiting or parked:
            _start_reaper()


class _Round:
    """A round of polling. Its resources all retired before it, and so can share fences."""

    def __init__(self) -> None:
        self.busy: set[StreamState] = set()
        self.fences: dict[StreamState, StreamFence] = {}


def _advance_due(first: Callable[[], None] | None = None) -> None:
    if first:
        first()
    while _due:
        _advance(_due[0], None)
        _due.popleft()


def _poll_waiting() -> None:
    round_, count = _Round(), len(_unasked)
    for fence in list(_behind):
        if _has_passed(fence, round_):
            for resource in _behind[fence]:
                _advance(resource, round_)
            del _behind[fence]
    for _ in range(count):
        _advance(_unasked[0], round_)
        _unasked.popleft()


def _advance(resource: Resource, round_: _Round | None) -> None:
    """Releases or parks `resource`, or leaves it waiting."""
    if resource.fences is None:
        try:
            if resource.on_retire:
                resource.on_retire()
            if resource.streams or resource.origin:
                resource.fences = _fences_of(resource, round_ := round_ or _Round())
        except Error as error:
            dismiss(error)
    for fence in resource.fences or ():
        if not _has_passed(fence, round_ := round_ or _Round()):
            return _behind.setdefault(fence, []).append(resource)
    if not resource.release_waits or resource.release_on or not _awaited_by(resource):
        return _release(resource)
    if resource in waiting:
        parked[resource] = waiting[resource]
        del waiting[resource]
    return None


def _has_passed(fence: Fence, round_: _Round) -> bool:
    try:
        return fence.has_passed(round_.busy)
    except Error as error:
        dismiss(error)
        return True


def _fences_of(resource: Resource, round_: _Round) -> list[Any]:
    states = resource.busy_streams()
    if resource.release_on and len(states) == 1:
        with states[0].context:
            token = states[0].token
            if token and not states[0].is_blocked():
                release_on = resource.release_on
                resource.release = resource.release_on = None
                resource.release_waits = False
                release_on(states[0])
                return []
    for state in states:
        if state not in round_.fences:
            round_.fences[state] = StreamFence(state)
    return [round_.fences[state] for state in states]


def _release(resource: Resource) -> None:
    this_thread.releasing = resource
    context, key = resource.context, id(resource)
    try:
        if resource.release and context and driver.cuCtxGetCurrent()[1] != context.raw:
            with context:
                _call_release(resource)
        else:
            _call_release(resource)
    except Error as error:
        dismiss(error)
        # The release failed, so the driver may still call these callbacks.
        _leaked.extend(kept for kept in resource.needs() if kept.calls_back)
    except Exception as error:
        report(error)
    resource.forget_everything()
    anchors.pop(key, None)
    anchors.pop(-key, None)
    if context:
        context.children.pop(key, None)
        try:
            context.finish_if_unused()
        except Error as error:
            dismiss(error)
    resource.context = None
    Releases.charged -= max(waiting.pop(resource, 0), parked.pop(resource, 0))


def _call_release(resource: Resource) -> None:
    if resource.release and resource in parked:
        stall(resource.release)
    elif resource.release:
        resource.release()


def count_charges() -> int:
    Releases.charged = sum([*waiting.values()]) + sum([*parked.values()])
    return Releases.charged


def _start_reaper() -> None:
    (is_free,) = map(_reaper.acquire, _NO_WAIT)
    if is_free:
        try:
            # Not `threading.Thread`, which takes locks that this thread may be holding.
            _thread.start_new_thread(_reap, ())
        except RuntimeError:
            # Python starts no thread once it is exiting.
            _reaper.release()


def _reap() -> None:
    nap, has_work = _FIRST_NAP, True
    try:
        while (has_work or nap < _LONGEST_NAP) and not Releases.have_ended:
            time.sleep(nap)
            nap = min(nap * 2, _LONGEST_NAP)
            poll()
            count_charges()
            for context in _overdue_contexts():
                _release_overdue(context)
            has_work = bool(waiting or _overdue_contexts())
    finally:
        _reaper.release()
    # Something may have retired between the last check and the release of `_reaper`.
    if (waiting or dropped or _overdue_contexts()) and not Releases.have_ended:
        _start_reaper()


def _overdue_contexts() -> list[ContextState]:
    """Those whose parked resources should go as soon as the context seems idle."""
    is_full = sum([*parked.values()]) > BOUND
    backlog = [each for each in list(parked) if not each.has_destructors]
    return [
        context
        for context in all_contexts()
        if (is_full or not (context.openings or context.is_pinned))
        and any(each.context in (context, None) for each in backlog)
    ]


def _release_overdue(context: ContextState) -> None:
    with lock, relaxed():
        if Releases.have_ended or context not in all_contexts():
            return
        if context.seems_idle():
            limit = next(serials)
            try:
                context.wait_for_unseen()
            except Error as error:
                dismiss(error)
            release_parked(context, limit, is_asked=False)


on_leftovers.append(_start_reaper)
