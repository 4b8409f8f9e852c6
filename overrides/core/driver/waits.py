"""Waits for the GPU that Ctrl-C can end.

The driver's own waits ignore signals. So the main thread, which alone receives them, first
asks until the work is done. It still makes the driver's wait, which then returns at once:
only that flushes kernels' `printf`, and lets pools give memory back.
"""

from __future__ import annotations

import _thread
import os
import sys
import threading
from collections.abc import Callable
from ctypes import addressof, c_uint64
from time import perf_counter, sleep
from typing import Any

from cu import _header as header

from . import direct

NOT_READY = header.CUDA_ERROR_NOT_READY
MAIN_THREAD = threading.main_thread().ident

_SPIN, _LONGEST_NAP = 0.05, 0.001
"""In seconds. The driver would spin for the whole wait."""
_ASK_THE_STREAM = 0.0002

stalls: dict[object, int] = {}
"""The thread of each free in which the driver is waiting for the GPU, by a token. Until
that free returns, the driver holds up the calls of other threads too."""
os.register_at_fork(after_in_child=stalls.clear)


def pause(start: float) -> None:
    """Between two questions of a wait that began at `start`, by `perf_counter`."""
    if (waited := perf_counter() - start) > _SPIN:
        sleep(min(waited / 100, _LONGEST_NAP))


def await_stalls() -> None:
    """On the main thread: returns once those in progress now have ended."""
    if _thread.get_ident() != MAIN_THREAD:
        return
    start = perf_counter()
    earlier = {key for key, thread in stalls.copy().items() if thread != MAIN_THREAD}
    # As Python ends, other threads stop for good.
    while any(key in stalls for key in earlier) and not sys.is_finalizing():
        sleep(0)
        pause(start)


def await_event(event: int) -> None:
    """Returns once `cuEventSynchronize` would not block."""
    start, query = perf_counter(), direct.cuEventQuery
    while True:
        if stalls:
            await_stalls()
        if query(event) != NOT_READY:
            return
        pause(start)


def await_stream(stream: int) -> None:
    """Returns once the work that `stream` has now is done, or cannot be asked about."""
    if stalls:
        await_stalls()
    start, query = perf_counter(), direct.cuStreamQuery
    while query(stream) == NOT_READY:
        if perf_counter() - start > _ASK_THE_STREAM:
            # Other threads may never let the stream fall idle.
            return _await_new_event(stream)
    return None


def _await_new_event(stream: int) -> None:
    context, event = c_uint64(), c_uint64()
    if direct.cuStreamGetCtx(stream, addressof(context)):
        return
    push, pop = direct.cuCtxPushCurrent, direct.cuCtxPopCurrent
    destroy = direct.cuEventDestroy
    try:
        push(context.value)
        direct.cuEventCreate(addressof(event), header.CU_EVENT_DISABLE_TIMING)
        if event and not direct.cuEventRecord(event.value, stream):
            await_event(event.value)
    finally:
        try:
            if event:
                destroy(event.value)
        finally:
            pop(None)


def on_another_thread(function: Callable[[], object]) -> None:
    """Calls `function`, which blocks in the driver. After Ctrl-C it runs on by itself."""
    if _thread.get_ident() != MAIN_THREAD:
        function()
        return
    errors: list[Exception] = []
    running = threading.Lock()
    running.acquire()

    def run(*_: Any) -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)
        finally:
            running.release()

    try:
        _thread.start_new_thread(run, ())
    except RuntimeError:
        # Python starts no thread once it is exiting.
        run()
    # A signal that comes just before a wait does not end it.
    while not running.acquire(timeout=_SPIN):
        pass
    if errors:
        raise errors.pop()
