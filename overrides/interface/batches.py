"""`with stream.capture() as batch:` records calls, to replay them in one."""

from __future__ import annotations

import os
import re
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Literal

import cu
from cu._core.lifetime.guarded_block import GuardedBlock
from cu._core.lifetime.other_copies import EnclosingCapture, enclosing
from cu._core.order.captures import captures


class Stream(cu.Stream):
    def capture(
        self,
        mode: cu.StreamCaptureMode = cu.StreamCaptureMode.THREAD_LOCAL,
        *,
        concurrent: bool = False,
    ) -> AbstractContextManager[cu.Batch]:
        """Records the work of the block, and of calls in it that name no stream.

        With `concurrent`, calls whose memory does not conflict are replayed side by side.
        """
        return GuardedBlock(self._capturing(mode, bool(concurrent)))

    def _capturing(
        self, mode: cu.StreamCaptureMode, is_concurrent: bool
    ) -> Generator[cu.Batch, None, None]:
        batch, inner = cu.Batch(self), EnclosingCapture(self)
        was_idle, outer = not self.is_capturing(), enclosing.get()
        try:
            self.begin_capture(mode)
            enclosing.set(inner)
            capture = captures[self.get_capture_info().id]
            capture.launches, capture.is_concurrent = batch._launches, is_concurrent
            yield batch
            batch._complete(self.end_capture(), capture)
        except BaseException:
            # Ending a capture that the exception has broken fails, but does end it.
            with suppress(cu.Error):
                if was_idle and not self.closed and self.is_capturing():
                    self.end_capture().close()
            raise
        finally:
            inner.stream = None
            enclosing.set(outer)


class Graph(cu.Graph):
    _launcher_names: Mapping[int, str] = {}
    """By function: the launchers that a `Batch` captured."""

    def to_dot(
        self,
        path: str | os.PathLike[str] | None = None,
        flags: cu.GraphDebugDotFlags | Literal[0] = 0,
    ) -> str:
        """The graph in Graphviz's DOT language, which is also written to `path`."""
        import tempfile
        from pathlib import Path

        with tempfile.TemporaryDirectory() as folder:
            self.debug_dot_print(Path(folder, "graph.dot"), flags)
            text = Path(folder, "graph.dot").read_text()
        # The driver gives each kernel's mangled symbol.
        names = {
            cu.Function.from_handle(function).get_name(): name
            for function, name in self._launcher_names.items()
        }
        text = re.sub(r"_Z[\w$]+", lambda word: names.get(word[0], word[0]), text)
        if path is not None:
            Path(path).write_text(text)
        return text
