"""Keeps what captured work needs for as long as the graph that it becomes."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from cu import _header as header

from ..driver.explain import call
from .context_state import lock
from .fences import UserObjectFence
from .release import retire
from .resource import Resource
from .stream_state import Capture, StreamState


class CaptureOwner(NamedTuple):
    """What keeps the resources of a capture's work."""

    resource: Resource
    graph: int
    is_ours: bool
    """Whether this package began the capture, and so will see it end."""
    is_into_graph: bool = False
    """Whether the caller gave the graph, which `resource` then stands for."""


capture_owners: dict[int, CaptureOwner] = {}
"""By the id of each capture."""


def resource_of_capture(capture: Capture, state: StreamState) -> Resource:
    if not capture.graph:
        return Resource()
    if capture.id not in capture_owners:
        with lock:
            if capture.id not in capture_owners:
                _hold_for_another_library(capture, state)
    return capture_owners[capture.id].resource


def _hold_for_another_library(capture: Capture, state: StreamState) -> None:
    """The graph will never be ours, so the driver is asked to tell when it is gone."""
    holder = Resource(state.context, partial(capture_owners.pop, capture.id))
    capture_owners[capture.id] = CaptureOwner(holder, capture.graph, is_ours=False)
    fence = UserObjectFence()
    call(
        "cuGraphRetainUserObject",
        capture.graph,
        fence.user_object,
        1,
        header.CU_GRAPH_USER_OBJECT_MOVE,
    )
    holder.fences = [fence]
    retire(holder)
