"""Keeps what captured work needs for as long as the graph that it becomes."""

from __future__ import annotations

from functools import partial

from cu._context import lock
from cu._explain import call
from cu._fences import UserObjectFence
from cu._life import Life
from cu._queue import Capture, Queue
from cu._release import retire

_MOVE = 1

holders: dict[int, Life] = {}
"""By the id of each capture: what keeps the resources of its work."""


def holder_of(capture: Capture, queue: Queue) -> Life:
    if not capture.graph:
        return Life()
    if capture.id not in holders:
        with lock:
            if capture.id not in holders:
                _hold_for_another_library(capture, queue)
    return holders[capture.id]


def _hold_for_another_library(capture: Capture, queue: Queue) -> None:
    """The graph will never be ours, so the driver is asked to tell when it is gone."""
    holder = holders[capture.id] = Life(queue.context, partial(holders.pop, capture.id))
    fence = UserObjectFence()
    call("cuGraphRetainUserObject", capture.graph, fence.user_object, 1, _MOVE)
    holder.fences = [fence]
    retire(holder)
