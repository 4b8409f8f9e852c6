"""`Buffer`: device memory with a shape and a dtype."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any, NoReturn, Self

import cu
from cu._core import np
from cu._core.abi.codecs import ADDRESS
from cu._core.abi.pointer import Pointer
from cu._core.arguments.accesses import ambient, using
from cu._core.arguments.spans import DeviceMemory, device_span, host_span
from cu._core.driver import bindings as driver
from cu._core.driver import direct
from cu._core.driver.direct import checked
from cu._core.interop import dlpack
from cu._core.interop.arrays import describe
from cu._core.lifetime.context_state import (
    ContextState,
    current_context,
    shared_primary,
)
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import StreamState, stream_state, wait_for_stream

from .exports import array_interface, capsule
from .layouts import Layout, Shape, layout_of, resolved
from .pool import PooledResource
from .sharing import redeem, ticket_for
from .stream_argument import StreamLike, raw_stream
from .transfers import (
    as_bytes,
    copy_on,
    copy_to_device,
    copy_to_host,
    finish_work,
    run_to_end,
)

__all__ = ["Buffer"]


class Buffer(cu.DevicePtr):
    """Device memory with a shape and a dtype, in C order. It has no arithmetic.

    It comes from `Ctx.empty`, `Ctx.zeros` and `Ctx.to_device`, and goes wherever a
    `DevicePtr` does. Without `stream`, a copy waits for the streams on which the buffer
    was used or exported, and is finished when it returns.
    """

    _releaser: tuple[object, ...] | None = ("close",)
    _layout: Layout
    _exported_resource: Resource | None = None
    """Keeps the memory after `close`, for a consumer of `__cuda_array_interface__`."""

    @classmethod
    def from_pointer(
        cls,
        ptr: int | DeviceMemory,
        shape: Shape,
        dtype: np.DTypeLike,
        *,
        owner: object = None,
    ) -> Self:
        """Wraps any device memory, and keeps `owner` for as long as that is in use."""
        layout = layout_of(shape, dtype)
        if isinstance(owner, Pointer) and isinstance(ptr, Integral):
            offset = int(ptr) - Pointer._check(owner, "owner")._value
            # As a view of its owner, it is ordered with the work on that.
            if owner.nbytes and 0 <= offset < owner.nbytes:
                ptr = owner._alias(cu.DevicePtr, offset, owner.nbytes - offset)
                owner = None
        if isinstance(owner, cu.Handle):
            # The handle alone would not stop `close` from freeing the memory.
            owner = cu.Handle._check(owner, "owner")._resource
        if isinstance(ptr, Pointer):
            source = Pointer._check(ptr, "ptr")
            if owner is not None:
                source._resource.keep(object(), [Resource(payload=owner)])
        elif isinstance(ptr, int | Integral):
            source = _pointer_at(ADDRESS._check(ptr, "ptr"), owner, layout.nbytes)
        else:
            array = describe(ptr, "ptr")
            array.require_contiguous("ptr")
            source = _pointer_at(array.address, (array.owner, owner), array.nbytes)
            source._size, source._is_readonly = array.nbytes, array.is_readonly
            source._resource.producers = array.resource().producers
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
        if not isinstance(part, slice) and not -len(self) <= part < len(self):
            raise IndexError(
                f"there is no row {part} in a Buffer of shape {self.shape}"
            )
        rows, rest = range(len(self))[part], self.shape[1:]
        if isinstance(rows, int):
            first, shape = rows, rest
        elif rows.step == 1:
            first, shape = rows.start, (len(rows), *rest)
        else:
            raise ValueError("a view of a Buffer is contiguous, and so takes no step")
        offset = first * math.prod(rest) * self.dtype.itemsize
        return self._over(self, layout_of(shape, self.dtype), offset)

    def view(self, shape: Shape = -1, dtype: np.DTypeLike | None = None) -> Self:
        """The same bytes with another shape or dtype. One length may be -1."""
        dtype = layout_of(0, self.dtype if dtype is None else dtype).dtype
        layout = layout_of(resolved(shape, self.nbytes // dtype.itemsize), dtype)
        if layout.nbytes != self.nbytes:
            raise ValueError(
                f"{layout.shape} of {dtype} is not the {self.nbytes} bytes of {self!r}"
            )
        return self._over(self, layout)

    def to_host(
        self, out: np.NDArray[Any] | None = None, *, stream: StreamLike | None = None
    ) -> np.NDArray[Any]:
        """A copy in a new NumPy array, or in `out`. It is complete when this returns."""
        layout, resource = self._layout, self._open_resource()
        if out is None:
            out = layout.array_type(layout.shape, layout.dtype)
        elif type(out) is not layout.array_type:
            if not issubclass(type(out), layout.array_type):
                raise TypeError(f"`out` must be a NumPy array, not {type(out)}")
            # A subclass, such as a masked array, has its own ideas about assignment.
            self.to_host(out.view(layout.array_type), stream=stream)
            return out
        else:
            if out.dtype is not layout.dtype or out.shape != layout.shape:
                layout.require(out.shape, out.dtype, "out")
            if not out.flags.carray:
                host_span(as_bytes(out), "out", writes=True)
            if layout.has_gaps:
                # In a view of some fields of a record, the others lie in the gaps.
                out[...] = self.to_host(stream=stream)
                return out
        if stream is None and (stream := ambient.get().stream) is None:
            context = resource.context or self._context(resource)
            copy_to_host(self._value, resource, context, layout, out)
            return out
        raw = raw_stream(stream)
        state = raw.resource.stream or self._default_state(resource, raw)
        with state.context:
            if not state.plain and state.capture():
                message = "to_host() cannot be captured; use memcpy_dtoh_async()"
                raise ValueError(message)
            copy_on(state, self._value, resource, layout, out, False)
            wait_for_stream(state)
        return out

    def copy_from(
        self,
        source: np.NDArray[Any] | DeviceMemory,
        *,
        stream: StreamLike | None = None,
    ) -> None:
        """Copies a NumPy array, or a GPU array, of the same shape and dtype into this."""
        layout, resource = self._layout, self._open_resource(True)
        if stream is None:
            stream = ambient.get().stream
        # A proxy would pass `isinstance`, and its memory is no array's.
        cls = type(source)
        if cls is not layout.array_type and not issubclass(cls, layout.array_type):
            return self._copy_on_device(source, resource, stream)
        host: Any = source
        if host.dtype is not layout.dtype or host.shape != layout.shape:
            layout.require(host.shape, host.dtype, "source")
        if stream is None:
            context = resource.context or self._context(resource)
            return copy_to_device(self._value, resource, context, layout, host)
        raw = raw_stream(stream)
        state = raw.resource.stream or self._default_state(resource, raw)
        if not host.flags.c_contiguous:
            with state.context:
                if state.capture():
                    message = "`source` must be C-contiguous, for replays to read it"
                    raise ValueError(message)
            host = host.copy()
        copy_on(state, self._value, resource, layout, host, True)

    def _copy_on_device(self, source: Any, resource: Resource, stream: Any) -> None:
        if isinstance(source, Buffer):
            self._layout.require(source.shape, source.dtype, "source")
        elif isinstance(source, list | tuple | bytes):
            raise TypeError(f"`source` must be an array, not a {type(source).__name__}")
        elif not isinstance(source, Pointer):
            array = describe(source, "source")
            self._layout.require(array.shape, array.dtype, "source")
        span = device_span(source, "source")
        span.require(self.nbytes)
        device_span(self, "self").require_apart(span, self.nbytes)
        if stream is None:
            finish_work(span.resource, span.resource.context or self._context(resource))
        self._run(resource, stream, [span.resource], direct.cuMemcpyAsync, span.address)

    def zero(self, *, stream: StreamLike | None = None) -> None:
        """Sets every byte to zero, in the order that a copy would."""
        stream = ambient.get().stream if stream is None else stream
        resource = self._open_resource(writes=True)
        self._run(resource, stream, [], direct.cuMemsetD8Async, 0)

    def _run(
        self,
        resource: Resource,
        stream: Any,
        others: list[Resource],
        function: Any,
        source: int,
    ) -> None:
        """Calls `function` to fill this memory: on `stream`, or else to its end."""
        nbytes, context = self._layout.nbytes, self._context(resource)
        if driver.cuCtxGetCurrent()[1] != context.raw:
            with context:
                return self._run(resource, stream, others, function, source)
        ends = self._value, source
        if nbytes and stream is None:
            run_to_end(function, resource, context, *ends, self._layout)
        elif nbytes:
            raw = raw_stream(stream)
            state = raw.resource.stream or self._default_state(resource, raw)
            with using(state, resource, *others):
                checked(function, *ends, self._layout.nbytes, state.value)

    def _default_state(self, resource: Resource, raw: Any) -> StreamState:
        """A default stream is that of this memory's context."""
        return stream_state(self._context(resource), int(raw))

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
        return array_interface(self, resource, self._context(resource))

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
        return capsule(self, resource, self._context(resource), stream, max_version)

    def __reduce__(self) -> tuple[Any, ...]:
        resource = self._open_resource()
        ticket = ticket_for(self, resource)
        finish_work(resource, self._context(resource))
        return _received, (ticket, self.shape, self.dtype)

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


def _pointer_at(address: int, owner: object, nbytes: int) -> cu.DevicePtr:
    """Asks the driver where the memory is, and how far it goes."""
    if not nbytes:
        return cu.DevicePtr._wrap(address, Resource(payload=owner))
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
    ptr = cu.DevicePtr._wrap(address, Resource(context, payload=owner))
    is_on_device = kind == cu.MemoryType.DEVICE and not managed
    reach = "device" if is_on_device else "host"
    return ptr._sized(start._value + size - address if start else None, reach)


def _received(ticket: tuple[Any, ...], shape: Shape, dtype: Any) -> Buffer:
    ctx, ptr = redeem(*ticket)
    buffer = Buffer._over(ptr, layout_of(shape, dtype))
    buffer._parent = ctx
    return buffer
