"""Runs an analysis within a bound on its work.

isl counts its operations, which gives the same verdict on every machine. But in rare
cases single operations grow slow, and nothing in Python can stop a call into isl. So
the analysis runs in a process of its own, whose processor time is limited as well.
"""

import gc
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from typing import TypeVar, cast

import islpy as isl

from ...support.diagnostics import Failure, Place
from .sets import everything

MAX_OPERATIONS = 15_000_000
MAX_SECONDS = 15

_NO_ANSWER = object()
_Result = TypeVar("_Result")


class OverBudget(Failure):
    def __init__(self, place: Place | None, limit: str) -> None:
        super().__init__(
            place,
            f"the analysis reached its limit of {limit}; "
            f"split the region, or simplify its bounds and subscripts",
        )
        self.args = place, limit  # pickle passes these to the constructor.


def bounded(analysis: Callable[[isl.Context], _Result], region: Place) -> _Result:
    """Runs `analysis` in a child process. Its result or exception must be picklable."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    # Unlike `multiprocessing.Process`, this also works in the worker of a pool.
    if (child := os.fork()) == 0:
        try:
            gc.freeze()  # The parent's garbage may be GPU arrays, which only it can free.
            receiver.close()  # Or else `send` would wait for ever if the parent is gone.
            sender.send(_attempt(analysis, region))
        finally:
            os._exit(1)
    with receiver:
        try:
            sender.close()
            outcome = receiver.recv()
        except EOFError:
            outcome = _NO_ANSWER
        finally:
            os.kill(child, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if outcome is _NO_ANSWER:
        raise _failure_from_exit(status, region)
    if isinstance(outcome, Exception):
        raise outcome
    return cast(_Result, outcome)


def _is_over_budget(context: isl.Context) -> bool:
    # isl's last message may name a later error, and not the limit. But past the limit
    # every operation fails, so try a trivial operation.
    try:
        everything(context)
    except isl.Error:
        return True
    return False


def _attempt(analysis: Callable[[isl.Context], object], region: Place) -> object:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGPROF):
        signal.signal(stop, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
    context = isl.Context()
    context.set_max_operations(MAX_OPERATIONS)
    try:
        return analysis(context)
    except Exception as error:
        if _is_over_budget(context):
            return OverBudget(region, f"{MAX_OPERATIONS:,} operations")
        if isinstance(error, isl.Error):
            advice = "split it, or simplify its bounds and subscripts"
            return Failure(
                region, f"isl cannot analyze this region; {advice} ({error})"
            )
        error.add_note(traceback.format_exc())
        return error


def _failure_from_exit(status: int, region: Place) -> Failure:
    if status == -signal.SIGPROF:
        return OverBudget(region, f"{MAX_SECONDS} seconds of processor time")
    return Failure(region, f"the analysis ended abnormally, with status {status}")
