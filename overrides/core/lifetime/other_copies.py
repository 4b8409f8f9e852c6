"""What the copies of this package in one process share, so that their work is ordered.

Pinned, registered and managed memory passes between them as a plain NumPy array. So a copy
that uses such memory without owning it first has the others finish their conflicting
work. From then on the owner does the same. So do all copies for a device array whose
library has no stream that could order them, as with plain DLPack.

A capture can span the copies. The first to meet it is its *host*, and any other a *guest*.
A guest keeps its own memory alive, and tells the host of each call. The two meet on the
legacy stream: the guest's memory lives there while the graph exists, and each replay follows
that stream and makes it wait.

The copies may be of different releases. They use nothing of each other but what this
module declares, so an incompatible change here needs a new `_SHARED_NAME`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from threading import Lock, get_ident
from types import ModuleType
from typing import Any, NamedTuple, Protocol

_SHARED_NAME = "_cu_copies_1"


class EnclosingCapture:
    """The `Stream.capture()` around a call. Its stream is None once that has ended."""

    def __init__(self, stream: Any = None) -> None:
        self.stream = stream
        """It may be another copy's, which is known only by `__cuda_stream__`."""
        self.thread = get_ident()
        """A new thread may inherit the variable `enclosing`, but not the capture."""


class GuestArray(NamedTuple):
    """An array of PyTorch or CuPy in a guest's call. The host can read these itself."""

    name: str
    array: object
    writes: bool


class SharedCapture(Protocol):
    """One copy's record of a capture. Contexts and streams are the driver's numbers."""

    is_ours: bool
    """Whether that copy began it."""
    is_guest: bool

    def begin_guest_call(
        self, context: int, stream: int, arrays: Sequence[GuestArray]
    ) -> None: ...

    def end_guest_call(self) -> None: ...


_shared = vars(sys.modules.setdefault(_SHARED_NAME, ModuleType(_SHARED_NAME)))

enclosing: ContextVar[EnclosingCapture] = _shared.setdefault(
    "enclosing", ContextVar("enclosing", default=EnclosingCapture())  # noqa: B039
)
"""Not a thread's own, since another asyncio task may run while a capture awaits."""

capture_tables: list[Mapping[int, SharedCapture]] = _shared.setdefault("captures", [])
"""Each copy's captures, by id."""

buffer_types: set[type] = _shared.setdefault("buffer_types", set())
"""Each copy's `Buffer`. Once exported, it lives on the legacy stream."""

host_work_finishers: list[Callable[[int, int, int, int], None]] = _shared.setdefault(
    "host_work_finishers", []
)
"""One function for each copy. Given an access (an address in the memory, and the start, end
and mode), it blocks until that copy's conflicting work is done."""

context_synchronizers: list[Callable[[], None]] = _shared.setdefault(
    "context_synchronizers", []
)
"""For each copy: what blocks until all its contexts are idle."""

profiling: Lock = _shared.setdefault("profiling", Lock())
"""Held while a profile is recorded. CUPTI gives its records to one receiver in a process."""


def host_of(capture_id: int) -> SharedCapture | None:
    """Do not keep the result: it may keep its graph alive, which a guest must outlive."""
    for table in capture_tables:
        if (capture := table.get(capture_id)) and not capture.is_guest:
            return capture
    return None
