"""Holds memory that another library had a view of, until the whole context has caught up.

Such a library may have queued work on streams that it never told of: PyTorch even ignores
`record_stream` for memory that is not its own. The wait is long, so many blocks share one.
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
        """Releases all. The context is current, and the thread's capture mode relaxed."""
        with lock:
            held, self._held = self._held, 0
            # Each runs even after a fault of the GPU, which makes all of them fail.
            with self._releases.pop_all():
                if held:
                    self._context.wait_for_all()
