"""The one mechanism of ownership.

A `Life` stands for a resource, and Python's reference count says who needs it: its
handle, a view, a struct, a call in progress, another resource. When the last of them
lets go, it retires. `_release` then waits for the streams that it was used on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from cu._context import Context
from cu._garbage import collection, held_back
from cu._queue import Queue
from cu._release import anchors, retire

if TYPE_CHECKING:
    from cu._fences import Fence


class Life:
    context: Context | None = None
    release: Callable[[], object] | None = None
    release_on: Callable[[Queue], object] | None = None
    """Releases in the order of a stream, and so without waiting for it."""
    on_retire: Callable[[], object] | None = None
    """Ends what would otherwise keep its release waiting for ever."""
    payload: Any = None
    """A Python object that the driver refers to, such as an array or a callback."""
    kept: dict[object, tuple[Life, ...]] | None = None
    origin: Queue | None = None
    """Where it was allocated, until that is known to be done. Other streams wait."""
    producers: frozenset[Queue] = frozenset()
    """Streams on which other libraries write to it or to what it keeps."""
    fences: list[Fence] | None = None
    is_copied = False
    """Whoever takes it takes a copy, as of a graph, and so needs only what it keeps."""
    is_exported = False
    calls_back = False
    """The driver may call into Python for as long as it lives."""
    serial = 0

    def __init__(
        self,
        context: Context | None = None,
        release: Callable[[], object] | None = None,
        payload: object = None,
    ) -> None:
        self.queues: set[Queue] = set()
        """The streams on which it was used."""
        self.queue: Queue | None = None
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
            or getattr(self, "queues", None)
        ):
            retire(self)

    def keep(self, slot: object, lives: Iterable[Life]) -> None:
        """Keeps `lives` until it is released or `slot` is filled again."""
        if self.kept is None:
            # In a cycle of garbage, finalizers run in any order. Whatever an anchor
            # reaches is no garbage yet, and so goes after this.
            self.kept = anchors.setdefault(id(self), {})
        before = self.kept.get(slot, ())
        needed: dict[Life, None] = {}
        for life in lives:
            if life is self:
                # A struct read from this object points at things that it already keeps.
                needed |= dict.fromkeys(before)
            elif life.is_copied:
                needed |= dict.fromkeys(life.needs())
                needed.pop(self, None)
            else:
                needed[life] = None
        self.kept[slot] = tuple(needed)
        for life in needed:
            if life.producers:
                self.producers |= life.producers
        # Later uses on these streams skip `use_on`, and so would miss the new ones.
        for queue in tuple(self.queues):
            for life in needed:
                if queue not in life.queues and not queue.is_done:
                    life.finish_allocation()
                    life.use_on(queue)

    def needs(self) -> list[Life]:
        return [life for lives in list((self.kept or {}).values()) for life in lives]

    def is_known_on(self, queue: Queue) -> bool:
        """Whether more work there can be queued with nothing to note or to wait for."""
        return queue.plain and queue in self.queues and not self.producers

    def use_on(self, queue: Queue) -> None:
        """Notes that work which needs it is about to be queued."""
        if queue in self.queues or queue.is_done:
            return
        origin = self.origin
        if origin is not None and origin is not queue:
            queue.wait_for(origin)
        if self.context is None and self.payload is not None and self.release is None:
            # A Python object has no context of its own, and so can take the stream's.
            queue.context.children[id(self)] = None
            self.context = queue.context
        elif queue.context is not self.context:
            self._hold(queue.context)
        if self.queues:
            self.queues -= {used for used in tuple(self.queues) if used.is_done}
        self.queues.add(queue)
        if self.kept:
            for life in self.needs():
                life.use_on(queue)

    def _hold(self, context: Context) -> None:
        """Keeps another context until its work with this has been waited for."""
        holds = anchors.setdefault(-id(self), {})
        if context not in holds:
            holds[context] = Life(context)

    def finish_allocation(self) -> None:
        """Blocks until any stream may use it without further ado."""
        origin = self.origin
        if origin is not None:
            origin.synchronize()
        self.origin = None

    def wait(self) -> None:
        """Blocks until the work that was queued with it is done."""
        self.finish_allocation()
        for queue in {*tuple(self.queues), *self.producers}:
            queue.synchronize()
