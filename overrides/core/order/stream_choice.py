"""Finds the stream of a call: the one that it names, or else the default."""

from __future__ import annotations

from collections.abc import Sequence
from sys import modules
from threading import get_ident
from typing import Any, Protocol

from ..abi.handle_base import Handle
from ..driver.explain import call
from ..interop.adapters import LIBRARIES, TORCH
from ..lifetime.context_state import (
    ContextState,
    context_of,
    required_context,
    shared_primary,
)
from ..lifetime.other_copies import enclosing
from ..lifetime.span import Span
from ..lifetime.stream_state import StreamState, lasting_streams
from ..lifetime.timeline import PER_THREAD
from ..type_names import type_name

__all__ = ["StreamLike"]


class StreamLike(Protocol):
    """A stream of any library. Those of PyTorch and CuPy may lack this method."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


def enclosing_stream() -> Any:
    capture = enclosing.get()
    return capture.stream if capture.stream and capture.thread == get_ident() else None


def choose_stream(
    stream: Any, spans: Sequence[Span], name: str, context: ContextState | None = None
) -> tuple[StreamState, object]:
    """The stream for the call `name`, and its source, which keeps it while it is held.

    The source is what the caller named, or the library whose current stream it is.
    A default stream is that of `context`, else of the first span, else the current one.
    """
    if stream is None and (stream := enclosing_stream()) is None:
        return _default_stream(spans, name, context)
    if isinstance(stream, Handle):
        try:
            raw = stream._stream  # type: ignore[attr-defined]
        except AttributeError:
            raise _unfit(stream) from None
        if state := raw.resource.stream:
            return state, raw
        number = raw.number
    elif (number := number_of(stream)) > PER_THREAD:
        return foreign_state(stream, number), stream
    return (context or context_of_spans(spans, name)).streams.find(number), stream


def number_of(stream: Any) -> int:
    if not hasattr(stream, "__cuda_stream__"):
        if (known := library_number(stream)) is None:
            raise _unfit(stream)
        return known
    version, number = stream.__cuda_stream__()
    if version != 0:
        raise ValueError(f"`stream` speaks version {version} of __cuda_stream__")
    return int(number)


def library_number(stream: object) -> int | None:
    """The number of a stream of PyTorch or CuPy, whose older versions lack the protocol."""
    for library in LIBRARIES:
        if (number := library.number_of(stream)) is not None:
            return number
    return None


def foreign_state(stream: Any, number: int) -> StreamState:
    """The state of another library's `stream`, which is no default one."""
    if state := lasting_streams.get(number):
        return state
    keeper = next(filter(None, (each.keeper_of(stream) for each in LIBRARIES)), None)
    return context_of(int(call("cuStreamGetCtx", number))).streams.find(number, keeper)


def library_stream(context: ContextState) -> StreamState | None:
    """PyTorch's current stream, else CuPy's, unless those are the legacy stream."""
    for library in LIBRARIES:
        if library.module in modules and (stream := library.side_stream(context)):
            return stream
    return None


def capturing_stream(context: ContextState) -> StreamState | None:
    """The current stream of PyTorch or CuPy, if that captures."""
    stream = library_stream(context)
    return stream if stream and stream.is_blocked() else None


def _default_stream(
    spans: Sequence[Span], name: str, context: ContextState | None
) -> tuple[StreamState, object]:
    for span in spans:
        home, device = span.home, span.device
        if home and home.waits_for_calls and device is not None:
            state = home.current(device)
            if context is None or context is state.context:
                # Inside `torch.cuda.graph`, other libraries' arrays are captured too.
                theirs = home is not TORCH and TORCH.side_stream(state.context)
                if theirs and theirs.is_blocked():
                    return theirs, None
                return state, home
        context = context or span.resource.context
    context = context or context_of_spans(spans, name)
    return library_stream(context) or context.legacy, None


def context_of_spans(spans: Sequence[Span], name: str) -> ContextState:
    for span in spans:
        if span.resource.context:
            return span.resource.context
        if span.device is not None:
            return shared_primary(span.device)
    return required_context(name)


def _unfit(stream: object) -> Exception:
    if isinstance(stream, Handle) and stream._attribute == "_stream":
        return ValueError("`stream`: the Stream is closed")
    advice = "; borrow a raw handle with Stream.from_handle()" * (type(stream) is int)
    return TypeError(f"`stream` must be a stream, not {type_name(stream)}{advice}")
