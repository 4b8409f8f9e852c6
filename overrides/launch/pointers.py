"""The pointers that kernels take, and the arrays that fit them."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple, TypeAlias

import cu
from cu._core.abi.block import Block, Referent
from cu._core.abi.codecs import ADDRESS, Codec, point
from cu._core.abi.pointer import Pointer
from cu._core.arguments.spans import DeviceMemory, Span, device_span
from cu._core.interop.arrays import describe, is_known_to_cuda, numbers_in, read_mapped

__all__ = ["KernelPointer", "Strided", "strided"]


class Strided:
    """An array whose strides the kernel knows."""

    __slots__ = ("array",)

    def __init__(self, array: DeviceMemory) -> None:
        self.array = array


def strided(array: DeviceMemory) -> Strided:
    """Lets a launch take `array` though it is not contiguous. All other checks stay.

    The kernel gets the address of the first element.
    """
    return array if isinstance(array, Strided) else Strided(array)


KernelPointer: TypeAlias = DeviceMemory | Strided | None
"""What a launcher takes for a pointer."""


class Pointee(NamedTuple):
    dtypes: frozenset[str] | None = None
    """The names of the dtypes that fit, or None if any does."""
    record_size: int = 0
    """The size of the records that fit too."""
    alignment: int = 1
    record_dtype: Any = None
    """For a struct or vector: a function that gives the dtype which records must match."""

    def fits(self, dtype: str) -> bool:
        if self.dtypes is None or dtype in self.dtypes:
            return True
        if dtype != f"|V{self.record_size}":
            return False
        theirs = getattr(dtype, "numbers", frozenset[Any]())
        return theirs <= set(numbers_in(self.record_dtype()))


class TypedPointer(Codec):
    """A pointer that checks what it is given. It reads back as that."""

    size = 8

    def __init__(self, spelling: str, pointee: Pointee, *, writes: bool) -> None:
        self.spelling, self.pointee, self.writes = spelling, pointee, writes

    def span(self, value: Any, name: str) -> Span:
        span, dtype = typed_span(value, name, self.writes)
        if dtype is not None and not self.pointee.fits(dtype):
            what = f"{dtype[2:]}-byte records" if dtype.startswith("|V") else dtype
            if dtype == f"|V{self.pointee.record_size}":
                what += " with other fields"
            raise TypeError(
                f"`{name}` is `{self.spelling}`, but got an array of {what}"
            )
        if span.address % self.pointee.alignment:
            raise ValueError(
                f"`{name}` is `{self.spelling}`, which must be aligned to "
                f"{self.pointee.alignment} bytes, but is at {span.address:#x}"
            )
        return span

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if value is None:
            point(block, offset, Referent(0, None))
        else:
            span = self.span(value, name)
            target = PointerTarget(value, span, self)
            point(block, offset, Referent(span.address, target, (span.resource,)))

    def load(self, block: Block, offset: int) -> Any:
        address = ADDRESS.load(block, offset)
        referent = block.referent(offset, address)
        if referent and isinstance(referent.value, PointerTarget):
            return referent.value.given
        return cu.DevicePtr._lend_if_any(address)


class PointerTarget(NamedTuple):
    given: Any
    span: Span
    codec: TypedPointer


def spans_in(block: Block, *, afresh: bool = False) -> list[Span]:
    """The memory that the pointers in `block` lead to, in their order.

    A struct may have been filled long ago. Looking `afresh` finds what has been
    closed since, and the stream on which an array's library works now.
    """
    spans = []
    for offset in sorted(block.referents):
        pointed = block.referents[offset].value
        if isinstance(pointed, PointerTarget):
            # In a union, something else may have been stored over it.
            if afresh and ADDRESS.load(block, offset) == pointed.span.address:
                pointed.codec.store(block, offset, pointed.given, pointed.span.name)
            spans.append(block.referents[offset].value.span)
    return spans


def typed_span(value: Any, name: str, writes: bool) -> tuple[Span, str | None]:
    """Memory that a kernel can reach, and the name of its dtype if it has one."""
    is_strided = isinstance(value, Strided)
    value = value.array if is_strided else value
    if isinstance(value, Pointer):
        layout = getattr(value, "_layout", None)
        return device_span(value, name, writes), layout and layout.dtype_name
    array = read_mapped(value) if _is_mapped_numpy(value) else describe(value, name)
    if not (array.is_contiguous or is_strided):
        raise ValueError(
            f"`{name}` is not C-contiguous; copy it, or pass `strided({name})` "
            "if the kernel knows its strides"
        )
    if writes and array.is_readonly:
        raise ValueError(f"`{name}` is read-only, but the pointer is not `const`")
    span = Span(name, array.address, array.nbytes, array.resource(), array.device)
    return span, array.dtype


def _is_mapped_numpy(value: Any) -> bool:
    """Whether it is a NumPy array in pinned or managed memory."""
    numpy = sys.modules.get("numpy")
    if not (numpy and issubclass(type(value), numpy.ndarray)):
        return False
    return is_known_to_cuda(value.ctypes.data)
