"""The pointers that kernels take, and the arrays that fit them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeAlias

import cu
from cu._core.abi.block import Block, Referent, new_tuple, read_address
from cu._core.abi.codecs import ADDRESS, Codec
from cu._core.abi.fields import Field
from cu._core.abi.pointer import Pointer
from cu._core.abi.struct_base import Struct
from cu._core.arguments.byte_order import require_native
from cu._core.arguments.memory import READERS, DeviceMemory
from cu._core.interop.dtypes import Number, RecordName, is_big_endian, spelled
from cu._core.lifetime.history import READ, UNORDERED, WRITE
from cu._core.lifetime.span import NULL, Intent, Need, Span, intent_of

__all__ = ["KernelPointer"]

KernelPointer: TypeAlias = DeviceMemory | None
"""What a launcher takes for a pointer."""


class Pointee(NamedTuple):
    dtypes: frozenset[str] | None = None
    """The names of the dtypes that fit, or None if any does."""
    record_size: int = 0
    """The size of the records that fit too."""
    alignment: int = 1
    numbers: Callable[[], frozenset[Number]] = frozenset
    """For a struct or vector: gives the numbers that a record may have."""
    may_hold_pointers: bool = False
    meant: frozenset[str] = frozenset()
    """For a wrapper of one number: the dtypes of that number, and not of its storage."""
    misplaced: Callable[[Any], str] = lambda dtype: ""
    """For a struct or vector: says which field of a record would be read as another."""

    def fits(self, dtype: str) -> bool:
        """Whether an array passes whose dtype has this name, as a `Span` gives it."""
        if self.dtypes is None or dtype in self.dtypes:
            return True
        if dtype != f"|V{self.record_size}":
            return False
        if not isinstance(dtype, RecordName):
            return True
        return dtype.numbers <= self.numbers() and not self.misplaced(dtype.dtype)

    def mismatch(self, dtype: str) -> str:
        """Describes a dtype that does not fit."""
        if is_big_endian(dtype):
            return (
                f"{spelled(dtype)}, which is big-endian; convert it on the host, with "
                '`array.astype(array.dtype.newbyteorder("="))`'
            )
        if not dtype.startswith("|V"):
            return dtype
        if dtype == f"|V{self.record_size}":
            if isinstance(dtype, RecordName) and (field := self.misplaced(dtype.dtype)):
                return f"records whose fields are in another order: {field}"
            return f"{dtype[2:]}-byte records with other fields: {spelled(dtype)}"
        if getattr(dtype, "numbers", None) or self.record_size:
            return f"{dtype[2:]}-byte records"
        return (
            f"{dtype[2:]}-byte items of no known type; give it one with "
            "`Buffer.from_pointer(array, shape, dtype)`"
        )


class ArrayCodec(Codec):
    """The base of the codecs that take an array: of pointers, spans and mdspans.

    The value begins with the array's address, and reads back as what was given.
    """

    _is_strided = False
    """Whether an array that is not contiguous gets as far as `encode`."""

    def __init__(self, spelling: str, pointee: Pointee, qualifiers: str) -> None:
        self.spelling, self.pointee = spelling, pointee
        self._dtypes, self._alignment = pointee.dtypes, pointee.alignment
        self.writes = "const" not in qualifiers
        """Whether the kernel may write to the array."""
        self._mode = (
            UNORDERED if "volatile" in qualifiers else WRITE if self.writes else READ
        )

    def intent(self, name: str) -> Intent:
        return Intent(name, self._mode, self.writes, True, self._is_strided)

    def shared_intent(self, name: str) -> Intent:
        """Unlike `intent`, it tells nothing of which codec has checked a span."""
        return intent_of(name, self._mode, self.writes, True, self._is_strided)

    def span(self, value: Any, intent: Intent) -> Span:
        """Checks any argument. This package's own memory remembers that it has passed."""
        if value is None:
            return NULL
        span = READERS[type(value)](value, intent)
        dtype, dtypes, alignment = span.dtype, self._dtypes, self._alignment
        if (
            dtypes is not None
            and dtype not in dtypes
            and dtype
            and not span.intent.is_reinterpreted
            and not self.pointee.fits(dtype)
        ):
            raise TypeError(
                f"`{intent.name}` is `{self.spelling}`, but got an array of "
                f"{self.pointee.mismatch(dtype)}"
            )
        if dtypes is None and dtype:
            require_native(span)
        if span.address % alignment:
            raise ValueError(
                f"`{intent.name}` is `{self.spelling}`, which must be aligned to "
                f"{alignment} bytes, but is at {span.address:#x}"
            )
        if span.array is None and isinstance(value, Pointer):
            value._remember(intent, span)
        return span

    def encode(self, value: Any, span: Span, name: str, needs: list[Need]) -> bytes:
        """The bytes for `value`, whose `span` has passed.

        What the kernel needs besides that span is added to `needs`.
        """
        if span.resource.reach:
            needs.append(span.resource)
        return span.address.to_bytes(8, "little")

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        intent = self.shared_intent(name)
        span = self.span(value, intent)
        needs: list[Need] = [span]
        block.data[offset : offset + self.size] = self.encode(value, span, name, needs)
        target = new_tuple(PointerTarget, (value, span, self, intent))
        facts = span.address, target, tuple(needs), None
        block.referents[offset] = new_tuple(Referent, facts)

    def store_for_call(self, block: Block, offset: int, value: Any, name: str) -> None:
        """Like `store`, for a block that serves one call of a launcher and no more."""
        self.store(block, offset, value, name)

    def load(self, block: Block, offset: int) -> Any:
        address = ADDRESS.load(block, offset)
        referent = block.referent(offset, address)
        if referent and isinstance(referent.value, PointerTarget):
            return referent.value.given
        return cu.DevicePtr._lend_if_any(address, block.source)


class TypedPointer(ArrayCodec):
    """A pointer that checks what it is given."""

    size = 8


class PointerTarget(NamedTuple):
    given: Any
    span: Span
    codec: ArrayCodec
    intent: Intent


def current_needs(block: Block, is_for_call: bool = False) -> list[Need]:
    """What the pointers and handles in `block` need, after checking each pointer again.

    A struct may have been filled long ago, and its arrays closed or resized since.
    """
    for offset, (address, target, _, _) in list(block.referents.items()):
        # In a union, something else may have been stored over the pointer.
        if (
            type(target) is PointerTarget
            and read_address(block.data, offset)[0] == address
        ):
            given, span, codec, intent = target
            if not (isinstance(given, Pointer) and given._spans.get(intent) is span):
                store = codec.store_for_call if is_for_call else codec.store
                store(block, offset, given, intent.name)
    return block.resources()


def fields_of(codec: Codec) -> Collection[Field[Any, Any]]:
    """Those of a struct. Any other type has none."""
    cls: Any = getattr(codec, "_cls", int)
    return cls._fields.values() if issubclass(cls, Struct) else ()
