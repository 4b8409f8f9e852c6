"""Stands around each call that queues work: `begin` waits, and `end` notes what it touched.

    pending = begin(stream, spans)
    ...queue the work...
    end(stream, spans, pending)

Most calls find all their memory *claimed* by their stream, and so have nothing to do.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TypeAlias

from cu import _header as header

from ..driver.waits import await_stalls, stalls
from ..interop.protocols import pointer_attribute
from ..lifetime import history
from ..lifetime.context_state import ContextState
from ..lifetime.history import (
    READ,
    UNORDERED,
    WRITE,
    HistoryEntry,
)
from ..lifetime.other_copies import host_work_finishers
from ..lifetime.residence import Home
from ..lifetime.resource import NO_CLAIMS, Resource
from ..lifetime.span import NULL, UNHELD, GraphOnlySpan, Span, whole
from ..lifetime.stream_state import StreamState
from ..lifetime.timeline import Timeline
from .captures import Capture, CapturedCall, capture_of
from .causes import conflicts_with, homes_of
from .claims import may_claim, try_claim

Pending: TypeAlias = "int | OrderedCall"
"""What `end` needs: the stream's claim, if the call had nothing to wait for or to note."""


def begin(stream: StreamState, spans: Sequence[Span], source: object = None) -> Pending:
    """Makes `stream` wait for conflicting work. `source` is from `choose_stream`."""
    capture = None
    if stream.may_capture:
        if stalls:
            await_stalls()
        capture = capture_of(stream)
    claim, unclaimed = stream.claim, []
    for span in spans:
        if span.resource.claim == claim and span.intent.mode != UNORDERED:
            continue
        if home := span.home:
            if span.intent.writes:
                home.note_write(span.array)
            # On its library's own stream, an array needs nothing.
            if (
                home is source
                and span.device == stream.context.device
                and span.resource is UNHELD
                and span.intent.mode != UNORDERED
                and not UNHELD.history
            ):
                continue
        elif span.start == span.end:
            if span is NULL or stream in span.resource.streams:
                continue
        elif span.intent.mode == READ and claim in span.resource.read_claims:
            continue
        unclaimed.append(span)
    if unclaimed or capture:
        return OrderedCall(stream, spans, unclaimed, capture, claim)
    return claim


def end(
    stream: StreamState, spans: Sequence[Span], pending: Pending
) -> tuple[Capture, CapturedCall] | None:
    """Notes the call's accesses. If it was captured, tells where."""
    if type(pending) is OrderedCall:
        return pending.end()
    if pending != stream.claim or not stream.lasting:
        _note_late(stream, spans, pending, stream.mark())
    return None


def _note_late(
    stream: StreamState, spans: Iterable[Span], claim: object, mark: int
) -> None:
    """If another thread closed the claimed mark during the call, the work lies beyond it."""
    if mark != claim and stream.is_ordered:
        for span in spans:
            if span.resource is not UNHELD and span.start != span.end:
                entry = span.start, span.end, span.intent.mode, stream, mark
                history.add(span.resource.history, entry, [])


class OrderedCall:
    """A call that may have to wait, or that is captured."""

    __slots__ = (
        *("_claim", "_held", "_joins", "_notes", "_spans", "_stream", "_unclaimed"),
        "capture",
    )

    def __init__(
        self,
        stream: StreamState,
        spans: Sequence[Span],
        unclaimed: Sequence[Span],
        capture: Capture | None,
        claim: int,
    ) -> None:
        self._stream, self._spans, self._claim = stream, spans, claim
        self._unclaimed, self.capture = unclaimed, capture
        self._joins: list[StreamState] = []
        """The libraries' streams that are to wait for the call."""
        self._notes: list[tuple[Span, list[HistoryEntry]]] = []
        """Each access that goes into a history, and the entries that it replaces there."""
        self._held: list[Resource] = []
        homes: dict[tuple[Home, int], bool] = {}
        leaving: list[Resource] = []
        for span in unclaimed:
            if span.device is not None and span.device != stream.context.device:
                require_peer(span, stream.context)
            if (span.home or span.resource.residence) and self._find_homes(span, homes):
                leaving.append(span.resource)
        if homes:
            self._follow(homes)
        for resource in leaving:
            resource.residence = None
        if self.capture:
            self.capture.begin(stream, spans, unclaimed)
        else:
            self._wait()

    def _find_homes(self, span: Span, homes: dict[tuple[Home, int], bool]) -> bool:
        """Adds the span's homes, and whether each waits for the call.

        Returns whether the memory leaves its homes with this call.
        """
        stream, resource, home = self._stream, span.resource, span.home
        # An unordered kernel may wait for a later one, which itself follows the library.
        # So the library must not wait for it.
        is_joined = stream.is_ordered and span.intent.mode != UNORDERED
        is_joined &= home is None or home.waits_for_calls
        for each in span.homes():
            homes[each] = is_joined or homes.get(each, False)
        is_left_free = resource is UNHELD and not (is_joined or self.capture)
        if is_left_free and stream not in span.home_streams():
            self._held.append(span.keeper())
        if residence := resource.residence:
            if span.intent.writes:
                residence.note_write()
            # Once this call has followed them, the libraries have nothing more pending.
            if is_joined and not self.capture and residence.is_over():
                self._notes.append((whole(resource), []))
                return True
        return False

    def _follow(self, homes: dict[tuple[Home, int], bool]) -> None:
        stream = self._stream
        others: dict[StreamState, bool] = {}
        for (each, device), is_joined in homes.items():
            if (home := each.current(device)) is stream:
                continue
            others[home] = is_joined or others.get(home, False)
            if (
                self.capture is None
                and home.may_capture
                and (theirs := capture_of(home))
            ):
                # Waiting for a stream that is capturing makes this one join the capture.
                stream.close_if_used()
                self.capture, stream.may_capture = theirs, True
        for home, is_joined in others.items():
            if self.capture is None or _is_in(home, self.capture):
                stream.join(home, partial(homes_of, self._unclaimed))
                # A capture cannot end while a stream that forked from it has not joined.
                if is_joined or self.capture:
                    self._joins.append(home)

    def _wait(self) -> None:
        stream = self._stream
        marks: dict[Timeline, int] = {}
        for span in self._unclaimed:
            resource, mode = span.resource, span.intent.mode
            if mode == UNORDERED:
                stream.before_blocking_call()
            if resource is UNHELD:
                if type(span) is GraphOnlySpan:
                    raise span.refusal()
                if (mode == UNORDERED or UNHELD.history) and stream.is_ordered:
                    self._compare_array(span, marks)
                continue
            if stream not in resource.streams:
                resource.use_on(stream, span.intent.name)
            if not stream.is_ordered:
                if may_claim(span, stream):
                    resource.claim = stream.claim
            elif span.start != span.end:
                if len(host_work_finishers) > 1:
                    span.finish_other_copies()
                needless = history.compare(
                    resource.history, span.start, span.end, mode, stream, marks
                )
                self._notes.append((span, needless))
                if mode == WRITE and stream.is_blocking:
                    # A write that claims the memory replaces its whole history.
                    is_claim = may_claim(span, stream)
                    stream.follow_legacy(resource.history if is_claim else needless)
        for other in marks:
            stream.wait(other, marks[other], partial(conflicts_with, self._unclaimed))

    def _compare_array(self, span: Span, marks: dict[Timeline, int]) -> None:
        """A library's stream orders the accesses to its arrays, except the unordered ones."""
        entries, mode = UNHELD.history, span.intent.mode
        if span.start == span.end:
            return
        if mode == UNORDERED:
            found = history.compare(
                entries, span.start, span.end, mode, self._stream, marks
            )
            self._notes.append((span, found))
        else:
            history.forget_finished(entries)
            history.compare(entries, span.start, span.end, mode, self._stream, marks)

    def end(self) -> tuple[Capture, CapturedCall] | None:
        stream, captured = self._stream, None
        if self.capture:
            captured = self.capture, self.capture.end(stream, self._spans)
        else:
            for keeper in self._held:
                keeper.use_on(stream)
            needs_event = not stream.lasting or stream.blocked_until == stream.open
            if self._notes or needs_event or self._claim != stream.claim:
                self._note(stream.mark())
        for home in self._joins:
            home.join(stream, partial(homes_of, self._unclaimed))
        return captured

    def _note(self, mark: int) -> None:
        stream = self._stream
        for span, needless in self._notes:
            resource = span.resource
            if mark != stream.claim or not try_claim(span, stream, mark):
                entry = span.start, span.end, span.intent.mode, stream, mark
                history.add(resource.history, entry, needless)
                resource.claim = 0
                if span.intent.mode != READ:
                    resource.read_claims = NO_CLAIMS
        if self._claim != mark and len(self._unclaimed) < len(self._spans):
            _note_late(
                stream, set(self._spans).difference(self._unclaimed), self._claim, mark
            )


def _is_in(stream: StreamState, capture: Capture) -> bool:
    is_legacy = stream is stream.context.legacy
    return stream.may_capture and not is_legacy and capture_of(stream) is capture


def require_peer(span: Span, context: ContextState) -> None:
    if span.intent.is_anywhere:
        return
    with context:
        access = pointer_attribute(
            header.CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, span.address
        )
    if span.size != 0 and not access:
        raise ValueError(
            f"`{span.intent.name}` is on device {span.device}, which device "
            f"{context.device} cannot reach; enable peer access, or copy it"
        )
