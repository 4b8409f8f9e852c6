"""What a repeated launch keeps from the earlier ones on its stream."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NoReturn

from cu import _ready as ready
from cu._block import Block
from cu._kinds import Kind
from cu._launch_pointers import TypedPointer, spans_in
from cu._launch_signature import Signature
from cu._launch_target import Request, Target
from cu._life import Life
from cu._memo import remember
from cu._pointer import Pointer
from cu._queue import PER_THREAD, Queue
from cu._spans import Span

__all__: list[str] = []

_MOST_TICKETS = 64
# Invalid context, and invalid handle.
_WRONG_CONTEXT = (201, 400)


class Unfit(Exception):
    """The launch must go the general way."""


class Site:
    """One kernel on one stream, for one launch at a time.

    The driver reads the arguments without the GIL, so threads cannot share a site.
    """

    def __init__(
        self, signature: Signature, target: Target, queue: Queue, keep: object
    ) -> None:
        self._target, self._queue, self._keep = target, queue, keep
        # `struct` fills a bytearray sooner than any other buffer.
        self._data = bytearray(signature.table or 1)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._data))
        self._table = signature.table_for(start)
        self.calls: dict[tuple[Any, ...], Any] = {}
        """By shape: the driver's arguments, or None for an empty grid."""
        self._by_block: dict[Any, dict[Any, Any]] = {}
        """The same by block and then grid, where nothing else is given."""

    def parts(self) -> tuple[Any, ...]:
        """What a launch unpacks, which is quicker than reading attributes."""
        # Only the default streams depend on which context is current.
        home = self._queue.context.raw if self._queue.value <= PER_THREAD else None
        return self, ready.cuLaunchKernelEx, self._data, home, self._by_block

    def prepare(self, *shape: Any) -> Any:
        """The call for a shape that it has not met."""
        target, call = self._target, None
        if geometry := target.geometry(Request(*shape)):
            call = (
                geometry.config(self._queue.value),
                target.argument,
                self._table,
                None,
            )
        if shape[2:] != (0, None, False, None):
            remember(self.calls, shape, call)
        else:
            grid, block = shape[:2]
            try:
                grids = self._by_block[block]
            except (KeyError, TypeError):
                remember(self._by_block, block, grids := {})
            remember(grids, grid, call)
        return call

    def visit(self, call: Any, *shape: Any) -> None:
        """Launches from a thread whose current context is another."""
        with self._queue.context:
            status = ready.cuLaunchKernelEx(*call)
        if status:
            self._fail(status, shape)

    def recover(self, status: int, call: Any, *shape: Any) -> None:
        """Drivers take the context from the stream, but do not promise to."""
        if status not in _WRONG_CONTEXT:
            self._fail(status, shape)
        self.visit(call, *shape)

    def _fail(self, status: int, shape: tuple[Any, ...]) -> NoReturn:
        geometry = self._target.geometry(Request(*shape))
        assert geometry
        raise self._target.failure(status, geometry)


class Ticket:
    """Stands for one type of pointer on one stream.

    Memory that has it was checked against that type, and its life knows the stream.
    Neither can change afterwards.
    """

    def __init__(self, kind: TypedPointer, queue: Queue) -> None:
        self._kind, self._queue = kind, queue

    @staticmethod
    def key(kind: TypedPointer) -> object:
        return kind.pointee, kind.writes

    @classmethod
    def of(cls, kind: TypedPointer, queue: Queue) -> Ticket:
        """Kernels share tickets, so that memory needs few however many take it."""
        known: dict[object, Ticket] = queue.tickets
        return known.setdefault(cls.key(kind), cls(kind, queue))

    def admit(self, value: Any) -> None:
        """Notes the address as bytes, which `struct` packs faster than a number."""
        if value is None or self in getattr(value, "_tickets", ()):
            return
        if not isinstance(value, Pointer):
            raise Unfit
        span = self._kind.span(value, "")
        _track([span.life], [span], self._queue)
        tickets = getattr(value, "_tickets", None)
        if tickets is None or len(tickets) >= _MOST_TICKETS:
            tickets = value._tickets = {None: span.life}
        tickets[self] = span.address.to_bytes(8, "little")
        if value.closed:
            # Another thread closed it just now, and may have missed these.
            value.close()


def encode(kind: Kind, value: Any, queue: Queue | None) -> Block:
    """A struct, a handle or the like. The block keeps what that refers to."""
    block = Block(kind.size)
    kind.store(block, 0, value, "")
    if block.referents:
        spans = spans_in(block, afresh=True)
        _track(list(block.lives()), spans, queue)
    return block


def _track(lives: Sequence[Life], spans: Sequence[Span], queue: Queue | None) -> None:
    """Notes the use of what needs nothing else: no waiting, and no peer access."""
    for span in spans:
        if queue is None or span.device not in (None, queue.context.device):
            raise Unfit
    for life in lives:
        if queue is None or life.producers or life.context not in (None, queue.context):
            raise Unfit
        life.use_on(queue)
