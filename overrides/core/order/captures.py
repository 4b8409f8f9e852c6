"""Captured calls: what their graph must keep, and their order among the capture's streams.

No wait may cross the edge of a capture. So captured calls follow each other by edges
between their nodes, and follow outside work only when the graph is replayed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from threading import get_ident
from typing import Any

from cu import _header as header

from ..driver.status import driver_error
from ..interop.adapters import LIBRARIES
from ..interop.protocols import holder_of
from ..lifetime.context_state import ContextState, context_of, lock
from ..lifetime.fences import UserObjectFence
from ..lifetime.history import READ, unowned_host_history
from ..lifetime.other_copies import GuestArray, capture_tables, host_of
from ..lifetime.release import retire
from ..lifetime.residence import Residence, StreamHome
from ..lifetime.resource import Resource
from ..lifetime.span import UNHELD, Need, Span, whole
from ..lifetime.stream_state import CaptureInfo, StreamState
from ..lifetime.wait_log import log_wait
from .causes import captured_conflicts
from .guest_arrays import guest_arrays, span_of

captures: dict[int, Capture] = {}
"""By id: the captures in progress, and other libraries' until their graph is gone."""
capture_tables.append(captures)


class CapturedCall:
    __slots__ = ("nodes", "parents", "spans", "stream")

    def __init__(
        self,
        stream: StreamState,
        spans: list[Span],
        parents: Sequence[int],
        nodes: Sequence[int],
    ) -> None:
        self.stream, self.spans = stream, spans
        self.parents = parents
        """The nodes that it was captured after. They are noted only if there are branches."""
        self.nodes = nodes
        """What later calls on the stream depend on: for a launch, its one node."""


class Capture:
    def __init__(
        self,
        info: CaptureInfo,
        context: ContextState,
        resource: Resource,
        *,
        is_ours: bool,
        is_into_graph: bool = False,
    ) -> None:
        self.id, self.graph, self.context = info.id, info.graph, context
        self.resource = resource
        """What stands for the graph while it is being captured."""
        self.is_ours = is_ours
        """Whether this package began the capture, and so will see it end."""
        self.is_guest = not is_ours and host_of(info.id) is not None
        """Whether another copy of this package met it first: see `other_copies`."""
        self.is_into_graph = is_into_graph
        """Whether the caller gave the graph, which already has `resource`."""
        self.needs: set[Need] = set()
        self.launches: list[Any] | None = None
        """Where launchers note their calls, if a `Batch` wants them."""
        self.is_concurrent = False
        """Whether its graph will be given branches, though it may have only one stream."""
        self._streams: set[StreamState] = set()
        self._parents: dict[int, Sequence[int]] = {}
        """By thread: those of the call that it is making."""
        self.calls: list[CapturedCall] = []
        self._indexed = 0
        self._latest: dict[
            int, dict[tuple[int, int, int, StreamState], tuple[Span, int]]
        ] = {}
        """For each range, mode and stream: the latest access, and its call's number.
        It is by the id of a history, which all memory known only by address shares."""
        self._seen: dict[tuple[StreamState, StreamState], int] = {}
        self._guest_memory = Resource(context)
        """Stands for all that guests touch. Their calls write it and all others read
        it, so a guest's call keeps its place among those of every stream."""
        self._guest_host_memory = holder_of(None, unowned_host_history)
        self._guest_calls: dict[int, tuple[StreamState, list[Span]]] = {}
        """By thread: the call that a guest is making."""

    def begin(
        self, stream: StreamState, spans: Sequence[Span], unclaimed: Sequence[Span]
    ) -> None:
        """Makes the next call on `stream` follow conflicting ones on the other streams."""
        if self.is_ours:
            self.needs.update(spans)
        else:
            self._lend_to_library(stream, spans, unclaimed)
        if self.is_guest and (host := host_of(self.id)):
            arrays = guest_arrays(spans, host)
            host.begin_guest_call(stream.context.value, stream.value, arrays)
        self._streams.add(stream)
        is_forked = len(self._streams) > 1
        if is_forked and stream.is_ordered:
            if self.is_concurrent:
                # Ranges of addresses are compared at the end. A free names none.
                spans = [span for span in spans if span.address <= 0]
            with lock:
                self._add_edges(stream, spans)
        if (is_forked or self.is_concurrent) and (info := stream.capture_info()):
            self._parents[get_ident()] = info.nodes

    def end(self, stream: StreamState, spans: Sequence[Span]) -> CapturedCall:
        if self.is_guest and (host := host_of(self.id)):
            host.end_guest_call()
        if not self.is_ours:
            # Without the arrays, which their library may want to free during the capture.
            spans = [
                (
                    s
                    if s.array is None
                    else Span(s.intent, s.start, s.end - s.start, s.resource)
                )
                for s in spans
            ]
        info, parents = stream.capture_info(), self._parents.get(get_ident(), ())
        nodes = info.nodes if info else ()
        captured = CapturedCall(stream, list(spans), parents, nodes)
        self.calls.append(captured)
        return captured

    def begin_guest_call(
        self, context: int, stream: int, arrays: Sequence[GuestArray]
    ) -> None:
        """Like `begin`, for a call that another copy of this package is making."""
        state, memory = context_of(context).streams.find(stream), self._guest_memory
        # The call may use host memory of the guest's that this copy is given too.
        spans = [whole(memory), whole(self._guest_host_memory), *map(span_of, arrays)]
        _move_in(memory.lend(memory), state.context)
        self.begin(state, spans, ())
        self._guest_calls[get_ident()] = state, spans

    def end_guest_call(self) -> None:
        # After Ctrl-C, a call may end twice.
        if begun := self._guest_calls.pop(get_ident(), None):
            self.end(*begun)

    def hand_over(self) -> None:
        """Gives `resource` what the captured calls need."""
        self.resource.keep(object(), self.needs)
        self.needs, self.calls, self._latest = set(), [], {}

    def _lend_to_library(
        self, stream: StreamState, spans: Sequence[Span], unclaimed: Sequence[Span]
    ) -> None:
        """Replays will be unseen, so the memory moves in with the libraries."""
        for span in spans:
            resource = span.resource
            if resource is UNHELD:
                # As for the library's own work, the program keeps its arrays.
                if (
                    span in unclaimed
                    and span.home
                    and stream not in span.home_streams()
                ):
                    self.needs.add(span)
            elif span not in self.needs:
                if span.start != span.end:
                    span.finish_own_work()
                    _move_in(
                        resource.lend(self), stream.context if self.is_guest else None
                    )
                    resource.is_address_taken = True
                self.needs.add(span)

    def _add_edges(self, stream: StreamState, spans: Sequence[Span]) -> None:
        after_guests = whole(self._guest_memory, READ)
        for number in range(self._indexed, len(self.calls)):
            earlier = self.calls[number]
            for span in (
                (*earlier.spans, after_guests) if earlier.stream.is_ordered else ()
            ):
                key = span.start, span.end, span.intent.mode, earlier.stream
                latest = self._latest.setdefault(id(span.resource.history), {})
                latest[key] = span, number
            self._indexed = number + 1
        wanted: dict[StreamState, int] = {}
        for span in (*spans, after_guests):
            latest = self._latest.get(id(span.resource.history), {})
            for key, (theirs, number) in latest.items():
                other = key[-1]
                is_conflict = other is not stream and span.conflicts_with(theirs)
                if is_conflict and number > self._seen.get((stream, other), -1):
                    wanted[other] = self._seen[stream, other] = number
        if wanted and (info := stream.capture_info()):
            nodes = {
                node for number in wanted.values() for node in self.calls[number].nodes
            }
            if missing := nodes.difference(info.nodes):
                stream.add_capture_dependencies(sorted(missing))
                for other, number in wanted.items():
                    their_spans = self.calls[number].spans
                    log_wait(
                        stream, other, partial(captured_conflicts, spans, their_spans)
                    )


def _move_in(residence: Residence, context: ContextState | None) -> None:
    """Makes memory live with the libraries, and on the legacy stream of any `context`."""
    residence.homes.update(zip(LIBRARIES, LIBRARIES, strict=True))
    if context:
        residence.homes.setdefault(context.legacy, StreamHome(context.legacy))


def capture_of(stream: StreamState) -> Capture | None:
    """The capture that a call on `stream` goes into. For a stream that `may_capture`."""
    if not stream.is_shared and (capture := captures.get(stream.begun_capture)):
        return capture
    if not stream.is_blocked():
        is_legacy = stream is stream.context.legacy
        stream.may_capture = (
            _is_any_ours(stream.context) if is_legacy else stream.is_shared
        )
        return None
    if stream is stream.context.legacy:
        # The driver would refuse the call as well, but break the capture by that.
        raise driver_error(
            header.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream"
        )
    info = stream.capture_info()
    if info is None or not info.graph:
        # The capture has failed, as the driver will tell the call.
        return info and Capture(info, stream.context, Resource(), is_ours=True)
    if capture := captures.get(info.id):
        return capture
    with lock:
        return captures.get(info.id) or _watch(info, stream.context)


def _is_any_ours(context: ContextState) -> bool:
    return any(
        each.is_ours and each.context is context for each in list(captures.values())
    )


def _watch(info: CaptureInfo, context: ContextState) -> Capture:
    """Another library's graph will never be ours, so the driver tells when it is gone."""
    resource = Resource(context, partial(_forget, info.id))
    resource.fences = [fence := UserObjectFence()]
    fence.create_for(info.graph)
    retire(resource)
    capture = captures[info.id] = Capture(info, context, resource, is_ours=False)
    return capture


def _forget(number: int) -> None:
    captures.pop(number, None)
