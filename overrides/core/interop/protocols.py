"""Reads the arrays that no adapter knows: by `__cuda_array_interface__`, or by DLPack.

Their libraries do not wait for this package's work, so a call holds them until it is done.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cu import _header as header

from .. import np
from ..abi.masks import refuse_masked
from ..driver import direct
from ..lifetime.context_state import shared_primary
from ..lifetime.history import (
    EVERYTHING,
    History,
    unowned_history,
    unowned_host_history,
)
from ..lifetime.known_ranges import READ_ONLY_REGISTRATION, resource_at
from ..lifetime.other_copies import buffer_types
from ..lifetime.residence import Home
from ..lifetime.resource import Resource
from ..lifetime.span import Intent, Span
from ..lifetime.stream_state import StreamState
from ..lifetime.timeline import LEGACY
from ..type_names import other_copys_type
from . import dlpack
from .dtypes import dtype_name, is_raw
from .interface_types import dtype_in


class _InterfaceArray(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    itemsize: int
    owner: Any


class _InterfaceHome(Home):
    """The stream that an array's interface names, which is valid only just after that."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def current(self, device: int) -> StreamState:
        # Before version 3 the protocol names no stream, and the legacy one is implied.
        number = self._array.__cuda_array_interface__.get("stream") or LEGACY
        return shared_primary(device).streams.find(number)


class _LegacyHome(Home):
    def current(self, device: int) -> StreamState:
        return shared_primary(device).legacy


class _CapsuleHome(_LegacyHome):
    """A library is asked to make the legacy stream wait until its array is ready."""

    waits_for_calls = False


BUFFER_HOME = _LegacyHome()
"""That of another copy's `Buffer`, whose interface names no stream during some captures."""
_CAPSULE_HOME = _CapsuleHome()


def read_by_protocol(value: Any, intent: Intent) -> Span:
    interface = getattr(value, "__cuda_array_interface__", None)
    if interface is None:
        return capsule_span(consume(value, intent), intent)
    if interface.get("mask") is not None:
        refuse_masked(intent.name)
    dtype = dtype_in(interface, intent.name)
    if dtype.kind == "V" and is_raw(dtype) and hasattr(value, "__dlpack_device__"):
        # These may be bfloat16 or float8, which only DLPack can name.
        with suppress(BufferError, RuntimeError, TypeError):
            return capsule_span(consume(value, intent), intent)
    return _read_interface(value, interface, dtype, intent)


def read_numpy(array: Any, intent: Intent) -> Span:
    """A NumPy array in pinned, registered or managed memory."""
    address = direct.data_of(array)
    resource = resource_at(address)
    if resource is None and not is_known_to_cuda(address):
        raise _not_device_memory(array, intent)
    dtype, flags = dtype_name(array.dtype), array.flags
    span = Span(
        intent,
        address,
        array.nbytes,
        resource or holder_of(array, unowned_host_history),
        None,
        dtype,
        None,
        array,
    )
    is_writable = (
        flags.writeable and span.resource.payload is not READ_ONLY_REGISTRATION
    )
    return checked(span, flags.c_contiguous, not is_writable)


def consume(value: Any, intent: Intent) -> dlpack.Consumed:
    if not hasattr(value, "__dlpack_device__") or not dlpack.is_on_gpu(value):
        raise _not_device_memory(value, intent)
    return dlpack.consume(value, stream=LEGACY)


def capsule_span(tensor: dlpack.Consumed, intent: Intent) -> Span:
    if tensor.nbytes and not tensor.address:
        raise ValueError(f"`{intent.name}` has no memory: its DLPack address is null")
    resource = resource_at(tensor.address) or holder_of(tensor)
    span = Span(
        intent,
        tensor.address,
        tensor.nbytes,
        resource,
        tensor.device,
        tensor.dtype,
        _CAPSULE_HOME,
        tensor,
    )
    is_contiguous = is_dense(tensor.shape, tensor.strides, 1)
    return checked(span, is_contiguous, tensor.is_readonly)


def _read_interface(
    value: Any, interface: dict[str, Any], dtype: np.dtype[Any], intent: Intent
) -> Span:
    shape = tuple(interface["shape"])
    address, is_readonly = interface["data"]
    size = math.prod(shape) * dtype.itemsize
    device = _device_of(address, intent.name) if size else None
    is_ready = interface["version"] >= 3 and interface.get("stream") is None
    home: Home | None = None if is_ready else _InterfaceHome(value)
    if type(value) in buffer_types:
        home = BUFFER_HOME
    resource = resource_at(address or 0) or holder_of(value)
    strides = interface.get("strides")
    array = _InterfaceArray(shape, strides, dtype.itemsize, value)
    span = Span(
        intent, address or 0, size, resource, device, dtype_name(dtype), home, array
    )
    is_contiguous = is_dense(shape, strides, dtype.itemsize)
    return checked(span, is_contiguous, bool(is_readonly))


def holder_of(owner: object, history: History = unowned_history) -> Resource:
    """Keeps `owner`, whose memory is ordered by its addresses alone."""
    resource = Resource(payload=owner)
    resource.history = history
    return resource


def checked(span: Span, is_contiguous: bool, is_readonly: bool) -> Span:
    intent = span.intent
    if not (is_contiguous or intent.is_strided):
        raise intent.not_contiguous()
    if is_readonly and intent.writes:
        raise intent.read_only()
    if not is_contiguous:
        # Its strides may lead anywhere in its allocation.
        span.start, span.end = EVERYTHING
    return span


def _not_device_memory(value: object, intent: Intent) -> TypeError:
    cls = type(value)
    return TypeError(
        f"`{intent.name}` must be device memory, such as a DevicePtr, a Buffer or a GPU "
        f"array, not {other_copys_type(value) or f'{cls.__module__}.{cls.__name__}'}"
    )


def pointer_attribute(attribute: int, address: int) -> int | None:
    """None for memory that CUDA does not know."""
    # Bindings 13.2 and 13.3 answer 0 for every device ordinal.
    value = ctypes.c_uint64()
    status = direct.cuPointerGetAttribute(ctypes.addressof(value), attribute, address)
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


def is_dense(shape: Sequence[int], strides: Any, step: int) -> bool:
    """Whether the strides are those of C order, for elements that are `step` apart."""
    if strides is None or 0 in shape:
        return True
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length != 1 and stride != step:
            return False
        step *= length
    return True
