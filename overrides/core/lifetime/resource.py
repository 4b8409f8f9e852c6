"""The one mechanism of ownership.

A `Resource` stands for something of the driver's, and Python's reference count says who
needs it: its handle, a view, a struct, a call in progress, another resource. When the last
of them lets go, it *retires*. `release` then waits for the streams that it was used on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .backlog import make_room
from .context_state import ContextState, all_contexts, context_of, lock
from .finalizers import Finalized
from .graph_handles import GraphHandles
from .history import History
from .release import anchors, retire
from .residence import Residence
from .stream_state import StreamState
from .timeline import Timeline

if TYPE_CHECKING:
    from .fences import Fence
    from .known_ranges import KnownRange
    from .span import Need, Span

_MOST_RANGES = 16
"""Of one allocation that a graph touches in one way. More than that are merged."""
NO_CLAIMS = frozenset[int]()


class Resource(Finalized):
    # How it is released.
    context: ContextState | None = None
    release: Callable[[], object] | None = None
    """It is called again if Ctrl-C cuts it short, so it must be safe to repeat."""
    release_waits = False
    """Whether the whole context must be idle first. The driver waits for that by itself
    before it frees memory that is not pooled, and holds up all other threads meanwhile."""
    is_thread_bound = False
    """Whether that wait is made on the thread that asks for it, even on the main one."""
    has_destructors = False
    """Whether its release runs the program's own C++. That may wait for the device and so
    break any capture, so neither the reaper nor an allocation releases it."""
    release_on: Callable[[StreamState], object] | None = None
    """Releases in the order of a stream, and so without waiting for that stream."""
    on_retire: Callable[[], object] | None = None
    """Ends whatever would keep the release waiting for ever, such as a capture."""
    fences: list[Fence] | None = None
    """After it retires: what its release still waits for."""
    serial = 0
    """Its place in the order of retirement; 0 until it retires."""
    nbytes = 0
    """The memory that its release sets free, if that is known."""

    # What it needs.
    payload: Any = None
    """A Python object that the driver refers to, such as an array or a callback."""
    kept: dict[object, tuple[Resource, ...]] | None = None
    reach: dict[object, list[Span]] | None = None
    """By the same slots as `kept`: the memory that a call which takes it touches."""
    _merged_reach: list[Span] | None = None
    is_copied = False
    """Whoever takes it takes a copy, as of a graph, and so needs only what it keeps."""
    is_opaque = False
    """The handles that it lends are of unknown objects, so each has a resource of its own."""
    calls_back = False
    """Whether the driver may call into Python for as long as it lives."""

    # If it is memory.
    origin: Sequence[tuple[Timeline, int]] = ()
    """The marks after which it may be used: of its allocation, or its last owner's work."""
    read_claims = NO_CLAIMS
    """The claims of streams that follow all its writes, and so may read it unnoted."""
    reservation: Any = None
    """If it is reserved addresses, of which some may not be mapped: what checks its spans."""
    residence: Residence | None = None
    known_range: KnownRange | None = None
    is_exported = False
    """Whether another library has ever had a view of it."""
    is_used_abroad = False
    """Whether it was used on a stream of another context."""
    is_address_taken = False
    """Whether the program has its bare address, and so may queue work unseen."""

    def __init__(
        self,
        context: ContextState | None = None,
        release: Callable[[], object] | None = None,
        payload: object = None,
    ) -> None:
        self.streams: set[StreamState] = set()
        """The streams on which it was used."""
        self.history: History = set()
        self.claim = 0
        """While this equals a stream's `claim`, that stream alone has work pending on the
        memory, and its calls need neither wait nor add to the history."""
        self.stream: StreamState | None = None
        """If this resource is a stream, that stream's state."""
        self.context, self.release, self.payload = context, release, payload
        if context is not None:
            context.children[id(self)] = None

    def retire(self) -> None:
        # Ctrl-C may have come before `__init__`.
        if hasattr(self, "stream"):
            retire(self)

    def on_garbage(self) -> bool:
        # With nothing to free it can go at once, and its payload may close the cycle.
        return bool(self.release)

    @cached_property
    def graph_handles(self) -> GraphHandles:
        """The handles of graphs and nodes that depend on this resource."""
        return GraphHandles()

    def absorb_graph(self, other: Resource) -> None:
        """Makes the handles into the graph `other` borrowed handles into this one."""
        for handle in other.graph_handles.take():
            handle._resource = getattr(handle, handle._attribute).resource = self
            handle._releaser = None
            self.graph_handles.add(handle)
        self.graph_handles.bodies |= other.graph_handles.bodies

    def keep(self, slot: object, needs: Iterable[Need]) -> None:
        """Keeps `needs` until this is released or `slot` is filled again."""
        if self.kept is None:
            self.kept = {}
        reach = self.reach or {}
        needed: dict[Resource, None] = {}
        spans: list[Span] = []
        keepers: dict[object, Resource] = {}
        for need in needs:
            if isinstance(need, Resource):
                resource = need
            else:
                # A graph may name one array thousands of times.
                key = need.resource, id(need.array), need.address
                resource = keepers[key] = keepers.get(key) or need.keeper()
            if resource is self:
                # A struct read from this object points at things that it already keeps.
                needed |= dict.fromkeys(self.kept.get(slot, ()))
                spans += reach.get(slot, ())
                continue
            spans += need.reached() if isinstance(need, Resource) else [need]
            needed |= dict.fromkeys(
                resource.needs() if resource.is_copied else [resource]
            )
        needed.pop(self, None)
        self.kept[slot] = tuple(needed)
        # What an anchor reaches is no garbage yet, so no owner's finalizer frees memory
        # that this still uses. A callback may refer back to this, and so has no anchor.
        anchored = [each for each in needed if not each.calls_back]
        anchors.setdefault(id(self), {})[slot] = anchored
        if spans or slot in reach:
            self.set_reach(slot, spans)
        # Later calls on these streams skip `use_on`, and so would miss the new needs.
        for stream in list(self.streams):
            for resource in needed:
                if stream not in resource.streams and not stream.is_done:
                    resource.finish_allocation()
                    resource.use_on(stream)

    def set_reach(self, slot: object, spans: Iterable[Span]) -> None:
        """Says what calls touch of the memory that is kept in `slot`."""
        reach = self.reach or {}
        if kept := [s for s in spans if s.resource is not self and s.matters()]:
            reach[slot] = kept
        else:
            reach.pop(slot, None)
        self.reach, self._merged_reach = reach, None

    def needs(self) -> list[Resource]:
        return [each for slot in list((self.kept or {}).values()) for each in slot]

    def reached(self) -> list[Span]:
        """The memory that a call touches by taking this, as a graph or a texture."""
        if self.reach and self._merged_reach is None:
            spans = [span for slot in list(self.reach.values()) for span in slot]
            self._merged_reach = _merged(spans)
        return self._merged_reach or []

    def use_on(self, stream: StreamState, name: str = "") -> None:
        """Notes that work which needs it, as the argument `name`, is about to be queued."""
        if stream in self.streams or stream.is_done:
            return
        for other, mark in self.origin:
            if other is not stream:
                memory = f"the memory of `{name}`" if name else "its memory"
                stream.wait(other, mark, f"{memory} was allocated or last used there")
        is_object = not (self.context or self.release) and self.payload is not None
        if is_object:
            make_room()
        # Any other context may be closed long before the object goes.
        if is_object and stream.context.is_primary:
            # A Python object has no context of its own, and so can take the stream's.
            context, key = stream.context, id(self)
            context.children[key], self.context = None, context
        elif stream.context is not self.context:
            self._go_abroad(stream)
        if self.streams:
            self.streams -= {used for used in list(self.streams) if used.is_done}
        try:
            self.streams.add(stream)
            if self.kept:
                for resource in self.needs():
                    resource.use_on(stream)
        except BaseException:
            # The next call must not take what it needs to be noted already.
            self.streams.discard(stream)
            raise

    def busy_streams(self) -> list[StreamState]:
        """Those that may have work with it; before its first use, its allocation."""
        used: set[Any] = self.streams or {stream for stream, _ in self.origin}
        return [stream for stream in used if not stream.is_done]

    def contexts(self) -> set[ContextState | None]:
        return {self.context, *(stream.context for stream in list(self.streams))}

    def _go_abroad(self, stream: StreamState) -> None:
        """Keeps another context until its work with this has been waited for."""
        context, self.is_used_abroad = stream.context, True
        # One of this package's streams keeps its context by itself.
        if isinstance(stream.token, Resource):
            return
        if context.openings:
            context.attached(_Visits).hold.use_on(stream)
        else:
            anchors.setdefault(-id(self), {}).setdefault(context, Resource(context))

    def forget_everything(self) -> None:
        """Lets go of all that it refers to, once it is released."""
        self.release = self.release_on = self.on_retire = None
        self.release_waits, self.fences, self.streams, self.origin = (
            False,
            [],
            set(),
            (),
        )
        self.payload = self.kept = None
        self.reach = self._merged_reach = self.residence = None

    def resident(self) -> Residence:
        """Its residence, for a caller that adds to it."""
        self.residence = self.residence or Residence()
        self.claim, self.read_claims = 0, NO_CLAIMS
        return self.residence

    def lend(self, view: object) -> Residence:
        """Its residence, which lasts while another library has `view`."""
        if self.reservation and (refusal := self.reservation.lending_refusal):
            raise BufferError(refusal)
        residence = self.resident()
        residence.add_view(view)
        return residence

    def finish_allocation(self) -> None:
        """Blocks until any stream may use it with no wait."""
        for stream, mark in self.origin:
            if stream.wait_on_host(mark):
                # So the pool can tell which of that stream's blocks need no wait.
                stream.become_precise()
        self.origin = ()

    def wait(self) -> None:
        """Blocks until all the work that was queued with it is done."""
        self.finish_allocation()
        for stream in list(self.streams):
            # A mere query would not let a pool give back what was freed on the stream.
            stream.wait_for_work()


def hold_context(value: int) -> Resource:
    """A child of the context `value`, so that the context's state is sure to end with it."""
    with lock:
        try:
            return Resource(context_of(value))
        except BaseException:
            for context in all_contexts():
                if context.value == value:
                    context.finish_if_unused()
            raise


class _Visits:
    """Keeps a context, after its last `Ctx`, until its work with others' resources is done."""

    def __init__(self, context: ContextState) -> None:
        self.hold = Resource(context)

    def close(self) -> None:
        pass


def _merged(spans: Iterable[Span]) -> list[Span]:
    groups: dict[object, dict[tuple[int, int], Span]] = {}
    for span in spans:
        key = span.resource, id(span.array), span.intent.mode, span.intent.writes
        groups.setdefault(key, {})[span.start, span.end] = span
    merged: list[Span] = []
    for ranges in groups.values():
        if len(ranges) <= _MOST_RANGES:
            merged += ranges.values()
        else:
            starts, ends = zip(*ranges, strict=True)
            merged.append(ranges.popitem()[1].covering(min(starts), max(ends)))
    return merged
