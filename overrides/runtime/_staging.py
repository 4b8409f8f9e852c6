"""Large copies between ordinary memory and the device, through pinned memory.

The driver stages such a copy on one thread, at the speed of one `memcpy`. Here several
threads each move chunks through two pinned buffers, filling one while the other is sent.
"""

from __future__ import annotations

import ctypes
import os
from collections import deque
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import cu
from cu._context import Context
from cu._explain import call
from cu._life import Life
from cu._queue import relaxed

_MIB = 1 << 20
_LARGEST_CHUNK, _SMALLEST_CHUNK = 4 * _MIB, 2 * _MIB
"""Each chunk takes the GIL a few times, so small ones leave the threads queueing for it."""
_FEWEST_LANES, _MOST_LANES = 4, 12
"""With two of the largest chunks each, the most stay within 128 MiB."""

_Chunks = Iterator[tuple[int, int]]


class _Lane:
    """What one thread copies through: two pinned slots, each with a stream."""

    def __init__(self) -> None:
        self._memory = cu.mem_host_alloc(2 * _LARGEST_CHUNK)
        self._streams = [
            cu.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2)
        ]
        self._slots = [
            (self._memory._value + number * _LARGEST_CHUNK, stream._stream)
            for number, stream in enumerate(self._streams)
        ]

    def to_device(self, device: int, host: int, chunks: _Chunks) -> None:
        leaving = deque[Any]()
        for (offset, size), (slot, stream) in zip(
            chunks, cycle(self._slots), strict=False
        ):
            if len(leaving) == len(self._slots):
                call("cuStreamSynchronize", leaving.popleft())
            ctypes.memmove(slot, host + offset, size)
            call("cuMemcpyHtoDAsync", device + offset, slot, size, stream)
            leaving.append(stream)
        for stream in leaving:
            call("cuStreamSynchronize", stream)

    def to_host(self, device: int, host: int, chunks: _Chunks) -> None:
        arriving = deque[tuple[Any, int, int, int]]()

        def receive() -> None:
            stream, *where = arriving.popleft()
            call("cuStreamSynchronize", stream)
            ctypes.memmove(*where)

        for (offset, size), (slot, stream) in zip(
            chunks, cycle(self._slots), strict=False
        ):
            call("cuMemcpyDtoHAsync", slot, device + offset, size, stream)
            arriving.append((stream, host + offset, slot, size))
            if len(arriving) == len(self._slots):
                receive()
        while arriving:
            receive()


class _Copy:
    """One copy, whose chunks the threads take in turn."""

    def __init__(self, nbytes: int, width: int, keep: object) -> None:
        self.width = min(width, max(nbytes // (2 * _LARGEST_CHUNK), _FEWEST_LANES))
        share = nbytes // (2 * self.width)
        self._size = min(max(share, _SMALLEST_CHUNK), _LARGEST_CHUNK) & -4096
        self._nbytes, self._offsets = nbytes, iter(range(0, nbytes, self._size))
        self.keep = keep
        """Both sides' memory, which a thread holds for as long as it may touch it."""
        self.is_stopped = False

    def chunks(self) -> _Chunks:
        for offset in self._offsets:
            if self.is_stopped:
                return
            yield offset, min(self._size, self._nbytes - offset)


class Staging:
    def __init__(self, context: Context) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._width = min(len(os.sched_getaffinity(0)), _MOST_LANES)
        self._threads = ThreadPoolExecutor(
            self._width, "cu-copy", _prepare, (context.raw,)
        )
        self._idle: list[_Lane] = []

    def copy(self, device: int, array: Any, life: Life, *, to_device: bool) -> None:
        """Copies to or from a contiguous `array`, and returns when that is done."""
        copy, tasks = _Copy(array.nbytes, self._width, (life, array)), []
        host = array.ctypes.data
        try:
            for _ in range(copy.width):
                tasks.append(
                    self._threads.submit(self._work, copy, device, host, to_device)
                )
            for task in tasks:
                task.result()
        except BaseException:
            # After Ctrl-C as after an error, nothing may be written once this has left.
            copy.is_stopped = True
            for task in tasks:
                if not task.cancel():
                    task.exception()
            raise
        copy.keep = None

    def _work(self, copy: _Copy, device: int, host: int, to_device: bool) -> None:
        try:
            lane = self._idle.pop()
        except IndexError:
            lane = _Lane()
        (lane.to_device if to_device else lane.to_host)(device, host, copy.chunks())
        self._idle.append(lane)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._idle.clear()


def _prepare(context: object) -> None:
    """For the thread's whole life, since it does nothing else."""
    call("cuCtxSetCurrent", context)
    relaxed().__enter__()
