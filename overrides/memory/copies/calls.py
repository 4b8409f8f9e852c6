"""One driver call that copies or sets memory, in order with all other work."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from cu._core.driver.errors import Error
from cu._core.driver.waits import await_stalls, stalls
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.span import Span
from cu._core.lifetime.stream_state import StreamState
from cu._core.order.calls import begin, end

from ..pool import Pool

Before: TypeAlias = Callable[[StreamState, int], None]
"""Given a copy's stream and size, waits for whatever the driver's call would block on.
Ctrl-C can end this wait, and not the driver's."""


def run_to_end(
    span: Span,
    context: ContextState,
    function: Any,
    to: object,
    source: object,
    others: Iterable[Span] = (),
    before: Before | None = None,
) -> None:
    """Copies or sets all of `span`, after all work that conflicts, and waits for that.

    The call also touches `others`, whose conflicting work must be done already.
    """
    if stalls:
        await_stalls()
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
    elif before:
        before(stream, span.size or 0)
    try:
        stream.check(function, to, source, span.size, stream.value)
        stream.synchronize()
    except Error:
        raise
    except BaseException:
        # After Ctrl-C the work may still be queued, so later calls must know of it.
        while True:
            try:
                with suppress(Error):
                    end(stream, [span, *others], begin(stream, [span, *others]))
                    stream.close_if_used()
                break
            except KeyboardInterrupt:
                pass
        raise
    resource.origin = ()


def run_on(
    stream: StreamState,
    spans: list[Span],
    function: Any,
    to: object,
    source: object,
    before: Before | None = None,
) -> None:
    """Queues a copy or a memset of all of the first span."""
    pending = begin(stream, spans)
    try:
        if before:
            before(stream, spans[0].size or 0)
        stream.check(function, to, source, spans[0].size, stream.value)
        end(stream, spans, pending)
    except BaseException:
        # Ctrl-C may have come after the work was queued, and may come again.
        while True:
            try:
                with suppress(Error):
                    end(stream, spans, pending)
                break
            except KeyboardInterrupt:
                pass
        raise
