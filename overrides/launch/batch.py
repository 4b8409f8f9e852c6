"""`Batch`: captured calls, which one call replays."""

from __future__ import annotations

from typing import Any, Self

import cu
from cu._core.lifetime.context_state import lock
from cu._memory.stream_argument import StreamLike

from .records import CapturedLaunch

__all__ = ["Batch"]


class Batch:
    """The calls that a stream captured. It keeps all that they use."""

    _graph: cu.Graph | None = None
    _exec: cu.GraphExec | None = None

    def __init__(self, stream: cu.Stream) -> None:
        self.stream = stream
        self._launches: list[CapturedLaunch] = []

    @property
    def graph(self) -> cu.Graph:
        if self._graph is None:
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

    def _find(self, launch: Any) -> CapturedLaunch:
        launches = self._launches
        if hasattr(launch, "__index__"):
            if not -len(launches) <= launch < len(launches):
                raise IndexError(
                    f"`launch` is {launch}, but this Batch has {len(launches)} launches"
                )
            record: CapturedLaunch = launches[launch]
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
        if self._exec is None:
            with lock:
                self._exec = self._exec or self.graph.instantiate()
        return self._exec

    def close(self) -> None:
        for handle in (self._exec, self._graph):
            if handle is not None:
                handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
