"""Spreads work in pure Python over the cores."""

import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

_T = TypeVar("_T")
_R = TypeVar("_R")
_BATCHES = 20
"""How many batches each worker gets, and so the fewest items worth starting a worker for."""


@contextmanager
def spread(function: Callable[[_T], _R], items: Sequence[_T]) -> Iterator[Iterator[_R]]:
    """Maps `function` over `items`. Workers start at once, and end with the block.

    If `function` raises for an item, the iterator raises in place of that result.
    """
    cores = min(len(os.sched_getaffinity(0)), len(items) // _BATCHES)
    if cores < 2:
        yield map(function, items)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # Without `gc.freeze`, a worker's collector would copy every inherited page.
    pool = ProcessPoolExecutor(cores, get_context("fork"), gc.freeze)
    try:
        # The workers inherit the mask, so SIGINT and SIGTERM reach only the parent.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            batch = len(items) // (cores * _BATCHES)
            results = pool.map(partial(_then_collect, function), items, chunksize=batch)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield results
    finally:
        pool.shutdown(cancel_futures=True)


def _then_collect(function: Callable[[_T], _R], item: _T) -> _R:
    """Collects after each item, while its garbage is still in the processor's cache."""
    result = function(item)
    gc.collect(0)
    return result
