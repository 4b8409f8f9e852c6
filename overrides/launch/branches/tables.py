"""Tells whether a launch's spans are all that it touches. A table of addresses hides more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from cu._core.abi.block import read_address
from cu._core.abi.codecs import Codec, Repeated
from cu._core.abi.handle_codec import HandleCodec
from cu._core.lifetime.span import Span

from ..kernel import CapturedLaunch
from ..parameters.list_tables import AddressTable
from ..parameters.pointer_lists import PointerList
from ..parameters.pointers import ArrayCodec, TypedPointer, fields_of
from ..parameters.signature import Signature
from ..parameters.wrappers import HandleOrRaw

_Part: TypeAlias = tuple[int, Codec]
"""A parameter, or a member of one, with its offset."""


class TableFinder:
    def __init__(self) -> None:
        self._doubtful: dict[Signature, list[_Part]] = {}

    def is_known(self, launch: CapturedLaunch, spans: Iterable[Span]) -> bool:
        """Whether the kernel can reach no memory but `spans`."""
        if launch.target.reaches_table:
            return False
        if (parts := self._doubtful.get(launch.signature)) is None:
            parts = self._doubtful[launch.signature] = _doubtful_parts(launch.signature)
        by_address = {span.address: span for span in spans} if parts else {}
        for offset, codec in parts:
            (address,) = read_address(launch.arguments, offset)
            if not _is_accounted_for(codec, address, by_address.get(address)):
                return False
        return True


def holds_addresses(variable: Codec) -> bool:
    """Whether a variable has pointers or handles, which any kernel may have set."""
    while isinstance(variable, Repeated):
        variable = variable.element
    if isinstance(variable, ArrayCodec | HandleCodec | HandleOrRaw):
        return True
    return any(holds_addresses(field.codec) for field in fields_of(variable))


def _doubtful_parts(signature: Signature) -> list[_Part]:
    """Its pointers and the handles of graphs, less those that always come with a span."""
    return [
        (offset, codec)
        for parameter, start in zip(
            signature.parameters, signature._offsets, strict=True
        )
        if type(parameter.codec) is not TypedPointer or is_table(parameter.codec)
        for offset, codec in parts_of(parameter.codec, start)
        if isinstance(codec, ArrayCodec | HandleOrRaw)
    ]


def _is_accounted_for(codec: Codec, address: int, span: Span | None) -> bool:
    if not isinstance(codec, ArrayCodec):
        return False
    # A struct that was filled from bytes has addresses with no span.
    if span is None or not address:
        return not address
    # The table that was made of a list comes with the spans of its entries.
    if isinstance(codec, PointerList) and isinstance(span, AddressTable):
        return not is_table(codec.item)
    return not is_table(codec)


def is_table(codec: ArrayCodec) -> bool:
    """A `uintptr_t` and a `CUdeviceptr` are both `uint64`."""
    return codec.pointee.may_hold_pointers or "uint64" in (codec.pointee.dtypes or ())


def parts_of(codec: Codec, offset: int) -> Iterator[_Part]:
    """Those that are neither arrays nor structs."""
    if isinstance(codec, Repeated):
        for n in range(codec.length):
            yield from parts_of(codec.element, offset + n * codec.element.size)
    elif not isinstance(codec, ArrayCodec) and (fields := fields_of(codec)):
        for field in fields:
            yield from parts_of(field.codec, offset + field.offset)
    else:
        yield offset, codec
