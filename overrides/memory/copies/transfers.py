"""Copies between a `Buffer` and a contiguous host array: by which way each size goes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import cu
from cu._core import np
from cu._core.arguments.memory import host_range
from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.direct import data_of
from cu._core.interop.protocols import holder_of, is_known_to_cuda
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import EVERYTHING, READ, WRITE, unowned_host_history
from cu._core.lifetime.known_ranges import (
    READ_ONLY_REGISTRATION,
    registered,
    resource_at,
)
from cu._core.lifetime.other_copies import host_work_finishers
from cu._core.lifetime.span import Intent, Span
from cu._core.lifetime.stream_state import StreamState

from ..layouts import Layout
from .calls import run_on, run_to_end
from .pageable import DriverStaging, before_download, before_upload
from .staging import ContiguousCopy, StagedCopy, Staging

SOURCE = Intent("source", READ, is_anywhere=True)
DESTINATION = Intent("self", WRITE, writes=True, is_anywhere=True)
OUT = Intent("out", WRITE, writes=True, is_anywhere=True)

SMALL = 1 << 20
"""Up to this size, `copy_to_device` and `copy_to_host` take arrays of any strides."""
_AS_BYTES_UP_TO = 4 << 10
"""Copying so little is quicker than asking an array for its order and address."""
_MOST_BOUNCES = 16
_STAGED_FROM = 16 << 20


class _Bounce:
    """Pinned memory for one small copy to the host, which the driver fills sooner."""

    def __init__(self) -> None:
        self.memory = cu.mem_host_alloc(SMALL)
        self.address = self.memory._value
        self.spans = (self.memory._span(OUT),)
        self.layout: Layout | None = None
        self.array: Any = None

    def lay_out(self, layout: Layout) -> None:
        self.layout = None
        self.array = layout.array_type(
            layout.shape, layout.dtype, self.memory._host_bytes()
        )
        self.layout = layout

    def is_idle(self) -> bool:
        marks = self.spans[0].conflicts()
        return all(stream.has_passed(mark) for stream, mark in marks.items())


class _Bounces(list[_Bounce]):
    """Those that no thread is using."""

    def __init__(self, context: ContextState) -> None:
        super().__init__()
        self.abandoned: list[_Bounce] = []
        """Those whose copy was interrupted, and may still be queued."""

    def another(self) -> _Bounce:
        for bounce in list(self.abandoned):
            try:
                self.abandoned.remove(bounce)
            except ValueError:
                # Another thread has just taken it.
                continue
            if bounce.is_idle():
                return bounce
            self.abandoned.append(bounce)
        return _Bounce()

    def close(self) -> None:
        self.clear()
        self.abandoned.clear()


def finish_host_work(array: np.NDArray[Any], intent: Intent) -> None:
    """Waits for the queued copies and kernels that have `array` in pinned memory."""
    base = array.base
    is_numpys = base is None or (type(base) is type(array) and base.base is None)
    has_unowned_work = unowned_host_history or len(host_work_finishers) > 1
    if is_numpys and not (registered or has_unowned_work):
        return
    address = data_of(array)
    resource = resource_at(address)
    if resource is None and has_unowned_work:
        resource = holder_of(array, unowned_host_history)
    if resource:
        if intent.writes and resource.payload is READ_ONLY_REGISTRATION:
            raise intent.read_only()
        span = Span(intent, address, array.nbytes, resource)
        (span if array.flags.forc else span.covering(*EVERYTHING)).finish()


class _HostSpans:
    """The span of a host array, made only if it is asked for, which is seldom."""

    __slots__ = ("_array", "_intent")

    def __init__(self, array: np.NDArray[Any], intent: Intent) -> None:
        self._array, self._intent = array, intent

    def __iter__(self) -> Iterator[Span]:
        array = self._array
        yield host_range(self._intent, data_of(array), array.nbytes, array)


def copy_to_device(
    span: Span,
    context: ContextState,
    layout: Layout,
    source: np.NDArray[Any],
    intent: Intent,
) -> None:
    """Returns when the copy is done. `intent` is that of `source`."""
    nbytes, copy = layout.nbytes, direct.cuMemcpyHtoDAsync
    finish_host_work(source, intent)
    if 0 < nbytes <= _AS_BYTES_UP_TO:
        run_to_end(span, context, copy, span.address, source.tobytes())
    elif nbytes:
        source = source if source.flags.c_contiguous else source.copy()
        if nbytes < _STAGED_FROM or not _stage_contiguous(
            span, context, source, intent
        ):
            others = _HostSpans(source, intent)
            run_to_end(
                span,
                context,
                copy,
                span.address,
                data_of(source),
                others,
                before_upload,
            )


def copy_to_host(
    span: Span,
    context: ContextState,
    layout: Layout,
    out: np.NDArray[Any],
    intent: Intent,
) -> None:
    nbytes, copy = layout.nbytes, direct.cuMemcpyDtoHAsync
    finish_host_work(out, intent)
    if 0 < nbytes <= SMALL:
        try:
            bounces = context.attachments[_Bounces]
            bounce = bounces.pop()
        except LookupError:
            with context, relaxed():
                bounces = context.attached(_Bounces)
                bounce = bounces.another()
        try:
            if bounce.layout is not layout:
                bounce.lay_out(layout)
            run_to_end(span, context, copy, bounce.address, span.address, bounce.spans)
        except BaseException:
            bounces.abandoned.append(bounce)
            raise
        out[...] = bounce.array
        if len(bounces) < _MOST_BOUNCES:
            bounces.append(bounce)
    elif nbytes and not _stage_contiguous(span, context, out, intent):
        others = _HostSpans(out, intent)
        run_to_end(
            span, context, copy, data_of(out), span.address, others, before_download
        )


def copy_on(
    stream: StreamState, span: Span, host: np.NDArray[Any], intent: Intent
) -> None:
    """Copies from or to the array, as its `intent` says, in the stream's order."""
    if not span.size:
        return None
    address = data_of(host)
    other = host_range(intent, address, span.size, host)
    spans, is_pinned = [span, other], other.start != other.end
    if is_pinned or (stream.may_capture and stream.is_blocked()):
        before = None
    elif _stage_contiguous(span, stream.context, host, intent, stream):
        return None
    else:
        before = before_download if intent.writes else before_upload
        if stream.context.attached(DriverStaging).is_used:
            spans = [span]
    if intent.writes:
        copy = direct.cuMemcpyDtoHAsync
        return run_on(stream, spans, copy, address, span.address, before)
    copy = direct.cuMemcpyHtoDAsync
    return run_on(stream, spans, copy, span.address, address, before)


def _stage_contiguous(
    span: Span,
    context: ContextState,
    host: np.NDArray[Any],
    intent: Intent,
    stream: StreamState | None = None,
) -> bool:
    if host.nbytes < _STAGED_FROM or is_known_to_cuda(data_of(host)):
        return False
    try:
        return stage(ContiguousCopy(span, host, not intent.writes), context, stream)
    except cu.InvalidValueError:
        # The driver refuses a chunk that reaches out of a registered part of the array.
        return False


def stage(copy: StagedCopy, context: ContextState, stream: StreamState | None) -> bool:
    """Makes a large copy in several threads, or tells that the caller must make it."""
    # At exit other threads have stopped for good, perhaps in the middle of a copy.
    if sys.is_finalizing() or (stream and stream.is_blocked()):
        return False
    wait_for_turn(copy.span, stream)
    context.attached(Staging).run(copy)
    return True


def wait_for_turn(span: Span, stream: StreamState | None) -> None:
    """Blocks until all the work is done that a copy of `span` on `stream` follows."""
    if stream:
        stream.synchronize()
    if stream is None or stream.is_ordered:
        span.finish()
    span.resource.finish_allocation()
