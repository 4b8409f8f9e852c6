"""The methods of `Ctx` that make a `Buffer`."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import cu
from cu._allocator import Allocator, Pooled
from cu._context import Context
from cu._dlpack import is_on_gpu
from cu._layouts import Layout, Shape, layout_of, layouts
from cu._queue import Queue, relaxed
from cu._sharing import allocate_shareable
from cu._streams import StreamLike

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
        try:
            layout = layouts[shape, dtype]
            context: Any = self._life.context
            allocator = context.attachments[Allocator]
        except (AttributeError, KeyError, TypeError):
            layout, context = layout_of(shape, dtype), self._context()
            allocator = context.attached(Allocator)
        if managed or shareable:
            return _allocate_apart(self, layout, managed, shareable)
        home = context.legacy if stream is None else _home_for(stream, context)
        try:
            shelf = allocator.shelves[layout.block_size, home]
            address, origin = shelf.blocks.pop()
            allocator.room += shelf.charge
        except LookupError:
            shelf, address, origin = allocator.allocate(layout.block_size, home)
        life = _new(Pooled)
        life.shelf = shelf
        life.address = address
        life.queues = set()
        life.context = context
        life.origin = origin
        buffer = _new(cu.Buffer)
        buffer._value = address
        buffer._life = life
        buffer._layout = layout
        buffer._size = layout.nbytes
        buffer._device = context.device
        buffer._parent = self
        context.children[id(life)] = weakref.ref(buffer)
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


def _home_for(stream: StreamLike, context: Context) -> Queue:
    """The stream in whose order memory is taken and given back, if it can be."""
    queue = cu.Stream._check(cu.Stream.from_object(stream), "stream")._life.queue
    is_fit = queue is not None and queue.lasting and queue.context is context
    return queue if queue and is_fit else context.legacy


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
