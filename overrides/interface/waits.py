"""The waits for a stream, an event and a context, which Ctrl-C can end."""

from __future__ import annotations

from threading import get_ident
from typing import Any

import cu
from cu._core.driver import direct
from cu._core.driver.cells import create_event
from cu._core.driver.explain import explain
from cu._core.driver.status import driver_error
from cu._core.driver.waits import MAIN_THREAD, await_event, await_stream
from cu._core.lifetime.context_state import ContextState, current_context
from cu._core.lifetime.release import parked, poll, release_parked, serials, waiting
from genlib.override import replaces


@replaces("cuStreamSynchronize")
def stream_synchronize(stream: cu.Stream) -> None:
    """Blocks until the work that is queued on `stream` is done."""
    try:
        raw = stream._stream
        if get_ident() == MAIN_THREAD:
            await_stream(raw.number)
        status = direct.cuStreamSynchronize(raw.number)
    except (AttributeError, TypeError) as cause:
        raise explain(
            cause, "cuStreamSynchronize", stream=(stream, cu.Stream)
        ) from None
    if status:
        raise driver_error(status, "cuStreamSynchronize")
    if waiting:
        poll()


@replaces("cuEventSynchronize")
def event_synchronize(event: cu.Event) -> None:
    """Blocks until the work that `event` last recorded is done."""
    try:
        raw = event._event
        if get_ident() == MAIN_THREAD:
            await_event(raw.number)
        status = direct.cuEventSynchronize(raw.number)
    except (AttributeError, TypeError) as cause:
        raise explain(cause, "cuEventSynchronize", event=(event, cu.Event)) from None
    if status:
        raise driver_error(status, "cuEventSynchronize")
    if waiting:
        poll()


@replaces("cuCtxSynchronize")
def ctx_synchronize() -> None:
    """Blocks until all work in the current context is done, whoever queued it."""
    _synchronize(current_context(), direct.cuCtxSynchronize)


@replaces("cuCtxSynchronize_v2")
def ctx_synchronize_v2(ctx: cu.Ctx) -> None:
    """`ctx_synchronize` for any context."""
    context = cu.Ctx._check(ctx, "ctx")._context()
    _synchronize(context, direct.cuCtxSynchronize_v2, context.value)


def _synchronize(context: ContextState | None, function: Any, *arguments: int) -> None:
    limit = next(serials)
    if context and get_ident() == MAIN_THREAD:
        _await_context(context)
    if status := function(*arguments):
        raise driver_error(status, function.__name__)
    if waiting:
        poll()
    if parked and context:
        release_parked(context, limit)


def _await_context(context: ContextState) -> None:
    """Any failure is left for the driver's own wait to report."""
    try:
        record = direct.cuCtxRecordEvent
    except (AttributeError, cu.UnavailableError):
        # It came with CUDA 12.5.
        return context.wait_for_known()
    event = context.wait_event
    if (event or not create_event(context.value, event)) and not record(
        context.value, event.value
    ):
        await_event(event.value)
    return None
