"""Whatever a caller gave as memory, reduced to an address that has been checked."""

from __future__ import annotations

import ctypes
from array import array as number_array
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

from ..abi.block import Block, Referent, new_tuple, read_address
from ..abi.codecs import ADDRESS, UINT64, Codec, point
from ..abi.pointer import HostPtr, Pointer
from ..interop.arrays import describe, resource_behind
from ..lifetime.resource import Resource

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


DeviceMemory: TypeAlias = Pointer | _CudaArray | _DLPackArray
"""A `DevicePtr`, `Buffer` or `HostPtr`, or a GPU array of another library."""

HostMemory: TypeAlias = HostPtr | _NumPyArray | _SupportsBuffer
"""A `HostPtr`, or any contiguous object with the buffer protocol."""


class Span:
    __slots__ = ("address", "device", "name", "resource", "size", "used")

    def __init__(
        self,
        name: str,
        address: int,
        size: int | None,
        resource: Resource,
        device: int | None = None,
    ) -> None:
        self.name = name
        self.address = address
        self.size = size
        self.resource = resource
        self.device = device
        self.used = size
        """How many of its bytes the call touches."""

    def require(self, nbytes: int, name: str = "") -> None:
        self.used = nbytes
        if self.size is not None and nbytes > self.size:
            raise ValueError(
                f"`{name or self.name}` has {self.size} bytes, but the call needs {nbytes}"
            )

    def require_apart(self, other: Span, nbytes: int) -> None:
        are_checked = self.size is not None and other.size is not None
        if are_checked and 0 < abs(self.address - other.address) < nbytes:
            raise ValueError(
                f"`{self.name}` and `{other.name}` overlap; copy by way of a third"
            )

    def count(self, given: int | None, name: str, unit: int = 1) -> int:
        """`given`, or by default how many items of `unit` bytes it holds."""
        if given is not None:
            return UINT64._check(given, name)
        if self.size is None:
            raise ValueError(
                f"`{name}` is needed: the size of `{self.name}` is unknown"
            )
        if self.size % unit:
            message = f"`{self.name}` has {self.size} bytes, not a multiple of {unit}"
            raise ValueError(message)
        return self.size // unit


def device_span(value: Any, name: str, writes: bool = False) -> Span:
    if isinstance(value, Pointer):
        try:
            resource = value._resource
        except AttributeError:
            raise ValueError(
                f"`{name}`: the {type(value).__name__} is closed"
            ) from None
        if writes and value._is_readonly:
            raise _read_only(name)
        return Span(name, value._value, value._size, resource, value._device)
    array = describe(value, name)
    array.require_contiguous(name)
    if writes and array.is_readonly:
        raise _read_only(name)
    return Span(name, array.address, array.nbytes, array.resource(), array.device)


def host_span(value: Any, name: str, writes: bool = False) -> Span:
    if getattr(value, "_is_host_visible", False):
        return device_span(value, name, writes)
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        raise TypeError(
            f"`{name}` must be host memory, such as a NumPy array or a bytearray, "
            f"not {type(value).__name__}"
        ) from None
    if not view.c_contiguous:
        raise ValueError(f"`{name}` must be C-contiguous")
    if writes and view.readonly:
        raise _read_only(name)
    if "O" in view.format and getattr(getattr(value, "dtype", 0), "hasobject", True):
        raise TypeError(f"`{name}` holds Python objects, not plain data")
    # The view also stops a bytearray from moving while the driver has its address.
    resource = resource_behind(view.obj) or Resource(payload=view)
    return Span(name, address_of(view), view.nbytes, resource)


def _read_only(name: str) -> ValueError:
    return ValueError(f"`{name}` is read-only, but is written to")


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

    def __init__(self, cls: type[Pointer], *, writes: bool = False) -> None:
        self._cls, self._writes = cls, writes
        self._span = host_span if cls is HostPtr else device_span

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if value is None:
            point(block, offset, Referent(0, (None, None)))
        else:
            span = self._span(value, name, self._writes)
            facts = span.address, (value, span), (span.resource,), None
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
        self, items: tuple[Any, ...], name: str, resources: list[Resource] | None
    ) -> tuple[Any, Sequence[Span | None]]:
        spans, addresses = [], number_array("Q")
        for item in items:
            span = None if item is None else self._span(item, name, self._writes)
            spans.append(span)
            addresses.append(span.address if span else 0)
            if span and resources is not None:
                resources.append(span.resource)
        return addresses.tobytes(), spans


def require_sizes(
    spans: Sequence[Span | None], sizes: Sequence[int], name: str
) -> None:
    """Checks each of the pointers that `Memory.pack` gave against its size."""
    for number, span in enumerate(spans):
        nbytes = sizes[number]
        if not (span and span.address):
            _require_nothing(nbytes, f"{name}[{number}]")
        elif span.size is not None and nbytes > span.size:
            span.require(nbytes, f"{name}[{number}]")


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
                rest = Span(name + part, address, start + size - address, block.source)
                rest.require(nbytes)


def _extent_of(resource: Any) -> tuple[int, int] | None:
    """That of host memory or of a pooled block. The driver checks other memory itself."""
    if isinstance(resource.payload, memoryview):
        return address_of(resource.payload), resource.payload.nbytes
    return getattr(resource, "extent", None)
