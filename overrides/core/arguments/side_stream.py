"""A stream for one call: where the driver refuses the legacy one, or to ask about a context."""

from __future__ import annotations

from ctypes import addressof, c_uint64
from functools import partial

from cu import _header as header

from ..driver import direct
from ..driver.cells import destroy
from ..lifetime.context_state import ContextState
from ..lifetime.resource import Resource
from ..lifetime.stream_state import StreamState


class SideStream:
    """It is destroyed when it is dropped. The driver puts that off until its work is done."""

    def __init__(self, context: ContextState) -> None:
        cell = c_uint64()
        destroy_stream = partial(destroy, "cuStreamDestroy", cell)
        self._stream = Resource(context, destroy_stream)
        with context:
            flags = header.CU_STREAM_NON_BLOCKING
            direct.checked(direct.cuStreamCreate, addressof(cell), flags)
        self.state = StreamState(context, cell.value, is_ours=True)
        self._events = Resource(context, self.state.destroy_events)
