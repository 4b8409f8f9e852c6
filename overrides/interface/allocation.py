"""`Ctx.empty`, from which every `Buffer` with memory of its own comes."""

from __future__ import annotations

from operator import index
from typing import Any
from weakref import ref

import cu
from cu._core import debug, np
from cu._core.abi.pointer import NO_SPANS
from cu._core.driver.capture_mode import relaxed
from cu._core.lifetime.backlog import settle
from cu._core.lifetime.context_state import ContextState
from cu._core.memo import remember
from cu._core.order.stream_choice import StreamLike, choose_stream
from cu._memory.layouts import Layout, Shape, is_struct_class, layout_of
from cu._memory.pool import Pool, PooledResource
from cu._memory.sharing import allocate_shareable


class Ctx(cu.Ctx):
    def empty(
        self,
        shape: Shape,
        dtype: np.DTypeLike,
        *,
        stream: StreamLike | None = None,
        managed: bool = False,
        shareable: bool = False,
    ) -> cu.Buffer:
        """An uninitialized `Buffer`, which any stream may use at once.

        With `stream`, it can take memory that earlier work there has just freed.
        NumPy sees a `managed` one in place; a `shareable` one can go to another process.
        """
        if managed or shareable:
            return _allocate_apart(self, layout_of(shape, dtype), managed, shareable)
        layout: Any = None
        context: Any = None
        try:
            context = self._resource.context
            pool = context.attachments[Pool]
            state = None if stream is None else stream._resource.stream  # type: ignore[attr-defined]
            layout, free_list = pool.requests[shape, dtype, state]
            # As a key, 2.0 equals 2.
            index(sum(shape) if type(shape) is tuple else shape)  # type: ignore[arg-type]
            resource = free_list.ready.pop()
            free_list.budget.room += free_list.charge
        except (AttributeError, LookupError, TypeError):
            resource = None
        if resource is None:
            context = self._context()
            layout, resource = _take(context, shape, dtype, stream)
        block = resource.block
        buffer = _new(cu.Buffer)
        buffer._value = block.address
        buffer._resource = resource
        buffer._spans = NO_SPANS
        buffer._layout = layout
        buffer._dtype_name = layout.dtype_name
        buffer._size = layout.nbytes
        buffer._device = context.device
        buffer._parent = self
        block.buffer = ref(buffer)
        return buffer

    def trim(self) -> None:
        """Gives the memory of freed buffers back to the system, for other libraries."""
        context = self._context()
        # It may have memory to free, though it has no pool.
        settle(context)
        context.trim()


_new = object.__new__


def _take(
    context: ContextState, shape: Shape, dtype: np.DTypeLike, stream: StreamLike | None
) -> tuple[Layout, PooledResource]:
    """Serves any request, and notes it for the next time."""
    layout = layout_of(shape, dtype)
    pool = context.attachments.get(Pool) or context.attached(Pool)
    # `chosen` holds the stream, which another thread may close meanwhile.
    chosen = None if stream is None else choose_stream(stream, (), "empty", context)
    home = chosen[0] if chosen else context.legacy
    # Memory is taken and given back in the order of the stream, if it can be.
    if not (home.lasting and home.context is context):
        home = context.legacy
    state = None if home is context.legacy else home
    if debug.IS_ON:
        return layout, pool.allocate(pool.exact_list(layout.nbytes, home))
    try:
        key = shape, layout.dtype if is_struct_class(dtype) else dtype, state
        known = pool.requests.get(key)
    except TypeError:
        # Such as a list.
        key = layout.shape, layout.dtype, state
        known = pool.requests.get(key)
    if known:
        pool.note_repeat(free_list := known[1])
    else:
        free_list = pool.free_list(layout.block_size, home)
        remember(pool.requests, key, (layout, free_list))
    return layout, free_list.take() or pool.allocate(free_list)


def _allocate_apart(
    ctx: cu.Ctx, layout: Layout, managed: bool, shareable: bool
) -> cu.Buffer:
    """Memory that no pool gives."""
    if managed and shareable:
        raise ValueError("a Buffer cannot be both `managed` and `shareable`")
    with ctx._context() as context, relaxed():
        if managed:
            ptr = cu.mem_alloc_managed(max(layout.nbytes, 1))
        else:
            ptr = allocate_shareable(layout.nbytes, context.device)
    buffer = cu.Buffer._over(ptr, layout)
    buffer._releaser = ptr._releaser
    return ctx._adopt(buffer)
