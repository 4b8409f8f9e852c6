"""`Buffer`: device memory with a shape and a dtype."""

from __future__ import annotations

import math
from collections.abc import Iterator
from operator import index
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self, TypeVar, overload

import cu
from cu._core import np
from cu._core.abi.pointer import Pointer
from cu._core.arguments.marks import Marked
from cu._core.arguments.memory import READERS, DeviceMemory, device_span
from cu._core.driver import direct
from cu._core.interop import dlpack
from cu._core.lifetime.context_state import (
    ContextState,
    current_context,
    shared_primary,
)
from cu._core.lifetime.history import WRITE
from cu._core.lifetime.release import poll, waiting
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import Intent, Span
from cu._core.lifetime.stream_state import StreamState
from cu._core.order.captures import capture_of
from cu._core.order.stream_choice import (
    StreamLike,
    capturing_stream,
    choose_stream,
    enclosing_stream,
)

from .copies.calls import run_on, run_to_end
from .copies.host_arrays import (
    dtype_named,
    from_dlpack,
    is_on_host,
    unmasked,
    writable_view,
)
from .copies.strided import StridedCopy
from .copies.transfers import (
    DESTINATION,
    OUT,
    SMALL,
    SOURCE,
    copy_on,
    copy_to_device,
    copy_to_host,
    finish_host_work,
)
from .exports import array_interface, capsule
from .layouts import Layout, Shape, layout_of, resolved
from .pool import PooledResource
from .sharing import allocation_of
from .wrapping import pointer_to

__all__ = ["Buffer"]


class _TorchTensor(Protocol):
    def data_ptr(self) -> int: ...


_Tensor = TypeVar("_Tensor", bound=_TorchTensor)


class Buffer(cu.DevicePtr):
    """Device memory with a shape and a dtype, in C order. It has no arithmetic.

    It comes from `Ctx.empty`, `Ctx.zeros` and `Ctx.to_device`, and goes wherever a
    `DevicePtr` does. Without `stream`, a copy follows the work that conflicts with it, and
    is finished when it returns.
    """

    _releaser: tuple[object, ...] | None = ("close",)
    _layout: Layout
    _exported_resource: Resource | None = None
    """Keeps the memory after `close`, for a consumer of `__cuda_array_interface__`."""

    @classmethod
    def from_pointer(
        cls,
        ptr: cu.Int | DeviceMemory,
        shape: Shape,
        dtype: np.DTypeLike,
        *,
        owner: object = None,
    ) -> Self:
        """Wraps any device memory, and keeps `owner` for as long as that is in use."""
        layout = layout_of(shape, dtype)
        return cls._over(pointer_to(ptr, layout.nbytes, owner), layout)

    @classmethod
    def from_array(cls, array: DeviceMemory) -> Self:
        """Wraps a contiguous GPU array of another library, with its shape and dtype."""
        if isinstance(array, Buffer):
            return cls._over(array, array._layout)
        span = device_span(array, "array")
        if span.array is None or span.dtype is None:
            raise TypeError("`array` has no shape or dtype; use from_pointer()")
        shape = tuple(span.array.shape)
        dtype = getattr(array, "dtype", None)
        if not isinstance(dtype, np.dtype):
            dtype = dtype_named(span.dtype, shape, span.size or 0)
        return cls.from_pointer(array, shape, dtype)

    @classmethod
    def _over(cls, ptr: Pointer, layout: Layout, offset: int = 0) -> Self:
        self = ptr._alias(cls, offset, layout.nbytes)
        self._layout, self._dtype_name = layout, layout.dtype_name
        self._releaser = None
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
        if shape := self._layout.shape:
            return shape[0]
        raise TypeError("a Buffer of no dimensions has no length")

    if TYPE_CHECKING:
        # Python iterates by `__getitem__`. As an `Iterable`, a Buffer would pass for a
        # list of arguments.
        def __iter__(self) -> Iterator[Self]: ...

    def __bool__(self) -> bool:
        return True

    def __add__(self, offset: cu.Int) -> NoReturn:
        raise TypeError("a Buffer has no arithmetic; slice it, or offset its `ptr`")

    def __getitem__(self, part: cu.Int | slice) -> Self:
        """A view of one row, or of a run of rows, as NumPy would give it."""
        layout = self._layout
        if isinstance(part, slice):
            first, stop, step = part.indices(
                layout.shape[0] if layout.shape else len(self)
            )
            if step != 1:
                raise ValueError(
                    "a view of a Buffer is contiguous, and so takes no step"
                )
            rows = layout.rows(stop - first if stop > first else 0)
        elif not hasattr(part, "__index__"):
            raise TypeError("a Buffer takes one index or slice, along its first axis")
        elif -len(self) <= part < len(self):
            first, rows = index(part) % len(self), layout.rows(None)
        else:
            raise IndexError(
                f"there is no row {part} in a Buffer of shape {self.shape}"
            )
        return self._over(self, rows, first * layout.row_bytes)

    def view(self, shape: Shape = -1, dtype: np.DTypeLike | None = None) -> Self:
        """The same bytes with another shape or dtype. One length may be -1."""
        dtype = layout_of(0, self.dtype if dtype is None else dtype).dtype
        layout = layout_of(resolved(shape, self.nbytes // dtype.itemsize), dtype)
        if layout.nbytes != self.nbytes:
            raise ValueError(
                f"{layout.shape} of {dtype} is not the {self.nbytes} bytes of {self!r}"
            )
        return self._over(self, layout)

    @overload
    def to_host(
        self,
        out: np.NDArray[Any] | Marked | None = None,
        *,
        stream: StreamLike | None = None,
    ) -> np.NDArray[Any]: ...
    @overload
    def to_host(self, out: _Tensor, *, stream: StreamLike | None = None) -> _Tensor: ...
    def to_host(self, out: Any = None, *, stream: StreamLike | None = None) -> Any:
        """A copy in a new NumPy array, or in `out`: an array or CPU tensor of any strides.

        It is complete when this returns.
        """
        layout, span = self._layout, self._spans.get(SOURCE) or self._copy_span(SOURCE)
        intent, is_plain = OUT, True
        if isinstance(out, Marked):
            intent, out = intent.marked(out.marks), out.array
        if out is None:
            out = host = layout.array_type(layout.shape, layout.dtype)
        else:
            if type(host := out) is not layout.array_type:
                host = writable_view(out)
            if host.dtype is not layout.dtype or host.shape != layout.shape:
                layout.require(host.shape, host.dtype, "out")
            if layout.has_gaps or not host.flags.carray:
                if not host.flags.writeable:
                    raise intent.read_only()
                is_plain = False
        context = self._context(span.resource)
        if chosen := _chosen(stream, context):
            state = chosen[0]
            if state.may_capture and capture_of(state):
                raise ValueError(
                    "to_host() cannot be captured; use memcpy_dtoh_async()"
                )
            if is_plain:
                copy_on(state, span, host, intent)
                state.synchronize()
            else:
                StridedCopy(self, intent, stream, state).run(host)
        elif is_plain or layout.nbytes <= SMALL:
            copy_to_host(span, context, layout, host, intent)
        else:
            StridedCopy(self, intent, None, None).run(host)
        if waiting:
            poll()
        return out

    def copy_from(
        self,
        source: np.NDArray[Any] | DeviceMemory,
        *,
        stream: StreamLike | None = None,
    ) -> None:
        """Copies an array of the same shape and dtype into this.

        That is a GPU array, or a NumPy array or CPU tensor of any strides.
        """
        span = self._spans.get(DESTINATION) or self._copy_span(DESTINATION)
        layout, context, intent = self._layout, self._context(span.resource), SOURCE
        host: Any = source
        if isinstance(source, Marked):
            host, intent = source.array, intent.marked(source.marks)
        # A proxy would pass `isinstance`, and its memory is no array's.
        if (cls := type(host)) is not layout.array_type:
            if issubclass(cls, layout.array_type):
                host = unmasked(host, "source")
            elif issubclass(cls, Pointer) or not is_on_host(host):
                return self._copy_on_device(span, host, intent, stream)
            else:
                host = from_dlpack(host, "source")
        if host.dtype is not layout.dtype or host.shape != layout.shape:
            layout.require(host.shape, host.dtype, "source")
        if (chosen := _chosen(stream, context)) is None:
            if layout.nbytes <= SMALL or host.flags.c_contiguous:
                return copy_to_device(span, context, layout, host, intent)
            return StridedCopy(self, intent, None, None).run(host)
        state = chosen[0]
        if not host.flags.c_contiguous:
            if state.may_capture and state.is_blocked():
                raise ValueError(
                    "`source` must be C-contiguous, for replays to read it"
                )
            if layout.nbytes > SMALL:
                return StridedCopy(self, intent, stream, state).run(host)
            finish_host_work(host, intent)
            host = host.copy()
        return copy_on(state, span, host, intent)

    def _convert_from(self, host: np.NDArray[Any], intent: Intent, stream: Any) -> None:
        """Like `copy_from`, for any strides and dtype. A capture gets a converted copy."""
        chosen = _chosen(stream, self._context(self._open_resource()))
        if chosen and chosen[0].is_blocked():
            finish_host_work(host, intent)
            self.copy_from(np.asarray(host, self.dtype, order="C"), stream=stream)
        else:
            StridedCopy(self, intent, stream, chosen[0] if chosen else None).run(host)

    def _copy_on_device(
        self, span: Span, source: Any, intent: Intent, stream: Any
    ) -> None:
        if isinstance(source, list | tuple | bytes):
            raise TypeError(f"`source` must be an array, not a {type(source).__name__}")
        other = READERS[type(source)](source, intent)
        if isinstance(source, Buffer):
            self._layout.require(source.shape, source.dtype, "source")
        elif not isinstance(source, Pointer):
            self._layout.require(tuple(other.array.shape), other.dtype, "source")
        other.use(self.nbytes)
        span.require_apart(other, self.nbytes)
        self._fill([span, other], stream, direct.cuMemcpyAsync, other.address)

    def zero(self, *, stream: StreamLike | None = None) -> None:
        """Sets every byte to zero, in the order that a copy would."""
        self._fill([self._copy_span(DESTINATION)], stream, direct.cuMemsetD8Async, 0)

    def _fill(self, spans: list[Span], stream: Any, function: Any, source: int) -> None:
        """Calls `function` to fill this memory: on `stream`, or else to its end."""
        span, *others = spans
        context = self._context(span.resource)
        chosen = _chosen(stream, context)
        if span.size and chosen:
            run_on(chosen[0], spans, function, span.address, source)
        elif span.size:
            for other in others:
                other.finish()
            run_to_end(span, context, function, span.address, source, others)

    def _copy_span(self, intent: Intent) -> Span:
        self._open_resource(intent.writes)
        return self._remember(intent, self._span(intent))

    def _marked(self, marks: int) -> Self:
        view = self._over(self, self._layout)
        view._marks |= marks
        return view

    def numpy(self) -> np.NDArray[Any]:  # type: ignore[override]
        """A managed buffer as an array, with no copy, once its queued work is done."""
        return super().numpy(self.dtype, self.shape)

    def detach(self) -> int:
        """Gives the memory away. Its new owner frees it with `cuMemFree`."""
        resource = self._open_resource()
        if isinstance(resource, PooledResource) and self._releaser:
            resource.give_away()
        del resource
        return super().detach()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        # The consumer holds this object and nothing else, so closing must not free it.
        resource = self._exported_resource = self._open_resource()
        return array_interface(self, self._context(resource))

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CUDA, self._context(self._open_resource()).device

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
        resource = self._open_resource()
        return capsule(self, self._context(resource), stream, max_version)

    def __reduce__(self) -> tuple[Any, ...]:
        shared = allocation_of(self._open_resource())
        self._span(Intent("self", WRITE)).finish()
        return _received, (shared, self._value - shared.address, self.shape, self.dtype)

    def __deepcopy__(self, memo: object = None) -> NoReturn:
        raise TypeError("to copy a Buffer, make another and use its copy_from()")

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ""
        return f"<Buffer {self.shape} {self.dtype} at {self._value:#x}{state}>"

    def _open_resource(self, writes: bool = False) -> Resource:
        if writes and self._is_readonly:
            raise ValueError("this Buffer is read-only")
        try:
            return self._resource
        except AttributeError:
            raise ValueError("this Buffer is closed") from None

    def _context(self, resource: Resource) -> ContextState:
        return (
            resource.context or current_context() or shared_primary(self._device or 0)
        )

    def _release_by(self, releaser: str, *arguments: object) -> None:
        if self._releaser is None or releaser != "cuMemFree":
            return super()._release_by(releaser, *arguments)
        self.close()


def _chosen(stream: Any, context: ContextState) -> tuple[StreamState, object] | None:
    """The stream of a copy, and what keeps it. None if the copy is to run to its end."""
    if stream is None and (stream := enclosing_stream()) is None:
        captured = capturing_stream(context)
        return (captured, None) if captured else None
    return choose_stream(stream, (), "", context)


def _received(
    mapped: tuple[cu.Ctx, cu.DevicePtr], offset: int, shape: Shape, dtype: Any
) -> Buffer:
    ctx, ptr = mapped
    buffer = Buffer._over(ptr, layout_of(shape, dtype), offset)
    buffer._parent = ctx
    return buffer
