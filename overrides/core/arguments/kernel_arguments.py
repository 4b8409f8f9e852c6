"""The arguments of a raw launch, checked against what the kernel was compiled with."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any, TypeAlias

from cu import _header as header

from .. import np
from ..abi.block import Block, Referent, new_tuple
from ..abi.codecs import ADDRESS, Codec, point, sequence
from ..abi.handle_base import Handle
from ..abi.pointer import Pointer
from ..abi.struct_base import Struct
from ..driver import bindings as driver
from ..driver.explain import explain
from ..driver.status import driver_error
from ..interop.dtypes import dtype_name, is_big_endian
from ..lifetime.context_state import all_contexts, current_context
from ..lifetime.history import WRITE
from ..lifetime.resource_types import CodeResource
from ..lifetime.span import Intent, Need, spans_of
from .byte_order import require_native
from .memory import READERS, DeviceMemory

__all__ = ["KernelArgument"]

KernelArgument: TypeAlias = (
    DeviceMemory
    | Handle
    | Struct
    | bytes
    | ctypes.Structure
    | np.AnyScalar
    | ctypes._SimpleCData  # type: ignore[type-arg]
    | ctypes.Array[Any]
    | None
)
"""A value with a definite C size, which excludes Python's `int` and `float`."""

_CTYPES = (ctypes._SimpleCData, ctypes.Structure, ctypes.Union, ctypes.Array)


class Arguments:
    """A table of pointers, followed by the values that they point to."""

    def __init__(self, values: Any, name: str) -> None:
        self.values = sequence(values, name)
        self.needs: list[Need] = []
        parts = [
            raw_bytes(value, kernel_intent(name, number), self.needs)
            for number, value in enumerate(self.values)
        ]
        self.sizes = list(map(len, parts))
        allocate, offsets, pack = _layout(*self.sizes)
        self._data = allocate()
        self.address = start = ctypes.addressof(self._data)
        self._data.raw = pack(*[start + offset for offset in offsets]) + b"".join(parts)

    def fitting(self, sizes: Sequence[int], name: str) -> Arguments:
        """Checks the arguments against the `sizes` of a kernel's parameters."""
        if sizes != self.sizes:
            require_count(name, len(self.sizes), len(sizes))
            for number, wanted in enumerate(sizes):
                require_size(f"{name}[{number}]", self.sizes[number], wanted)
        return self


def require_count(name: str, given: int, wanted: int) -> None:
    if given != wanted:
        raise TypeError(f"`{name}` has {given} items; the kernel takes {wanted}")


def require_size(name: str, given: int, wanted: int) -> None:
    if given != wanted:
        raise TypeError(f"`{name}` has {given} bytes; the kernel takes {wanted}")


@lru_cache(maxsize=1024)
def kernel_intent(name: str, number: int) -> Intent:
    """A kernel of unknown types may write through any pointer."""
    return Intent(f"{name}[{number}]", WRITE, is_for_kernel=True)


def raw_bytes(value: Any, intent: Intent, needs: list[Any]) -> bytes:
    """Encodes an untyped argument by its class, and adds the memory it uses to `needs`."""
    # The cache would keep a struct's class alive, and with it the module from `load`.
    cls: Any = Struct if isinstance(value, Struct) else type(value)
    return _encoder(cls)(value, intent, needs)


@cache
def _encoder(cls: type) -> Callable[[Any, Intent, list[Any]], bytes]:
    scalar = getattr(sys.modules.get("numpy"), "generic", bytes)
    # NumPy's numbers are always native, but a record has its array's byte order.
    if issubclass(cls, getattr(sys.modules.get("numpy"), "void", ())):
        return _encode_record
    if issubclass(cls, _CTYPES) and _is_swapped(cls):
        return _refuse_swapped
    if issubclass(cls, (bytes, scalar, *_CTYPES)):
        return lambda value, intent, needs: b"".join((value,))
    if cls is type(None):
        return lambda value, intent, needs: bytes(8)
    if issubclass(cls, int | float | complex):
        return _refuse_number
    if issubclass(cls, Struct):
        return _encode_struct
    is_handle = issubclass(cls, Handle) and not issubclass(cls, Pointer)
    return _encode_handle if is_handle else _encode_memory


def _is_swapped(cls: Any) -> bool:
    """Whether a ctypes type has a big-endian number in it."""
    if issubclass(cls, ctypes.Array):
        return _is_swapped(cls._type_)
    if issubclass(cls, ctypes.Structure | ctypes.Union):
        bases = (vars(base).get("_fields_", ()) for base in cls.__mro__)
        return any(_is_swapped(field[1]) for fields in bases for field in fields)
    return ctypes.sizeof(cls) > 1 and getattr(cls, "__ctype_be__", None) is cls


def _encode_record(value: Any, intent: Intent, needs: list[Any]) -> bytes:
    if is_big_endian(dtype_name(value.dtype)):
        _refuse_swapped(value, intent, needs)
    return b"".join((value,))


def _refuse_swapped(value: Any, intent: Intent, needs: list[Any]) -> bytes:
    raise TypeError(
        f"`{intent.name}` is big-endian, which the GPU would misread; pass a value of "
        "a little-endian type, or `bytes(value)` if its bytes are meant as they are"
    )


def _refuse_number(value: Any, intent: Intent, needs: list[Any]) -> bytes:
    raise TypeError(
        f"`{intent.name}` is a Python {type(value).__name__}, whose C type is "
        "unknown; pass a NumPy or ctypes scalar, such as np.int32(1)"
    )


def _encode_struct(value: Struct, intent: Intent, needs: list[Any]) -> bytes:
    needs += spans_of(value._block.resources())
    return bytes(value)


def _encode_handle(value: Handle, intent: Intent, needs: list[Any]) -> bytes:
    resource = value._check(value, intent.name)._resource
    needs += spans_of([value._need(resource, intent.name)])
    return value._value.to_bytes(value._storage.size, "little")


def _encode_memory(value: Any, intent: Intent, needs: list[Any]) -> bytes:
    is_ours = isinstance(value, Pointer)
    if (span := value._spans.get(intent) if is_ours else None) is None:
        span = require_native(READERS[type(value)](value, intent))
        if is_ours and span.array is None:
            value._remember(intent, span)
    needs.append(span)
    if span.resource.reach:
        needs += spans_of([span.resource])
    return span.address.to_bytes(8, "little")


@lru_cache(maxsize=256)
def _layout(*sizes: int) -> tuple[Any, list[int], Any]:
    """For values of `sizes`: the type of the memory, their offsets, and the table's packer."""
    *offsets, end = accumulate(sizes, initial=8 * len(sizes))
    return ctypes.c_char * (end + 8), offsets, struct.Struct(f"{len(sizes)}Q").pack


def arguments_for(function: Handle, values: Any, name: str, accesses: Any) -> Arguments:
    """The table for a launch of `function`, with its memory noted in `accesses`."""
    sizes = parameter_sizes(function._value, function._resource)
    arguments = Arguments(values, name).fitting(sizes, name)
    accesses.needs += arguments.needs
    return arguments


def parameter_sizes(
    function: int, resource: Need | None, getter: str = "cuFuncGetParamInfo"
) -> list[int]:
    """The sizes of a kernel's parameters, cached in `resource`, the kernel's module."""
    known = resource.parameter_sizes if isinstance(resource, CodeResource) else {}
    sizes: list[int] | None = known.get(function)
    if sizes is None:
        sizes = known[function] = _ask_sizes(function, getter)
    return sizes


def _ask_sizes(function: int, getter: str) -> list[int]:
    sizes: list[int] = []
    while True:
        try:
            status, _, size = getattr(driver, getter)(function, len(sizes))
        except Exception as cause:
            raise explain(cause, getter) from None
        if status == header.CUDA_ERROR_INVALID_VALUE:
            return sizes
        if (
            status == header.CUDA_ERROR_INVALID_HANDLE
            and getter != "cuKernelGetParamInfo"
        ):
            # The driver takes a CUkernel wherever it launches a CUfunction.
            return _ask_sizes(function, "cuKernelGetParamInfo")
        if status == header.CUDA_ERROR_INVALID_CONTEXT and not current_context():
            # A CUkernel belongs to no context, but the driver answers only in one.
            for context in all_contexts():
                # Another library may have destroyed it.
                if not context.status():
                    with context:
                        return _ask_sizes(function, getter)
        if status:
            raise driver_error(status, getter)
        sizes.append(size)


class KernelArguments(Codec):
    """A struct's `void **` of kernel arguments.

    `distances` are the offsets from this field to the struct's `CUfunction` and, if it
    has one, its `CUkernel`.
    """

    size = 8
    is_deep = True

    def __init__(self, *distances: int) -> None:
        getters = ("cuFuncGetParamInfo", "cuKernelGetParamInfo")
        self._owners = list(zip(distances, getters, strict=False))

    def _sizes(self, block: Block, offset: int) -> list[int] | None:
        for distance, getter in self._owners:
            if function := ADDRESS.load(block, offset + distance):
                referent = block.referent(offset + distance, function)
                resource = referent.resources[0] if referent else None
                return parameter_sizes(function, resource, getter)
        return None

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        arguments = Arguments(value, name)
        facts = arguments.address, arguments, tuple(arguments.needs), None
        point(block, offset, new_tuple(Referent, facts))

    def load(self, block: Block, offset: int) -> tuple[Any, ...]:
        arguments: Arguments | None = block.pointee(offset)
        return arguments.values if arguments else ()

    def validate(self, block: Block, offset: int, name: str) -> None:
        sizes = self._sizes(block, offset)
        if sizes is not None:
            arguments = block.pointee(offset) or Arguments((), name)
            arguments.fitting(sizes, name)

    def settle(self, block: Block, offset: int) -> None:
        """Copies the driver's values, as bytes."""
        if block.pointee(offset) is None and (address := ADDRESS.load(block, offset)):
            sizes = self._sizes(block, offset) or []
            table = (ctypes.c_void_p * len(sizes)).from_address(address)
            self.store(block, offset, list(map(ctypes.string_at, table, sizes)), "")
