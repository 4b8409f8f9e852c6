"""Where a `Buffer`'s memory comes from: a stream-ordered pool, behind a small cache.

Freeing through the driver must first make sure that no capture is disturbed, which
costs several calls. Memory that goes back to the stream it came from skips all that.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cu
from cu import _driver as driver
from cu._context import Context
from cu._error import driver_error
from cu._explain import call, shortage
from cu._garbage import collection, held_back
from cu._layouts import Layout
from cu._life import Life
from cu._quarantine import Quarantine
from cu._queue import Queue, relaxed
from cu._release import reclaim, retire, settle
from cu._uses import free_on

_CACHE_SHARE, _POOL_SHARE = 128, 256
"""The cache and the quarantine, and the pool behind them, each keep at most one in so many of
the device's bytes unused. The rest goes back to the system, where other libraries find it."""
_SMALLEST_CHARGE = 64 << 10
"""What a cached lot counts as at the least, which bounds their number too."""


class Shelf:
    """The cached lots of one size that came from one stream, their `home`."""

    def __init__(self, allocator: Allocator, size: int, home: Queue) -> None:
        self.allocator, self.size, self.home = allocator, size, home
        self.charge = max(size, _SMALLEST_CHARGE)
        self.lots: list[Lot] = []
        self.is_open = self.charge <= allocator.capacity


class Lot:
    """One allocation of the driver's, which serves one `Buffer` after another."""

    __slots__ = ("address", "buffer", "origin", "queues", "shelf")

    def __init__(self, shelf: Shelf) -> None:
        self.shelf, self.address = shelf, 0
        self.origin: Queue | None = None
        """The stream that may still use it."""
        self.queues: set[Queue] = set()
        """For its next life, which so need not make a set."""
        self.buffer: weakref.ref[Any] | None = None


class Pooled(Life):
    """The life of a lot. `Ctx.empty` fills it in, since a call costs too much.

    It is no child of its context until it retires: its allocator stands for it there.
    """

    __init__ = object.__init__  # pyright: ignore[reportAssignmentType]
    lot: Lot

    def __del__(
        self, retire: Callable[[Any], None] = retire, collection: Any = collection
    ) -> None:
        if collection.is_running:
            return held_back.append(self)
        if self.context is None:
            return None
        lot, queues = self.lot, self.queues
        shelf = lot.shelf
        allocator = shelf.allocator
        is_at_home = not queues or (len(queues) == 1 and shelf.home in queues)
        if is_at_home and shelf.is_open and not (self.is_exported or self.kept):
            if shelf.charge <= allocator.room:
                allocator.room -= shelf.charge
                lot.origin = queues.pop() if queues else self.origin
                shelf.lots.append(lot)
                # Another thread may have cleared the shelf just now.
                return None if shelf.is_open else allocator.clear(shelf)
            allocator.flush()
        self.context.children[id(self)] = None
        if lot.address:
            allocator.release_through_driver(self, lot)
        return retire(self)

    @property
    def extent(self) -> tuple[int, int]:
        return self.lot.address, self.lot.shelf.size

    def give_away(self) -> None:
        """Leaves the memory to a new owner."""
        lot, allocator = self.lot, self.lot.shelf.allocator
        allocator.context.children[id(self)] = None
        self.is_exported, lot.address = True, 0
        allocator.forget(lot)


class Allocator:
    def __init__(self, context: Context) -> None:
        self.context = context
        memory = cu.device_total_mem(cu.Device.from_handle(context.device))
        self.capacity = self.room = memory // _CACHE_SHARE
        self.requests: dict[object, tuple[Layout, Shelf]] = {}
        """By a shape, a dtype and a stream's queue: what they meant the last time."""
        self._shelves: dict[Queue, dict[int, Shelf]] = {}
        self._may_reuse_legacy = self._is_closed = False
        self._quarantine = Quarantine(self.capacity)
        self._lots: set[Lot] = set()
        """All that the driver has given, and not yet got back."""
        self._life: Life | None = Life(context)
        with relaxed():
            self.stream = cu.stream_create(cu.StreamFlags.NON_BLOCKING)
            """For what must not wait for, or hold up, the streams of the program."""
            self.pool = _make_pool(context.device, memory // _POOL_SHARE)
        queue = self.stream._life.queue
        assert queue is not None
        self.queue = queue
        context.allocators.add(self)

    def buffers(self) -> list[weakref.ref[Any] | None]:
        return [lot.buffer for lot in list(self._lots)]

    def take(self, size: int, home: Queue) -> Lot:
        """A lot from the cache, or else from the driver."""
        shelf = self._shelf(size, home)
        try:
            lot = shelf.lots.pop()
        except IndexError:
            return self._allocate(shelf)
        self.room += shelf.charge
        return lot

    def _shelf(self, size: int, home: Queue) -> Shelf:
        if home not in self._shelves:
            self.flush(only_of_dead_streams=True)
        elif len(self._shelves.get(home, ())) > self.capacity // _SMALLEST_CHARGE:
            self.flush()
        shelves = self._shelves.setdefault(home, {})
        shelf = shelves.get(size) or shelves.setdefault(size, Shelf(self, size, home))
        if self._shelves.get(home) is not shelves:
            # Another thread has flushed just now, and may have missed this one.
            self.clear(shelf)
        return shelf

    def _allocate(self, shelf: Shelf) -> Lot:
        # Listed at once, it keeps the pool and the stream from a `close` meanwhile.
        self._lots.add(lot := Lot(shelf))
        try:
            if self._is_closed:
                raise ValueError("the context is closed")
            with self.context, relaxed():
                self._fill(lot, shelf.size, shelf.home)
        except BaseException:
            self.forget(lot)
            raise
        return lot

    def _fill(self, lot: Lot, size: int, home: Queue) -> None:
        # The legacy stream waits for all the others, which is only worth it when
        # memory that was freed there can be used again.
        is_ordered = home is not self.context.legacy or self._may_reuse_legacy
        queue = home if is_ordered and not home.is_blocked() else self.queue
        self._may_reuse_legacy &= queue is not self.context.legacy
        status, address = self._ask(size, queue)
        if status and reclaim(status):
            status, address = self._ask(size, queue)
        if status:
            # A request that fails leaves memory in the pool.
            self.trim()
            advice = shortage(status, size)
            raise driver_error(status, "cuMemAllocFromPoolAsync", advice=advice)
        lot.address = int(address)
        if queue is home:
            lot.origin = home
        else:
            call("cuStreamSynchronize", queue.raw)

    def _ask(self, size: int, queue: Queue) -> Any:
        if self.pool is None:
            return driver.cuMemAlloc(size)
        return driver.cuMemAllocFromPoolAsync(size, self.pool._memory_pool, queue.raw)

    def release_through_driver(self, life: Life, lot: Lot) -> None:
        life.release = free = partial(self._free, lot)
        if life.is_exported:
            life.release = partial(self._quarantine.admit, lot.shelf.charge, free)
        elif self.pool is not None:
            life.release_on = partial(self._free_on, lot)

    def _free_on(self, lot: Lot, queue: Queue) -> None:
        self._may_reuse_legacy |= queue is self.context.legacy
        assert self.pool is not None
        self.pool._life.use_on(queue)
        free_on(lot.address, queue)
        self.forget(lot)

    def _free(self, lot: Lot) -> None:
        try:
            call("cuMemFree", lot.address)
        finally:
            self.forget(lot)

    def forget(self, lot: Lot | None) -> None:
        """Notes that a lot has gone. After `close`, the pool goes with the last."""
        self._lots.discard(lot)
        if self._is_closed and not self._lots:
            self.context.allocators.discard(self)
            self.stream.close()
            if self.pool is not None:
                self.pool.close()
            self._life = None

    def flush(self, *, only_of_dead_streams: bool = False) -> None:
        """Gives the cached lots back to the pool."""
        # Other threads go on meanwhile, so each thing is taken by a single `pop`.
        for home in list(self._shelves):
            if home.is_done or not only_of_dead_streams:
                self.requests.clear()
                for shelf in list(self._shelves.pop(home, {}).values()):
                    self.clear(shelf)

    def clear(self, shelf: Shelf) -> None:
        shelf.is_open = False
        with suppress(IndexError):
            while True:
                lot = shelf.lots.pop()
                self.room += shelf.charge
                life = Life(self.context)
                life.origin = lot.origin
                self.release_through_driver(life, lot)

    def trim(self) -> bool:
        """Gives back to the system all that is not in use. Tells if there was any."""
        with self.context, relaxed():
            before = driver.cuMemGetInfo()[1]
            self.flush()
            settle(self.context)
            self._quarantine.end()
            if self.pool is not None and not self.pool.closed:
                self.pool._life.wait()
                cu.mem_pool_trim_to(self.pool, 0)
            return bool(driver.cuMemGetInfo()[1] > before)

    def close(self) -> None:
        self.flush()
        self._is_closed, self._quarantine.capacity = True, 0
        try:
            with self.context, relaxed():
                self._quarantine.end()
        finally:
            self.forget(None)


def _make_pool(device: int, reserve: int) -> cu.MemoryPool | None:
    """A pool of its own, so that the settings of the device's default one stay."""
    has_pools = cu.DeviceAttribute.MEMORY_POOLS_SUPPORTED
    if not cu.device_get_attribute(has_pools, cu.Device.from_handle(device)):
        return None
    pinned, location = cu.MemAllocationType.PINNED, cu.MemLocation(id=device)
    pool = cu.mem_pool_create(cu.MemPoolProps(alloc_type=pinned, location=location))
    cu.mem_pool_set_attribute(pool, cu.MemPoolAttribute.RELEASE_THRESHOLD, reserve)
    return pool
