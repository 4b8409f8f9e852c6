"""Where a `Buffer`'s memory comes from: a stream-ordered pool, behind a small cache.

Freeing through the driver must first make sure that no capture is disturbed, which
costs several calls. A block that goes back to the stream it came from skips all that.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import cu
from cu import _driver as driver
from cu._context import Context
from cu._error import driver_error
from cu._explain import call, shortage
from cu._life import Life
from cu._queue import Queue, relaxed
from cu._release import reclaim, retire
from cu._uses import free_on

GRANULE = 512
_CACHE_BYTES = 128 << 20
_SMALLEST_CHARGE = 64 << 10
"""What a cached block counts as at the least, which bounds their number too."""
_POOL_RESERVE = 256 << 20
"""Freed memory beyond this goes back to the system, where other libraries find it."""


class Pooled(Life):
    """The life of one block."""

    def __init__(
        self, allocator: Allocator, address: int, size: int, home: Queue
    ) -> None:
        self.queues = set()
        self.context = allocator.context
        self.allocator, self.address, self.size, self.home = (
            allocator,
            address,
            size,
            home,
        )

    def __del__(self, retire: Callable[[Any], None] = retire) -> None:
        allocator, queues, home, size = (
            self.allocator,
            self.queues,
            self.home,
            self.size,
        )
        if not self.address or self.context is None:
            return retire(self)
        charge = size if size > _SMALLEST_CHARGE else _SMALLEST_CHARGE
        if (
            not queues or (len(queues) == 1 and home in queues)
        ) and not self.is_exported:
            if charge > allocator.room and charge <= _CACHE_BYTES // 2:
                allocator.flush()
            if charge <= allocator.room:
                allocator.room -= charge
                block = self.address, home if queues else self.origin
                allocator.cache.setdefault((size, home), []).append(block)
                self.context.children.pop(id(self), None)
                return None
        allocator.release_through_driver(self, self.address)
        return retire(self)


class Allocator:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.cache: dict[tuple[int, Queue], list[tuple[int, Queue | None]]] = {}
        """By size and stream: addresses, each with the stream that may still use it."""
        self.room = _CACHE_BYTES
        self._is_closed = False
        self._has_freed_on_legacy = False
        with relaxed():
            self.stream = cu.stream_create(cu.StreamFlags.NON_BLOCKING)
            """For what must not wait for, or hold up, the streams of the program."""
            self._pool = _make_pool(context.device)
        queue = self.stream._life.queue
        assert queue is not None
        self.queue = queue

    def allocate(self, size: int, home: Queue) -> Pooled:
        """A block for work on `home`. The caller enters it among the context's children."""
        origin: Queue | None
        try:
            address, origin = self.cache[size, home].pop()
            self.room += size if size > _SMALLEST_CHARGE else _SMALLEST_CHARGE
        except LookupError:
            address, origin = self._allocate_through_driver(size, home)
        life = Pooled(self, address, size, home)
        if origin is not None:
            life.origin = origin
        return life

    def _allocate_through_driver(
        self, size: int, home: Queue
    ) -> tuple[int, Queue | None]:
        if not size:
            return 0, None
        # The legacy stream waits for all the others, which is only worth it when
        # memory that was freed there can be used again.
        is_ordered = home is not self.context.legacy or self._has_freed_on_legacy
        with self.context, relaxed():
            queue = home if is_ordered and home.is_touchable() else self.queue
            self._has_freed_on_legacy &= queue is not self.context.legacy
            status, address = self._ask(size, queue)
            while status and reclaim(status):
                status, address = self._ask(size, queue)
            if status:
                advice = shortage(status, size)
                raise driver_error(status, "cuMemAllocFromPoolAsync", advice=advice)
            if queue is home:
                return int(address), home
            call("cuStreamSynchronize", queue.raw)
            return int(address), None

    def _ask(self, size: int, queue: Queue) -> Any:
        if self._pool is None:
            return driver.cuMemAlloc(size)
        return driver.cuMemAllocFromPoolAsync(size, self._pool._memory_pool, queue.raw)

    def release_through_driver(self, life: Life, address: int) -> None:
        life.release = partial(call, "cuMemFree", address)
        if self._pool is not None:
            life.release_on = partial(self._free_on, address)

    def _free_on(self, address: int, queue: Queue) -> None:
        self._has_freed_on_legacy |= queue is self.context.legacy
        free_on(address, queue)

    def flush(self) -> bool:
        """Gives the cached blocks back to the pool. Tells if there were any."""
        had_blocks = False
        for key in list(self.cache):
            # Other threads take blocks meanwhile, so each is popped exactly as they do.
            blocks = self.cache.get(key, [])
            while blocks:
                try:
                    address, origin = blocks.pop()
                except IndexError:
                    break
                had_blocks = True
                self.room += 0 if self._is_closed else max(key[0], _SMALLEST_CHARGE)
                life = Life(self.context)
                life.origin = origin
                self.release_through_driver(life, address)
                del life
            self.cache.pop(key, None)
        return had_blocks

    def trim(self) -> bool:
        """Gives back to the system all that is not in use. Tells if there was any."""
        if self._pool is None or self._is_closed:
            return self.flush()
        reserved: Final = cu.MemPoolAttribute.RESERVED_MEM_CURRENT
        with self.context, relaxed():
            before = cu.mem_pool_get_attribute(self._pool, reserved)
            had_blocks = self.flush()
            cu.mem_pool_trim_to(self._pool, 0)
            return (
                had_blocks or cu.mem_pool_get_attribute(self._pool, reserved) < before
            )

    def set_access(self, device: int, is_allowed: bool) -> None:
        if self._pool is not None and device != self.context.device:
            flags = (
                cu.MemAccessFlags.READWRITE if is_allowed else cu.MemAccessFlags.NONE
            )
            access = cu.MemAccessDesc(location=cu.MemLocation(id=device), flags=flags)
            cu.mem_pool_set_access(self._pool, [access])

    def close(self) -> None:
        self._is_closed, self.room = True, 0
        self.flush()
        self.stream.close()
        if self._pool is not None:
            self._pool.close()


def _make_pool(device: int) -> cu.MemoryPool | None:
    """A pool of its own, so that the settings of the device's default one stay."""
    has_pools = cu.DeviceAttribute.MEMORY_POOLS_SUPPORTED
    if not cu.device_get_attribute(has_pools, cu.Device.from_handle(device)):
        return None
    pinned, location = cu.MemAllocationType.PINNED, cu.MemLocation(id=device)
    pool = cu.mem_pool_create(cu.MemPoolProps(alloc_type=pinned, location=location))
    cu.mem_pool_set_attribute(
        pool, cu.MemPoolAttribute.RELEASE_THRESHOLD, _POOL_RESERVE
    )
    return pool
