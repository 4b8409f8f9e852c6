"""What the package knows of a stream. It outlives the stream's handle."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from cu import _header as header

from ..driver import direct
from .timeline import FOREVER, LEGACY, Timeline

if TYPE_CHECKING:
    from .context_state import ContextState

_Outputs = ctypes.c_uint64 * 6

lasting_streams: dict[int, StreamState] = {}
"""By the driver's number: the streams that cannot be destroyed behind this package's back."""


class CaptureInfo(NamedTuple):
    id: int
    graph: int
    """Zero once the capture has failed."""
    nodes: tuple[int, ...] = ()
    """What the stream's next captured call will depend on."""


class StreamState(Timeline):
    def __init__(
        self, context: ContextState, value: int, *, is_ours: bool = False
    ) -> None:
        super().__init__(context, value, lasting=is_ours)
        self.holders: set[ref[object]] = set()
        """What will use this state again without looking it up, such as a handle."""
        self.is_ordered = True
        """False after `stream_create(ordered=False)`."""
        self.is_shared = not is_ours
        """Whether others know the stream, and so may queue work or begin a capture."""
        self.may_capture = self.is_shared
        """Whether a call must ask the driver about a capture, and look for a stall."""
        self.begun_capture = 0
        """The id of the capture that this package began here, until it ends."""

    @property
    def is_done(self) -> bool:
        return self.passed == FOREVER

    def add_holder(self, holder: object) -> None:
        # A `WeakSet` would run Python code as the holder dies, and so swallow Ctrl-C.
        self.holders.add(ref(holder, self.holders.discard))

    def make_lasting(self, token: object) -> None:
        self.lasting, self.token = True, token
        lasting_streams[self.value] = self

    def let_go(self) -> None:
        """Notes that from now on the stream may be destroyed at any time."""
        _token = self.token
        del lasting_streams[self.value]
        self.lasting = self.token = False
        self.is_shared = self.may_capture = True
        self.record()

    def share(self) -> None:
        """Notes that the program has taken the stream's number."""
        if self.value != LEGACY:
            self.is_shared = self.may_capture = True
            self.context.shared_streams.add(self)

    def capture_info(self) -> CaptureInfo | None:
        """The capture that the stream records into, if any."""
        # Some bindings crash in this call when the driver gives no edge data.
        function, has_edge_data = _capture_info_function()
        outputs = _Outputs()
        at = ctypes.addressof(outputs)
        last = (at + 40, at + 32) if has_edge_data else (at + 32,)
        self.run(function, (self.value, at, at + 8, at + 16, at + 24, *last))
        status, number, graph, nodes, count, _ = outputs[:]
        if status == header.CU_STREAM_CAPTURE_STATUS_ACTIVE:
            frontier = (ctypes.c_uint64 * count).from_address(nodes)[:] if count else ()
            return CaptureInfo(number, graph, tuple(frontier))
        # The driver hides the id of a capture that has failed.
        return CaptureInfo(self.begun_capture, 0) if status else None

    def add_capture_dependencies(self, nodes: list[int]) -> None:
        function = direct.cuStreamUpdateCaptureDependencies
        # CUDA 13 added a parameter for edge data.
        array = [(ctypes.c_uint64 * len(nodes))(*nodes), None][
            : len(function.argtypes) - 3
        ]
        flags = header.CU_STREAM_ADD_CAPTURE_DEPENDENCIES
        self.check(function, self.value, *array, len(nodes), flags)

    def finish(self) -> None:
        self.may_capture = True
        self.context.shared_streams.discard(self)
        if lasting_streams.get(self.value) is self:
            del lasting_streams[self.value]
        super().finish()


@cache
def _capture_info_function() -> tuple[Any, bool]:
    # Before CUDA 13, the form with edge data has a suffix.
    names = "cuStreamGetCaptureInfo_v3", "cuStreamGetCaptureInfo"
    function = direct.entry_point(next(n for n in names if n in header.PROTOTYPES))
    return function, len(function.argtypes) == 7
