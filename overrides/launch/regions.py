"""Finds the memory that a launch can write, for a tuner to restore.

Its spans tell most of that. For the rest, all that may hold a bare address is read, and
each address is followed: a 64-bit integer, a pointer, an entry of a table.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import cu
from cu._core.abi.codecs import Codec, Integer, Repeated
from cu._core.abi.pointer import Pointer
from cu._core.arguments.geometry import geometry_of
from cu._core.arguments.memory import READERS
from cu._core.interop.dtypes import dtype_name
from cu._core.interop.protocols import is_known_to_cuda
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import WRITE
from cu._core.lifetime.span import Intent, Span
from cu._core.lifetime.timeline import FOREVER

from .branches.tables import is_table, parts_of
from .parameters.descriptors import numpy_dtype
from .parameters.pointer_lists import PointerList
from .parameters.pointers import ArrayCodec
from .parameters.signature import KernelParameter

_WORD = 8
_LOWEST, _HIGHEST = 1 << 20, 1 << 48
"""The numbers outside these are no addresses."""
_PAGE_BITS = 21
"""The driver is asked about one address in each of its pages."""
_REMEDY = (
    "give `reached` each array that the kernel writes through a bare address, as in "
    "reached={'out': out}, or reached={} if there is none"
)


class Region(NamedTuple):
    name: str
    start: int
    end: int
    dtype: str | None = None
    is_written: bool = True
    keeper: object = None

    @property
    def memory(self) -> cu.DevicePtr:
        return cu.DevicePtr.from_handle(self.start, self.end - self.start)

    def read(self) -> NDArray[Any]:
        """Its bytes. The context must be current and idle."""
        size = self.end - self.start
        return cu.Buffer.from_pointer(self.memory, size, "uint8").to_host()


class Argument:
    """One argument as its launcher converts it."""

    def __init__(self, parameter: KernelParameter, value: Any) -> None:
        self.name, self.codec = parameter.name, parameter.codec
        self.spans: list[Span] = []
        self.packed = parameter.convert(value, self.spans)


def written_regions(
    arguments: Sequence[Argument],
    launchers: Iterable[Any],
    reached: Mapping[str, Any] | None,
    context: ContextState,
) -> tuple[list[Region], list[Region]]:
    """What a call of any of `launchers` can write: its results, and the hidden variables.

    If the caller has listed what is `reached`, no address is followed.
    """
    search = _Search(context, is_needed=reached is None)
    for argument in arguments:
        search.add_argument(argument)
    hidden = search.add_variables(launchers)
    for name, array in (reached or {}).items():
        intent = Intent(name, WRITE, True, is_for_kernel=True, is_strided=True)
        search.add_spans(name, [READERS[type(array)](array, intent)])
    search.follow_addresses()
    return [each for each in search.regions if each.is_written], hidden


class _Search:
    def __init__(self, context: ContextState, *, is_needed: bool) -> None:
        self._context, self._is_needed = context, is_needed
        self.regions: list[Region] = []
        self._pending: deque[tuple[str, Any]] = deque()
        """Numbers that may be addresses, with the name of what holds them."""

    def add_argument(self, argument: Argument) -> None:
        name, codec, packed = argument.name, argument.codec, argument.packed
        parts = list(parts_of(codec, 0)) if codec.size >= _WORD else []
        declared = [span.address for span in argument.spans]
        is_untyped = any(isinstance(c, ArrayCodec) and is_table(c) for _, c in parts)
        for region in self.add_spans(name, argument.spans):
            # A table such as `const float **` leads to nothing that is written.
            if not isinstance(codec, PointerList) or _may_be_address(codec.item):
                self._scan(region, declared, is_untyped=is_untyped)
        if hasattr(packed, "__index__"):
            packed = (int(packed) % (1 << 8 * _WORD)).to_bytes(_WORD, "little")
        for offset, part in parts:
            if _may_be_address(part):
                self._note(name, np.frombuffer(packed, "u8", 1, offset), declared)
            elif self._is_needed and getattr(part, "_cls", None) is cu.SurfObject:
                raise ValueError(
                    f"`{name}` has a surface, which cannot be restored between trials or "
                    "compared; to tune all the same, pass reached={}"
                )

    def add_variables(self, launchers: Iterable[Any]) -> list[Region]:
        """Returns the written ones that the module does not declare, such as local statics."""
        accesses: dict[tuple[Any, str], bool] = {}
        for launcher in launchers:
            for symbol, access in launcher._reached.items():
                key = launcher._images.owners[symbol], symbol
                accesses[key] = accesses.get(key, False) or access != "read"
        hidden = []
        for (images, symbol), is_written in accesses.items():
            code = images.loaded(self._context)
            try:
                memory = code.memory(symbol, symbol)
            except cu.NotFoundError:
                continue
            region = Region(symbol, memory._value, memory._value + memory._size)
            variable = images.variables.get(symbol)
            if is_written and variable:
                dtype = dtype_name(numpy_dtype(variable._ctype).base)
                self.regions.append(region._replace(name=variable._name, dtype=dtype))
            elif is_written:
                hidden.append(region)
            spans = (code.resource.reach or {}).get(symbol, [])
            declared = [span.address for span in spans]
            for each in self.add_spans(symbol, spans):
                self._scan(each, declared)
            if variable and _holds_address(variable._codec):
                self._scan(region, declared, is_untyped=True)
        return hidden

    def add_spans(self, name: str, spans: Iterable[Span]) -> list[Region]:
        # An empty span only keeps a handle, and a CUDA array has no address.
        found = [_region(name, s) for s in spans if s.address and s.start != s.end]
        for region in found:
            if region.is_written and region.end == FOREVER:
                raise ValueError(
                    f"`{region.name}` is written, but its size is unknown, so it cannot be "
                    "restored between trials; slice it"
                )
        self.regions += found
        return found

    def _scan(
        self, region: Region, declared: Sequence[int] = (), *, is_untyped: bool = False
    ) -> None:
        """With `is_untyped`, mere bytes may be addresses too."""
        size, offsets = _address_fields(region.dtype, is_untyped)
        if not (self._is_needed and offsets):
            return
        if region.end == FOREVER:
            raise ValueError(
                f"`{region.name}` may hold addresses, but its size is unknown; slice it, "
                f"or {_REMEDY}"
            )
        data = region.read()
        if count := len(data) // size:
            for offset in offsets:
                words = np.ndarray((count,), "u8", data.data, offset, (size,))
                self._note(region.name, words, declared)

    def _note(self, name: str, words: Any, declared: Sequence[int]) -> None:
        """The `declared` addresses came with spans, which say how they are used."""
        if self._is_needed:
            words = words[(words >= _LOWEST) & (words < _HIGHEST)]
            self._pending.append((name, np.setdiff1d(words, np.array(declared, "u8"))))

    def follow_addresses(self) -> None:
        """An address stands for all of the allocation, or else the argument, that it is in."""
        arrays = [*self._allocations(), *(r for r in self.regions if r.end != FOREVER)]
        seen = {(each.start, each.end) for each in self.regions if each.is_written}
        while self._pending:
            name, words = self._pending.popleft()
            for array in arrays if len(words) else ():
                first, last = words.searchsorted(
                    np.array([array.start, array.end], "u8")
                )
                if first == last:
                    continue
                words = np.delete(words, slice(first, last))
                if (array.start, array.end) not in seen:
                    seen.add((array.start, array.end))
                    place = f"{name.partition('[')[0]}[{array.start:#x}]"
                    found = array._replace(name=place, is_written=True)
                    self.regions.append(found)
                    self._scan(found, is_untyped=True)
            _refuse_cuda_addresses(name, words)

    def _allocations(self) -> Iterator[Region]:
        """This package's own. The driver cannot tell another library's arrays apart."""
        for reference in self._context.handles():
            handle = reference() if reference else None
            if isinstance(handle, Pointer) and handle._size and not handle.closed:
                start, end = handle._value, handle._value + handle._size
                yield Region("", start, end, handle._dtype_name, keeper=handle)


def _region(parameter: str, span: Span) -> Region:
    """From the first byte of an array to its last, whatever its strides."""
    start, end, intent = span.start, span.end, span.intent
    if span.array is not None and end - start != span.size:
        geometry = geometry_of(span.array, span)
        pairs = zip(geometry.shape, geometry.byte_strides(), strict=True)
        reaches = [(length - 1) * stride for length, stride in pairs]
        start = span.address + sum(each for each in reaches if each < 0)
        end = (
            span.address + sum(each for each in reaches if each > 0) + geometry.itemsize
        )
    # The memory of a tensor map has the name of a parameter of the driver's.
    name = intent.name if intent.is_for_kernel else parameter
    return Region(
        name, start, end, span.dtype, intent.writes or intent.mode == WRITE, span
    )


def _may_be_address(codec: Codec) -> bool:
    """Whether a value may be that of memory which is written, or which leads to such."""
    if isinstance(codec, ArrayCodec):
        return codec.writes or is_table(codec)
    return isinstance(codec, Integer) and codec.size == _WORD


def _holds_address(variable: Codec) -> bool:
    while isinstance(variable, Repeated):
        variable = variable.element
    return any(_may_be_address(part) for _, part in parts_of(variable, 0))


def _address_fields(dtype: str | None, is_untyped: bool) -> tuple[int, list[int]]:
    """The size of an element, and the offsets in it of what may be an address."""
    record: Any = dtype
    if numbers := getattr(record, "numbers", None):
        words = [at for at, *kind in numbers if kind == [_WORD, "integer"]]
        return record.dtype.itemsize, words
    is_bytes = dtype is None or dtype == "uint8" or dtype.startswith("|V")
    return _WORD, [0] * (dtype in ("int64", "uint64") or (is_bytes and is_untyped))


def _refuse_cuda_addresses(name: str, words: Any) -> None:
    _, firsts = np.unique(words >> np.uint64(_PAGE_BITS), return_index=True)
    for address in words[firsts].tolist():
        if is_known_to_cuda(address):
            raise ValueError(
                f"`{name}` holds the address {address:#x}, of memory whose size is unknown, "
                f"so that cannot be restored between trials; {_REMEDY}"
            )
