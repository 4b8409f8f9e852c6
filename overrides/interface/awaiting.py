"""`await stream` and `await event`."""

from __future__ import annotations

import threading
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import cu
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import required_context


class Stream(cu.Stream):
    def __await__(self) -> Generator[Any, None, None]:
        """Waits, without blocking the event loop, for the work queued so far."""
        return _done(self).__await__()


class Event(cu.Event):
    def __await__(self) -> Generator[Any, None, None]:
        """Waits, without blocking the event loop, for the work last recorded here."""
        return _done(self).__await__()


async def _done(subject: cu.Stream | cu.Event) -> None:
    import asyncio

    # Another task of this thread may be in the middle of a capture.
    with relaxed():
        if subject.query():
            return
    loop = asyncio.get_running_loop()
    future: asyncio.Future[None] = loop.create_future()
    # Not the loop's executor, whose few threads a long wait would tie up. A daemon, so
    # that a cancelled wait does not hold up the exit.
    arguments = (_blocking_event_after(subject), loop, future)
    threading.Thread(target=_wait, args=arguments, name="cu-await", daemon=True).start()
    del arguments
    await future


def _blocking_event_after(subject: cu.Stream | cu.Event) -> cu.Event:
    """An event that follows `subject`. `BLOCKING_SYNC` makes a wait sleep, and not spin."""
    with subject._resource.context or required_context("await"):
        event = cu.event_create(
            cu.EventFlags.BLOCKING_SYNC | cu.EventFlags.DISABLE_TIMING
        )
        if isinstance(subject, cu.Stream):
            event.record(subject)
        else:
            with cu.stream_create(cu.StreamFlags.NON_BLOCKING) as follower:
                follower.wait_event(subject)
                event.record(follower)
    return event


def _wait(event: cu.Event, loop: Any, future: Any) -> None:
    failure = None
    try:
        with relaxed():
            call("cuEventSynchronize", event._event)
    except cu.Error as error:
        failure = error
    finally:
        event.close()
    # The loop may have closed since the wait was cancelled.
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(_resolve, future, failure)


def _resolve(future: Any, failure: cu.Error | None) -> None:
    if future.done():
        return
    if failure:
        future.set_exception(failure)
    else:
        future.set_result(None)
