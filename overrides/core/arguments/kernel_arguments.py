"""The arguments of a raw launch, checked against what the kernel was compiled with."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Sequence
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
from ..lifetime.resource import CodeResource, Resource
from .spans import DeviceMemory, Span, device_span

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
"""Anything whose C size is plain to see, and so no Python `int` or `float`."""

_CTYPES = (ctypes._SimpleCData, ctypes.Structure, ctypes.Union, ctypes.Array)


class Arguments:
    """A table of pointers, followed by the values that they point to."""

    def __init__(self, values: Any, name: str) -> None:
        self.values = sequence(values, name)
        self.spans: list[Span] = []
        self.kept: list[Resource] = []
        self.sizes: list[int] = []
        sizes, parts = self.sizes, [b""]
        for value in self.values:
            if _is_plain_data(value.__class__):
                sizes.append(memoryview(value).nbytes)
            else:
                value = self._encode(value, f"{name}[{len(sizes)}]")
                sizes.append(len(value))
            parts.append(value)
        allocate, offsets, pack = _layout(*sizes)
        self._data = allocate()
        self.address = start = ctypes.addressof(self._data)
        parts[0] = pack(*[start + offset for offset in offsets])
        self._data.raw = b"".join(parts)

    def resources(self) -> list[Resource]:
        resources = self.kept.copy()
        for span in self.spans:
            resources.append(span.resource)
        return resources

    def _encode(self, value: Any, name: str) -> bytes:
        if value is None:
            return bytes(8)
        if not isinstance(value, Pointer):
            if isinstance(value, Struct):
                self.kept.extend(value._block.resources())
                return bytes(value)
            if isinstance(value, Handle):
                self.kept.append(value._check(value, name)._resource)
                return value._value.to_bytes(value._storage.size, "little")
            if isinstance(value, int | float | complex):
                raise TypeError(
                    f"`{name}` is a Python {type(value).__name__}, whose C type is "
                    "unknown; pass a NumPy or ctypes scalar, such as np.int32(1)"
                )
        span = device_span(value, name)
        self.spans.append(span)
        return span.address.to_bytes(8, "little")

    def fitting(self, sizes: Sequence[int], name: str) -> Arguments:
        """Checks the arguments against the `sizes` of a kernel's parameters."""
        if sizes == self.sizes:
            return self
        if len(sizes) != len(self.sizes):
            count = len(self.sizes)
            raise TypeError(
                f"`{name}` has {count} items; the kernel takes {len(sizes)}"
            )
        for number, (given, wanted) in enumerate(zip(self.sizes, sizes, strict=True)):
            if given != wanted:
                raise TypeError(
                    f"`{name}[{number}]` has {given} bytes; the kernel takes {wanted}"
                )
        return self


@cache
def _is_plain_data(cls: Any) -> bool:
    scalar = getattr(sys.modules.get("numpy"), "generic", bytes)
    return issubclass(cls, (bytes, scalar, *_CTYPES))


@lru_cache(maxsize=256)
def _layout(*sizes: int) -> tuple[Any, list[int], Any]:
    """For values of `sizes`: the type of the memory, their offsets, and the table's packer."""
    *offsets, end = accumulate(sizes, initial=8 * len(sizes))
    return ctypes.c_char * (end + 8), offsets, struct.Struct(f"{len(sizes)}Q").pack


def arguments_for(function: Handle, values: Any, name: str, accesses: Any) -> Arguments:
    """The table for a launch of `function`, with its memory noted in `accesses`."""
    sizes = parameter_sizes(function._value, function._resource)
    arguments = Arguments(values, name).fitting(sizes, name)
    for span in arguments.spans:
        accesses.span(span)
    accesses.resources += arguments.kept
    return arguments


def parameter_sizes(
    function: int, resource: Resource | None, getter: str = "cuFuncGetParamInfo"
) -> list[int]:
    """`resource` is that of the kernel's module, and keeps the answer."""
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
        if status:
            raise driver_error(status, getter)
        sizes.append(size)


class KernelArguments(Codec):
    """`void **` in a struct that has the function, or else a kernel, at `distances`."""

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
        facts = arguments.address, arguments, tuple(arguments.resources()), None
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
