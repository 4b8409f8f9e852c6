"""`with stream.capture() as batch:` records calls, to replay them in one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, Self

import cu
from cu._streams import StreamLike
from cu._uses import ambient

__all__ = ["Batch"]


class Batch:
    """The calls that a stream captured. It keeps all that they use."""

    _graph: cu.Graph
    _exec: cu.GraphExec

    def __init__(self, stream: cu.Stream) -> None:
        self.stream = stream

    @property
    def graph(self) -> cu.Graph:
        if not hasattr(self, "_graph"):
            raise ValueError("this Batch has no graph: its capture has not ended well")
        return self._graph

    def launch(self, stream: StreamLike | None = None) -> None:
        """Replays the calls, by default on the stream that captured them."""
        target = self.stream if stream is None else cu.Stream.from_object(stream)
        try:
            executable = self._exec
        except AttributeError:
            executable = self._exec = self.graph.instantiate()
        executable.launch(target)

    def close(self) -> None:
        for name in ("_exec", "_graph"):
            if handle := getattr(self, name, None):
                handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Stream(cu.Stream):
    @contextmanager
    def capture(
        self, mode: cu.StreamCaptureMode = cu.StreamCaptureMode.THREAD_LOCAL
    ) -> Iterator[cu.Batch]:
        """Records the work of the block, and of calls in it that name no stream."""
        batch, outer = cu.Batch(self), ambient.stream
        self.begin_capture(mode)
        ambient.stream = self
        try:
            yield batch
        except BaseException:
            # Ending a capture that the exception has broken fails, but does end it.
            with suppress(cu.Error):
                self.end_capture().close()
            raise
        else:
            batch._graph = self.end_capture()
        finally:
            ambient.stream = outer


class Graph(cu.Graph):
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
        if path is not None:
            Path(path).write_text(text)
        return text
