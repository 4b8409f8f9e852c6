"""Green contexts, which share modules and variables with their device's primary context."""

from __future__ import annotations

from cu._core.arguments.side_stream import SideStream
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.errors import UnavailableError
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import (
    ContextState,
    retained_primary,
    shared_primary,
)


def code_context(context: ContextState) -> ContextState:
    """The context into which code is loaded for launches in `context`."""
    if not _is_green(context):
        return context
    primary = retained_primary(context.device)
    return primary if primary and primary.openings else shared_primary(context.device)


def shares_code(one: ContextState, other: ContextState) -> bool:
    return one is other or (
        one.device == other.device
        and all(each.is_primary or _is_green(each) for each in (one, other))
    )


def _is_green(context: ContextState) -> bool:
    if context.is_primary:
        return False
    # Only a stream can tell. A new one is asked, since that can disturb no capture.
    with context, relaxed():
        stream = SideStream(context)
        try:
            return bool(int(call("cuStreamGetGreenCtx", stream.state.raw)))
        except UnavailableError:
            return False
