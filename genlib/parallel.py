"""Spreads work in pure Python over the cores."""

import gc
import os
import signal
from collections.abc import Callable, Sequence
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")
_TURNS = 20
"""How many batches each worker gets. Fewer items than that do not pay for one."""


def spread(function: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
    """`function` of each item. If several raise, the first item's error comes out."""
    cores = min(len(os.sched_getaffinity(0)), len(items) // _TURNS)
    if cores < 2:
        return list(map(function, items))
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # Collecting what the workers inherit would copy every page of it.
    pool = ProcessPoolExecutor(cores, get_context("fork"), gc.freeze)
    try:
        # The workers inherit the mask, so that a request to stop reaches only us.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            results = pool.map(
                function, items, chunksize=len(items) // (cores * _TURNS)
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return list(results)
    finally:
        pool.shutdown(cancel_futures=True)
