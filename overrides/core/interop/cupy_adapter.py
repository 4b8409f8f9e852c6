"""CuPy."""

from __future__ import annotations

import sys
from typing import Any

from ..lifetime.known_ranges import known_ranges, resource_at
from ..lifetime.span import UNHELD, Intent, Span
from .dtypes import dtype_name
from .library import LibraryAdapter
from .protocols import checked


class CupyAdapter(LibraryAdapter):
    module, array_class = "cupy", "ndarray"

    def read(self, array: Any, intent: Intent) -> Span:
        memory, dtype = array.data, dtype_name(array.dtype)
        address = memory.ptr
        resource = (known_ranges and resource_at(address)) or UNHELD
        span = Span(
            intent,
            address,
            array.nbytes,
            resource,
            memory.device_id,
            dtype,
            self,
            array,
        )
        # The public `flags` builds an object.
        return span if array._c_contiguous else checked(span, False, False)

    def number(self, device: int) -> int:
        number: int = sys.modules["cupy"].cuda.get_current_stream(device).ptr
        return number

    def keeper_of_current(self, device: int) -> object:
        cuda = sys.modules["cupy"].cuda
        stream = cuda.get_current_stream(device)
        # An `ExternalStream` does not own its stream.
        return stream if type(stream) is cuda.Stream else None
