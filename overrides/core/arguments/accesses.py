"""What one call of a generated function takes, and so must keep and order."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from threading import get_ident
from typing import Any, Self, TypeVar

from .. import debug
from ..abi.block import Block
from ..abi.callbacks import Callback
from ..abi.codecs import ADDRESS
from ..abi.handle_base import Handle
from ..abi.pointer import Pointer
from ..driver.errors import Error
from ..driver.explain import call
from ..driver.waits import MAIN_THREAD
from ..lifetime.context_state import required_context
from ..lifetime.known_ranges import READ_ONLY_REGISTRATION
from ..lifetime.span import BLOCKS, Need, Span, spans_of
from ..lifetime.stream_state import StreamState
from ..lifetime.timeline import PER_THREAD
from ..order.calls import OrderedCall, Pending, begin, end
from ..order.stream_choice import capturing_stream, choose_stream, enclosing_stream
from ..order.watching import await_earlier_work, await_launch, blame, describe_memory
from ..type_names import type_name
from .byte_order import is_misread, require_native_in
from .memory import device_span, host_span
from .reservation import ReservedSpan
from .side_stream import SideStream

_B = TypeVar("_B", bound=Block)
_P = TypeVar("_P", bound=Pointer)

_HAS_NO_STREAM = "a call with no stream is ordered with all work on its memory"
_REFUSES_LEGACY = "the driver refuses the legacy stream for this call"
_LAUNCHES = {
    *("cuGraphLaunch", "cuLaunchCooperativeKernel", "cuLaunchGridAsync"),
    *("cuLaunchKernel", "cuLaunchKernelEx"),
}


class Accesses:
    """Collects what the arguments need, for a stream's work or for another resource.

    `with accesses.on(stream):` stands around the call that queues the work, and `close`
    follows in a `finally`.
    """

    __slots__ = (
        *(
            "_avoids_legacy",
            "_detour",
            "_pending",
            "_source",
            "_spans",
            "_struct",
            "_unseen",
        ),
        *("_blocks_host", "_watched", "needs", "stream"),
    )

    def __init__(self) -> None:
        self.needs: list[Need] = []
        self._pending: Pending | None = None
        self._blocks_host = False
        """Whether the driver's call will wait for the stream's earlier work."""
        self._unseen: set[StreamState] | None = None
        """For a function with no stream: those that it follows, though they are unordered."""
        self._avoids_legacy = False
        self._detour: SideStream | None = None
        """What takes the place of the legacy stream, for a function that refuses it."""
        self._watched = ""
        """Under `CU_DEBUG=1`, the description of a launch that is to be waited for."""

    @property
    def spans(self) -> list[Span]:
        return [need for need in self.needs if isinstance(need, Span)]

    def handle(self, raw: Any) -> Any:
        self.needs.append(raw.resource)
        return raw

    def array(self, cls: type[Handle], raw: Any, name: str) -> Any:
        self.needs.append(cls._need(raw.resource, name))
        return raw

    def callback(self, codec: Callback, function: Any, name: str) -> int:
        address, resource = codec.wrap(function, name)
        self.needs.append(resource)
        return address

    def block(self, block: _B) -> _B:
        self.needs += block.resources()
        return block

    def device(
        self,
        value: Any,
        name: str,
        *,
        writes: bool = False,
        anywhere: bool = False,
        access: str = "",
    ) -> Span:
        """Device memory, which the stream's device must reach unless `anywhere`."""
        return self.span(device_span(value, name, writes, access, anywhere))

    def host(self, value: Any, name: str, *, writes: bool = False) -> Span:
        span = host_span(value, name, writes)
        # A copy to ordinary memory is done when it returns.
        self._blocks_host |= writes and span.start == span.end
        return self.span(span)

    def span(self, span: Span) -> Span:
        self.needs.append(span)
        return span

    def may_block(self) -> None:
        """Notes that the work may wait for something that is queued later."""
        self.needs.append(BLOCKS)

    def avoid_legacy(self) -> None:
        """Notes that the driver refuses the legacy stream for this call."""
        self._avoids_legacy = True

    def naming_stream(self, struct: Any, offset: int) -> Any:
        """A copy of the memory of `struct`, with the chosen stream at `offset`."""
        self._struct = type(struct).from_buffer_copy(struct)
        ADDRESS._layout.pack_into(self._struct, offset, self.stream.value)
        return self._struct

    def on(self, stream: Any, function: str) -> Self:
        """Aims at `stream`, which is this package's or None."""
        self._spans = self._usable_spans(function)
        if stream is None:
            is_default = (stream := enclosing_stream()) is None
        elif isinstance(stream, Handle):
            is_default = stream._value <= PER_THREAD
        else:
            raise TypeError(f"`stream` must be a Stream, not {type_name(stream)}")
        context = required_context(function) if is_default else None
        self.stream, self._source = choose_stream(
            stream, self._spans, function, context
        )
        if debug.IS_ON and function in _LAUNCHES:
            self._watched = _describe(function, self._spans)
            await_earlier_work(self.stream, self._watched)
        return self

    def on_legacy(self, function: str) -> Self:
        """For a function with no stream, which is done with host arrays on return."""
        context = required_context(function)
        if enclosing_stream() or capturing_stream(context):
            raise ValueError(
                f"{function} cannot be captured; use its form with a stream"
            )
        self.stream, self._source = context.legacy, None
        self._spans, self._unseen = [], set()
        self._blocks_host |= "Hto" in function or "toH" in function
        for span in self._usable_spans(function):
            if type(span.resource.payload) is memoryview:
                span.finish_own_work()
            else:
                self._spans.append(span)
                self._unseen.update(
                    span.unseen_streams() if span.start != span.end else ()
                )
        return self

    def _usable_spans(self, function: str) -> list[Span]:
        """The spans, checked for what the arguments themselves do not show."""
        spans = list(spans_of(self.needs))
        for span in spans:
            if type(span) is ReservedSpan:
                span.require_mapped()
            elif span.resource.payload is READ_ONLY_REGISTRATION and span.intent.writes:
                raise span.intent.read_only()
            if span.dtype and is_misread(span):
                require_native_in(function, span, spans)
        return spans

    def __enter__(self) -> Self:
        stream = self.stream
        self._pending = begin(stream, self._spans, self._source)
        for other in self._unseen or ():
            if _is_joinable(other):
                stream.join(other, _HAS_NO_STREAM)
            else:
                stream.wait(other, other.open, _HAS_NO_STREAM)
        if self._blocks_host and get_ident() == MAIN_THREAD and not stream.is_blocked():
            # Inside the driver's call, Ctrl-C could not end this wait.
            stream.synchronize()
        if self._avoids_legacy and stream is stream.context.legacy:
            detour = SideStream(stream.context)
            detour.state.join(stream, _REFUSES_LEGACY)
            self._detour, self.stream = detour, detour.state
        return self

    def __exit__(self, failure: object, error: object, traceback: object) -> None:
        if failure or self._pending is None:
            return
        if self._detour:
            self._end_detour()
        try:
            end(self.stream, self._spans, self._pending)
        except Error as fault:
            if self._watched:
                blame(fault, self.stream.context, self._watched)
            raise
        self._pending = None
        for other in self._unseen or ():
            if not other.is_ordered and _is_joinable(other):
                other.join(self.stream, _HAS_NO_STREAM)
        if self._watched:
            await_launch(self.stream, self._watched)

    def close(self) -> None:
        """Ends a call that failed. Ctrl-C may have come after its work was queued, and
        even have kept `__exit__` from starting."""
        if self._pending is not None:
            with suppress(Error):
                if self._detour:
                    self._end_detour()
                end(self.stream, self._spans, self._pending)

    def _end_detour(self) -> None:
        legacy = self.stream.context.legacy
        legacy.join(self.stream, _REFUSES_LEGACY)
        self._detour, self.stream = None, legacy

    def allocated(self, pointer: _P) -> _P:
        """Notes that the stream allocates `pointer`, so that others wait for that."""
        resource, stream, pending = pointer._resource, self.stream, self._pending
        if isinstance(pending, OrderedCall) and pending.capture:
            pending.capture.needs.add(resource)
        else:
            resource.origin = ((stream, stream.mark()),)
            resource.release_on = partial(free_on, pointer._value)
            resource.use_on(stream)
        return pointer


def _describe(function: str, spans: list[Span]) -> str:
    named = (span for span in spans if span.intent.name)
    if function == "cuGraphLaunch":
        # No names: the captured calls may pass one array under different parameter names.
        memory = set(map(describe_memory, named))
    else:
        memory = {f"{span.intent.name}={describe_memory(span)}" for span in named}
    return f"{function}({', '.join(sorted(memory))})"


def _is_joinable(stream: StreamState) -> bool:
    return bool(stream.token) and not stream.is_blocked()


def free_on(address: int, stream: StreamState) -> None:
    call("cuMemFreeAsync", address, stream.raw)
