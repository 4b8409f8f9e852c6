"""Stream capture: the graph keeps what the captured work needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import cu
from cu._api import stream as generated
from cu._captures import holders
from cu._context import lock, required_context
from cu._life import Life
from cu._queue import Queue, queue_of
from genlib.override import replaces

_into_existing: set[int] = set()
"""The ids of the captures whose graph was there before them."""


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
            holders[capture.id] = graph._life if graph else Life()
            if graph:
                _into_existing.add(capture.id)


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
    capture = _queue(stream, "cuStreamEndCapture").capture()
    try:
        value = generated.stream_end_capture(stream)._value
    except (cu.StreamCaptureUnmatchedError, cu.StreamCaptureWrongThreadError):
        # The capture goes on, or belongs to another stream.
        capture = None
        raise
    finally:
        number = capture.id if capture else 0
        holder, existed = holders.get(number), number in _into_existing
        _into_existing.discard(number)
        # One that has a fence is another library's capture, and leaves by itself.
        if holder is not None and holder.fences is None:
            del holders[number]
    if existed:
        return cu.Graph._lend(value, holder)
    with _queue(stream, "cuStreamEndCapture").context:
        return cu.Graph._own(
            value, "cuGraphDestroy", keep=holder.needs() if holder else ()
        )
