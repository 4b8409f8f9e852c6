"""Under `CU_DEBUG=1`, waits before and after a launch, so that a fault names its cause.

Some work cannot end before the program has queued more, as a kernel that polls a flag.
While the context may hold such work, a launch is waited for only briefly.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from ..driver.capture_mode import call_relaxed
from ..driver.errors import Error
from ..driver.faults import is_fault
from ..driver.waits import pause
from ..lifetime.context_state import ContextState
from ..lifetime.span import Span
from ..lifetime.stream_state import StreamState

_PATIENCE = 0.1
"""In seconds: how long a launch that may be blocked is waited for."""
_MOST_NAMED = 8


class _LeftRunning(deque[str]):
    """The latest launches in a context whose end was not seen."""

    def __init__(self, context: ContextState) -> None:
        super().__init__(maxlen=_MOST_NAMED)

    def close(self) -> None:
        self.clear()


def await_earlier_work(stream: StreamState, launch: str) -> None:
    """Keeps `launch` from being blamed for the fault of, say, PyTorch's last kernel."""
    with _blaming(stream.context, f"work queued before {launch}"):
        stream.context.raise_fault()
        if not (stream.is_blocked() or _may_be_blocked(stream.context)):
            stream.synchronize()


def await_launch(stream: StreamState, launch: str) -> None:
    """Blocks until the `launch` just made on `stream` is done, unless it was captured."""
    context = stream.context
    with _blaming(context, launch):
        if stream.is_blocked():
            return
        if not _may_be_blocked(context):
            stream.synchronize()
            context.attachments.pop(_LeftRunning, None)
        elif _falls_idle(stream):
            stream.synchronize()
        else:
            context.attachments.setdefault(_LeftRunning, _LeftRunning(context)).append(
                launch
            )


def blame(error: BaseException, context: ContextState, work: str) -> None:
    """If `error` is a fault of the GPU, starts its message with `work`.

    The driver reports a kernel's fault from whichever call comes next. That may be the
    event recorded after the launch, before any wait.
    """
    if isinstance(error, Error) and is_fault(error.code):
        error.args = (f"{work}: {str(error).removeprefix(f'{error.function}: ')}",)
        for launch in context.attachments.get(_LeftRunning, ()):
            error.add_note(f"It may also come from {launch}, which was left running.")


def describe_memory(span: Span) -> str:
    """Such as `<1000 float32 at 0x7f3a00>`. It never reads the memory."""
    if not span.address:
        return "None"
    if span.size is None:
        return f"<memory at {span.address:#x}>"
    if bits := re.fullmatch(r"(?:b?float|u?int|complex)(\d+)", span.dtype or ""):
        return f"<{span.size * 8 // int(bits[1])} {span.dtype} at {span.address:#x}>"
    return f"<{span.size} bytes at {span.address:#x}>"


def _may_be_blocked(context: ContextState) -> bool:
    # What runs on a stream that is not ordered does not say whether it waits.
    unordered = (each for each in context.known_streams() if not each.is_ordered)
    return context.may_be_blocked() or not all(
        call_relaxed(s.is_idle) for s in unordered
    )


def _falls_idle(stream: StreamState) -> bool:
    start = perf_counter()
    while not call_relaxed(stream.is_idle):
        if perf_counter() - start > _PATIENCE:
            return False
        pause(start)
    return True


@contextmanager
def _blaming(context: ContextState, work: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        blame(error, context, work)
        # The frames of the wait would only hide the program's own line.
        raise error.with_traceback(None) from None
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"It came while waiting for {work}.")
        raise
