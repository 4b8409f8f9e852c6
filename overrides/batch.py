"""`with stream.capture() as batch:` records calls, to replay them in one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self

import cu
from cu._launch_records import Record, recordings
from cu._streams import StreamLike
from cu._uses import Enclosing, ambient

__all__ = ["Batch"]


class Batch:
    """The calls that a stream captured. It keeps all that they use."""

    _graph: cu.Graph
    _exec: cu.GraphExec

    def __init__(self, stream: cu.Stream) -> None:
        self.stream = stream
        self._launches: list[Record] = []

    @property
    def graph(self) -> cu.Graph:
        if not hasattr(self, "_graph"):
            raise ValueError("this Batch has no graph: its capture has not ended well")
        return self._graph

    def launch(self, stream: StreamLike | None = None) -> None:
        """Replays the calls, by default on the stream that captured them."""
        target = self.stream if stream is None else cu.Stream.from_object(stream)
        self._executable().launch(target)

    def update(self, launch: int | cu.Launcher[...], /, **arguments: Any) -> None:
        """Changes arguments of one captured call of a launcher, for later replays.

        `launch` is the launcher, or else the call's number among those of all
        launchers, from 0. `graph` keeps the arguments that were captured.
        """
        record, executable = self._find(launch), self._executable()
        with executable._lock:
            record.update(executable, arguments)

    def _find(self, launch: Any) -> Record:
        launches = self._launches
        if hasattr(launch, "__index__"):
            if not -len(launches) <= launch < len(launches):
                raise IndexError(
                    f"`launch` is {launch}, but this Batch has {len(launches)} launches"
                )
            record: Record = launches[launch]
            return record
        if not hasattr(launch, "_signature"):
            kind = type(launch).__name__
            raise TypeError(f"`launch` must be a launcher or a number, not {kind}")
        found = [n for n, r in enumerate(launches) if r.signature is launch._signature]
        if len(found) != 1:
            advice = f"; give the number of one: {found}" if found else ""
            raise ValueError(
                f"this Batch has {len(found)} launches of {launch.__name__}{advice}"
            )
        return launches[found[0]]

    def _executable(self) -> cu.GraphExec:
        try:
            return self._exec
        except AttributeError:
            # Of two threads that both get here, one wins.
            made: cu.GraphExec = vars(self).setdefault(
                "_exec", self.graph.instantiate()
            )
            return made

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
        batch, enclosing, number = cu.Batch(self), Enclosing(self), -1
        was_idle, outer = not self.is_capturing(), ambient.get()
        try:
            self.begin_capture(mode)
            ambient.set(enclosing)
            number = self.get_capture_info().id
            recordings[number] = batch._launches
            yield batch
            batch._graph = self.end_capture()
        except BaseException:
            # Ending a capture that the exception has broken fails, but does end it.
            with suppress(cu.Error):
                if was_idle and not self.closed and self.is_capturing():
                    self.end_capture().close()
            raise
        finally:
            enclosing.stream = None
            ambient.set(outer)
            recordings.pop(number, None)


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
