"""Large copies between ordinary memory and the device, through pinned memory.

The driver stages such a copy on one thread, at the speed of one `memcpy`. Here several
threads each move chunks through two pinned buffers, filling one while the other is sent.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator
from ctypes import memmove
from itertools import cycle
from typing import Any

import cu
from cu import _ready as ready
from cu._context import Context
from cu._explain import call
from cu._life import Life
from cu._queue import relaxed
from cu._ready import checked, word

_MIB = 1 << 20
_LARGEST_CHUNK, _SMALLEST_CHUNK = 4 * _MIB, 2 * _MIB
"""Each chunk takes the GIL a few times, so small ones leave the threads queueing for it."""
_CHUNKS_FOR_A_LANE = 4
_FEWEST_LANES, _MOST_LANES = 4, 12
"""With two of the largest chunks each, the most stay within 128 MiB."""

_Chunks = Iterator[tuple[int, int, int]]
"""Each has its address on the device, that on the host, and its size."""


class _Lane:
    """What one thread copies through: two pinned slots, each with a stream."""

    def __init__(self) -> None:
        self._memory = cu.mem_host_alloc(2 * _LARGEST_CHUNK)
        self._streams = [
            cu.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2)
        ]
        self._slots = [
            (word(self._memory._value + number * _LARGEST_CHUNK), word(stream._value))
            for number, stream in enumerate(self._streams)
        ]

    def to_device(self, chunks: _Chunks) -> None:
        slots = cycle(self._slots)
        for number, (device, host, size) in enumerate(chunks):
            slot, stream = next(slots)
            if number >= len(self._slots):
                checked(ready.cuStreamSynchronize, stream)
            memmove(slot, host, size)
            checked(ready.cuMemcpyHtoDAsync, word(device), slot, word(size), stream)
        self.wait()

    def to_host(self, chunks: _Chunks) -> None:
        slots, arriving = cycle(self._slots), deque[tuple[Any, int, Any, int]]()

        def receive() -> None:
            stream, host, slot, size = arriving.popleft()
            checked(ready.cuStreamSynchronize, stream)
            memmove(host, slot, size)

        for device, host, size in chunks:
            slot, stream = next(slots)
            checked(ready.cuMemcpyDtoHAsync, slot, word(device), word(size), stream)
            arriving.append((stream, host, slot, size))
            if len(arriving) == len(self._slots):
                receive()
        while arriving:
            receive()

    def wait(self) -> None:
        for _, stream in self._slots:
            checked(ready.cuStreamSynchronize, stream)


class _Copy:
    """One copy, whose chunks the threads take in turn."""

    def __init__(self, device: int, array: Any, life: Life, most_lanes: int) -> None:
        self._device, self._host, self._nbytes = device, array.ctypes.data, array.nbytes
        wanted = self._nbytes // (_CHUNKS_FOR_A_LANE * _SMALLEST_CHUNK)
        self.width = min(most_lanes, max(wanted, _FEWEST_LANES))
        share = self._nbytes // (_CHUNKS_FOR_A_LANE * self.width)
        self._size = min(max(share, _SMALLEST_CHUNK), _LARGEST_CHUNK) & -4096
        self._offsets = iter(range(0, self._nbytes, self._size))
        self.keep: object = life, array
        """Both sides' memory, which a thread holds for as long as it may touch it."""
        self.is_stopped = False

    def chunks(self) -> _Chunks:
        for offset in self._offsets:
            if self.is_stopped:
                return
            size = min(self._size, self._nbytes - offset)
            yield self._device + offset, self._host + offset, size


class Staging:
    def __init__(self, context: Context) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._context = context
        self._width = max(min(len(os.sched_getaffinity(0)), _MOST_LANES), 2)
        self._threads = ThreadPoolExecutor(
            self._width - 1, "cu-copy", _prepare, (context.raw,)
        )
        self._seat = threading.Lock()
        """Lets one caller work beside the threads, which bounds the lanes."""
        self._idle: list[_Lane] = []

    def copy(self, device: int, array: Any, life: Life, *, to_device: bool) -> None:
        """Copies to or from a contiguous `array`, and returns when that is done."""
        copy, tasks = _Copy(device, array, life, self._width), []
        try:
            for _ in range(copy.width - 1):
                tasks.append(self._threads.submit(self._work, copy, to_device))
            has_worked = self._take_part(copy, to_device)
            for task in tasks:
                if not (has_worked and task.cancel()):
                    task.result()
        except BaseException:
            # After Ctrl-C as after an error, nothing may be written once this has left.
            copy.is_stopped = True
            for task in tasks:
                if not task.cancel():
                    task.exception()
            raise
        copy.keep = None

    def _take_part(self, copy: _Copy, to_device: bool) -> bool:
        """A caller that works need not be woken at the end."""
        if not self._seat.acquire(blocking=False):
            return False
        try:
            with self._context, relaxed():
                self._work(copy, to_device)
        finally:
            self._seat.release()
        return True

    def _work(self, copy: _Copy, to_device: bool) -> None:
        try:
            lane = self._idle.pop()
        except IndexError:
            lane = _Lane()
        try:
            (lane.to_device if to_device else lane.to_host)(copy.chunks())
        except BaseException:
            lane.wait()
            raise
        self._idle.append(lane)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._idle.clear()


def _prepare(context: object) -> None:
    """For the thread's whole life, since it does nothing else."""
    call("cuCtxSetCurrent", context)
    relaxed().__enter__()
