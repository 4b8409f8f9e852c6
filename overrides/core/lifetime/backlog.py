"""Waits for the resources that `release` has queued, and keeps their number bounded."""

from __future__ import annotations

import gc
from time import perf_counter, sleep

from cu import _header as header

from ..driver.errors import Error
from ..driver.faults import dismiss
from ..driver.waits import await_stalls, pause, stalls
from .context_state import ContextState, all_contexts, lock
from .release import (
    BOUND,
    Releases,
    contexts_with_parked,
    count_charges,
    may_wait,
    parked,
    poll,
    release_parked,
    serials,
    waiting,
    waiting_for,
)

_IN_FLIGHT = 2
"""So many may wait however large they are, so that the GPU always has work queued."""


def settle(context: ContextState | None = None) -> None:
    """Blocks until the resources retired so far are released.

    It waits only for those of `context`, if given, and never on a fence that may not pass.
    """
    if not may_wait():
        return
    poll()
    limit = next(serials)
    while True:
        _wait_while_more_than(0, context, limit)
        if not _empty_parked(context, limit):
            return


def make_room() -> None:
    """Called as something is allocated. Past the bound, it waits for earlier releases.

    So threads cannot make resources faster than they are released.
    """
    if stalls and may_wait():
        await_stalls()
    if Releases.charged <= BOUND or not may_wait():
        return
    poll()
    # Work that may wait for a later call must not hold up that call.
    if count_charges() > BOUND // 2 and not _may_be_blocked():
        if sum(list(parked.values())) > BOUND // 4:
            _empty_parked(None, next(serials), is_asked=False)
        _wait_while_more_than(_IN_FLIGHT, None, next(serials), BOUND // 2)


def run_destructors(context: ContextState) -> None:
    """Settles if a dropped resource has destructors, which may free memory of any size."""
    poll()
    if not any(each.has_destructors for each in [*waiting, *parked]):
        return
    with lock:
        streams = (s for each in all_contexts() for s in each.known_streams())
        is_capturing = any(stream.token and stream.is_blocked() for stream in streams)
    if not (is_capturing or _may_be_blocked()):
        settle(context)


def reclaim(status: int) -> bool:
    """After an out-of-memory status, frees what it can. Returns whether a retry may help."""
    if status != header.CUDA_ERROR_OUT_OF_MEMORY:
        return False
    before = _resource_count()
    gc.collect()
    settle()
    trimmed = [context.trim() for context in all_contexts()]
    return any(trimmed) or _resource_count() < before


def _may_be_blocked() -> bool:
    with lock:
        return any(context.may_be_blocked() for context in all_contexts())


def _resource_count() -> int:
    return sum(len(context.children) for context in all_contexts())


def _wait_while_more_than(
    count: int, context: ContextState | None, limit: int, nbytes: int = -1
) -> None:
    start = perf_counter()
    while len(left := waiting_for(context, limit)) > count:
        if sum(waiting.get(each, 0) for each in left) <= nbytes:
            return
        del left
        # Other threads need the lock that polling takes.
        sleep(0)
        pause(start)
        poll()


def _empty_parked(
    only: ContextState | None, before: int, is_asked: bool = True
) -> bool:
    """Waits for each context that has parked resources. Returns whether there was any."""
    contexts = [each for each in contexts_with_parked(before) if only in (None, each)]
    for context in contexts:
        await_stalls()
        limit = next(serials)
        try:
            context.while_kept(context.wait_for_all)
        except Error as error:
            dismiss(error)
        release_parked(context, limit, is_asked)
    return bool(contexts)
