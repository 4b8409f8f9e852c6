"""The base of the adapters for libraries that have a current stream."""

from __future__ import annotations

import sys
from typing import Any

from ..lifetime.context_state import shared_primary
from ..lifetime.residence import Home
from ..lifetime.span import Intent, Span
from ..lifetime.stream_state import StreamState, stream_state


class LibraryAdapter(Home):
    """An array of such a library lives on the library's current stream."""

    module: str
    array_class: str

    def __init__(self) -> None:
        self._lasting: dict[tuple[int, int], StreamState] = {}
        """By device and number: its streams that are never destroyed under this package."""

    def read(self, array: Any, intent: Intent) -> Span:
        """Checks `array` against `intent`."""
        raise NotImplementedError

    def number(self, device: int) -> int:
        """The driver's number for the current stream."""
        raise NotImplementedError

    def is_current_lasting(self, device: int) -> bool:
        """Whether the library never destroys its current stream."""
        return False

    def lasting_stream(self, stream: object, number: int) -> StreamState | None:
        """The state of `stream`, if it is one that the library never destroys."""
        return None

    def keeper_of_current(self, device: int) -> object:
        """What keeps the current stream from being destroyed, if anything can."""
        return None

    def owns(self, cls: type) -> bool:
        return issubclass(
            cls, getattr(sys.modules.get(self.module), self.array_class, ())
        )

    def is_in_use(self) -> bool:
        return self.module in sys.modules

    def current(self, device: int) -> StreamState:
        number = self.number(device)
        state = self._lasting.get((device, number))
        if state is None or not state.token:
            lasting = self.is_current_lasting(device)
            state = stream_state(shared_primary(device), number, lasting=lasting)
            if state.lasting:
                self._lasting = {k: s for k, s in self._lasting.items() if s.token}
                self._lasting[device, number] = state
        return state
