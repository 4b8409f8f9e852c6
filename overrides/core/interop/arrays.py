"""Reads the GPU arrays of other libraries, none of which is ever imported here."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

from cu import _header as header

from .. import np
from ..driver import direct
from ..lifetime.context_state import ContextState, shared_primary
from ..lifetime.resource import Resource
from ..lifetime.stream_state import LEGACY, StreamState, stream_state
from . import dlpack

_exported: WeakValueDictionary[int | None, Resource] = WeakValueDictionary()
"""By their first address: the allocations that other libraries have views of."""


class ForeignArray(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: str
    """NumPy's name for it, such as "float32"; or "bfloat16" and its like."""
    itemsize: int
    is_contiguous: bool
    is_readonly: bool
    device: int | None
    owner: object
    """What keeps the memory allocated."""
    producer: StreamState | None
    """The stream on which its library works."""
    base: Resource | None = None
    """That of this package's host memory, if it is a view of some."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    def resource(self) -> Resource:
        resource = Resource(payload=self.owner)
        if self.producer is not None:
            resource.producers = frozenset((self.producer,))
        # Work on a view of this package's memory is work on that, which copies must wait for.
        base = self.base
        if base is None and _exported:
            base = _exported.get(
                pointer_attribute(
                    header.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, self.address
                )
            )
        if base and not base.serial:
            resource.keep(None, [base])
        return resource

    def require_contiguous(self, name: str) -> None:
        if not self.is_contiguous:
            raise ValueError(
                f"`{name}` must be C-contiguous; copy it into such an array"
            )


def note_export(resource: Resource, address: int) -> None:
    if not resource.is_exported and (resource.release or hasattr(resource, "block")):
        _exported[
            pointer_attribute(header.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address)
            or address
        ] = resource
    resource.is_exported = True


def describe(value: Any, name: str) -> ForeignArray:
    cls: Any = type(value)
    return _reader_for(cls)(value, name)


@cache
def _reader_for(cls: type) -> Callable[[Any, str], ForeignArray]:
    for module, name, reader in (
        ("torch", "Tensor", _read_torch),
        ("cupy", "ndarray", _read_cupy),
        ("numpy", "ndarray", _read_numpy),
    ):
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return reader
    return _read_jax if cls.__module__.startswith("jax") else _read_by_protocol


def torch_state(device: int) -> StreamState:
    # The public `current_stream` builds an object, at twenty times the cost.
    value = sys.modules["torch"]._C._cuda_getCurrentRawStream(device)
    return stream_state(shared_primary(device), value, lasting=True)


def cupy_stream(device: int) -> Any:
    return sys.modules["cupy"].cuda.get_current_stream(device)


def cupy_state(device: int) -> StreamState:
    return stream_state(shared_primary(device), cupy_stream(device).ptr)


def library_streams(context: ContextState) -> list[tuple[StreamState, object]]:
    """The current streams of PyTorch and CuPy, each with what keeps it in being."""
    device, found = context.device, list[tuple[StreamState, object]]()
    if "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized():
        found.append((torch_state(device), None))
    if "cupy" in sys.modules:
        found.append((cupy_state(device), cupy_stream(device)))
    return found


def _read_torch(tensor: Any, name: str) -> ForeignArray:
    """Its protocols refuse parameters, and do not tell its stream."""
    if not tensor.is_cuda:
        raise TypeError(
            f"`{name}` must be on a GPU, but is a tensor on {tensor.device}"
        )
    if tensor.layout is not sys.modules["torch"].strided:
        raise TypeError(f"`{name}` must be a dense tensor, not {tensor.layout}")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"`{name}` is a lazy conjugate or negation; resolve it first")
    device = tensor.get_device()
    return ForeignArray(
        address=tensor.data_ptr(),
        shape=tuple(tensor.shape),
        dtype=str(tensor.dtype).removeprefix("torch."),
        itemsize=tensor.element_size(),
        is_contiguous=tensor.is_contiguous(),
        is_readonly=False,
        device=device,
        # The tensor can be pointed at other memory while the work is queued.
        owner=tensor.untyped_storage(),
        producer=torch_state(device),
    )


def _read_cupy(array: Any, name: str) -> ForeignArray:
    memory = array.data
    return ForeignArray(
        address=memory.ptr,
        shape=array.shape,
        dtype=dtype_name(array.dtype),
        itemsize=array.itemsize,
        is_contiguous=array.flags.c_contiguous,
        is_readonly=False,
        device=memory.device_id,
        owner=(array, cupy_stream(memory.device_id)),
        producer=cupy_state(memory.device_id),
    )


def resource_behind(array: Any) -> Resource | None:
    """That of this package's pinned or managed memory, if a NumPy array is a view of it."""
    while (array := getattr(array, "base", None)) is not None:
        if type(array) is memoryview:
            resource = getattr(array.obj, "resource", None)
            return resource if isinstance(resource, Resource) else None
    return None


def _read_numpy(array: Any, name: str) -> ForeignArray:
    return read_mapped(array) if resource_behind(array) else _read_capsule(array, name)


def read_mapped(array: Any) -> ForeignArray:
    """A NumPy array in pinned or managed memory."""
    return ForeignArray(
        address=array.ctypes.data,
        shape=array.shape,
        dtype=dtype_name(array.dtype),
        itemsize=array.itemsize,
        is_contiguous=array.flags.c_contiguous,
        is_readonly=not array.flags.writeable,
        device=None,
        owner=array,
        producer=None,
        base=resource_behind(array),
    )


def _read_jax(array: Any, name: str) -> ForeignArray:
    """Only a capsule holds its memory, which can be deleted or donated under the array."""
    if array.is_deleted():
        raise ValueError(f"`{name}` is a JAX array that has been deleted")
    # It is immutable, which its capsule has no way to say.
    return _read_capsule(array, name)._replace(is_readonly=True)


def _read_by_protocol(value: Any, name: str) -> ForeignArray:
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is not None:
        return _read_interface(value, interface, name)
    return _read_capsule(value, name)


def _read_capsule(value: Any, name: str) -> ForeignArray:
    if not hasattr(value, "__dlpack_device__") or not dlpack.is_on_gpu(value):
        raise TypeError(
            f"`{name}` must be device memory, such as a DevicePtr, a Buffer or a GPU "
            f"array, not {type(value).__module__}.{type(value).__name__}"
        )
    tensor = dlpack.consume(value, stream=LEGACY)
    return ForeignArray(
        address=tensor.address,
        shape=tensor.shape,
        dtype=tensor.dtype,
        itemsize=tensor.itemsize,
        is_contiguous=_is_contiguous(tensor.shape, tensor.strides, 1),
        is_readonly=tensor.is_readonly,
        device=tensor.device,
        owner=tensor,
        producer=shared_primary(tensor.device).legacy,
    )


def _read_interface(value: Any, interface: dict[str, Any], name: str) -> ForeignArray:

    if interface.get("mask") is not None:
        raise TypeError(f"`{name}` is a masked array")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    address, is_readonly = interface["data"]
    device = _device_of(address, name) if math.prod(shape) else None
    # Before version 3 the protocol names no stream, and the legacy one is implied.
    stream = interface.get("stream") if interface["version"] >= 3 else LEGACY
    producer = None
    if stream is not None and device is not None:
        producer = stream_state(shared_primary(device), stream)
    return ForeignArray(
        address=address or 0,
        shape=shape,
        dtype=dtype_name(dtype),
        itemsize=dtype.itemsize,
        is_contiguous=_is_contiguous(shape, interface.get("strides"), dtype.itemsize),
        is_readonly=bool(is_readonly),
        device=device,
        owner=value,
        producer=producer,
    )


def pointer_attribute(attribute: int, address: int) -> int | None:
    """None for memory that CUDA does not know."""
    # Bindings 13.2 and 13.3 answer 0 for every device ordinal.
    value = ctypes.c_uint64()
    status = direct.cuPointerGetAttribute(ctypes.byref(value), attribute, address)
    return None if status else value.value


def is_known_to_cuda(address: int) -> bool:
    return (
        pointer_attribute(header.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) is not None
    )


def _device_of(address: int, name: str) -> int:
    device = pointer_attribute(header.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
    if device is None:
        raise ValueError(f"`{name}` is at {address:#x}, which is not CUDA memory")
    return device


@cache
def dtype_name(dtype: Any) -> str:
    if dtype.fields is not None:
        return RecordName(dtype)
    return str(dtype.name if dtype.isnative else dtype.str)


class RecordName(str):
    """Such as "|V8", which tells only the size, and so comes with the numbers inside."""

    numbers: frozenset[tuple[int, int, bool]]

    def __new__(cls, dtype: Any) -> Self:
        self = super().__new__(cls, dtype.str)
        self.numbers = frozenset(numbers_in(dtype))
        return self


def numbers_in(dtype: Any, start: int = 0) -> Iterator[tuple[int, int, bool]]:
    """For each number in a record: its offset, its size, and whether it is a float."""
    if dtype.fields is not None:
        for inner, offset, *_ in dtype.fields.values():
            yield from numbers_in(inner, start + offset)
    elif dtype.subdtype is not None:
        for offset in range(start, start + dtype.itemsize, dtype.base.itemsize or 1):
            yield from numbers_in(dtype.base, offset)
    elif dtype.kind == "c":
        half = dtype.itemsize // 2
        yield from ((start, half, True), (start + half, half, True))
    elif dtype.kind in "biuf":
        yield start, dtype.itemsize, dtype.kind == "f"


def _is_contiguous(shape: tuple[int, ...], strides: Any, step: int) -> bool:
    if strides is None or 0 in shape:
        return True
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length != 1 and stride != step:
            return False
        step *= length
    return True
