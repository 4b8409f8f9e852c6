"""The one way in which a host function is called."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from cu import _header as header
from cu._core import debug
from cu._core.abi.block import Block
from cu._core.abi.codecs import UINT32, Codec
from cu._core.driver.errors import Error
from cu._core.driver.status import driver_error
from cu._core.lifetime.backlog import run_destructors
from cu._core.lifetime.span import Span
from cu._core.lifetime.stream_state import StreamState
from cu._core.order.calls import OrderedCall, begin, end
from cu._core.order.captures import capture_of
from cu._core.order.stream_choice import choose_stream
from cu._core.order.watching import await_earlier_work, await_launch, blame

from ..branches.tables import holds_addresses
from ..description import describe_call
from ..parameters.descriptors import codec_for
from ..parameters.list_tables import OwnTable
from ..parameters.pointer_lists import place_tables
from ..parameters.signature import Signature
from .device_code import LibraryImages
from .failures import status_error
from .library import CallRecord, HostLibrary
from .lists import pinned_table, restore_after_replays
from .memory import HostSpan
from .turns import Turns

_NOT_CAPTURED = (
    "it did what a capture does not allow, such as to wait or to call cudaMalloc; "
    "call it outside the capture"
)
_TAKES_NO_STREAM = "the host function takes no stream, and so works on the default one"
_POINTER = 8


class _Frame(NamedTuple):
    """The memory of one call in progress. C reads it without the GIL."""

    enter: Any
    call: CallRecord
    reference: Any
    arguments: memoryview
    result: Block


class CallableFunction:
    """An export of a library, whose `cudaStream_t` is at `stream_index`, if it has one."""

    def __init__(
        self,
        library: HostLibrary,
        device_code: Sequence[LibraryImages],
        turns: Turns | None,
        symbol: str,
        signature: Signature,
        result: Any,
        stream_index: int | None,
    ) -> None:
        self._library, self._symbol, self._signature = library, symbol, signature
        self._name, self._stream_index = signature.name, stream_index
        self._device_code, self._turns = device_code, turns
        self._lists = signature.lists()
        self._spare_frames: list[_Frame] = []
        self._status = ""
        """The kind of a result that tells only whether the call failed."""
        self.result: Codec | None = None
        match result:
            case "cudaError_t" | "CUresult":
                self._status, self.result = result, UINT32
            case ("status", enum):
                self._status, self.result = "status", codec_for(enum)
            case _ if result is not None:
                self.result = codec_for(result)
        self.returns_value = result is not None and not self._status
        has_addresses = self.result and holds_addresses(self.result)
        self._result_source = library.resource if has_addresses else None
        """A returned address may lead into the library, or to what its destructors free."""

    def submit(self, arguments: bytes, spans: list[Span], stream: Any) -> Any:
        # `source` holds the stream until the call is made.
        state, source = choose_stream(stream, spans, self._name)
        if self._turns is None or not state.is_ordered:
            return self._call(arguments, spans, state, source)
        spans.append(self._turns.span(state.context))
        with self._turns.lock:
            return self._call(arguments, spans, state, source)

    def _call(
        self, arguments: bytes, spans: list[Span], state: StreamState, source: object
    ) -> Any:
        try:
            frame = self._spare_frames.pop()
        except IndexError:
            frame = self._new_frame(state)
        enter, call, reference, memory, result = frame
        tables: Sequence[OwnTable] = ()
        if self._lists:
            placer = partial(pinned_table, state.context)
            arguments, tables = place_tables(self._lists, arguments, spans, placer)
        memory[:] = arguments
        call.context, call.stream = state.context.value, state.value
        spans.append(self._library.used_in(state.context))
        for each in self._device_code:
            spans += each.variable_spans(state.context)
        described = None
        if debug.IS_ON:
            described = describe_call(self._signature, arguments, spans)
            await_earlier_work(state, described)
        pending = begin(state, spans, source)
        try:
            is_captured = type(pending) is OrderedCall and pending.capture is not None
            waits = HostSpan in map(type, spans) and self._wait(spans, is_captured)
            if self._stream_index is not None:
                failure = enter(reference)
                if tables and is_captured and not _is_broken(state):
                    for table in tables:
                        restore_after_replays(table, state)
            elif is_captured:
                raise ValueError(
                    "it takes no `cudaStream_t`, and so cannot be captured"
                )
            else:
                failure = _on_default_stream(state, frame)
            end(state, spans, pending)
            if waits:
                state.synchronize()
        except BaseException as error:
            if described:
                blame(error, state.context, described)
            # Ctrl-C may have come after the work was queued.
            with suppress(Error):
                end(state, spans, pending)
            raise
        if failure:
            raise self._exception(failure, call, is_captured and _is_broken(state))
        value = self.result and self._returned(self.result, result)
        if is_captured and _is_broken(state):
            code = header.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
            raise driver_error(code, self._name, advice=_NOT_CAPTURED)
        self._spare_frames.append(frame)
        if described:
            await_launch(state, described)
        return value

    def _new_frame(self, stream: StreamState) -> _Frame:
        if not stream.is_blocked():
            # A first call may allocate a workspace, where the last edit's still is.
            run_destructors(stream.context)
        enter, call = self._library.new_call(self._symbol, stream.context)
        memory, table = self._signature.new_table()
        if self._stream_index is not None:
            at = _POINTER * self._stream_index
            cell = ctypes.addressof(call) + CallRecord.stream.offset
            table = table[:at] + cell.to_bytes(_POINTER, sys.byteorder) + table[at:]
        result = Block(self.result.size if self.result else 1)
        call.arguments, call.result = table, ctypes.addressof(result.data)
        call.returns_error = self._status == "cudaError_t"
        return _Frame(enter, call, ctypes.byref(call), memory, result)

    def _wait(self, spans: list[Span], is_captured: bool) -> bool:
        """Makes host memory ready. Tells whether the GPU can work on any of it."""
        on_host = [span for span in spans if type(span) is HostSpan]
        if is_captured:
            raise ValueError(
                f"`{on_host[0].intent.name}` is host memory, which a replay would not "
                "read or write, so the call cannot be captured"
            )
        known_to_cuda = [span for span in on_host if span.start != span.end]
        for span in known_to_cuda:
            span.finish()
        return bool(known_to_cuda)

    def _returned(self, codec: Codec, result: Block) -> Any:
        if not self._status:
            # A struct is a view of its block, and the frame's is used again.
            copy = Block(codec.size)
            copy.data.raw = result.data.raw
            copy.source = self._result_source
            return codec.load(copy, 0)
        if not (status := codec.load(result, 0)):
            return None
        if self._status == "CUresult":
            raise driver_error(status, self._name)
        raise status_error(status, self._name)

    def _exception(
        self, failure: int, call: CallRecord, broke_capture: bool
    ) -> Exception:
        error = call.exception(failure, self._name, _NOT_CAPTURED * broke_capture)
        # `Signature.function` adds the name to these errors, as it does for a wrong argument.
        is_named = isinstance(error, ValueError | OverflowError)
        return error if is_named else self._signature.blame(error)


def _on_default_stream(stream: StreamState, frame: _Frame) -> int:
    """Calls a function that takes no stream, and orders its work as if `stream` had it."""
    legacy = stream.context.legacy
    if stream is legacy:
        return int(frame.enter(frame.reference))
    if legacy.may_capture:
        # This raises where the driver would break another stream's capture.
        capture_of(legacy)
    legacy.join(stream, _TAKES_NO_STREAM)
    try:
        return int(frame.enter(frame.reference))
    finally:
        stream.join(legacy, _TAKES_NO_STREAM)


def _is_broken(stream: StreamState) -> bool:
    """Whether the stream's capture has failed."""
    info = stream.capture_info()
    return info is not None and not info.graph
