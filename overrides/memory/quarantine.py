"""Holds memory that another library had a view of, until the whole context is idle.

Such a library may have queued work on streams that it never reported: PyTorch even
ignores `record_stream` for memory that is not its own. Waiting for a context is slow,
so many blocks share one wait.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from cu._core.lifetime.context_state import ContextState, lock


class Quarantine:
    def __init__(self, context: ContextState, capacity: int) -> None:
        self._context = context
        self.capacity, self._held = capacity, 0
        self._releases = ExitStack()

    def admit(self, size: int, release: Callable[[], object]) -> None:
        with lock:
            self._releases.callback(release)
            self._held += size
            if self._held > self.capacity:
                self.end()

    def end(self) -> None:
        """Waits, then releases all. Call it in the context, in relaxed capture mode."""
        with lock:
            held, self._held = self._held, 0
            # Every release runs even after a GPU fault, which makes all of them raise.
            with self._releases.pop_all():
                if held:
                    self._context.wait_for_all()
