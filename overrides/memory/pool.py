"""Where a `Buffer`'s memory comes from: a stream-ordered pool, behind a small cache.

Freeing through the driver must first make sure that no capture is disturbed, which
costs several calls. Memory that goes back to the stream it came from skips all that.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import cu
from cu._api.stream import stream_create
from cu._core.arguments.accesses import free_on
from cu._core.driver import bindings as driver
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.explain import call, shortage
from cu._core.driver.status import driver_error
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.garbage import collection, held_back
from cu._core.lifetime.history import EVERYTHING, WRITE, History, conflicts
from cu._core.lifetime.release import Exit, reclaim, retire, settle
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import StreamState
from cu._core.lifetime.timeline import Timeline

from .layouts import Layout
from .quarantine import Quarantine

_CACHE_SHARE, _POOL_SHARE = 128, 256
"""The cache and the quarantine, and the pool behind them, each keep at most one in so many of
the device's bytes unused. The rest goes back to the system, where other libraries find it."""
_SMALLEST_CHARGE = 64 << 10
"""What a cached block counts as at the least, which bounds their number too."""
_MOST_BUSY = 8
"""With so many blocks of a size in flight, the next user waits for the oldest."""
_STREAK = 4
"""After this, a `Buffer` for no named stream is expected on the stream of the last one."""


class FreeList:
    """The cached blocks of one size that were allocated for one stream, their `home`."""

    def __init__(self, pool: Pool, size: int, home: StreamState) -> None:
        self.pool, self.size, self.home = pool, size, home
        self.charge = max(size, _SMALLEST_CHARGE)
        self.blocks: list[PoolBlock] = []
        """Those whose next user will most likely need no wait."""
        self.busy: deque[PoolBlock] = deque()
        """Those that other streams may still be using, the oldest first."""
        self.streak = 0
        """How many blocks in a row have stayed on the stream of their last user."""
        self.is_open = self.charge <= pool.capacity

    def is_expected(self) -> bool:
        return self.streak >= _STREAK and self.home is self.pool.context.legacy


class PoolBlock:
    """One allocation of the driver's, which serves one `Buffer` after another."""

    __slots__ = (
        "address",
        "buffer",
        "claim",
        "free_list",
        "history",
        "origin",
        "streams",
    )

    def __init__(self, free_list: FreeList) -> None:
        self.free_list, self.address = free_list, 0
        self.origin: Sequence[tuple[Timeline, int]] = ()
        """The marks that its next user must follow."""
        self.buffer: weakref.ref[Any] | None = None
        self.forget_users()

    def forget_users(self) -> None:
        # Its next resource takes these over, so a stream's claim can outlast a `Buffer`.
        self.streams: set[StreamState] = set()
        self.history: History = set()
        self.claim = 0


class PooledResource(Resource):
    """The resource of a block. `Ctx.empty` fills it in, since a call costs too much.

    It is no child of its context until it retires: its pool stands for it there.
    """

    __init__ = object.__init__  # pyright: ignore[reportAssignmentType]
    block: PoolBlock

    # These are bound early, since a module's names may be gone at exit.
    def __del__(
        self,
        retire: Callable[[Any], None] = retire,
        collection: Any = collection,
        exit: type[Exit] = Exit,
    ) -> None:
        if collection.is_running:
            return held_back.append(self)
        if self.context is None or exit.has_begun:
            return None
        block = self.block
        free_list = block.free_list
        pool = free_list.pool
        is_tied = self.is_exported or self.kept or self.residence or self.is_used_abroad
        if free_list.is_open and not is_tied:
            if free_list.charge <= pool.room:
                pool.room -= free_list.charge
                if self.streams:
                    self._hand_on(block, free_list)
                else:
                    block.origin = self.origin
                    free_list.blocks.append(block)
                # Another thread may have cleared the list just now.
                return None if free_list.is_open else pool.clear(free_list)
            pool.flush()
        self.context.children[id(self)] = None
        if block.address:
            pool.release_through_driver(self, block)
        return retire(self)

    def _hand_on(self, block: PoolBlock, free_list: FreeList) -> None:
        """Caches the block with the marks of its pending work."""
        stream, *others = self.streams
        is_claimed = not others and self.claim == stream.claim and stream.is_ordered
        is_home = not others and stream is free_list.home
        if not is_home:
            has_stayed = is_claimed and any(s is stream for s, _ in self.origin)
            free_list.streak = free_list.streak + 1 if has_stayed else 0
        if is_claimed and (is_home or free_list.is_expected()):
            block.claim = self.claim
        else:
            block.forget_users()
        if is_home or block.claim:
            block.origin = ((stream, stream.open),)
            return free_list.blocks.append(block)
        marks = conflicts(self.history, *EVERYTHING, WRITE)
        marks |= {each: each.open for each in self.streams if not each.is_ordered}
        block.origin = [*marks.items(), *(() if marks else self.origin)]
        return free_list.busy.append(block)

    @property
    def extent(self) -> tuple[int, int]:
        return self.block.address, self.block.free_list.size

    def give_away(self) -> None:
        """Leaves the memory to a new owner."""
        block, pool = self.block, self.block.free_list.pool
        pool.context.children[id(self)] = None
        self.is_exported, block.address = True, 0
        pool.forget(block)


class Pool:
    def __init__(self, context: ContextState) -> None:
        self.context = context
        memory = cu.device_total_mem(cu.Device.from_handle(context.device))
        self.capacity = self.room = memory // _CACHE_SHARE
        self.requests: dict[object, tuple[Layout, FreeList]] = {}
        """By shape, dtype and stream: the layout and free list that served them last."""
        self._free_lists: dict[StreamState, dict[int, FreeList]] = {}
        self._may_reuse_legacy = self._is_closed = False
        self._quarantine = Quarantine(context, self.capacity)
        self._blocks: set[PoolBlock] = set()
        """All that the driver has given, and not yet got back."""
        self._resource: Resource | None = Resource(context)
        with relaxed():
            self._own_stream = stream_create(cu.StreamFlags.NON_BLOCKING)
            """For what must not wait for, or hold up, the streams of the program."""
            self.driver_pool = _make_pool(context.device, memory // _POOL_SHARE)
        state = self._own_stream._resource.stream
        assert state is not None
        self.stream = state
        context.pools.add(self)

    def buffers(self) -> list[weakref.ref[Any] | None]:
        return [block.buffer for block in list(self._blocks)]

    def take(self, size: int, home: StreamState) -> PoolBlock:
        """A block from the cache, or else from the driver."""
        free_list = self._free_list(size, home)
        try:
            block = free_list.blocks.pop()
        except IndexError:
            if (found := self._take_busy(free_list)) is None:
                return self._allocate(free_list)
            block = found
        self.room += free_list.charge
        return block

    def _take_busy(self, free_list: FreeList) -> PoolBlock | None:
        """The oldest block, if it needs no wait or enough others are under way."""
        try:
            block = free_list.busy.popleft()
        except IndexError:
            return None
        marks = [(s, mark) for s, mark in block.origin if s is not free_list.home]
        is_deep = len(free_list.busy) >= _MOST_BUSY or self.room < free_list.charge
        # A wait for a stream that may be blocked could be the wait for its partner.
        if is_deep and all(
            stream.blocked_until <= stream.passed for stream, _ in marks
        ):
            return block
        if all(stream.has_passed(mark) for stream, mark in marks):
            return block
        free_list.busy.appendleft(block)
        return None

    def _free_list(self, size: int, home: StreamState) -> FreeList:
        if home not in self._free_lists:
            self.flush(only_of_dead_streams=True)
        elif len(self._free_lists.get(home, ())) > self.capacity // _SMALLEST_CHARGE:
            self.flush()
        free_lists = self._free_lists.setdefault(home, {})
        free_list = free_lists.get(size) or free_lists.setdefault(
            size, FreeList(self, size, home)
        )
        if self._free_lists.get(home) is not free_lists:
            # Another thread has flushed just now, and may have missed this one.
            self.clear(free_list)
        return free_list

    def _allocate(self, free_list: FreeList) -> PoolBlock:
        # Listed at once, it keeps the pool and the stream from a `close` meanwhile.
        self._blocks.add(block := PoolBlock(free_list))
        try:
            if self._is_closed:
                raise ValueError("the context is closed")
            with self.context, relaxed():
                self._fill(block, free_list.size, free_list.home)
        except BaseException:
            self.forget(block)
            raise
        return block

    def _fill(self, block: PoolBlock, size: int, home: StreamState) -> None:
        # The legacy stream waits for all the others, which is only worth it when
        # memory that was freed there can be used again.
        is_ordered = home is not self.context.legacy or self._may_reuse_legacy
        state = home if is_ordered and not home.is_blocked() else self.stream
        self._may_reuse_legacy &= state is not self.context.legacy
        status, address = self._ask(size, state)
        if status and reclaim(status):
            status, address = self._ask(size, state)
        if status:
            # A request that fails leaves memory in the pool.
            self.trim()
            advice = shortage(status, size)
            raise driver_error(status, "cuMemAllocFromPoolAsync", advice=advice)
        block.address = int(address)
        if state is home:
            block.origin = ((home, home.mark()),)
        else:
            call("cuStreamSynchronize", state.raw)

    def _ask(self, size: int, state: StreamState) -> Any:
        if self.driver_pool is None:
            return driver.cuMemAlloc(size)
        return driver.cuMemAllocFromPoolAsync(
            size, self.driver_pool._memory_pool, state.raw
        )

    def release_through_driver(self, resource: Resource, block: PoolBlock) -> None:
        resource.release = free = partial(self._free, block)
        if resource.is_exported:
            resource.release = partial(
                self._quarantine.admit, block.free_list.charge, free
            )
        elif self.driver_pool is not None:
            resource.release_on = partial(self._free_on, block)

    def _free_on(self, block: PoolBlock, state: StreamState) -> None:
        self._may_reuse_legacy |= state is self.context.legacy
        assert self.driver_pool is not None
        self.driver_pool._resource.use_on(state)
        free_on(block.address, state)
        self.forget(block)

    def _free(self, block: PoolBlock) -> None:
        try:
            call("cuMemFree", block.address)
        finally:
            self.forget(block)

    def forget(self, block: PoolBlock | None) -> None:
        """Notes that a block has gone. After `close`, the pool goes with the last."""
        self._blocks.discard(block)
        if self._is_closed and not self._blocks:
            self.context.pools.discard(self)
            self._own_stream.close()
            if self.driver_pool is not None:
                self.driver_pool.close()
            self._resource = None

    def flush(self, *, only_of_dead_streams: bool = False) -> None:
        """Gives the cached blocks back to the pool."""
        # Other threads go on meanwhile, so each thing is taken by a single `pop`.
        for home in list(self._free_lists):
            if home.is_done or not only_of_dead_streams:
                self.requests.clear()
                for free_list in list(self._free_lists.pop(home, {}).values()):
                    self.clear(free_list)

    def clear(self, free_list: FreeList) -> None:
        free_list.is_open = False
        with suppress(IndexError):
            while True:
                block = (free_list.blocks or free_list.busy).pop()
                self.room += free_list.charge
                resource = Resource(self.context)
                resource.origin = block.origin
                self.release_through_driver(resource, block)

    def trim(self) -> bool:
        """Gives back to the system all that is not in use. Tells if there was any."""
        with self.context, relaxed():
            before = driver.cuMemGetInfo()[1]
            self.flush()
            settle(self.context)
            self._quarantine.end()
            if self.driver_pool is not None and not self.driver_pool.closed:
                self.driver_pool._resource.wait()
                cu.mem_pool_trim_to(self.driver_pool, 0)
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
