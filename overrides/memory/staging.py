"""Large copies between ordinary memory and the device, through pinned memory.

The driver stages such a copy on one thread, at the speed of one `memcpy`. Here several
threads each move chunks through two pinned buffers, filling one while the other is sent.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, cycle
from typing import Any

import cu
from cu._api.stream import stream_create
from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.direct import checked
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource import Resource

_MIB = 1 << 20
_SMALL_CHUNK, _LARGE_CHUNK, _LARGE_CHUNKS_FROM = 2 * _MIB, 4 * _MIB, 512 * _MIB
"""Small chunks get the GPU started sooner, but each takes the GIL twice."""
_MOST_LANES = 12
"""With two large chunks for each lane, the pinned memory stays under 128 MiB."""

_Chunks = Iterator[tuple[int, int, int]]
"""The destination address, source address and size of each chunk."""


class _Lane:
    """One thread's staging area: two pinned slots, each with a stream."""

    def __init__(self) -> None:
        self._memory = cu.mem_host_alloc(2 * _LARGE_CHUNK)
        self._streams = [stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2)]
        self._slots = [
            (self._memory._value + number * _LARGE_CHUNK, stream._value)
            for number, stream in enumerate(self._streams)
        ]

    def move(self, chunks: _Chunks, ahead: int) -> None:
        """Copies each chunk into a slot and out again. Copying in runs `ahead` chunks early.

        The driver also does the host-to-host half, on this thread and in stream order.
        That needs no explicit wait, and is faster than `memmove`.
        """
        slots, leaving = cycle(self._slots), deque[tuple[Any, ...]]()
        for to, source, size in chunks:
            slot, stream = next(slots)
            checked(direct.cuMemcpyAsync, slot, source, size, stream)
            leaving.append((to, slot, size, stream))
            if len(leaving) > ahead:
                checked(direct.cuMemcpyAsync, *leaving.popleft())
        for arguments in leaving:
            checked(direct.cuMemcpyAsync, *arguments)
        self.wait()

    def wait(self) -> None:
        for _, stream in self._slots:
            checked(direct.cuStreamSynchronize, stream)


class _Copy:
    """One copy, whose chunks the threads take in turn."""

    def __init__(
        self,
        device: int,
        array: Any,
        resource: Resource,
        to_device: bool,
        most_lanes: int,
    ) -> None:
        host: int = array.ctypes.data
        self._nbytes = array.nbytes
        self._to, self._source = (device, host) if to_device else (host, device)
        self.ahead = 0 if to_device else 1
        """From the device, the next chunk is requested before the last is copied out of
        its slot."""
        self._size = _SMALL_CHUNK if self._nbytes < _LARGE_CHUNKS_FROM else _LARGE_CHUNK
        width = min(most_lanes, self._nbytes // (2 * self._size))
        self._offsets = iter(range(0, self._nbytes, self._size))
        self.helper_locks = [threading.Lock() for _ in range(width - 1)]
        """Each helper thread holds its lock while it works. A late helper finds no chunk."""
        self.keep: object = resource, array
        """Both sides' memory, which is held for as long as a thread may touch it."""
        self.is_stopped = False
        self.errors: list[Exception] = []

    def chunks(self) -> _Chunks:
        for offset in self._offsets:
            if self.is_stopped:
                return
            size = min(self._size, self._nbytes - offset)
            yield self._to + offset, self._source + offset, size

    def wait_for_helpers(self) -> None:
        for helper_lock in self.helper_locks:
            with helper_lock:
                pass
        self.keep = None


class Staging:
    """A context's helper threads and pinned buffers for large copies.

    The calling thread uses only locks and queues written in C. Ctrl-C can leave those
    written in Python, such as a thread pool's, locked for good.
    """

    def __init__(self, context: ContextState) -> None:
        from queue import SimpleQueue

        self._context = context
        self._inboxes: list[SimpleQueue[tuple[_Copy, threading.Lock] | None]] = []
        """One queue for each thread, since threads that share a queue wake one after
        another."""
        self._caller_lock = threading.RLock()
        """Lets one caller at a time use lane 0. It is reentrant since a signal handler
        may start another copy, which then makes a new lane."""
        self._lanes: dict[int, _Lane] = {}
        for number in range(1, min(len(os.sched_getaffinity(0)), _MOST_LANES)):
            inbox: Any = SimpleQueue()
            work = partial(self._help, number, iter(inbox.get, None))
            try:
                threading.Thread(target=work, name="cu-copy", daemon=True).start()
            except RuntimeError:
                # Python starts no thread once it is exiting.
                break
            self._inboxes.append(inbox)

    def copy(
        self, device: int, array: Any, resource: Resource, *, to_device: bool
    ) -> None:
        """Copies to or from a contiguous `array`, and returns when that is done."""
        copy = _Copy(device, array, resource, to_device, len(self._inboxes) + 1)
        try:
            for inbox, helper_lock in zip(
                self._inboxes, copy.helper_locks, strict=False
            ):
                inbox.put((copy, helper_lock))
            with self._caller_lock, self._context, relaxed():
                self._move(0, copy.chunks(), copy.ahead)
            copy.wait_for_helpers()
        except BaseException:
            # Even after Ctrl-C or an error, no helper may write once this call has
            # returned.
            copy.is_stopped = True
            copy.wait_for_helpers()
            raise
        if copy.errors:
            raise copy.errors.pop()

    def _help(self, number: int, jobs: Iterator[tuple[_Copy, threading.Lock]]) -> None:
        cu.thread_exchange_stream_capture_mode(cu.StreamCaptureMode.RELAXED)
        for copy, helper_lock in jobs:
            with helper_lock:
                chunks = copy.chunks()
                # Only a thread that has a chunk is waited for, and so may use the context.
                if (first := next(chunks, None)) is None:
                    continue
                try:
                    call("cuCtxSetCurrent", self._context.raw)
                    self._move(number, chain([first], chunks), copy.ahead)
                except Exception as error:
                    copy.errors.append(error)
                    copy.is_stopped = True

    def _move(self, number: int, chunks: _Chunks, ahead: int) -> None:
        lane = self._lanes.pop(number, None) or _Lane()
        try:
            lane.move(chunks, ahead)
        except BaseException:
            lane.wait()
            raise
        finally:
            self._lanes[number] = lane

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)
        self._lanes.clear()
