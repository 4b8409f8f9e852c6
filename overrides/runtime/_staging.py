"""Large copies between ordinary memory and the device, through pinned memory.

The driver stages such a copy on one thread, at the speed of one `memcpy`. Here several
threads each move chunks through two pinned buffers, filling one while the other is sent.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any

import cu
from cu._context import Context
from cu._explain import call
from cu._queue import relaxed

_MIB = 1 << 20
_LARGEST_CHUNK, _SMALLEST_CHUNK = 4 * _MIB, _MIB // 2
_MOST_LANES = 12
"""With two of the largest chunks each, they stay within 128 MiB."""


class _Lane:
    """What one thread copies through."""

    def __init__(self) -> None:
        self._stream = cu.stream_create(cu.StreamFlags.NON_BLOCKING)
        self._memory = cu.mem_host_alloc(2 * _LARGEST_CHUNK)
        self._events = [cu.event_create(cu.EventFlags.DISABLE_TIMING) for _ in range(2)]

    def _slots(self) -> Iterator[tuple[int, Any]]:
        while True:
            for number, event in enumerate(self._events):
                yield self._memory._value + number * _LARGEST_CHUNK, event._event

    def to_device(
        self, device: int, host: int, chunks: Iterator[tuple[int, int]]
    ) -> None:
        stream = self._stream._stream
        try:
            for (offset, size), (slot, event) in zip(
                chunks, self._slots(), strict=False
            ):
                call("cuEventSynchronize", event)
                ctypes.memmove(slot, host + offset, size)
                call("cuMemcpyHtoDAsync", device + offset, slot, size, stream)
                call("cuEventRecord", event, stream)
        finally:
            call("cuStreamSynchronize", stream)

    def to_host(
        self, device: int, host: int, chunks: Iterator[tuple[int, int]]
    ) -> None:
        stream, arriving = self._stream._stream, deque[tuple[Any, int, int, int]]()

        def receive() -> None:
            event, *where = arriving.popleft()
            call("cuEventSynchronize", event)
            ctypes.memmove(*where)

        for (offset, size), (slot, event) in zip(chunks, self._slots(), strict=False):
            call("cuMemcpyDtoHAsync", slot, device + offset, size, stream)
            call("cuEventRecord", event, stream)
            arriving.append((event, host + offset, slot, size))
            if len(arriving) == len(self._events):
                receive()
        while arriving:
            receive()


class Staging:
    def __init__(self, context: Context) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._context = context
        self._width = min(len(os.sched_getaffinity(0)), _MOST_LANES)
        self._threads = ThreadPoolExecutor(self._width, "cu-copy")
        self._idle: list[_Lane] = []

    def copy(
        self, device: int, host: int, nbytes: int, *, to_device: bool, keep: object
    ) -> None:
        """Copies, and returns when it is done. `keep` holds both sides' memory."""
        size = (
            min(max(nbytes // (2 * self._width), _SMALLEST_CHUNK), _LARGEST_CHUNK)
            & -4096
        )
        offsets, stop = iter(range(0, nbytes, size)), threading.Event()

        def chunks() -> Iterator[tuple[int, int]]:
            for offset in offsets:
                if stop.is_set():
                    return
                yield offset, min(size, nbytes - offset)

        def work(keep: object = keep) -> None:
            with self._context, relaxed():
                try:
                    lane = self._idle.pop()
                except IndexError:
                    lane = _Lane()
                try:
                    (lane.to_device if to_device else lane.to_host)(
                        device, host, chunks()
                    )
                finally:
                    self._idle.append(lane)

        tasks = []
        try:
            for _ in range(min(self._width, -(-nbytes // size))):
                tasks.append(self._threads.submit(work))
            for task in tasks:
                task.result()
        except BaseException:
            # After Ctrl-C as after an error, nothing may be written once this has left.
            stop.set()
            for task in tasks:
                _ = task.cancel() or task.exception()
            raise
        finally:
            work.__defaults__ = None

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._idle.clear()
