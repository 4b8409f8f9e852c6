"""`Ctx`, and the functions that open, close and connect contexts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from ctypes import addressof, c_void_p
from functools import cache, partial
from typing import Any, Self
from weakref import ref

import cu
from cu._core.abi.codecs import INT32, UINT32
from cu._core.abi.handle_base import Made, cell_of
from cu._core.abi.unowned import Unowned
from cu._core.driver import direct
from cu._core.driver.deprecation import deprecated
from cu._core.driver.errors import Error
from cu._core.driver.explain import call
from cu._core.driver.faults import Faults, dismiss
from cu._core.driver.interrupts import checked_once, exit_by, exit_function
from cu._core.lifetime.backlog import settle
from cu._core.lifetime.context_stack import StackEntries, forget
from cu._core.lifetime.context_state import (
    ContextState,
    context_of,
    lock,
    open_primary,
    retained_primary,
)
from cu._core.lifetime.history import EVERYTHING, WRITE, compare
from cu._core.lifetime.release import may_wait
from cu._core.lifetime.resource import Resource, hold_context
from cu._core.lifetime.timeline import Timeline
from cu._memory.pool import Pool
from genlib.override import replaces

_retained: dict[int, list[cu.Ctx]] = {}
"""By device: the results of `device_primary_ctx_retain`, for the matching release to
close."""


class _Current:
    """`with ctx.current():`"""

    def __init__(self, ctx: cu.Ctx) -> None:
        self._ctx, self._context = ctx, ctx._context()
        self._pop = partial(self._context.pop)
        # The `with` statement holds its exit, and so the context, even if `ctx` closes.
        vars(self._pop)["resource"] = ctx._resource

    def __enter__(self) -> cu.Ctx:
        ctx = cu.Ctx._check(self._ctx, "self")
        self._context.__enter__()
        return ctx

    __exit__ = exit_by("_pop")


@cache
def _pop_and_close() -> Any:
    """Takes None, a `Ctx`, and the arguments of `__exit__`. Ctrl-C cannot skip the pop."""

    def close(result: None, function: object, arguments: tuple[Any, ...]) -> None:
        _, ctx, _, error, _ = arguments
        ctx._with_blocks.pop()
        # Under asyncio, Ctrl-C arrives as a cancellation.
        ctx._close(waits=error is None or isinstance(error, Exception))

    function = exit_function("cuCtxPopCurrent", c_void_p, ignored=4)
    function.errcheck = close
    return function


class Ctx(cu.Ctx):
    _is_context = True
    _with_blocks: list[Resource]
    """Keeps the context for each `with ctx:` that is in progress."""
    _is_attached = False
    """Whether it came from `ctx_attach`."""
    _stack_entries: StackEntries | None = None

    def __init__(self, device: cu.Int | cu.Device = 0) -> None:
        """Opens the primary context of `device`, which PyTorch and CuPy use too."""
        if not isinstance(device, cu.Device):
            device = cu.device_get(INT32._check(device, "device"))
        with lock:
            context = open_primary(device._value)
            # Garbage collection must never reset a primary context. Only `close` may
            # release it.
            self._open(context, "cuDevicePrimaryCtxRelease", pin=True)

    @property
    def device(self) -> cu.Device:
        return cu.Device.from_handle(self._context().device)

    def current(self) -> AbstractContextManager[Self]:
        """Makes this the thread's current context for a block."""
        return _Current(self)  # type: ignore[return-value]

    def __enter__(self) -> Self:
        """Makes this current, as `current` does, and closes it after the block."""
        context = self._context()
        self._with_blocks.append(self._resource)
        context.__enter__()
        return self

    @property
    def _end_block(self) -> Callable[..., None]:
        return partial(_pop_and_close(), None, self)

    __exit__ = exit_by("_end_block")

    def close(self) -> None:
        """Closes this `Ctx` and the handles made through it, and waits for their work.

        It raises a fault of the GPU that nothing has raised yet.
        """
        self._close(waits=True)

    def _close(self, waits: bool) -> None:
        resource = getattr(self, "_resource", None)
        if resource is None or (context := resource.context) is None:
            return
        if self._releaser is not None:
            resource.release = partial(self._leave, context, id(resource), pin=False)
        del resource
        self._stack_entries = None
        # A context that has gone could not tell of its fault.
        hold = Resource(context)
        try:
            marks = self._close_children(context, waits)
            super().close()
            if waits and may_wait():
                _finish(context, marks)
        finally:
            del hold
        if waits:
            settle(context)

    def _context(self) -> ContextState:
        context = self._check(self, "self")._resource.context
        assert context is not None
        return context

    def _adopt(self, made: Made) -> Made:
        # Of several results, the handle comes first.
        handle: Any = made[0] if isinstance(made, tuple) else made
        if handle._releaser:
            handle._parent = self
            resource = handle._resource
            context = resource.context
            if context is not None:
                context.children[id(resource)] = ref(handle)
        return made

    def _open(self, context: ContextState, releaser: str, pin: bool = False) -> Self:
        """Makes this new object an owner of `context`."""
        resource = Resource(context)
        resource.release = partial(self._leave, context, id(resource), pin=pin)
        context.openings.add(id(resource))
        self._releaser, self._with_blocks = (releaser, context.value), []
        return self._bind(context.value, resource)

    @classmethod
    def _own(
        cls, value: int, releaser: str, *arguments: object, keep: Any = ()
    ) -> Self:
        with lock:
            _hold, context = hold_context(value), context_of(value)
            entries = StackEntries(value, Resource(context))
            release, cell = checked_once(releaser, value), cell_of(value)
            context.release, cell.value = release, 0
            self = cls.__new__(cls)._open(context, releaser)
            self._stack_entries = entries
        return self

    @classmethod
    def _lend(cls, value: int, source: Resource | None = None) -> Self:
        with lock:
            self = cls._wrap(value, hold_context(value))
            self._is_foreign, self._with_blocks = context_of(value).release is None, []
        return self

    def detach(self) -> int:
        context = self._context()
        if self._releaser is None:
            raise ValueError(f"{self!r} is borrowed, and so cannot be given away")
        if self._releaser[0] == "cuDevicePrimaryCtxRelease":
            call("cuDevicePrimaryCtxRetain", context.device)
        else:
            context.release = None
            forget(context.value)
        super().close()
        return context.value

    def _close_children(
        self, context: ContextState, waits: bool
    ) -> dict[Timeline, int]:
        """Returns the marks of their pending work."""
        marks: dict[Timeline, int] = {}
        for reference in reversed(context.handles()):
            child = reference() if reference else None
            if child is not None and child._parent is self:
                with suppress(AttributeError):
                    compare(child._resource.history, *EVERYTHING, WRITE, None, marks)
                # If it is still held, it is only dropped, and a drop never waits.
                held = None if waits else getattr(child, "_resource", None)
                child.close()
                del held
        return marks

    @staticmethod
    def _leave(context: ContextState, opening: int, *, pin: bool) -> None:
        context.is_pinned |= pin
        context.openings.discard(opening)
        if not (context.openings or pin):
            context.drop_attachments()


def _finish(context: ContextState, marks: dict[Timeline, int]) -> None:
    try:
        for stream, mark in marks.items():
            stream.wait_on_host(mark)
    except Error as error:
        dismiss(error)
    settle(context)
    if not Faults.raised:
        context.raise_fault()


@replaces("cuDevicePrimaryCtxRetain")
def device_primary_ctx_retain(device: cu.Device) -> cu.Ctx:
    """``Ctx(device)``, which `device_primary_ctx_release` closes as well."""
    ctx = cu.Ctx(cu.Device._check(device, "device"))
    others = _retained.get(device._value, ())
    _retained[device._value] = [*(each for each in others if not each.closed), ctx]
    return ctx


@replaces("cuDevicePrimaryCtxRelease")
def device_primary_ctx_release(device: cu.Device) -> None:
    """Closes the last `Ctx` that `device_primary_ctx_retain` gave for `device`.

    The driver's reference count is shared with other libraries, so this never releases
    a reference that the package did not take.
    """
    for ctx in reversed(_retained.get(cu.Device._check(device, "device")._value, ())):
        if not ctx.closed:
            return ctx.close()
    raise ValueError("`device` has no context from device_primary_ctx_retain()")


@replaces("cuDevicePrimaryCtxReset")
def device_primary_ctx_reset(device: cu.Device) -> None:
    """Destroys all that any library has in the primary context of `device`.

    Everything that this package made there, and each `Ctx`, must be closed first.
    """
    context = retained_primary(cu.Device._check(device, "device")._value)
    if context is not None:
        if not context.openings:
            context.drop_attachments()
        settle(context)
        with lock:
            if context.children:
                raise ValueError("the primary context of `device` is still in use")
            context.is_pinned = False
            context.finish_if_unused()
    call("cuDevicePrimaryCtxReset", device._value)


@replaces("cuCtxAttach")
@deprecated("CUDA has deprecated cuCtxAttach")
def ctx_attach(flags: cu.Int = 0) -> cu.Ctx:
    """The current context, with its usage count raised until the result is closed."""
    made = Unowned(cu.Ctx, "cuCtxDetach")
    cell = made.cell
    direct.checked(direct.cuCtxAttach, addressof(cell), UINT32._check(flags, "flags"))
    resource = hold_context(value := cell.value)
    resource.release, cell.value = checked_once("cuCtxDetach", value), 0
    ctx = cu.Ctx._wrap(value, resource)
    ctx._is_attached, ctx._with_blocks = True, []
    return ctx


@replaces("cuCtxDetach")
@deprecated("CUDA has deprecated cuCtxDetach")
def ctx_detach(ctx: cu.Ctx) -> None:
    """Closes a context that came from `ctx_attach` or `ctx_create`."""
    if cu.Ctx._check(ctx, "ctx")._is_attached:
        return ctx.close()
    ctx._release_by("cuCtxDestroy")


@replaces("cuCtxEnablePeerAccess")
def ctx_enable_peer_access(peer_context: cu.Ctx, flags: cu.Int = 0) -> None:
    """Lets the current context reach the memory of `peer_context`, pooled or not."""
    peer = cu.Ctx._check(peer_context, "peer_context")._context()
    # PyTorch may have enabled it already, though not for pooled memory.
    with suppress(cu.PeerAccessAlreadyEnabledError):
        call("cuCtxEnablePeerAccess", peer.raw, UINT32._check(flags, "flags"))
    _set_pool_access(peer, cu.MemAccessFlags.READWRITE)


@replaces("cuCtxDisablePeerAccess")
def ctx_disable_peer_access(peer_context: cu.Ctx) -> None:
    """Undoes `ctx_enable_peer_access`."""
    peer = cu.Ctx._check(peer_context, "peer_context")._context()
    call("cuCtxDisablePeerAccess", peer.raw)
    _set_pool_access(peer, cu.MemAccessFlags.NONE)


def _set_pool_access(peer: ContextState, flags: cu.MemAccessFlags) -> None:
    """Peer access is set separately for the pool of buffers and that of `mem_alloc_async`."""
    own, device = peer.attached(Pool).driver_pool, int(call("cuCtxGetDevice"))
    if own is not None and device != peer.device:
        access = cu.MemAccessDesc(location=cu.MemLocation(id=device), flags=flags)
        for pool in (own, cu.device_get_mem_pool(cu.Device.from_handle(peer.device))):
            cu.mem_pool_set_access(pool, [access])
