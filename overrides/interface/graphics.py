"""A buffer of OpenGL, or of another graphics API, as a `Buffer`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import cu
from cu._core import np
from cu._core.arguments.reservation import Reservation
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import Intent
from cu._core.order.stream_choice import StreamLike
from cu._memory.layouts import Shape, layout_of, resolved


class GraphicsResource(cu.GraphicsResource):
    def mapped(
        self,
        shape: Shape = -1,
        dtype: np.DTypeLike = "uint8",
        *,
        stream: StreamLike | None = None,
        exportable: bool = False,
    ) -> AbstractContextManager[cu.Buffer]:
        """Maps a registered buffer for the length of a `with` block.

        One length may be -1, if some number there takes up the whole buffer.

        Work on the `Buffer` follows the graphics calls before the block, and those after
        the block follow that work. The graphics context must be current in this thread.

        Other libraries' arrays, textures and tensor maps may outlive the block, and so
        need an `exportable` one. That is a copy in ordinary memory, which is written
        back when the block ends without an exception.
        """
        # With a handle of its own, the block can unmap even if this one is closed in it.
        resource = self._wrap(self._value, self._check(self, "self")._resource)
        ours = None if stream is None else cu.Stream.from_object(stream)
        return _mapped(resource, shape, dtype, ours, exportable)


class _Mapping(Reservation):
    """Where the buffer is mapped now, so that views and graphs are refused at other times."""

    advice = "a graphics buffer can be used only inside its `with` block"
    lending_refusal = (
        "a texture, a tensor map, or another library's array or graph could outlive "
        "the mapping of this graphics buffer; map it with `exportable=True`"
    )

    def __init__(self) -> None:
        super().__init__(free=lambda: None)
        self.copy: cu.Buffer | None = None
        """What exportable blocks work on. It is kept, for the graphs captured in them."""


@contextmanager
def _mapped(
    handle: cu.GraphicsResource,
    shape: Shape,
    dtype: np.DTypeLike,
    stream: cu.Stream | None,
    exportable: bool,
) -> Iterator[cu.Buffer]:
    resource = handle._resource
    if resource.reservation and resource.reservation.mapped:
        raise ValueError("this GraphicsResource is already mapped")
    mapping = resource.reservation = resource.reservation or _Mapping()
    is_ours = True
    try:
        try:
            handle._visit(cu.graphics_map_resources, [handle], stream)
        except Exception:
            # It may have been mapped by other code.
            is_ours = False
            raise
        ptr, size = handle._visit(cu.graphics_resource_get_mapped_pointer, handle)
        mapping.note_mapped(ptr._value, ptr._value + size)
        dtype = layout_of(0, dtype).dtype
        shape = _fitted(shape, dtype, size)
        lent = _copied(ptr, size, mapping, stream) if exportable else nullcontext(ptr)
        with ptr, lent as at, cu.Buffer.from_pointer(at, shape, dtype) as buffer:
            yield buffer
    finally:
        try:
            if is_ours:
                _unmap(handle, resource, stream)
        finally:
            mapping.note_unmapped(0, 1 << 64)
            handle.close()


def _fitted(shape: Shape, dtype: np.dtype[Any], size: int) -> Shape:
    """`shape` with no -1. One that has a -1 must take up all the `size` bytes."""
    given = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    layout = layout_of(resolved(given, size // dtype.itemsize), dtype)
    if -1 in given and layout.nbytes != size:
        raise ValueError(
            f"the buffer's {size} bytes do not divide into shape {given} of {dtype}; "
            f"to leave out the rest, give the shape in full, as {layout.shape}"
        )
    return layout.shape


@contextmanager
def _copied(
    ptr: cu.DevicePtr, size: int, mapping: _Mapping, stream: cu.Stream | None
) -> Iterator[cu.Buffer]:
    copy = mapping.copy
    if copy is None or copy.closed or copy.nbytes != size:
        ctx = cu.Ctx._check(ptr._visit(cu.ctx_get_current), "ctx")
        copy = mapping.copy = ctx.empty(size, "uint8", stream=stream)
    ptr._visit(cu.memcpy_dtod_async, copy, ptr, stream=stream)
    yield copy
    _wait_for_unordered(copy._resource, stream)
    if (residence := copy._resource.residence) and residence.has_unknown_stream:
        # No stream can be made to follow one that may have been destroyed.
        copy._span(Intent("buffer")).finish()
    ptr._visit(cu.memcpy_dtod_async, ptr, copy, stream=stream)


def _wait_for_unordered(resource: Resource, stream: cu.Stream | None) -> None:
    """Waits for the work that a call on `stream` would not follow by itself."""
    for used in resource.busy_streams():
        if not used.is_ordered and not (stream and stream._resource.stream is used):
            used.wait_for_work()


def _unmap(
    handle: cu.GraphicsResource, resource: Resource, stream: cu.Stream | None
) -> None:
    _wait_for_unordered(resource, stream)
    # Ctrl-C may have come before the mapping.
    with suppress(cu.NotMappedError):
        handle._visit(cu.graphics_unmap_resources, [handle], stream)
