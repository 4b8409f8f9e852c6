"""CuPy."""

from __future__ import annotations

import sys
from functools import cached_property
from typing import Any

from ..lifetime.known_ranges import exported, resource_at
from ..lifetime.span import UNHELD, Intent, Span
from .dtypes import dtype_name
from .library import LibraryAdapter
from .protocols import checked


class CupyAdapter(LibraryAdapter):
    module, array_class = "cupy", "ndarray"

    def read(self, array: Any, intent: Intent) -> Span:
        memory, dtype = array.data, dtype_name(array.dtype)
        address = memory.ptr
        resource = (resource_at(address) or UNHELD) if exported else UNHELD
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
        number: int = self.stream(device).ptr
        return number

    @cached_property
    def stream(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return sys.modules["cupy"].cuda.get_current_stream

    def keeper_of(self, stream: Any) -> object:
        cupy = sys.modules.get("cupy")
        # A stream that only borrows its number has the object that owns it, or nothing.
        is_theirs = cupy is not None and type(stream) is cupy.cuda.Stream
        return stream if is_theirs else None
