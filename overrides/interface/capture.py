"""Stream capture: the graph keeps what the captured work needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import addressof, c_uint64
from functools import partial

import cu
from cu._api import stream as generated
from cu._core.abi.unowned import Unowned
from cu._core.driver import direct
from cu._core.lifetime.context_state import lock, required_context
from cu._core.lifetime.other_copies import host_of
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import StreamState
from cu._core.order.captures import Capture, captures
from genlib.override import replaces


def _state(stream: cu.Stream, function: str) -> StreamState:
    resource = cu.Stream._check(stream, "stream")._resource
    return resource.stream or required_context(function).streams.find(stream._value)


def _begin(
    stream: cu.Stream, function: str, graph: cu.Graph | None, begin: Callable[[], None]
) -> None:
    state = _state(stream, function)
    # No release may touch the stream between its check for a capture and its call.
    with lock:
        # Once it captures, neither it nor perhaps the legacy stream can record an event.
        for each in (state, state.context.legacy):
            each.close_if_used()
            each.may_capture = True
        try:
            begin()
            _note_begun(stream, state, graph)
        except (cu.Error, TypeError, ValueError):
            raise
        except BaseException:
            # Ctrl-C may have come after it began, and dropping the stream must end it.
            if (info := state.capture_info()) and info.id not in captures:
                _note_begun(stream, state, graph)
            raise


def _note_begun(stream: cu.Stream, state: StreamState, graph: cu.Graph | None) -> None:
    if info := state.capture_info():
        resource = graph._resource if graph else Resource(state.context)
        captures[info.id] = Capture(
            info, state.context, resource, is_ours=True, is_into_graph=bool(graph)
        )
        state.begun_capture = info.id
        state.may_capture = state.context.legacy.may_capture = True
        if stream._releaser:
            stream._resource.on_retire = partial(_abandon, state, info.id)


def _lost(capture: Capture) -> None:
    """The driver destroys the graph of a capture that failed, even one given to it."""
    with lock:
        cu.Graph._disown(capture.graph, capture.resource)
        capture.resource.graph_handles.close()


def _abandon(state: StreamState, number: int) -> None:
    """Ends the capture of a stream that has no handle left to end it through."""
    if number in captures:
        # Nothing takes a new graph over, so this destroys it.
        new = Unowned(cu.Graph, "cuGraphDestroy")
        cell = c_uint64() if captures[number].is_into_graph else new.cell
        status = direct.cuStreamEndCapture(state.value, addressof(cell))
        if status != cu.Result.ERROR_STREAM_CAPTURE_WRONG_THREAD:
            capture = captures.pop(number)
            if status or not capture.is_into_graph:
                _lost(capture)
            else:
                capture.hand_over()


@replaces("cuStreamGetCaptureInfo")
def stream_get_capture_info(stream: cu.Stream) -> cu.StreamGetCaptureInfoResult:
    """The state of the capture. Its graph and nodes are closed if the capture fails."""
    info = generated.stream_get_capture_info(stream)
    capture = captures.get(info.id)
    if capture is None or info.graph is None:
        return info
    return info._replace(
        graph=cu.Graph._lend(info.graph._value, capture.resource),
        dependencies=[
            cu.GraphNode._lend(n._value, capture.resource) for n in info.dependencies
        ],
    )


@replaces("cuStreamBeginCapture")
def stream_begin_capture(
    stream: cu.Stream, mode: cu.StreamCaptureMode = cu.StreamCaptureMode.THREAD_LOCAL
) -> None:
    """Records later work on `stream` into a new graph, in place of running it."""
    begin = partial(generated.stream_begin_capture, stream, mode)
    _begin(stream, "cuStreamBeginCapture", None, begin)


@replaces("cuStreamBeginCaptureToGraph")
def stream_begin_capture_to_graph(
    stream: cu.Stream,
    graph: cu.Graph,
    dependencies: Sequence[cu.GraphNode] = (),
    dependency_data: Sequence[cu.GraphEdgeData] | None = None,
    mode: cu.StreamCaptureMode = cu.StreamCaptureMode.THREAD_LOCAL,
) -> None:
    """Records later work on `stream` into `graph`, after `dependencies`."""
    begin = partial(
        generated.stream_begin_capture_to_graph,
        *(stream, graph, dependencies, mode),
        dependency_data=dependency_data,
    )
    _begin(stream, "cuStreamBeginCaptureToGraph", graph, begin)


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
    begin = partial(
        generated.stream_begin_recapture_to_graph, stream, mode, graph, callback
    )
    _begin(stream, "cuStreamBeginRecaptureToGraph", graph, begin)


@replaces("cuStreamEndCapture")
def stream_end_capture(stream: cu.Stream) -> cu.Graph:
    """Ends the capture, and returns its graph: borrowed, if it was there before."""
    state = _state(stream, "cuStreamEndCapture")
    info = state.capture_info()
    capture = captures.get(info.id) if info else None
    if info and (host := host_of(info.id)) and host is not capture and host.is_ours:
        raise ValueError("another copy of cu began this capture, and must end it")
    # If Ctrl-C keeps a new graph from getting its handle, this destroys it.
    new = Unowned(cu.Graph, "cuGraphDestroy")
    cell = c_uint64() if capture and capture.is_into_graph else new.cell
    try:
        with lock:
            direct.checked(direct.cuStreamEndCapture, stream._value, addressof(cell))
    except BaseException:
        # After some errors the capture goes on, to be ended elsewhere.
        if capture and capture.is_ours and state.capture_info() is None:
            del captures[capture.id]
            if cell and capture.is_into_graph:
                capture.hand_over()
            else:
                _lost(capture)
        raise
    if capture and capture.is_ours:
        del captures[capture.id]
        if capture.is_into_graph:
            capture.hand_over()
            return cu.Graph._lend(cell.value, capture.resource)
    new.needs = [*capture.resource.needs(), *capture.needs] if capture else []
    with state.context:
        graph = new.own()
    if capture:
        # No captured call names this memory, so a batch's updates must not forget it.
        graph._resource.keep("beside the calls", capture.resource.reached())
        graph._resource.absorb_graph(capture.resource)
    return graph
