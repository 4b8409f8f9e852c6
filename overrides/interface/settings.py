"""Settings that name a pool or a context, which must not be collected while they do.

They hold the handle and not its resource, so `close()` still ends the setting.
"""

from __future__ import annotations

import threading

import cu
from cu._api import ctx as contexts
from cu._api import device as devices
from cu._api import malloc_async as pools
from cu._core.driver import bindings as driver
from cu._core.lifetime.context_stack import note_pop, note_push
from genlib.override import replaces

_current_pools: dict[tuple[int, ...], cu.MemoryPool] = {}
"""By the type of allocation, and the type and number of the location."""


class _HeldContexts(threading.local):
    def __init__(self) -> None:
        self.contexts: list[cu.Ctx] = []
        """The owning handles that the program has put on the driver's stack."""


_this_thread = _HeldContexts()


@replaces("cuDeviceSetMemPool")
def device_set_mem_pool(device: cu.Device, pool: cu.MemoryPool) -> None:
    """Makes `mem_alloc_async` draw on `pool`, until that is replaced or closed."""
    devices.device_set_mem_pool(device, pool)
    key = cu.MemAllocationType.PINNED, cu.MemLocationType.DEVICE, device._value
    _current_pools[key] = pool


@replaces("cuMemSetMemPool")
def mem_set_mem_pool(
    location: cu.MemLocation, type: cu.MemAllocationType, pool: cu.MemoryPool
) -> None:
    """`device_set_mem_pool`, for any location and type of allocation."""
    pools.mem_set_mem_pool(location, type, pool)
    # The number follows the tag in each case of the union, but two cases ignore it.
    has_number = location.type not in (0, cu.MemLocationType.HOST)
    number = int.from_bytes(bytes(location)[4:8], "little") * has_number
    _current_pools[type, location.type, number] = pool


@replaces("cuCtxPushCurrent")
def ctx_push_current(ctx: cu.Ctx) -> None:
    """Makes `ctx` current, and keeps it from collection until `ctx_pop_current`."""
    contexts.ctx_push_current(ctx)
    note_push(ctx._value)
    _hold(ctx)


@replaces("cuCtxPopCurrent")
def ctx_pop_current() -> cu.Ctx:
    """Undoes `ctx_push_current`, and returns the context that was current."""
    popped = contexts.ctx_pop_current()
    note_pop(popped._value)
    _let_go(popped._value)
    return popped


@replaces("cuCtxSetCurrent")
def ctx_set_current(ctx: cu.Ctx | None = None) -> None:
    """Puts `ctx` in place of the current context, and keeps it from collection."""
    replaced = int(driver.cuCtxGetCurrent()[1] or 0)
    contexts.ctx_set_current(ctx)
    note_push(0 if ctx is None else ctx._value)
    note_pop(replaced)
    # A borrowed handle of the same context could not take over from the owning one.
    if ctx is None or ctx._value != replaced or ctx._releaser:
        _let_go(replaced)
    if ctx is not None:
        _hold(ctx)


def _hold(ctx: cu.Ctx) -> None:
    # Holding a borrowed handle would put off the release when its owner is closed.
    if ctx._releaser:
        held = (each for each in _this_thread.contexts if not each.closed)
        _this_thread.contexts = [*held, ctx]


def _let_go(value: int) -> None:
    held = _this_thread.contexts
    for number in reversed(range(len(held))):
        if held[number]._value == value:
            del held[number]
            return
