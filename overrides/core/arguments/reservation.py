"""Which parts of a reserved address range are mapped, and the check of each use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias
from weakref import ref

from cu import _header as header

from ..driver import direct
from ..driver.status import driver_error
from ..interop.protocols import pointer_attribute
from ..lifetime.resource import Resource
from ..lifetime.span import Intent, Need, Span

Runs: TypeAlias = tuple[tuple[int, int], ...]
"""Ranges of addresses, in order, that neither overlap nor touch."""


class PinnedRange(NamedTuple):
    """A range that must stay mapped, since its uses cannot be checked."""

    start: int
    end: int
    holder: str
    """What needs it, such as "a texture"."""
    token: ref[Resource]
    """The holder keeps this alive."""


class Reservation:
    """The mappings of a reserved range. As its resource's `release`, it undoes them."""

    advice = "call mem_map and mem_set_access first"
    lending_refusal = ""
    """If it cannot stay mapped for uses that go unchecked: why those are refused."""

    def __init__(self, free: Callable[[], object]) -> None:
        self._free = free
        self.sizes: dict[int, int] = {}
        """The size of each mapping, by its address."""
        self.mapped: Runs = ()
        self.is_fixed = False
        """Whether it is mapped until its release, so that its uses need no check."""
        self._pins: list[PinnedRange] = []

    def __call__(self) -> None:
        unmap = direct.cuMemUnmap
        for address, size in list(self.sizes.items()):
            del self.sizes[address]
            if status := unmap(address, size):
                raise driver_error(status, "cuMemUnmap")
        self._free()

    def checked(self, span: Span) -> Span:
        reserved = ReservedSpan(span, self, self.mapped)
        # Plain bytes may be about to be mapped or asked about, so `Accesses` checks them.
        if span.intent.is_for_kernel or span.dtype:
            reserved.require_mapped()
        return reserved

    def uncached(self, span: Span) -> Span:
        """For a span that a pointer would cache. It may be unmapped before its next use."""
        if type(span) is ReservedSpan and not span.intent.is_for_kernel:
            span.use(span.end - span.start)
            span.require_mapped()
        return span

    def note_mapped(self, start: int, end: int) -> None:
        self.sizes[start] = end - start
        apart = []
        for run in self.mapped:
            if run[0] <= end and start <= run[1]:
                start, end = min(start, run[0]), max(end, run[1])
            else:
                apart.append(run)
        self.mapped = tuple(sorted([*apart, (start, end)]))

    def note_unmapped(self, start: int, end: int) -> list[int]:
        """Returns the addresses of the mappings that are gone."""
        self.mapped = tuple(_without(self.mapped, ((start, end),)))
        gone = [address for address in self.sizes if start <= address < end]
        for address in gone:
            del self.sizes[address]
        return gone

    def pin(self, span: Span, holder: str) -> Resource:
        """Keeps the range of `span` mapped for as long as the result lives."""
        if self.lending_refusal:
            raise BufferError(self.lending_refusal)
        token = Resource()
        living = (pin for pin in self._pins if pin.token())
        self._pins = [*living, PinnedRange(span.start, span.end, holder, ref(token))]
        return token

    def holder_of(self, start: int, end: int) -> str:
        """What has pinned any of the range, if anything has."""
        for pin in self._pins:
            if pin.start < end and start < pin.end and pin.token():
                return pin.holder
        return ""


class ReservedSpan(Span):
    """A span of a reservation.

    A kernel may be given all of a reservation, and use only the part that is mapped. So
    a span needs the part of its range that was mapped when it was made. If a call says
    how many bytes it uses, it needs all of those.
    """

    __slots__ = ("_is_exact", "_reservation", "_was_mapped")

    def __init__(self, span: Span, reservation: Reservation, was_mapped: Runs) -> None:
        facts = span.resource, span.device, span.dtype, span.home, span.array
        super().__init__(span.intent, span.address, span.size, *facts)
        self.start, self.end = span.start, span.end
        self._reservation, self._was_mapped = reservation, was_mapped
        self._is_exact = False

    def use(self, nbytes: int, name: str = "") -> None:
        super().use(nbytes, name)
        self._is_exact = True

    def covering(self, start: int, end: int, intent: Intent | None = None) -> Span:
        span = super().covering(start, end, intent)
        return ReservedSpan(span, self._reservation, self._was_mapped)

    def require_mapped(self) -> None:
        if self.start == self.end:
            return
        whole, mapped = ((self.start, self.end),), self._reservation.mapped
        holes = tuple(_without(whole, mapped))
        if holes and holes != whole and not self._is_exact:
            holes = tuple(_without(holes, tuple(_without(whole, self._was_mapped))))
        for start, end in holes:
            if not self._is_mapped_unseen(start):
                raise ValueError(
                    f"bytes {start - self.address} to {end - self.address} of the "
                    f"memory that was given as `{self.intent.name}` are not mapped; "
                    f"{self._reservation.advice}"
                )

    def _is_mapped_unseen(self, address: int) -> bool:
        """Whoever has the bare address can map memory there."""
        return self.resource.is_address_taken and bool(
            pointer_attribute(header.CU_POINTER_ATTRIBUTE_MAPPED, address)
        )


def pins_for(needs: Iterable[Need], holder: str) -> list[Resource]:
    """What `holder` must keep, so that the reserved memory among `needs` stays mapped."""
    reserved = (need for need in needs if isinstance(need, ReservedSpan))
    return [span._reservation.pin(span, holder) for span in reserved]


def _without(runs: Runs, others: Runs) -> Iterator[tuple[int, int]]:
    """The parts of `runs` that lie outside all `others`."""
    for start, end in runs:
        for first, last in others:
            if first < end and start < last:
                if start < first:
                    yield start, first
                start = last
        if start < end:
            yield start, end
