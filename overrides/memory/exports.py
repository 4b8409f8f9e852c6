"""Hands a `Buffer` to another library, by DLPack or `__cuda_array_interface__`."""

from __future__ import annotations

import ctypes
from typing import Any

from cu._core import np
from cu._core.interop import dlpack
from cu._core.interop.arrays import library_streams, note_export
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import LEGACY, StreamState, stream_state

_NO_ORDER = -1


def _order_before(resource: Resource, consumer: StreamState) -> None:
    """Makes `consumer` wait for the work that was queued with the memory."""
    if consumer.capture() is None:
        for state in {*tuple(resource.streams), *resource.producers} - {consumer}:
            consumer.wait_for(state)
        resource.use_on(consumer)


def array_interface(
    buffer: Any, resource: Resource, context: ContextState
) -> dict[str, Any]:
    """The protocol does not tell who asks, so the likely consumers' streams all wait."""
    note_export(resource, buffer._value)
    with context:
        consumers = dict(library_streams(context))
        for consumer, keeper in {context.legacy: None, **consumers}.items():
            if keeper is not None:
                guard = Resource(payload=keeper)
                resource.keep(consumer, [guard])
                consumer.guard(guard)
            if not consumer.is_blocked():
                _order_before(resource, consumer)
        is_ordered = context.legacy in resource.streams
    return {
        "version": 3,
        "shape": buffer.shape,
        "typestr": buffer.dtype.str,
        "descr": buffer.dtype.descr,
        "data": (buffer._value if buffer.nbytes else 0, buffer._is_readonly),
        "strides": None,
        "stream": LEGACY if is_ordered else None,
    }


def capsule(
    buffer: Any,
    resource: Resource,
    context: ContextState,
    stream: int | None,
    max_version: Any,
) -> Any:
    """NumPy makes the capsule, for an array that nobody reads; then it is corrected.

    So the deleter, which a consumer may call at any moment, even during exit or with
    an exception pending, is NumPy's C code and no Python callback.
    """

    dtype = buffer.dtype
    kind = dtype.name.rstrip("0123456789")
    if kind not in dlpack.TYPE_CODES or not dtype.isnative or dtype.name == "float128":
        raise BufferError(f"DLPack has no type for {dtype}")
    if stream is not None and (not isinstance(stream, int) or stream < _NO_ORDER):
        raise ValueError(f"`stream` must be a stream's number or -1, not {stream!r}")
    note_export(resource, buffer._value)
    export = Resource()  # It lasts as long as the consumer's array.
    export.keep(None, [resource])
    if stream != _NO_ORDER:
        with context:
            consumer = stream_state(context, stream or LEGACY)
            # CuPy's streams can be destroyed; the one in use is kept with its array.
            export.payload = dict(library_streams(context)).get(consumer) or stream
            consumer.guard(export)
            _order_before(resource, consumer)
            if consumer in resource.streams:
                export.use_on(consumer)

    window: Any = (ctypes.c_char * buffer.nbytes).from_address(buffer._value or 1)
    window.resource = export
    stand_in = f"u{dtype.itemsize}" if dtype.itemsize <= 8 else "c16"
    array = np.frombuffer(window, stand_in).reshape(buffer.shape)
    array.flags.writeable = not buffer._is_readonly
    is_versioned = (
        max_version is not None and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    )
    made = (
        array.__dlpack__(max_version=max_version)
        if is_versioned
        else array.__dlpack__()
    )
    tensor, _ = dlpack.open_capsule(made)
    tensor.data = buffer._value if buffer.nbytes else None
    tensor.device_type, tensor.device_id = dlpack.CUDA, context.device
    tensor.type_code = dlpack.TYPE_CODES[kind]
    return made
