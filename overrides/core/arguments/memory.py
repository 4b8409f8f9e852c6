"""Whatever a caller gave as memory, reduced to an address that has been checked."""

from __future__ import annotations

import ctypes
from array import array as number_array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

from .. import np
from ..abi.block import Block, Referent, new_tuple, read_address
from ..abi.codecs import ADDRESS, Codec, point
from ..abi.masks import is_masked, refuse_masked
from ..abi.pointer import HostPtr, Pointer
from ..interop.adapters import Reader, reader_for
from ..interop.dtypes import dtype_name
from ..interop.protocols import holder_of, is_known_to_cuda
from ..lifetime.history import READ, UNORDERED, WRITE, unowned_host_history
from ..lifetime.known_ranges import READ_ONLY_REGISTRATION, resource_at
from ..lifetime.resource import Resource
from ..lifetime.span import NULL, Intent, Need, Span, intent_of
from ..type_names import type_name
from .byte_order import has_big_endian, require_native
from .marks import Marked

__all__ = ["DeviceMemory", "HostMemory"]


class _CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> Any: ...


class _DLPackArray(Protocol):
    def __dlpack_device__(self) -> Any: ...


class _NumPyArray(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class _SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


DeviceMemory: TypeAlias = Pointer | _CudaArray | _DLPackArray | Marked
"""A `DevicePtr`, `Buffer` or `HostPtr`, or a GPU array of another library."""

HostMemory: TypeAlias = HostPtr | _NumPyArray | _SupportsBuffer | Marked
"""A `HostPtr`, or any contiguous object with the buffer protocol."""


def _read_marked(value: Marked, intent: Intent) -> Span:
    if value.array is None and intent.is_for_kernel:
        return NULL
    return READERS[type(value.array)](value.array, intent.marked(value.marks))


class _Readers(dict[type, Reader]):
    def __missing__(self, cls: type) -> Reader:
        if issubclass(cls, Pointer):
            reader: Reader = cls._span
        else:
            reader = _read_marked if issubclass(cls, Marked) else reader_for(cls)
        return self.setdefault(cls, reader)


READERS = _Readers()
"""By class: what checks any device memory against an intent, and gives its span."""
_MODES = {"read": READ, "write": WRITE, "unordered": UNORDERED}


@lru_cache(maxsize=1024)
def _intent(name: str, writes: bool, access: str, anywhere: bool = True) -> Intent:
    mode = _MODES[access or ("write" if writes else "read")]
    return Intent(name, mode, writes, is_anywhere=anywhere)


def device_span(
    value: Any, name: str, writes: bool = False, access: str = "", anywhere: bool = True
) -> Span:
    """`access` says how the call is ordered, where that does not follow from `writes`.

    Unless `anywhere`, the device of the call's stream must be able to reach the memory.
    """
    return READERS[type(value)](value, _intent(name, writes, access, anywhere))


def host_span(value: Any, name: str, writes: bool = False, access: str = "") -> Span:
    intent = _intent(name, writes, access)
    if isinstance(value, Marked):
        value, intent = value.array, intent.marked(value.marks)
    if getattr(value, "_is_host_visible", False):
        return READERS[type(value)](value, intent)
    if is_masked(type(value)):
        refuse_masked(name)
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        raise TypeError(
            f"`{name}` must be host memory, such as a NumPy array or a bytearray, "
            f"not {type_name(value)}"
        ) from None
    if not view.c_contiguous:
        raise ValueError(f"`{name}` must be C-contiguous")
    if writes and view.readonly:
        raise intent.read_only()
    if "O" in view.format and getattr(getattr(value, "dtype", 0), "hasobject", True):
        raise TypeError(f"`{name}` holds Python objects, not plain data")
    # The view also stops a bytearray from moving while the driver has its address.
    span = host_range(intent, address_of(view), view.nbytes, view)
    if has_big_endian(view):
        is_array = isinstance(value, np.ndarray)
        span.dtype = dtype_name(value.dtype) if is_array else f">{view.format}"
    return span


def host_range(intent: Intent, address: int, size: int, owner: object) -> Span:
    """The span of host memory that has been checked, and that `owner` keeps."""
    if resource := resource_at(address):
        if intent.writes and resource.payload is READ_ONLY_REGISTRATION:
            raise intent.read_only()
        return Span(intent, address, size, resource)
    if is_known_to_cuda(address):
        return Span(intent, address, size, holder_of(owner, unowned_host_history))
    # The driver copies ordinary memory before it returns, so there is nothing to order.
    span = Span(intent, address, size, Resource(payload=owner))
    span.end = span.start
    return span


_Bytes = ctypes.c_char * 0
_PyBuffer = ctypes.c_void_p * 10
_get_buffer = ctypes.PYFUNCTYPE(
    ctypes.c_int, ctypes.py_object, _PyBuffer, ctypes.c_int
)(("PyObject_GetBuffer", ctypes.pythonapi))
_release_buffer = ctypes.PYFUNCTYPE(None, _PyBuffer)(
    ("PyBuffer_Release", ctypes.pythonapi)
)


def address_of(view: memoryview) -> int:
    if not view.readonly:
        return ctypes.addressof(_Bytes.from_buffer(view))
    # ctypes gives the address of writable memory alone.
    record = _PyBuffer()
    _get_buffer(view, record, 0)
    address: int = record[0] or 0
    _release_buffer(record)
    return address


def extent(pitch: int, width: int, height: int) -> int:
    """The bytes from the start of the first of `height` rows to the end of the last."""
    return pitch * (height - 1) + width if width and height else 0


class Memory(Codec):
    """A pointer that is kept in memory. It reads back as what was given."""

    size, ctype = 8, ADDRESS.ctype

    def __init__(
        self, cls: type[Pointer], *, writes: bool = False, access: str = ""
    ) -> None:
        self._cls, self._writes, self._access = cls, writes, access
        self._span = host_span if cls is HostPtr else device_span

    def _checked(self, value: Any, name: str) -> Span:
        span = self._span(value, name, self._writes, self._access)
        return require_native(span) if span.dtype else span

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if value is None:
            point(block, offset, Referent(0, (None, None)))
        else:
            span = self._checked(value, name)
            facts = span.address, (value, span), (span,), None
            point(block, offset, new_tuple(Referent, facts))

    def load(self, block: Block, offset: int) -> Any:
        address = ADDRESS.load(block, offset)
        if referent := block.referent(offset, address):
            return referent.value[0]
        return self._cls._lend_if_any(address, block.source)

    def read(self, cell: Any, source: Resource | None = None) -> Any:
        return self._cls._lend_if_any(cell[0], source)

    def read_all(
        self, cells: Any, count: int, source: Resource | None = None
    ) -> list[Any]:
        return [self._cls._lend_if_any(address, source) for address in cells[:count]]

    def _pack(
        self, items: tuple[Any, ...], name: str, resources: list[Need] | None
    ) -> tuple[Any, Sequence[Span | None]]:
        spans, addresses = [], number_array("Q")
        for item in items:
            span = None if item is None else self._checked(item, name)
            spans.append(span)
            addresses.append(span.address if span else 0)
            if span and resources is not None:
                resources.append(span)
        return addresses.tobytes(), spans


def require_sizes(
    spans: Sequence[Span | None], sizes: Sequence[int], name: str
) -> None:
    """Checks each of the pointers that `Memory.pack` gave against its size."""
    for number, span in enumerate(spans):
        nbytes = sizes[number]
        if not (span and span.address):
            _require_nothing(nbytes, f"{name}[{number}]")
        else:
            span.use(nbytes, f"{name}[{number}]")


def _require_nothing(nbytes: int, name: str) -> None:
    if nbytes:
        raise ValueError(f"`{name}` is not set")


def require_bytes(
    block: Block, offset: int, nbytes: int, name: str, part: str = ""
) -> None:
    """Checks that `nbytes` lie behind the pointer at `offset`, as far as is known.

    The pointer's name ends in `part`, which is joined to it only for an error.
    """
    (address,) = read_address(block.data, offset)
    referent = block.referents.get(offset)
    if not address:
        _require_nothing(nbytes, name + part)
    elif referent and referent.number == address:
        span = referent.value[1]
        if span.size is not None and nbytes > span.size:
            span.require(nbytes, name + part)
    elif block.source is not None:
        # The driver wrote the address, of memory that the struct's source keeps.
        for start, size in filter(None, map(_extent_of, block.source.needs())):
            if 0 <= address - start < size:
                rest = start + size - address
                Span(intent_of(name + part), address, rest, block.source).require(
                    nbytes
                )


def _extent_of(resource: Any) -> tuple[int, int] | None:
    """That of host memory or of a pooled block. The driver checks other memory itself."""
    if isinstance(resource.payload, memoryview):
        return address_of(resource.payload), resource.payload.nbytes
    return getattr(resource, "extent", None)
