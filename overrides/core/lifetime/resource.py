"""The one mechanism of ownership.

A `Resource` stands for a resource, and Python's reference count says who needs it: its
handle, a view, a struct, a call in progress, another resource. When the last of them
lets go, it retires. `_release` then waits for the streams that it was used on.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .context_state import ContextState
from .garbage import collection, held_back
from .graph_handles import GraphHandles
from .release import anchors, retire
from .stream_state import StreamState

if TYPE_CHECKING:
    from .fences import Fence


class Resource:
    context: ContextState | None = None
    release: Callable[[], object] | None = None
    release_on: Callable[[StreamState], object] | None = None
    """Releases in the order of a stream, and so without waiting for it."""
    on_retire: Callable[[], object] | None = None
    """Ends what would otherwise keep its release waiting for ever."""
    payload: Any = None
    """A Python object that the driver refers to, such as an array or a callback."""
    kept: dict[object, tuple[Resource, ...]] | None = None
    origin: StreamState | None = None
    """Where it was allocated, until that is known to be done. Other streams wait."""
    producers: frozenset[StreamState] = frozenset()
    """Streams on which other libraries write to it or to what it keeps."""
    fences: list[Fence] | None = None
    is_copied = False
    """Whoever takes it takes a copy, as of a graph, and so needs only what it keeps."""
    is_exported = False
    calls_back = False
    """The driver may call into Python for as long as it resources."""
    serial = 0
    """Its place in the order of retirement; 0 until it retires."""

    def __init__(
        self,
        context: ContextState | None = None,
        release: Callable[[], object] | None = None,
        payload: object = None,
    ) -> None:
        self.streams: set[StreamState] = set()
        """The streams on which it was used."""
        self.stream: StreamState | None = None
        """That of the stream that it is. A default in the class would slow each launch."""
        # Ctrl-C may end this early, and what has a context must be among its children.
        if context is not None:
            context.children[id(self)] = None
        self.context = context
        self.release = release
        self.payload = payload

    # These are bound early, since a module's names may be gone at exit.
    def __del__(self, retire: Any = retire, collection: Any = collection) -> None:
        if self.release and collection.is_running:
            held_back.append(self)
        elif (
            self.context
            or self.release
            or self.kept
            or self.fences
            or getattr(self, "streams", None)
        ):
            retire(self)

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

    def keep(self, slot: object, resources: Iterable[Resource]) -> None:
        """Keeps `resources` until it is released or `slot` is filled again."""
        if self.kept is None:
            # In a cycle of garbage, finalizers run in any order. Whatever an anchor
            # reaches is no garbage yet, and so goes after this.
            self.kept = anchors.setdefault(id(self), {})
        before = self.kept.get(slot, ())
        needed: dict[Resource, None] = {}
        for resource in resources:
            if resource is self:
                # A struct read from this object points at things that it already keeps.
                needed |= dict.fromkeys(before)
            elif resource.is_copied:
                needed |= dict.fromkeys(resource.needs())
                needed.pop(self, None)
            else:
                needed[resource] = None
        self.kept[slot] = tuple(needed)
        for resource in needed:
            if resource.producers:
                self.producers |= resource.producers
        # Later uses on these streams skip `use_on`, and so would miss the new ones.
        for state in tuple(self.streams):
            for resource in needed:
                if state not in resource.streams and not state.is_done:
                    resource.finish_allocation()
                    resource.use_on(state)

    def needs(self) -> list[Resource]:
        return [
            resource
            for resources in list((self.kept or {}).values())
            for resource in resources
        ]

    def is_known_on(self, state: StreamState) -> bool:
        """Whether more work there can be queued with nothing to note or to wait for."""
        return state.plain and state in self.streams and not self.producers

    def use_on(self, state: StreamState) -> None:
        """Notes that work which needs it is about to be queued."""
        if state in self.streams or state.is_done:
            return
        origin = self.origin
        if origin is not None and origin is not state:
            state.wait_for(origin)
        if self.context is None and self.payload is not None and self.release is None:
            # A Python object has no context of its own, and so can take the stream's.
            state.context.children[id(self)] = None
            self.context = state.context
        elif state.context is not self.context:
            self._hold(state.context)
        if self.streams:
            self.streams -= {used for used in tuple(self.streams) if used.is_done}
        self.streams.add(state)
        if self.kept:
            for resource in self.needs():
                resource.use_on(state)

    def _hold(self, context: ContextState) -> None:
        """Keeps another context until its work with this has been waited for."""
        holds = anchors.setdefault(-id(self), {})
        if context not in holds:
            holds[context] = Resource(context)

    def finish_allocation(self) -> None:
        """Blocks until any stream may use it without further ado."""
        origin = self.origin
        if origin is not None:
            origin.synchronize()
        self.origin = None

    def wait(self) -> None:
        """Blocks until the work that was queued with it is done."""
        self.finish_allocation()
        for state in {*tuple(self.streams), *self.producers}:
            state.synchronize()


class GraphExecResource(Resource):
    """An executable graph."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.lock = threading.RLock()
        """A launch can block while its stream is full, so it avoids the package's lock."""


class CodeResource(Resource):
    """A module or a library, or a borrowed kernel of an unknown one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.parameter_sizes: dict[int, list[int]] = {}
        """By kernel. Asking again would make the driver log an error each time."""


class UserObjectResource(Resource):
    """A CUDA user object."""

    extra_references = 0
    """How many references its handles hold beyond the one that `close` gives back."""
