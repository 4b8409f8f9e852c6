"""Hands a `Buffer` to another library, by DLPack or `__cuda_array_interface__`."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from cu._core import np
from cu._core.abi.handle_base import Handle
from cu._core.interop import dlpack
from cu._core.interop.adapters import LIBRARIES
from cu._core.interop.dlpack_types import ElementType, element_type
from cu._core.interop.interface_types import descr_of, typestr_of
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import READ, WRITE
from cu._core.lifetime.known_ranges import exported, note_range
from cu._core.lifetime.other_copies import buffer_types
from cu._core.lifetime.residence import Home, Residence, StreamHome
from cu._core.lifetime.span import Intent, Span
from cu._core.lifetime.stream_state import StreamState, lasting_streams
from cu._core.lifetime.timeline import LEGACY
from cu._core.order.captures import captures
from cu._core.order.stream_choice import enclosing_stream

from .layouts import Layout

_NO_ORDER = -1
_LIBRARY_HOMES: dict[object, Home] = {library: library for library in LIBRARIES}
_MAY_WRITE, _READS = Intent("self", WRITE), Intent("self", READ)


def _move_in(span: Span, view: object, context: ContextState) -> Residence:
    """Makes the memory live with the libraries. No protocol tells which one is asking."""
    resource = span.resource
    residence = resource.lend(view)
    resource.is_exported = True
    note_range(resource, span.address, span.size or 0)
    if resource.known_range:
        exported.add(id(resource))
    if context.is_primary:
        residence.homes.update(_LIBRARY_HOMES)
    return residence


def _add_consumer(span: Span, residence: Residence, consumer: StreamState) -> None:
    """Makes `consumer` wait for the work that was queued with the memory, and a home."""
    resource = span.resource
    if residence.is_used_by_other_copy:
        span.finish_other_copies()
    marks = [*resource.origin, *(span.conflicts().items() if resource.history else ())]
    for each in list(resource.streams):
        if not each.is_ordered:
            marks.append((each, each.open))
    for stream, mark in marks:
        if consumer.is_after(stream, mark):
            continue
        if consumer.is_blocked():
            span.finish_own_work()
            break
        consumer.wait(stream, mark, "the exported Buffer has work pending there")
    if not consumer.lasting:
        residence.has_unknown_stream = True
    elif consumer not in residence.homes:
        resource.use_on(consumer)
        residence.homes[consumer] = StreamHome(consumer)


def _follow(consumer: StreamState, homes: Sequence[Home], device: int) -> None:
    for home in homes:
        stream = home.current(device) if home.is_in_use() else consumer
        if stream is not consumer and not (
            stream.is_blocked() or consumer.is_blocked()
        ):
            consumer.join(stream, "a library works on the exported Buffer there")


def _join_capture(span: Span) -> None:
    """Inside `stream.capture()` the consumer's work may be captured, so replays follow it."""
    stream = enclosing_stream()
    state = isinstance(stream, Handle) and stream._resource.stream
    if state and (capture := captures.get(state.begun_capture)):
        capture.resource.keep(("exported", span.start, span.end), [span])


def array_interface(buffer: Any, context: ContextState) -> dict[str, Any]:
    # Some consumers ignore the `stream` below, so the host waits for what writes.
    buffer._span(_READS).finish()
    span = buffer._span(_MAY_WRITE)
    residence = _move_in(span, buffer, context)
    _join_capture(span)
    buffer_types.add(type(buffer))
    # The consumer is not named, so it may be any stream that is current now.
    for consumer in {context.legacy, *span.home_streams()}:
        _add_consumer(span, residence, consumer)
    return {
        "version": 3,
        "shape": buffer.shape,
        "typestr": typestr_of(buffer.dtype),
        # CuPy would read a `descr` of plain bytes as a record with no fields.
        **({"descr": descr_of(buffer.dtype)} if buffer.dtype.names else {}),
        "data": (buffer._value if buffer.nbytes else 0, buffer._is_readonly),
        "strides": None,
        "stream": None if context.legacy.is_blocked() else LEGACY,
    }


def capsule(
    buffer: Any,
    context: ContextState,
    stream: int | None,
    max_version: Any,
) -> Any:
    """NumPy makes the capsule, for an array that nobody reads; then it is corrected.

    So the deleter, which a consumer may call at any moment, even during exit or with
    an exception pending, is NumPy's C code and no Python callback.
    """
    stand_in, element, version = _prepared(
        buffer._layout, buffer._is_readonly, max_version and tuple(max_version)
    )
    if stream is not None and (not isinstance(stream, int) or stream < _NO_ORDER):
        raise ValueError(f"`stream` must be a stream's number or -1, not {stream!r}")
    span = buffer._spans.get(_MAY_WRITE) or buffer._copy_span(_MAY_WRITE)
    export = stand_in.view()  # It lasts as long as the consumer's array.
    export.resource = span.resource
    if stream == _NO_ORDER:
        _move_in(span, export, context)
    else:
        earlier = span.resource.residence
        homes = list(earlier.homes.values()) if earlier else ()
        residence = _move_in(span, export, context)
        if (number := stream or LEGACY) > LEGACY and number not in lasting_streams:
            # Asking the libraries for their streams also tells which of those are lasting.
            span.home_streams()
        consumer = context.streams.find(number)
        _follow(consumer, homes, context.device)
        _add_consumer(span, residence, consumer)
    made = export.__dlpack__(max_version=version) if version else export.__dlpack__()
    address = span.address if span.size else 0
    dlpack.redirect(made, bool(version), address, context.device, element)
    return made


@lru_cache(maxsize=1024)
def _prepared(
    layout: Layout, is_readonly: bool, version: Any
) -> tuple[Any, ElementType, Any]:
    """An array of that shape over no memory, the true type, and the version to ask for."""
    if not (version and version >= (1, 0) and _has_versioned_capsules()):
        version = None
    element = element_type(layout.dtype, bool(version and version >= (1, 1)))
    window = (ctypes.c_char * layout.nbytes).from_address(1)
    size = layout.dtype.itemsize
    array = _export_class()(layout.shape, f"u{size}" if size <= 8 else "c16", window)
    array.flags.writeable = not is_readonly
    return array, element, version


@cache
def _has_versioned_capsules() -> bool:
    return np.lib.NumpyVersion(np.__version__) >= "2.1.0"


@cache
def _export_class() -> Any:
    """An array that can hold a resource."""
    return type("Export", (np.ndarray,), {})
