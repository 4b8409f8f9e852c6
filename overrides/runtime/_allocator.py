"""Where a `Buffer`'s memory comes from: a stream-ordered pool, behind a small cache.

Freeing through the driver must first make sure that no capture is disturbed, which
costs several calls. A block that goes back to the stream it came from skips all that.
"""

from __future__ import annotations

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
from cu._life import Life
from cu._queue import Queue, relaxed
from cu._release import reclaim, retire, settle
from cu._uses import free_on

_CACHE_SHARE, _POOL_SHARE = 128, 256
"""The cache, and the pool behind it, each keep at most one in so many of the device's
bytes unused. The rest goes back to the system, where other libraries find it."""
_SMALLEST_CHARGE = 64 << 10
"""What a cached block counts as at the least, which bounds their number too."""


class Shelf:
    """The cached blocks of one size that came from one stream, their `home`."""

    def __init__(self, allocator: Allocator, size: int, home: Queue) -> None:
        self.allocator, self.size, self.home = allocator, size, home
        self.charge = max(size, _SMALLEST_CHARGE)
        self.blocks: list[tuple[int, Queue | None]] = []
        """Addresses, each with the stream that may still use it."""
        self.is_open = bool(size) and self.charge <= allocator.capacity


class Pooled(Life):
    """The life of one block. `Ctx.empty` fills it in, since a call costs too much."""

    shelf: Shelf
    address: int

    def __del__(
        self, retire: Callable[[Any], None] = retire, collection: Any = collection
    ) -> None:
        if collection.is_running:
            return held_back.append(self)
        shelf, queues, context = self.shelf, self.queues, self.context
        if context is None or not self.address:
            return retire(self)
        allocator = shelf.allocator
        is_at_home = not queues or (len(queues) == 1 and shelf.home in queues)
        if shelf.is_open and is_at_home and not (self.is_exported or self.kept):
            if shelf.charge <= allocator.room:
                allocator.room -= shelf.charge
                shelf.blocks.append(
                    (self.address, shelf.home if queues else self.origin)
                )
                del context.children[id(self)]
                # Another thread may have cleared the shelf just now.
                return None if shelf.is_open else allocator.clear(shelf)
            allocator.flush()
        allocator.release_through_driver(self, self.address)
        return retire(self)


class Allocator:
    def __init__(self, context: Context) -> None:
        self.context = context
        memory = cu.device_total_mem(cu.Device.from_handle(context.device))
        self.capacity = self.room = memory // _CACHE_SHARE
        self.shelves: dict[tuple[int, Queue], Shelf] = {}
        self._may_reuse_legacy = False
        self._outstanding: set[int] = set()
        with relaxed():
            self.stream = cu.stream_create(cu.StreamFlags.NON_BLOCKING)
            """For what must not wait for, or hold up, the streams of the program."""
            self.pool = _make_pool(context.device, memory // _POOL_SHARE)
        queue = self.stream._life.queue
        assert queue is not None
        self.queue = queue

    def allocate(self, size: int, home: Queue) -> tuple[Shelf, int, Queue | None]:
        """A block that the cache lacks: its shelf, its address and its origin."""
        if len(self.shelves) > self.capacity // _SMALLEST_CHARGE:
            self.flush()
        shelf = self.shelves.setdefault((size, home), Shelf(self, size, home))
        if not size:
            return shelf, 0, None
        # The legacy stream waits for all the others, which is only worth it when
        # memory that was freed there can be used again.
        is_ordered = home is not self.context.legacy or self._may_reuse_legacy
        with self.context, relaxed():
            queue = home if is_ordered and not home.is_blocked() else self.queue
            self._may_reuse_legacy &= queue is not self.context.legacy
            status, address = self._ask(size, queue)
            while status and reclaim(status):
                status, address = self._ask(size, queue)
            if status:
                advice = shortage(status, size)
                raise driver_error(status, "cuMemAllocFromPoolAsync", advice=advice)
            self._outstanding.add(int(address))
            if queue is home:
                return shelf, int(address), home
            call("cuStreamSynchronize", queue.raw)
            return shelf, int(address), None

    def _ask(self, size: int, queue: Queue) -> Any:
        if self.pool is None:
            return driver.cuMemAlloc(size)
        return driver.cuMemAllocFromPoolAsync(size, self.pool._memory_pool, queue.raw)

    def release_through_driver(self, life: Life, address: int) -> None:
        life.release = partial(self._free, address)
        if self.pool is not None:
            life.release_on = partial(self._free_on, address)

    def _free_on(self, address: int, queue: Queue) -> None:
        self._may_reuse_legacy |= queue is self.context.legacy
        assert self.pool is not None
        self.pool._life.use_on(queue)
        free_on(address, queue)
        self.forget(address)

    def _free(self, address: int) -> None:
        try:
            call("cuMemFree", address)
        finally:
            self.forget(address)

    def forget(self, address: int) -> None:
        """Notes that a block has gone. After `close`, the pool goes with the last."""
        self._outstanding.discard(address)
        if self in _closing and not self._outstanding:
            _closing.discard(self)
            if self.pool is not None:
                self.pool.close()

    def flush(self) -> None:
        """Gives the cached blocks back to the pool."""
        # Other threads go on meanwhile, so all is taken by a single `pop`.
        with suppress(KeyError):
            while True:
                self.clear(self.shelves.popitem()[1])

    def clear(self, shelf: Shelf) -> None:
        shelf.is_open = False
        with suppress(IndexError):
            while True:
                address, origin = shelf.blocks.pop()
                self.room += shelf.charge
                life = Life(self.context)
                life.origin = origin
                self.release_through_driver(life, address)

    def trim(self) -> bool:
        """Gives back to the system all that is not in use. Tells if there was any."""
        with self.context, relaxed():
            before = driver.cuMemGetInfo()[1]
            self.flush()
            settle(self.context)
            if self.pool is not None:
                self.pool._life.wait()
                cu.mem_pool_trim_to(self.pool, 0)
            return bool(driver.cuMemGetInfo()[1] > before)

    def close(self) -> None:
        self.flush()
        self.stream.close()
        _closing.add(self)
        self.forget(0)


_closing: set[Allocator] = set()
"""Those whose pools wait for blocks that are still in use."""


def _make_pool(device: int, reserve: int) -> cu.MemoryPool | None:
    """A pool of its own, so that the settings of the device's default one stay."""
    has_pools = cu.DeviceAttribute.MEMORY_POOLS_SUPPORTED
    if not cu.device_get_attribute(has_pools, cu.Device.from_handle(device)):
        return None
    pinned, location = cu.MemAllocationType.PINNED, cu.MemLocation(id=device)
    pool = cu.mem_pool_create(cu.MemPoolProps(alloc_type=pinned, location=location))
    cu.mem_pool_set_attribute(pool, cu.MemPoolAttribute.RELEASE_THRESHOLD, reserve)
    return pool
