"""Stream capture: the graph keeps what the captured work needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import cu
from cu import _driver as driver
from cu._api import stream as generated
from cu._captures import holders
from cu._context import lock, required_context
from cu._life import Life
from cu._parts import close_parts, move_parts
from cu._queue import Capture, Queue, queue_of
from genlib.override import replaces


def _queue(stream: cu.Stream, function: str) -> Queue:
    life = cu.Stream._check(stream, "stream")._life
    return life.queue or queue_of(required_context(function), stream._value)


@contextmanager
def _beginning(
    stream: cu.Stream, function: str, graph: cu.Graph | None
) -> Iterator[None]:
    queue = _queue(stream, function)
    # No release may touch the stream between its check for a capture and its call.
    with lock:
        if not queue.is_blocked():
            queue.mark()
        queue.plain = False
        yield
        if capture := queue.capture():
            queue.last_begun = capture.id
            holder = holders[capture.id] = graph._life if graph else Life(queue.context)
            vars(holder).update(was_there=graph is not None, graph=capture.graph)
            if stream._releaser:
                stream._life.on_retire = partial(_abandon, queue, capture)


def _lost(holder: Life) -> None:
    """The driver destroys the graph of a capture that failed, even one given to it."""
    with lock:
        cu.Graph._disown(vars(holder)["graph"], holder)
        close_parts(holder)


def _abandon(queue: Queue, capture: Capture) -> None:
    """Ends the capture of a stream that nobody can end it through any more."""
    if capture.id in holders:
        status, graph = driver.cuStreamEndCapture(queue.raw)
        if status != cu.Result.ERROR_STREAM_CAPTURE_WRONG_THREAD:
            holder = holders.pop(capture.id)
            if status or not vars(holder)["was_there"]:
                _lost(holder)
                if not status:
                    driver.cuGraphDestroy(graph)


@replaces("cuStreamGetCaptureInfo")
def stream_get_capture_info(stream: cu.Stream) -> cu.StreamGetCaptureInfoResult:
    """The state of the capture. Its graph and nodes are closed if the capture fails."""
    info = generated.stream_get_capture_info(stream)
    holder = holders.get(info.id)
    if holder is None or info.graph is None:
        return info
    return info._replace(
        graph=cu.Graph._lend(info.graph._value, holder),
        dependencies=[cu.GraphNode._lend(n._value, holder) for n in info.dependencies],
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
    queue = _queue(stream, "cuStreamEndCapture")
    capture = queue.capture()
    # One with a fence belongs to another library's capture, and leaves by itself.
    holder = holders.get(capture.id) if capture else None
    is_ours = holder is not None and holder.fences is None
    try:
        value = generated.stream_end_capture(stream)._value
    except cu.Error:
        # After some errors the capture goes on, to be ended elsewhere.
        if capture and is_ours and queue.capture() is None:
            _lost(holders.pop(capture.id))
        raise
    if capture and is_ours:
        del holders[capture.id]
    if holder and vars(holder).get("was_there"):
        return cu.Graph._lend(value, holder)
    with queue.context:
        graph = cu.Graph._own(
            value, "cuGraphDestroy", keep=holder.needs() if holder else ()
        )
    if holder:
        move_parts(holder, graph._life)
    return graph
