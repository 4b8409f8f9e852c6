"""Where a launch goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cu._context import Context, required_context, shared_primary
from cu._queue import Queue, queue_of
from cu._spans import Span
from cu._streams import raw_stream
from cu._uses import Uses, ambient

__all__: list[str] = []


def aim(
    uses: Uses,
    stream: Any,
    spans: Sequence[Span],
    name: str,
    home: Context | None = None,
) -> Queue:
    """Chooses the stream of a launch that takes `spans`, and with it the context."""
    stream = ambient.get().stream if stream is None else stream
    if stream is not None:
        raw = raw_stream(stream)
        queue = raw.life.queue or queue_of(home or _context_of(spans, name), int(raw))
        return uses.on_queue(queue, raw).queue
    context = home or _context_of(spans, name)
    # A Buffer that wraps an array knows only where its library worked at the time.
    foreign = (span.life for span in spans if span.life.context is None)
    queues = (q for life in foreign for q in life.producers if q.context is context)
    return uses.on_queue(next(queues, context.legacy)).queue


def _context_of(spans: Sequence[Span], name: str) -> Context:
    for span in spans:
        if span.life.context:
            return span.life.context
        if span.device is not None:
            return shared_primary(span.device)
    return required_context(name)
