"""What a repeated launch keeps from the earlier ones on its stream."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NoReturn

from cu import _header as header
from cu._core.abi.block import Block
from cu._core.abi.codecs import Codec
from cu._core.abi.pointer import Pointer
from cu._core.arguments.spans import Span
from cu._core.driver import direct
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import PER_THREAD, StreamState
from cu._core.memo import remember

from .pointers import TypedPointer, spans_in
from .signature import Signature
from .target import LaunchShape, Target

_MOST_TICKETS = 64
_WRONG_CONTEXT = header.CUDA_ERROR_INVALID_CONTEXT, header.CUDA_ERROR_INVALID_HANDLE


class Unfit(Exception):
    """The launch must go the general way."""


class LaunchSite:
    """One kernel on one stream, for one launch at a time.

    The driver reads the arguments without the GIL, so threads cannot share a site.
    """

    def __init__(
        self, signature: Signature, target: Target, state: StreamState, keep: object
    ) -> None:
        self._target, self._state, self._keep = target, state, keep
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
        home = self._state.context.raw if self._state.value <= PER_THREAD else None
        return self, direct.cuLaunchKernelEx, self._data, home, self._by_block

    def prepare(self, *shape: Any) -> Any:
        """The call for a shape that it has not met."""
        target, call = self._target, None
        if geometry := target.geometry(LaunchShape(*shape)):
            call = (
                geometry.config(self._state.value),
                target.function,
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
        with self._state.context:
            status = direct.cuLaunchKernelEx(*call)
        if status:
            self._fail(status, shape)

    def recover(self, status: int, call: Any, *shape: Any) -> None:
        """Drivers take the context from the stream, but do not promise to."""
        if status not in _WRONG_CONTEXT:
            self._fail(status, shape)
        self.visit(call, *shape)

    def _fail(self, status: int, shape: tuple[Any, ...]) -> NoReturn:
        geometry = self._target.geometry(LaunchShape(*shape))
        assert geometry
        raise self._target.failure(status, geometry)


class Ticket:
    """Stands for one type of pointer on one stream.

    Memory that has it was checked against that type, and its resource knows the stream.
    Neither can change afterwards.
    """

    def __init__(self, codec: TypedPointer, state: StreamState) -> None:
        self._codec, self._state = codec, state

    @staticmethod
    def key(codec: TypedPointer) -> object:
        return codec.pointee, codec.writes

    @classmethod
    def of(cls, codec: TypedPointer, state: StreamState) -> Ticket:
        """Kernels share tickets, so that memory needs few however many take it."""
        known: dict[object, Ticket] = state.tickets
        return known.setdefault(cls.key(codec), cls(codec, state))

    def admit(self, value: Any) -> None:
        """Notes the address as bytes, which `struct` packs faster than a number."""
        if value is None or self in getattr(value, "_tickets", ()):
            return
        if not isinstance(value, Pointer):
            raise Unfit
        span = self._codec.span(value, "")
        _track([span.resource], [span], self._state)
        tickets = getattr(value, "_tickets", None)
        if tickets is None or len(tickets) >= _MOST_TICKETS:
            tickets = value._tickets = {None: span.resource}
        tickets[self] = span.address.to_bytes(8, "little")
        if value.closed:
            # Another thread closed it just now, and may have missed these.
            value.close()


def encode(codec: Codec, value: Any, state: StreamState | None) -> Block:
    """A struct, a handle or the like. The block keeps what that refers to."""
    block = Block(codec.size)
    codec.store(block, 0, value, "")
    if block.referents:
        spans = spans_in(block, afresh=True)
        _track(list(block.resources()), spans, state)
    return block


def _track(
    resources: Sequence[Resource], spans: Sequence[Span], state: StreamState | None
) -> None:
    """Notes the use of what needs nothing else: no waiting, and no peer access."""
    for span in spans:
        if state is None or span.device not in (None, state.context.device):
            raise Unfit
    for resource in resources:
        if (
            state is None
            or resource.producers
            or resource.context not in (None, state.context)
        ):
            raise Unfit
        resource.use_on(state)
