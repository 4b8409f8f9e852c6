"""Where a `Buffer`'s memory comes from: a stream-ordered pool, behind a small cache.

The pool keeps all that is freed. The driver takes that back as soon as another allocation
of the process needs it.
"""

from __future__ import annotations

import weakref
from ctypes import addressof, c_uint64
from functools import partial
from typing import Any

import cu
from cu import _header as header
from cu._api.stream import stream_create
from cu._core import debug
from cu._core.driver import bindings as driver
from cu._core.driver import direct
from cu._core.driver.capture_mode import call_relaxed, relaxed
from cu._core.driver.explain import shortage
from cu._core.driver.faults import dismiss
from cu._core.driver.status import driver_error
from cu._core.lifetime.backlog import make_room, reclaim, settle
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import EVERYTHING, WRITE, conflicts
from cu._core.lifetime.release import attempt, retire
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import StreamState
from cu._core.memo import remember

from .cache import LARGEST_CLASS, Budget, FreeList, size_class
from .layouts import Layout
from .pending_frees import PendingFrees

_CACHE_SHARE = 128
"""For requests that repeat, the cache keeps one in so many of the device's bytes."""
_FOR_NEW_SIZES = 48 << 20
_KEEP_ALL = (1 << 64) - 1


class PoolBlock:
    """One allocation of the driver's, which serves one `Buffer` after another."""

    __slots__ = ("address", "buffer", "cell", "free_list")

    def __init__(self, free_list: FreeList) -> None:
        self.free_list, self.address = free_list, 0
        self.cell = c_uint64()
        """Where the driver writes the address. It is 0 unless there is memory to free."""
        self.buffer: weakref.ref[Any] | None = None


class PooledResource(Resource):
    """The resource of a block, which it hands on to an heir when it is dropped.

    It is no child of its context until it is released: its pool stands for it there.
    """

    __init__ = object.__init__  # pyright: ignore[reportAssignmentType]
    block: PoolBlock = None  # type: ignore[assignment]
    is_evicted = False

    def retire(self) -> None:
        if (block := self.block) is None:
            return retire(self) if self.release_waits else None
        free_list = block.free_list
        if self.is_exported and block.cell:
            return self._park()
        if self.is_evicted or self.kept or self.residence or self.is_used_abroad:
            return self._give_back()
        budget, charge = free_list.budget, free_list.charge
        if charge > budget.room and not free_list.make_room():
            return self._give_back()
        heir, blocks = PooledResource(), free_list.ready
        heir.streams, heir.history, heir.claim = self.streams, self.history, self.claim
        heir.origin, heir.context = self.origin, self.context
        if self.streams and not self._hand_on(heir, free_list):
            blocks = free_list.busy  # type: ignore[assignment]
        heir.block, self.block = block, None  # type: ignore[assignment]
        budget.room -= charge
        blocks += (heir,)
        budget.free_lists.add(free_list)
        # Another thread may have closed the pool just now.
        return None if budget.capacity else free_list.clear()

    def on_garbage(self) -> bool:
        return True

    def _hand_on(self, heir: PooledResource, free_list: FreeList) -> bool:
        """Gives `heir` the marks of the pending work. Tells if it will need no wait."""
        stream, *others = self.streams
        is_claimed = not others and self.claim == stream.claim and stream.is_ordered
        is_home = not others and stream is free_list.home
        if not is_home:
            has_stayed = is_claimed and any(s is stream for s, _ in self.origin)
            free_list.streak = free_list.streak + 1 if has_stayed else 0
        # Otherwise the stream's claim outlasts the `Buffer`.
        if not (is_claimed and (is_home or free_list.is_expected())):
            heir.streams, heir.history, heir.claim = set(), set(), 0
        if is_home or heir.claim:
            heir.origin = ((stream, stream.open),)
            return True
        marks = conflicts(self.history, *EVERYTHING, WRITE)
        marks |= {each: each.open for each in self.streams if not each.is_ordered}
        heir.origin = [*marks.items(), *(() if marks else self.origin)]
        return False

    def _park(self) -> None:
        """Another library had a view, and may have queued work on streams that it never
        reported. So the heir is held until the whole context has been idle."""
        block = self.block
        heir = block.free_list.pool.new_resource()
        self._become_child()
        if not self.is_used_abroad:
            self.streams, self.origin = set(), ()
        self.payload, self.release_waits = heir, True
        heir.block, self.block = block, None  # type: ignore[assignment]
        retire(self)

    def _give_back(self) -> None:
        block, self.is_evicted = self.block, True
        pool = block.free_list.pool
        if pool.driver_pool is None:
            self.release_waits = True
        elif not (self.kept or self.is_used_abroad):
            attempt(partial(pool.free_soon, self))
            if not (block.cell or id(self) in pool.context.children):
                return pool.forget(block)
        self._become_child()
        self.release = partial(pool.free, block)
        return retire(self)

    def _become_child(self) -> None:
        free_list = self.block.free_list
        self.context, self.nbytes = free_list.pool.context, free_list.size
        self.context.children[id(self)] = None

    @property
    def extent(self) -> tuple[int, int]:
        return self.block.address, self.block.free_list.size

    def give_away(self) -> None:
        """Leaves the memory to a new owner."""
        self._become_child()
        self.block.cell.value, self.is_evicted = 0, True
        self.block.free_list.pool.forget(self.block)


class Pool:
    def __init__(self, context: ContextState) -> None:
        self.context = context
        memory = cu.device_total_mem(cu.Device.from_handle(context.device))
        self.requests: dict[object, tuple[Layout, FreeList]] = {}
        """By shape, dtype and stream: the layout and free list that served them last."""
        self._repeated = Budget(memory // _CACHE_SHARE)
        self._new = Budget(min(_FOR_NEW_SIZES, self._repeated.capacity))
        self._uncached = Budget(0)
        self._free_lists: dict[tuple[int, StreamState], FreeList] = {}
        """Those of the size classes."""
        self._pending: dict[StreamState, PendingFrees] = {}
        self._is_closed = False
        self._blocks: set[PoolBlock] = set()
        """All that the driver has given, and not yet got back."""
        self._resource: Resource | None = Resource(context)
        with relaxed():
            self._own_stream = stream_create(cu.StreamFlags.NON_BLOCKING)
            """For what must not wait for, or hold up, the streams of the program."""
            # A sanitizer pads and tracks each plain allocation by itself.
            self.driver_pool = None if debug.IS_ON else _make_pool(context.device)
        state = self._own_stream._resource.stream
        assert state is not None
        self.stream = state

    def buffers(self) -> list[weakref.ref[Any] | None]:
        return [block.buffer for block in list(self._blocks)]

    def free_list(self, size: int, home: StreamState) -> FreeList:
        """That of a request which has not been seen lately."""
        if size > LARGEST_CLASS:
            return FreeList(self, size, home, self._uncached)
        key = size_class(size), home
        if (free_list := self._free_lists.get(key)) is None:
            self._new.evict_homeless()
            self._repeated.evict_homeless()
            remember(
                self._free_lists, key, free_list := FreeList(self, *key, self._new)
            )
        return free_list

    def exact_list(self, size: int, home: StreamState) -> FreeList:
        """One whose blocks are neither rounded up nor reused, so a sanitizer sees them."""
        return FreeList(self, max(size, 1), home, self._uncached)

    def note_repeat(self, free_list: FreeList) -> None:
        """A request that has come again gets the larger budget."""
        old, held = free_list.budget, free_list.held()
        if old is not self._repeated:
            self._repeated.free_lists.add(free_list)
            free_list.budget = self._repeated
            old.room, self._repeated.room = old.room + held, self._repeated.room - held
            old.free_lists.discard(free_list)

    def new_resource(self) -> PooledResource:
        resource: PooledResource = PooledResource()
        resource.streams, resource.history, resource.claim = set(), set(), 0
        resource.origin, resource.context = (), self.context
        return resource

    def allocate(self, free_list: FreeList) -> PooledResource:
        """A block from the driver."""
        make_room()
        resource, block = self.new_resource(), PoolBlock(free_list)
        # Until it is complete, a failure or Ctrl-C gives the block back.
        resource.block, resource.is_evicted = block, True
        # Listed at once, it keeps the pool and the stream from a `close` meanwhile.
        self._blocks.add(block)
        try:
            self.context.pools.add(self)
            if self._is_closed:
                raise ValueError("the context is closed")
            stream = self._stream_for(home := free_list.home)
            resource.origin = ((stream, stream.open),)
            if status := call_relaxed(self._ask, block, stream):
                call_relaxed(self._ask_again, block, stream, status)
        except Exception:
            # The traceback would keep it, and with it the context.
            del resource
            raise
        resource.origin = ((home, home.mark()),) if stream is home else ()
        block.address, resource.is_evicted = block.cell.value, False
        return resource

    def _stream_for(self, home: StreamState) -> StreamState:
        if home is self.context.legacy:
            # It waits for all the others, which is only worth it when memory that was
            # freed there can be used again.
            return (
                home if home in self._pending and not home.is_blocked() else self.stream
            )
        return self.stream if home.may_capture and home.is_blocked() else home

    def _ask_again(self, block: PoolBlock, stream: StreamState, status: int) -> None:
        """After a failure: frees what it can, or else raises."""
        if reclaim(status):
            status = self._ask(block, stream)
        if not status:
            return
        with self.context:
            if status == header.CUDA_ERROR_OUT_OF_MEMORY:
                # A request that fails leaves memory in the pool.
                self.trim()
            advice = shortage(status, block.free_list.size)
        raise driver_error(status, "cuMemAllocFromPoolAsync", advice=advice)

    def _ask(self, block: PoolBlock, stream: StreamState) -> int:
        cell, size = addressof(block.cell), block.free_list.size
        if self.driver_pool is None:
            with self.context:
                return int(direct.cuMemAlloc(cell, size))
        arguments = cell, size, self.driver_pool._value, stream.value
        status = stream.run(direct.cuMemAllocFromPoolAsync, arguments)
        if not status and stream is self.stream:
            return stream.run(direct.cuStreamSynchronize, (stream.value,))
        return status

    def free_soon(self, resource: PooledResource) -> None:
        """Frees a block whose streams are idle. If only its home is busy, the free is
        queued there, since the block's next user will be there too."""
        block, streams = resource.block, resource.busy_streams()
        if not block.cell or self._is_closed:
            return
        if driver.cuCtxGetCurrent()[1] != self.context.raw:
            with self.context:
                return self.free_soon(resource)
        try:
            if all(map(StreamState.is_idle, streams)):
                self.free(block)
            elif streams == [home := block.free_list.home]:
                token = home.token
                if token and not home.is_blocked():
                    self._queue_free(block, home)
        except cu.Error as error:
            dismiss(error)

    def _queue_free(self, block: PoolBlock, stream: StreamState) -> None:
        pending = self._pending.get(stream)
        if pending is None or pending.is_over:
            pending = PendingFrees(stream)
            watcher = Resource(self.context, partial(self._end_pending, pending))
            watcher.fences, self._pending[stream] = [pending], pending
        free = direct.cuMemFreeAsync
        address, block.cell.value = block.cell.value, 0
        try:
            if status := free(address, stream.value):
                raise driver_error(status, "cuMemFreeAsync")
        finally:
            pending.add()

    def _end_pending(self, pending: PendingFrees) -> None:
        if self._pending.get(pending.stream) is pending:
            del self._pending[pending.stream]

    def free(self, block: PoolBlock) -> None:
        """The driver frees pooled memory at once, and does not wait for the GPU."""
        free = direct.cuMemFree
        address, block.cell.value = block.cell.value, 0
        status = address and free(address)
        self.forget(block)
        if status:
            raise driver_error(status, "cuMemFree")

    def forget(self, block: PoolBlock | None) -> None:
        """Notes that a block has gone. After `close`, the pool goes with the last."""
        self._blocks.discard(block)
        if self._is_closed and not self._blocks:
            self.context.pools.discard(self)
            self._own_stream.close()
            if self.driver_pool is not None:
                self.driver_pool.close()
            self._resource = None

    def trim(self) -> bool:
        """Gives back to the system all that is not in use. Tells if there was any."""
        with self.context, relaxed():
            before = driver.cuMemGetInfo()[1] or 0
            # What the first round releases goes to the cache.
            settle(self.context)
            self.requests.clear()
            self._free_lists.clear()
            self._new.evict()
            self._repeated.evict()
            settle(self.context)
            for stream in list(self._pending):
                stream.wait_for_work()
            if self.driver_pool is not None and not self.driver_pool.closed:
                cu.mem_pool_trim_to(self.driver_pool, 0)
            return bool((driver.cuMemGetInfo()[1] or 0) > before)

    def close(self) -> None:
        self._is_closed = True
        for pending in list(self._pending.values()):
            pending.is_finite = True
        self._new.close()
        self._repeated.close()
        self.forget(None)


def _make_pool(device: int) -> cu.MemoryPool | None:
    """A pool of its own, so that the settings of the device's default one stay."""
    has_pools = cu.DeviceAttribute.MEMORY_POOLS_SUPPORTED
    if not cu.device_get_attribute(has_pools, cu.Device.from_handle(device)):
        return None
    pinned, location = cu.MemAllocationType.PINNED, cu.MemLocation(id=device)
    pool = cu.mem_pool_create(cu.MemPoolProps(alloc_type=pinned, location=location))
    cu.mem_pool_set_attribute(pool, cu.MemPoolAttribute.RELEASE_THRESHOLD, _KEEP_ALL)
    return pool
