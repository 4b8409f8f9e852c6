"""The copies of a `Buffer`: on which stream they go, and by which way."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import cu
from cu._core import np
from cu._core.arguments.memory import host_range
from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.direct import data_of
from cu._core.driver.errors import Error
from cu._core.interop.protocols import holder_of, is_known_to_cuda
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import EVERYTHING, READ, WRITE, unowned_host_history
from cu._core.lifetime.known_ranges import registered, resource_at
from cu._core.lifetime.span import Intent, Span
from cu._core.lifetime.stream_state import StreamState
from cu._core.order.calls import begin, end

from .layouts import Layout
from .pool import Pool
from .staging import Staging

SOURCE = Intent("source", READ, is_anywhere=True)
DESTINATION = Intent("self", WRITE, writes=True, is_anywhere=True)
OUT = Intent("out", WRITE, writes=True, is_anywhere=True)

_AS_BYTES_UP_TO = 4 << 10
"""Copying so little is quicker than asking an array for its order and address."""
_BOUNCED_UP_TO = 1 << 20
_MOST_BOUNCES = 16
_STAGED_FROM = 16 << 20


class _Bounce:
    """Pinned memory for one small copy to the host, which the driver fills sooner."""

    def __init__(self) -> None:
        self.memory = cu.mem_host_alloc(_BOUNCED_UP_TO)
        self.address = self.memory._value
        self.layout: Layout | None = None
        self.array: Any = None

    def lay_out(self, layout: Layout) -> None:
        self.array = layout.array_type(
            layout.shape, layout.dtype, self.memory._host_bytes()
        )
        self.layout = layout


class _Bounces(list[_Bounce]):
    """Those that no thread is using."""

    def __init__(self, context: ContextState) -> None:
        super().__init__()

    def close(self) -> None:
        self.clear()


def run_to_end(
    span: Span, context: ContextState, function: Any, to: object, source: object
) -> None:
    """Copies or sets all of `span`, after all work that conflicts, and waits for that."""
    resource = span.resource
    # Going on in the only stream that has used the memory saves waiting for that first.
    stream = next(iter(resource.streams)) if len(resource.streams) == 1 else None
    token = stream and resource.claim == stream.claim and stream.token
    if not (stream and token) or stream.may_capture or resource.is_address_taken:
        is_fresh = not (resource.streams or resource.origin or resource.history)
        if not is_fresh or resource.residence or resource.is_address_taken or span.home:
            span.finish()
        pool = context.attachments.get(Pool) or context.attached(Pool)
        stream = pool.stream
        if not (token := stream.token):
            raise ValueError("the context is closed")
    stream.check(function, to, source, span.size, stream.value)
    stream.synchronize()
    resource.origin = ()


def run_on(
    stream: StreamState, spans: list[Span], function: Any, to: object, source: object
) -> None:
    """Queues a copy or a memset of all of the first span."""
    pending = begin(stream, spans)
    try:
        stream.check(function, to, source, spans[0].size, stream.value)
    except BaseException:
        # Ctrl-C may have come after the work was queued.
        with suppress(Error):
            end(stream, spans, pending)
        raise
    end(stream, spans, pending)


def finish_host_work(array: np.NDArray[Any], intent: Intent) -> None:
    """Waits for the queued copies and kernels that have `array` in pinned memory."""
    if array.base is None and not (registered or unowned_host_history):
        return
    address = data_of(array)
    resource = resource_at(address)
    if resource is None and unowned_host_history:
        resource = holder_of(array, unowned_host_history)
    if resource:
        span = Span(intent, address, array.nbytes, resource)
        (span if array.flags.forc else span.covering(*EVERYTHING)).finish()


def copy_to_device(
    span: Span,
    context: ContextState,
    layout: Layout,
    source: np.NDArray[Any],
    intent: Intent,
) -> None:
    """Returns when the copy is done. `intent` is that of `source`."""
    finish_host_work(source, intent)
    if 0 < layout.nbytes <= _AS_BYTES_UP_TO:
        # A masked array's own method would fill the gaps.
        data: Any = layout.array_type.tobytes(source)
    else:
        source = source if source.flags.c_contiguous else source.copy()
        if not layout.nbytes or (
            _is_stageable(source) and _stage(span, context, source, True)
        ):
            return None
        data = data_of(source)
    return run_to_end(span, context, direct.cuMemcpyHtoDAsync, span.address, data)


def copy_to_host(
    span: Span,
    context: ContextState,
    layout: Layout,
    out: np.NDArray[Any],
    intent: Intent,
) -> None:
    nbytes, copy = layout.nbytes, direct.cuMemcpyDtoHAsync
    finish_host_work(out, intent)
    if 0 < nbytes <= _BOUNCED_UP_TO:
        try:
            bounces = context.attachments[_Bounces]
            bounce = bounces.pop()
        except LookupError:
            with context, relaxed():
                bounces, bounce = context.attached(_Bounces), _Bounce()
        if bounce.layout is not layout:
            bounce.lay_out(layout)
        run_to_end(span, context, copy, bounce.address, span.address)
        out[...] = bounce.array
        if len(bounces) < _MOST_BOUNCES:
            bounces.append(bounce)
    elif nbytes and not (_is_stageable(out) and _stage(span, context, out, False)):
        run_to_end(span, context, copy, data_of(out), span.address)


def copy_on(
    stream: StreamState, span: Span, host: np.NDArray[Any], intent: Intent
) -> None:
    """Copies from or to a contiguous array, as its `intent` says, in the stream's order."""
    if not span.size:
        return None
    address, to_device = data_of(host), not intent.writes
    spans = [span, host_range(intent, address, span.size, host)]
    if _is_stageable(host) and not stream.is_blocked():
        stream.synchronize()
        if _stage(span, stream.context, host, to_device, waits=stream.is_ordered):
            return None
    if to_device:
        return run_on(stream, spans, direct.cuMemcpyHtoDAsync, span.address, address)
    return run_on(stream, spans, direct.cuMemcpyDtoHAsync, address, span.address)


def _is_stageable(host: np.NDArray[Any]) -> bool:
    # At exit other threads have stopped for good, perhaps in the middle of a copy.
    return host.nbytes >= _STAGED_FROM and not (
        sys.is_finalizing() or is_known_to_cuda(data_of(host))
    )


def _stage(
    span: Span,
    context: ContextState,
    host: np.NDArray[Any],
    to_device: bool,
    waits: bool = True,
) -> bool:
    """Makes a large copy in several threads, or tells that the driver must make it."""
    if waits:
        span.finish()
    span.resource.finish_allocation()
    try:
        context.attached(Staging).copy(
            span.address, host, span.resource, to_device=to_device
        )
    except cu.InvalidValueError:
        # The driver refuses a chunk that reaches out of a registered part of the array.
        return False
    return True


def as_bytes(array: np.NDArray[Any]) -> np.NDArray[Any]:
    """A view for the buffer protocol, which has no format for some dtypes."""
    return array.reshape(-1).view("u1") if array.flags.c_contiguous else array
