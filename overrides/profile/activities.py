"""`with cu.profile("gpuprofile.csv") as p:` records every kernel, copy and memset."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TextIO

from .cupti import Recording

__all__ = ["Activity", "Profile", "profile"]


class Activity(NamedTuple):
    """One kernel, copy or memset, as the GPU timed it. Fields that do not apply are None."""

    name: str
    kind: str
    """One of kernel, copy and memset."""
    start_ns: int
    """Since the profile began."""
    duration_ns: int
    device: int
    stream: int
    """As `Stream.get_id` gives it."""
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    bytes: int | None = None


class Profile:
    """The `activities` of a `with` block, in order of start. It prints as totals by name."""

    def __init__(self) -> None:
        self.activities: list[Activity] = []

    def __str__(self) -> str:
        by_name = defaultdict[str, list[int]](list)
        for activity in self.activities:
            by_name[activity.name].append(activity.duration_ns)
        whole = sum(map(sum, by_name.values())) or 1
        lines = [f"{'total ms':>10} {'share':>6} {'calls':>7} {'mean µs':>10}  name"]
        for name, times in sorted(by_name.items(), key=lambda item: -sum(item[1])):
            total = sum(times)
            lines.append(
                f"{total / 1e6:10.3f} {total / whole:6.1%} {len(times):7} "
                f"{total / len(times) / 1e3:10.1f}  {name}"
            )
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace for Perfetto if `path` ends in .json, and else CSV."""
        write = (
            self._write_trace if os.fspath(path).endswith(".json") else self._write_csv
        )
        draft = f"{os.fspath(path)}.{os.getpid()}.tmp"
        try:
            with open(draft, "w", newline="", encoding="utf-8") as file:
                write(file)
            os.replace(draft, path)
        finally:
            if os.path.exists(draft):
                os.unlink(draft)

    def _write_csv(self, file: TextIO) -> None:
        import csv

        writer = csv.writer(file)
        writer.writerow(Activity._fields)
        writer.writerows(map(_cell, activity) for activity in self.activities)

    def _write_trace(self, file: TextIO) -> None:
        import json

        events: list[dict[str, object]] = []
        for device, stream in sorted({(a.device, a.stream) for a in self.activities}):
            where = {"ph": "M", "pid": device + 1, "tid": stream}
            events.append(
                {**where, "name": "process_name", "args": {"name": f"GPU {device}"}}
            )
            events.append(
                {**where, "name": "thread_name", "args": {"name": f"stream {stream}"}}
            )
        for activity in self.activities:
            details = list(activity._asdict().items())[Activity._fields.index("grid") :]
            events.append(
                {
                    "ph": "X",
                    "name": activity.name,
                    "cat": activity.kind,
                    "pid": activity.device + 1,
                    "tid": activity.stream,
                    "ts": activity.start_ns / 1e3,
                    "dur": activity.duration_ns / 1e3,
                    "args": {
                        key: _cell(value) for key, value in details if value is not None
                    },
                }
            )
        json.dump({"traceEvents": events, "displayTimeUnit": "ns"}, file)


def _cell(value: object) -> object:
    return "x".join(map(str, value)) if isinstance(value, tuple) else value


@contextmanager
def profile(path: str | os.PathLike[str] | None = None) -> Iterator[Profile]:
    """Records the GPU work of the block, whichever library queues it, and waits for it.

    The result is complete, and saved to `path`, once the block has ended.
    """
    if path is not None and not os.access(os.path.dirname(path) or ".", os.W_OK):
        raise ValueError(f"`path` is in no folder that can be written to: {path}")
    result = Profile()
    recording = Recording()
    try:
        yield result
    finally:
        # A block that was never exited gets here only at interpreter shutdown.
        if not sys.is_finalizing():
            activities = (Activity(**row) for row in recording.finish())
            result.activities = sorted(activities, key=lambda each: each.start_ns)
            if path is not None:
                result.save(path)
