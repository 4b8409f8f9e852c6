"""`Buffer`: device memory with a shape and a dtype."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable
from functools import lru_cache
from operator import index
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import cu
from cu import _dlpack as dlpack
from cu._allocator import GRANULE, Allocator, Pooled
from cu._arrays import describe, dtype_name
from cu._context import Context, current_context, shared_primary
from cu._explain import call
from cu._exports import array_interface, capsule
from cu._kinds import ADDRESS
from cu._life import Life
from cu._pointer import Pointer
from cu._queue import relaxed
from cu._sharing import allocate_shareable, redeem, ticket_for
from cu._spans import DeviceMemory, device_span, host_span
from cu._streams import StreamLike
from cu._transfers import copy_now, copy_on, finish_work, queue_after_work
from cu._uses import Uses, ambient

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, DTypeLike, NDArray

__all__ = ["Buffer"]

Shape = int | Iterable[int]


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    dtype_name: str
    nbytes: int
    block_size: int


def layout_of(shape: Any, dtype: Any) -> Layout:
    try:
        return _layout(shape, dtype)
    except TypeError:
        # Lists, as shapes or as descriptions of a struct, cannot be remembered.
        return _layout.__wrapped__(shape, dtype)


@lru_cache(maxsize=1024, typed=True)
def _layout(shape: Any, dtype: Any) -> Layout:
    import numpy as np

    try:
        shape = tuple(map(index, shape if np.ndim(shape) else [shape]))
    except TypeError:
        raise TypeError(
            f"`shape` must be an integer or several, not {shape!r}"
        ) from None
    if any(length < 0 for length in shape):
        raise ValueError(f"`shape` must not be negative, but is {shape}")
    dtype = np.dtype(dtype)
    if dtype.hasobject or not dtype.itemsize or dtype.subdtype:
        raise TypeError(f"`dtype` must be plain data of a fixed size, not {dtype}")
    nbytes = ADDRESS._check(math.prod(shape) * dtype.itemsize, "shape")
    return Layout(
        shape, dtype, dtype_name(dtype), nbytes, -(-nbytes // GRANULE) * GRANULE
    )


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
        layout = layout_of(shape, dtype)
        try:
            context: Any = self._life.context
            allocator = context.attachments[Allocator]
        except (AttributeError, KeyError):
            context = self._context()
            allocator = context.attached(Allocator)
        if managed or shareable:
            return _allocate_apart(self, layout, managed, shareable)
        home = context.legacy
        if stream is not None:
            queue = cu.Stream._check(
                cu.Stream.from_object(stream), "stream"
            )._life.queue
            if queue and queue.lasting and queue.context is context:
                home = queue
        life = allocator.allocate(layout.block_size, home)
        buffer = _new(cu.Buffer)
        buffer._value, buffer._life, buffer._home = life.address, life, context.raw
        buffer._layout, buffer._size, buffer._device = (
            layout,
            layout.nbytes,
            context.device,
        )
        buffer._parent = self
        context.children[id(life)] = weakref.ref(buffer)
        return buffer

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


class Buffer(cu.DevicePtr):
    """Device memory with a shape and a dtype, in C order. It has no arithmetic.

    It comes from `Ctx.empty`, `Ctx.zeros` and `Ctx.to_device`, and goes wherever a
    `DevicePtr` does. Without `stream`, a copy waits for the streams on which the buffer
    was used or exported, and is finished when it returns.
    """

    _releaser: tuple[object, ...] | None = ("close",)
    _layout: Layout

    @classmethod
    def from_pointer(
        cls,
        ptr: int | DeviceMemory,
        shape: Shape,
        dtype: DTypeLike,
        *,
        owner: object = None,
    ) -> Self:
        """Wraps any device memory, and keeps `owner` for as long as that is in use."""
        layout = layout_of(shape, dtype)
        if isinstance(ptr, Pointer):
            source = Pointer._check(ptr, "ptr")
            if owner is not None:
                source._life.keep(object(), [Life(payload=owner)])
        elif isinstance(ptr, int):
            source = _pointer_at(ADDRESS._check(ptr, "ptr"), owner, layout.nbytes)
        else:
            array = describe(ptr, "ptr")
            array.require_contiguous("ptr")
            source = _pointer_at(array.address, (array.owner, owner), array.nbytes)
            source._size, source._is_readonly = array.nbytes, array.is_readonly
            source._life.producers = array.life().producers
        device_span(source, "ptr").require(layout.nbytes)
        return cls._over(source, layout)

    @classmethod
    def _over(cls, ptr: Pointer, layout: Layout, offset: int = 0) -> Self:
        self = ptr._alias(cls, offset, layout.nbytes)
        self._layout, self._releaser = layout, None
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._layout.shape)

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def ptr(self) -> cu.DevicePtr:
        """The same memory as plain bytes, for offsets such as `buffer.ptr + 16`."""
        return self._alias(cu.DevicePtr, 0, self.nbytes)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Buffer of no dimensions has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __add__(self, offset: int) -> NoReturn:
        raise TypeError("a Buffer has no arithmetic; slice it, or offset its `ptr`")

    def __getitem__(self, part: int | slice) -> Self:
        """A view of one row, or of a run of rows, as NumPy would give it."""
        if not isinstance(part, slice) and not hasattr(part, "__index__"):
            raise TypeError("a Buffer takes one index or slice, along its first axis")
        rows, rest = range(len(self))[part], self.shape[1:]
        if isinstance(rows, int):
            first, shape = rows, rest
        elif rows.step == 1:
            first, shape = rows.start, (len(rows), *rest)
        else:
            raise ValueError("a view of a Buffer is contiguous, and so takes no step")
        offset = first * math.prod(rest) * self.dtype.itemsize
        return self._over(self, layout_of(shape, self.dtype), offset)

    def view(self, shape: Shape | None = None, dtype: DTypeLike | None = None) -> Self:
        """The same bytes with another shape or dtype. By default the shape is flat."""
        dtype = layout_of(0, self.dtype if dtype is None else dtype).dtype
        layout = layout_of(
            self.nbytes // dtype.itemsize if shape is None else shape, dtype
        )
        if layout.nbytes != self.nbytes:
            raise ValueError(
                f"{layout.shape} of {dtype} is not the {self.nbytes} bytes of {self!r}"
            )
        return self._over(self, layout)

    def to_host(
        self, out: NDArray[Any] | None = None, *, stream: StreamLike | None = None
    ) -> NDArray[Any]:
        """A copy in a new NumPy array, or in `out`. It is complete when this returns."""
        import numpy as np

        layout, life = self._layout, self._open_life()
        if out is None:
            out = np.empty(layout.shape, layout.dtype)
        elif not isinstance(out, np.ndarray):
            raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}")
        else:
            self._require_like(out.shape, out.dtype, "out")
            if not out.flags.carray:
                host_span(out, "out", writes=True)
        stream = ambient.stream if stream is None else stream
        if stream is None:
            copy_now(
                self._value,
                life,
                self._context(life),
                _plain(out),
                layout.nbytes,
                False,
            )
            return out
        with self._context(life):
            uses = _aimed(stream)
            if uses.queue.capture():
                raise ValueError(
                    "to_host() cannot be captured; use memcpy_dtoh_async()"
                )
            device = uses.device(self, "self", anywhere=True)
            copy_on(uses, device, uses.host(_plain(out), "out", writes=True), False)
            call("cuStreamSynchronize", uses.stream)
        return out

    def copy_from(
        self, source: NDArray[Any] | DeviceMemory, *, stream: StreamLike | None = None
    ) -> None:
        """Copies a NumPy array, or a GPU array, of the same shape and dtype into this."""
        import numpy as np

        life = self._open_life(writes=True)
        stream = ambient.stream if stream is None else stream
        if not isinstance(source, np.ndarray):
            return self._copy_on_device(source, life, stream)
        self._require_like(source.shape, source.dtype, "source")
        host = _plain(np.asarray(source, order="C"))
        if stream is None:
            return copy_now(
                self._value, life, self._context(life), host, self._layout.nbytes, True
            )
        with self._context(life):
            uses = _aimed(stream)
            device = uses.device(self, "self", anywhere=True)
            copy_on(uses, device, uses.host(host, "source"), True)

    def _copy_on_device(self, source: Any, life: Life, stream: Any) -> None:
        if isinstance(source, Buffer):
            self._require_like(source.shape, source.dtype, "source")
        elif not isinstance(source, Pointer):
            array = describe(source, "source")
            self._require_like(array.shape, array.dtype, "source")
        span = device_span(source, "source")
        span.require(self.nbytes)
        if stream is None:
            finish_work(span.life, span.life.context or self._context(life))
        self._run(life, stream, [span.life], "cuMemcpyAsync", span.address, self.nbytes)

    def zero(self, *, stream: StreamLike | None = None) -> None:
        """Sets every byte to zero, in the order that a copy would."""
        stream = ambient.stream if stream is None else stream
        life = self._open_life(writes=True)
        self._run(life, stream, [], "cuMemsetD8Async", 0, self.nbytes)

    def _run(
        self, life: Life, stream: Any, others: list[Life], function: str, *rest: int
    ) -> None:
        """Calls `function` on this memory: on `stream`, or else to its end."""
        if not self.nbytes:
            return
        with self._context(life) as context:
            if stream is None:
                raw = queue_after_work(life, context).raw
                with relaxed():
                    call(function, self._value, *rest, raw)
                    call("cuStreamSynchronize", raw)
            else:
                uses = _aimed(stream)
                uses.lives += [life, *others]
                with uses:
                    call(function, self._value, *rest, uses.stream)

    def numpy(self) -> NDArray[Any]:  # type: ignore[override]
        """A managed buffer as an array, with no copy, once its queued work is done."""
        return super().numpy(self.dtype, self.shape)

    def detach(self) -> int:
        """Gives the memory away. Its new owner frees it with `cuMemFree`."""
        life = self._open_life()
        if isinstance(life, Pooled) and self._releaser:
            life.address = 0
        del life
        return super().detach()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        life = self._open_life()
        return array_interface(self, life, self._context(life))

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._context(self._open_life()).device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a Buffer is exported where it is, and with no copy")
        life = self._open_life()
        return capsule(self, life, self._context(life), stream, max_version)

    def __reduce__(self) -> tuple[Any, ...]:
        life = self._open_life()
        ticket = ticket_for(self, life)
        finish_work(life, self._context(life))
        return _received, (ticket, self.shape, self.dtype)

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ""
        return f"<Buffer {self.shape} {self.dtype} at {self._value:#x}{state}>"

    def _open_life(self, *, writes: bool = False) -> Life:
        if writes and self._is_readonly:
            raise ValueError("this Buffer is read-only")
        try:
            return self._life
        except AttributeError:
            raise ValueError("this Buffer is closed") from None

    def _context(self, life: Life) -> Context:
        return life.context or current_context() or shared_primary(self._device or 0)

    def _require_like(self, shape: tuple[int, ...], dtype: Any, name: str) -> None:
        layout = self._layout
        if dtype != (layout.dtype_name if isinstance(dtype, str) else layout.dtype):
            raise TypeError(f"`{name}` is {dtype}, but the Buffer is {layout.dtype}")
        if shape != layout.shape:
            raise ValueError(
                f"`{name}` has shape {shape}, but the Buffer {layout.shape}"
            )

    def _release_by(self, releaser: str, *arguments: object) -> None:
        if self._releaser is None or releaser != "cuMemFree":
            return super()._release_by(releaser, *arguments)
        self.close()


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """The array, or its bytes if the buffer protocol has no format for its dtype."""
    is_plain = array.ndim and array.dtype.kind in "biufc"
    return array if is_plain else array.reshape(-1).view("u1")


def _aimed(stream: Any) -> Uses:
    return Uses().on(cu.Stream.from_object(stream), "Buffer")


def _pointer_at(address: int, owner: object, nbytes: int) -> cu.DevicePtr:
    """Asks the driver where the memory is, and how far it goes."""
    if not nbytes:
        return cu.DevicePtr._wrap(address, Life(payload=owner))
    names = (
        "MEMORY_TYPE",
        "DEVICE_ORDINAL",
        "IS_MANAGED",
        "RANGE_START_ADDR",
        "RANGE_SIZE",
    )
    attributes = [cu.PointerAttribute[name] for name in names]
    bare = cu.DevicePtr.from_handle(address)
    kind, device, managed, start, size = cu.pointer_get_attributes(
        attributes, bare
    ).values()
    if not kind:
        raise ValueError(f"`ptr` is {address:#x}, which is not CUDA memory")
    context = current_context()
    if context is None or context.device != device:
        context = shared_primary(device)
    ptr = cu.DevicePtr._wrap(address, Life(context, payload=owner))
    is_on_device = kind == cu.MemoryType.DEVICE and not managed
    reach = "device" if is_on_device else "host"
    return ptr._sized(start._value + size - address if start else None, reach)


def _received(ticket: tuple[Any, ...], shape: Shape, dtype: Any) -> Buffer:
    ctx, ptr = redeem(*ticket)
    buffer = Buffer._over(ptr, layout_of(shape, dtype))
    buffer._parent = ctx
    return buffer
