"""Stream capture: the graph keeps what the captured work needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import cu
from cu._api import stream as generated
from cu._core.driver import bindings as driver
from cu._core.lifetime.capture_owners import CaptureOwner, capture_owners
from cu._core.lifetime.context_state import lock, required_context
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import Capture, StreamState, stream_state
from genlib.override import replaces


def _state(stream: cu.Stream, function: str) -> StreamState:
    resource = cu.Stream._check(stream, "stream")._resource
    return resource.stream or stream_state(required_context(function), stream._value)


@contextmanager
def _beginning(
    stream: cu.Stream, function: str, graph: cu.Graph | None
) -> Iterator[None]:
    state = _state(stream, function)
    # No release may touch the stream between its check for a capture and its call.
    with lock:
        if not state.is_blocked():
            state.mark()
        state.plain = False
        yield
        if capture := state.capture():
            state.last_begun = capture.id
            resource = graph._resource if graph else Resource(state.context)
            capture_owners[capture.id] = CaptureOwner(
                resource, capture.graph, is_ours=True, is_into_graph=graph is not None
            )
            if stream._releaser:
                stream._resource.on_retire = partial(_abandon, state, capture)


def _lost(owner: CaptureOwner) -> None:
    """The driver destroys the graph of a capture that failed, even one given to it."""
    with lock:
        cu.Graph._disown(owner.graph, owner.resource)
        owner.resource.graph_handles.close()


def _abandon(state: StreamState, capture: Capture) -> None:
    """Ends the capture of a stream that nobody can end it through any more."""
    if capture.id in capture_owners:
        status, graph = driver.cuStreamEndCapture(state.raw)
        if status != cu.Result.ERROR_STREAM_CAPTURE_WRONG_THREAD:
            owner = capture_owners.pop(capture.id)
            if status or not owner.is_into_graph:
                _lost(owner)
                if not status:
                    driver.cuGraphDestroy(graph)


@replaces("cuStreamGetCaptureInfo")
def stream_get_capture_info(stream: cu.Stream) -> cu.StreamGetCaptureInfoResult:
    """The state of the capture. Its graph and nodes are closed if the capture fails."""
    info = generated.stream_get_capture_info(stream)
    owner = capture_owners.get(info.id)
    if owner is None or info.graph is None:
        return info
    return info._replace(
        graph=cu.Graph._lend(info.graph._value, owner.resource),
        dependencies=[
            cu.GraphNode._lend(n._value, owner.resource) for n in info.dependencies
        ],
    )


@replaces("cuStreamBeginCapture")
def stream_begin_capture(
    stream: cu.Stream, mode: cu.StreamCaptureMode = cu.StreamCaptureMode.THREAD_LOCAL
) -> None:
    """Records later work on `stream` into a new graph, in place of running it."""
    with _beginning(stream, "cuStreamBeginCapture", None):
        generated.stream_begin_capture(stream, mode)


@replaces("cuStreamBeginCaptureToGraph")
def stream_begin_capture_to_graph(
    stream: cu.Stream,
    graph: cu.Graph,
    dependencies: Sequence[cu.GraphNode] = (),
    dependency_data: Sequence[cu.GraphEdgeData] | None = None,
    mode: cu.StreamCaptureMode = cu.StreamCaptureMode.THREAD_LOCAL,
) -> None:
    """Records later work on `stream` into `graph`, after `dependencies`."""
    with _beginning(stream, "cuStreamBeginCaptureToGraph", graph):
        generated.stream_begin_capture_to_graph(
            stream, graph, dependencies, mode, dependency_data=dependency_data
        )


@replaces("cuStreamBeginRecaptureToGraph")
def stream_begin_recapture_to_graph(
    stream: cu.Stream,
    mode: cu.StreamCaptureMode,
    graph: cu.Graph,
    callback: (
        Callable[
            [
                cu.GraphNode,
                cu.GraphNodeParams,
                cu.GraphNodeParams,
                cu.GraphRecaptureStatus,
            ],
            cu.Result | None,
        ]
        | None
    ) = None,
) -> None:
    """Records `graph` anew. `callback` hears of each node whose parameters differ."""
    with _beginning(stream, "cuStreamBeginRecaptureToGraph", graph):
        generated.stream_begin_recapture_to_graph(stream, mode, graph, callback)


@replaces("cuStreamEndCapture")
def stream_end_capture(stream: cu.Stream) -> cu.Graph:
    """Ends the capture, and returns its graph: borrowed, if it was there before."""
    state = _state(stream, "cuStreamEndCapture")
    capture = state.capture()
    owner = capture_owners.get(capture.id) if capture else None
    is_ours = owner is not None and owner.is_ours
    try:
        value = generated.stream_end_capture(stream)._value
    except cu.Error:
        # After some errors the capture goes on, to be ended elsewhere.
        if capture and is_ours and state.capture() is None:
            _lost(capture_owners.pop(capture.id))
        raise
    if capture and is_ours:
        del capture_owners[capture.id]
    if owner and owner.is_into_graph:
        return cu.Graph._lend(value, owner.resource)
    with state.context:
        graph = cu.Graph._own(
            value, "cuGraphDestroy", keep=owner.resource.needs() if owner else ()
        )
    if owner:
        graph._resource.absorb_graph(owner.resource)
    return graph
