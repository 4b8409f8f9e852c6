"""One access of a call: a range of memory, and what the call does with it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

from .history import (
    EVERYTHING,
    READ,
    UNORDERED,
    WRITE,
    conflicts,
    unowned_history,
    unowned_host_history,
)
from .known_ranges import resource_at
from .other_copies import host_work_finishers
from .residence import Home
from .resource import Resource
from .stream_state import StreamState
from .timeline import FOREVER, Timeline

STRIDED, REINTERPRETED = 4, 8
"""With `READ` and `UNORDERED`, the bits by which a caller can mark an argument."""

UNHELD = Resource()
"""The resource of an array that its own library keeps and orders. Its history has
only the unordered accesses to such arrays, for which no library waits."""


class Intent:
    """What a parameter does with the memory that it is given."""

    __slots__ = (
        *("is_anywhere", "is_for_kernel", "is_reinterpreted", "is_strided"),
        *("mode", "name", "writes"),
    )

    def __init__(
        self,
        name: str,
        mode: int = READ,
        writes: bool = False,
        is_for_kernel: bool = False,
        is_strided: bool = False,
        is_anywhere: bool = False,
        is_reinterpreted: bool = False,
    ) -> None:
        self.name, self.mode = name, mode
        self.writes = writes
        """Whether the memory must be writable. A raw launch's mode is only a guess."""
        self.is_for_kernel, self.is_strided = is_for_kernel, is_strided
        self.is_anywhere = is_anywhere
        """Whether the call can reach any device's memory, as a copy can."""
        self.is_reinterpreted = is_reinterpreted
        """Whether an array of any dtype will do."""

    def marked(self, marks: int) -> Intent:
        """The intent for an argument that the caller has marked."""
        if marks & READ and self.writes and not self.is_for_kernel:
            raise self.read_only()
        mode = UNORDERED if marks & UNORDERED else self.mode or marks & READ
        writes = self.writes and not marks & READ
        return intent_of(
            self.name,
            mode,
            writes,
            self.is_for_kernel,
            self.is_strided or (self.is_for_kernel and bool(marks & STRIDED)),
            self.is_anywhere,
            self.is_reinterpreted or bool(marks & REINTERPRETED),
        )

    def read_only(self) -> ValueError:
        why = "the pointer is not `const`" if self.is_for_kernel else "is written to"
        return ValueError(f"`{self.name}` is read-only, but {why}")

    def not_contiguous(self) -> ValueError:
        if not self.is_for_kernel:
            return ValueError(
                f"`{self.name}` must be C-contiguous; copy it into such an array"
            )
        return ValueError(
            f"`{self.name}` is not C-contiguous; copy it, or pass `strided({self.name})` "
            "if the kernel knows its strides"
        )


intent_of = lru_cache(maxsize=1024)(Intent)


class Span:
    __slots__ = (
        *("address", "array", "device", "dtype", "end", "home", "intent"),
        *("resource", "size", "start"),
    )

    def __init__(
        self,
        intent: Intent,
        address: int,
        size: int | None,
        resource: Resource,
        device: int | None = None,
        dtype: str | None = None,
        home: Home | None = None,
        array: Any = None,
    ) -> None:
        self.intent = intent
        self.address = self.start = address
        self.size = size
        self.end = FOREVER if size is None else address + size
        """From `start` to here is the range that the call touches."""
        self.resource = resource
        self.device = device
        """The device that holds the memory. None if any can reach it, or it is unknown."""
        self.dtype = dtype
        """NumPy's name for it, such as "float32"; or "bfloat16" and its like."""
        self.home = home
        """For another library's `array`: where that library works on it."""
        self.array = array

    def require(self, nbytes: int, name: str = "") -> None:
        if self.size is not None and nbytes > self.size:
            name = name or self.intent.name
            raise ValueError(
                f"`{name}` has {self.size} bytes, but the call needs {nbytes}"
            )

    def use(self, nbytes: int, name: str = "") -> None:
        """Checks that it has `nbytes`, and notes that the call touches no others."""
        if self.size is not None and nbytes > self.size:
            self.require(nbytes, name)
        if self.end != self.start:
            self.end = self.address + nbytes

    def require_apart(self, other: Span, nbytes: int) -> None:
        are_checked = self.size is not None and other.size is not None
        if are_checked and 0 < abs(self.address - other.address) < nbytes:
            names = f"`{self.intent.name}` and `{other.intent.name}`"
            raise ValueError(f"{names} overlap; copy by way of a third")

    def count(self, name: str, unit: int = 1) -> int:
        """How many items of `unit` bytes it holds: the default of the parameter `name`."""
        if self.size is None:
            raise ValueError(
                f"`{name}` is needed: the size of `{self.intent.name}` is unknown"
            )
        if self.size % unit:
            message = (
                f"`{self.intent.name}` has {self.size} bytes, not a multiple of {unit}"
            )
            raise ValueError(message)
        return self.size // unit

    def covering(self, start: int, end: int, intent: Intent | None = None) -> Span:
        """The same memory, with another range and perhaps another intent."""
        facts = self.resource, self.device, self.dtype, self.home, self.array
        span = Span(intent or self.intent, self.address, self.size, *facts)
        span.start, span.end = start, end
        return span

    def matters(self) -> bool:
        """Whether it bears on the order of a call. If not, it only keeps its resource."""
        return self.start != self.end or self is BLOCKS

    def conflicts_with(self, other: Span) -> bool:
        overlaps = max(self.start, other.start) < min(self.end, other.end)
        shares_mode = self.intent.mode & other.intent.mode
        is_comparable = self.resource.history is other.resource.history
        return overlaps and not shares_mode and is_comparable

    def keeper(self) -> Resource:
        """What keeps the memory allocated, for work that its library does not wait for."""
        if self.resource is not UNHELD:
            return self.resource
        return Resource(payload=self.home and self.home.storage(self.array))

    def homes(self) -> list[tuple[Home, int]]:
        """Where other libraries may be working on the memory, each with its device."""
        resource = self.resource
        homes = []
        if residence := resource.residence:
            residence.require_in_place(self.intent.name)
            homes = residence.homes_in_use(resource)
        if self.home is not None and self.device is not None:
            homes.append((self.home, self.device))
        return homes

    def home_streams(self) -> list[StreamState]:
        return [home.current(device) for home, device in self.homes()]

    def unseen_streams(self) -> list[StreamState]:
        """The streams that only a call with no stream of its own waits for."""
        resource = self.resource
        if self.intent.mode == UNORDERED:
            return []
        streams = [each for each in list(resource.streams) if not each.is_ordered]
        if resource.is_address_taken and (context := resource.context):
            streams += [context.legacy, *list(context.shared_streams)]
        return streams

    def finish_own_work(self) -> None:
        """Blocks until the conflicting work that any copy of this package queued is done."""
        self.finish_other_copies()
        self.resource.finish_allocation()
        for stream, mark in self.conflicts().items():
            stream.wait_on_host(mark)
        if (context := self.resource.context) and context.has_faulted:
            context.raise_fault()

    def finish_other_copies(self) -> None:
        """For memory that another copy of this package may use: see `other_copies`."""
        history, residence = self.resource.history, self.resource.residence
        home = residence.wrapped[0] if residence and residence.wrapped else self.home
        if (
            history is unowned_host_history
            or (history is unowned_history and not (home and home.waits_for_calls))
            or (residence and residence.is_used_by_other_copy)
        ):
            finish_in_other_copies(self.address, self.start, self.end, self.intent.mode)

    def conflicts(self) -> dict[Timeline, int]:
        return conflicts(self.resource.history, self.start, self.end, self.intent.mode)

    def finish(self) -> None:
        """Blocks until the host may touch the memory as the intent says."""
        self.finish_own_work()
        resource = self.resource
        residence = resource.residence
        if residence and self.intent.writes:
            residence.note_write()
        if residence and residence.has_unknown_stream and resource.context:
            residence.has_unknown_stream = residence.has_views()
            resource.context.wait_for_all()
        for stream in self.home_streams():
            stream.drain()
        for stream in self.unseen_streams():
            stream.wait_for_work()


class GraphOnlySpan(Span):
    """A conditional handle. It touches no memory, and only a captured call may have it."""

    __slots__ = ("_graph",)

    def __init__(self, name: str, graph: Resource) -> None:
        super().__init__(intent_of(name, READ), 0, 0, UNHELD)
        self._graph = graph

    def keeper(self) -> Resource:
        return self._graph

    def refusal(self) -> ValueError:
        return ValueError(
            f"`{self.intent.name}` is a conditional handle, and setting it outside its "
            "graph faults the GPU; capture this launch into that graph. A kernel that "
            "only stores the handle can be given its `value`"
        )


def finish_in_other_copies(address: int, start: int, end: int, mode: int) -> None:
    for finish in host_work_finishers:
        if finish is not _finish_for_other_copy:
            finish(address, start, end, mode)


def _finish_for_other_copy(address: int, start: int, end: int, mode: int) -> None:
    marks = [
        mark
        for history in (unowned_history, unowned_host_history)
        for mark in conflicts(history, start, end, mode).items()
    ]
    if resource := resource_at(address):
        residence = resource.resident()
        residence.is_used_by_other_copy = True
        marks += conflicts(resource.history, start, end, mode).items()
        for home, device in residence.homes_in_use(resource):
            home.current(device).drain()
    for stream, mark in marks:
        stream.wait_on_host(mark)


host_work_finishers.append(_finish_for_other_copy)

Need: TypeAlias = Resource | Span
"""What an argument needs of a call: that a resource is kept, or memory ordered too."""

_KEEPS = Intent("")
NULL = Span(_KEEPS, 0, 0, UNHELD)
"""A null pointer."""
BLOCKS = Span(Intent("", UNORDERED), 0, 0, UNHELD)
"""Among a call's spans, it says that the call may wait for work that is queued later."""


def whole(resource: Resource, mode: int = WRITE) -> Span:
    """All of a resource that has no addresses, such as a CUDA array."""
    return Span(intent_of("", mode), 0, None, resource).covering(*EVERYTHING)


def spans_of(needs: Iterable[Need]) -> Iterator[Span]:
    """A resource becomes an empty span, which keeps it, and the memory that it reaches."""
    for need in needs:
        if isinstance(need, Span):
            yield need
        else:
            yield Span(_KEEPS, 0, 0, need)
            for span in need.reached():
                if span.home and span.home.has_moved(span.array, span.address):
                    raise ValueError(
                        f"the array that was given as `{span.intent.name}` has moved "
                        "since, as by resize_(); give it again"
                    )
                yield span
