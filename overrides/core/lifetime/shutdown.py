"""At exit: lets queued work finish, and reports a fault of the GPU that nothing has raised."""

from __future__ import annotations

import atexit
import ctypes
import os
import signal
import sys
from collections.abc import Callable
from functools import partial

from ..driver.errors import Error
from ..driver.faults import Faults, dismiss
from ..driver.loader import process
from ..driver.waits import await_stalls, stalls
from .context_state import ContextState, all_contexts, lock
from .finalizers import stop_finalizers
from .release import Releases, poll

closers_of_callbacks: dict[int, Callable[[], None]] = {}
"""For each registered callback, the function that unregisters it."""

_PATIENCE = 10.0
"""In seconds, for a release that another thread is in the middle of."""

_failures: list[int] = []
"""The statuses that the process was told to end with."""


@atexit.register
def _at_exit() -> None:
    """What is still allocated is left to the OS."""
    try:
        if process.uses_cuda and not Releases.have_ended:
            _finish()
    except KeyboardInterrupt:
        _exit_with(128 + signal.SIGINT)
    finally:
        _stop()


def _finish() -> None:
    for close in list(closers_of_callbacks.values()):
        close()
    last_error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    if not isinstance(last_error, KeyboardInterrupt):
        await_stalls()
        _finish_work()
    elif stalls:
        # That release lasts as long as the work which Ctrl-C has given up on.
        return
    poll()
    if lock.acquire(timeout=_PATIENCE):
        Releases.have_ended = True
        lock.release()


def _finish_work() -> None:
    for context in all_contexts():
        context.while_kept(partial(_finish_work_in, context))


def _finish_work_in(context: ContextState) -> None:
    try:
        # Another library may have destroyed the context, and its streams with it.
        if not context.status():
            context.wait_for_known()
    except Error as error:
        dismiss(error)
    try:
        if not Faults.raised:
            context.raise_fault()
    except Error as error:
        print(f"cu.{type(error).__name__}: {error}", file=sys.stderr)
        _exit_with(1)


def _exit_with(status: int) -> None:
    """`sys.exit` would change nothing by now, and `os._exit` skip the other handlers."""
    _failures.append(status)
    libc = ctypes.CDLL(None)
    for function, argument in (libc._exit, status), (libc.fflush, None):
        # C runs these after Python has ended, and the last one first.
        libc["__cxa_atexit"](function, ctypes.c_void_p(argument), None)


def _stop() -> None:
    Releases.have_ended = True
    stop_finalizers()


def _after_fork() -> None:
    if process.uses_cuda:
        _stop()


def _in_worker() -> None:
    """A forked worker of `multiprocessing` ends by `os._exit`, with no exit handlers of C's.

    Whether it runs Python's depends on the version.
    """
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        if multiprocessing.get_start_method() != "spawn":
            Finalize(None, _finish_worker, exitpriority=-sys.maxsize)


def _finish_worker() -> None:
    _at_exit()
    if _failures:
        sys.stdout.flush()
        os._exit(_failures[-1])


os.register_at_fork(after_in_child=_after_fork)
process.on_start.append(_in_worker)
