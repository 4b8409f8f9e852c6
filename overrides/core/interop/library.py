"""The base of the adapters for libraries that have a current stream."""

from __future__ import annotations

import sys
from typing import Any

from ..lifetime.context_state import ContextState, shared_primary
from ..lifetime.residence import Home
from ..lifetime.span import Intent, Span
from ..lifetime.stream_state import StreamState, lasting_streams
from ..lifetime.timeline import LEGACY


class LibraryAdapter(Home):
    """An array of such a library lives on the library's current stream."""

    module: str
    array_class: str

    def read(self, array: Any, intent: Intent) -> Span:
        """Checks `array` against `intent`."""
        raise NotImplementedError

    def number(self, device: int) -> int:
        """The driver's number for the current stream."""
        raise NotImplementedError

    def stream(self, device: int) -> object:
        """The library's object for the current stream."""
        raise NotImplementedError

    def keeper_of(self, stream: object) -> object:
        """If `stream` is this library's: what keeps it, or True if it lasts for good."""
        raise NotImplementedError

    def owns(self, cls: type) -> bool:
        return issubclass(
            cls, getattr(sys.modules.get(self.module), self.array_class, ())
        )

    def is_in_use(self) -> bool:
        return self.module in sys.modules

    def side_stream(self, context: ContextState) -> StreamState | None:
        """Its current stream in `context`, if it is in use and that is not the legacy one."""
        if self.is_in_use() and self.number(context.device) > LEGACY:
            return self.current(context.device) if context.is_primary else None
        return None

    def current(self, device: int) -> StreamState:
        number = self.number(device)
        if number <= LEGACY:
            return shared_primary(device).legacy
        if state := lasting_streams.get(number):
            return state
        keeper = self.keeper_of(self.stream(device))
        return shared_primary(device).streams.find(number, keeper)
