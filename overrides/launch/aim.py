"""Where a launch goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cu._core.arguments.accesses import Accesses, ambient
from cu._core.arguments.spans import Span
from cu._core.lifetime.context_state import (
    ContextState,
    required_context,
    shared_primary,
)
from cu._core.lifetime.stream_state import StreamState, stream_state
from cu._memory.stream_argument import raw_stream


def aim(
    accesses: Accesses,
    stream: Any,
    spans: Sequence[Span],
    name: str,
    home: ContextState | None = None,
) -> StreamState:
    """Chooses the stream of a launch that takes `spans`, and with it the context."""
    stream = ambient.get().stream if stream is None else stream
    if stream is not None:
        raw = raw_stream(stream)
        state = raw.resource.stream or stream_state(
            home or _context_of(spans, name), int(raw)
        )
        return accesses.on_state(state, raw).stream
    context = home or _context_of(spans, name)
    # A Buffer that wraps an array knows only where its library worked at the time.
    foreign = (span.resource for span in spans if span.resource.context is None)
    states = (
        q for resource in foreign for q in resource.producers if q.context is context
    )
    return accesses.on_state(next(states, context.legacy)).stream


def _context_of(spans: Sequence[Span], name: str) -> ContextState:
    for span in spans:
        if span.resource.context:
            return span.resource.context
        if span.device is not None:
            return shared_primary(span.device)
    return required_context(name)
