"""The methods of `Ctx` that make a `Buffer`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import ref

import cu
from cu._allocator import Allocator, Lot, Pooled
from cu._context import Context
from cu._dlpack import is_on_gpu
from cu._layouts import Layout, Shape, layout_of
from cu._memo import remember
from cu._queue import relaxed
from cu._streams import StreamLike, raw_stream

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray


class Ctx(cu.Ctx):
    def empty(
        self,
        shape: Shape,
        dtype: DTypeLike,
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
        try:
            context: Any = self._life.context
            allocator = context.attachments[Allocator]
            queue = None if stream is None else stream._life.queue  # type: ignore[attr-defined]
            layout, shelf = allocator.requests[shape, dtype, queue]
            lot = shelf.lots.pop()
            allocator.room += shelf.charge
        except (AttributeError, LookupError, TypeError):
            context = self._context()
            layout, lot = _take(context, shape, dtype, stream)
        life = Pooled()
        life.lot = lot
        life.queues = lot.queues
        life.origin = lot.origin
        life.context = context
        buffer = _new(cu.Buffer)
        buffer._value = lot.address
        buffer._life = life
        buffer._layout = layout
        buffer._size = layout.nbytes
        buffer._device = context.device
        buffer._parent = self
        lot.buffer = ref(buffer)
        return buffer

    def trim(self) -> None:
        """Gives the memory of freed buffers back to the system, for other libraries."""
        self._context().attached(Allocator).trim()

    def zeros(
        self,
        shape: Shape,
        dtype: DTypeLike,
        *,
        stream: StreamLike | None = None,
        managed: bool = False,
        shareable: bool = False,
    ) -> cu.Buffer:
        """`empty`, then `Buffer.zero`."""
        buffer = self.empty(
            shape, dtype, stream=stream, managed=managed, shareable=shareable
        )
        buffer.zero(stream=stream)
        return buffer

    def to_device(
        self,
        array: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        stream: StreamLike | None = None,
        managed: bool = False,
        shareable: bool = False,
    ) -> cu.Buffer:
        """A `Buffer` with a copy of the host `array`, in C order whatever its own."""
        import numpy as np

        if hasattr(array, "__dlpack_device__") and is_on_gpu(array):
            raise TypeError(
                "`array` is on a GPU already; use it as it is, or copy_from()"
            )
        host = np.asarray(array, dtype, order="C")
        buffer = self.empty(
            host.shape, host.dtype, stream=stream, managed=managed, shareable=shareable
        )
        buffer.copy_from(host, stream=stream)
        return buffer

    def pinned(self, shape: Shape, dtype: DTypeLike) -> NDArray[Any]:
        """An uninitialized NumPy array in page-locked memory, which copies fastest."""
        layout = layout_of(shape, dtype)
        with self._context(), relaxed():
            memory = cu.mem_host_alloc(
                max(layout.nbytes, 1), cu.HostAllocFlags.PORTABLE
            )
        return memory[: layout.nbytes].numpy(layout.dtype, layout.shape)


_new = object.__new__


def _take(
    context: Context, shape: Shape, dtype: DTypeLike, stream: StreamLike | None
) -> tuple[Layout, Lot]:
    """Serves any request, and notes it for the next time."""
    layout, allocator = layout_of(shape, dtype), context.attached(Allocator)
    # This holds the stream, which another thread may close meanwhile.
    raw = None if stream is None else raw_stream(stream)
    queue = None if raw is None else raw.life.queue
    # Memory is taken and given back in the order of the stream, if it can be.
    is_fit = queue is not None and queue.lasting and queue.context is context
    lot = allocator.take(
        layout.block_size, queue if queue and is_fit else context.legacy
    )
    if is_fit or queue is None:
        remember(allocator.requests, (shape, dtype, queue), (layout, lot.shelf))
    return layout, lot


def _allocate_apart(
    ctx: cu.Ctx, layout: Layout, managed: bool, shareable: bool
) -> cu.Buffer:
    """Memory that no pool gives."""
    from cu._sharing import allocate_shareable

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
