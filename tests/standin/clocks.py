"""What happens before what, by vector clocks, and which accesses that leaves unordered.

The order is the one that the driver promises, however the work happened to run. All
threads of the host share one clock, so the host is taken to have no races of its own.
"""

import itertools
import math
import threading
from collections import Counter, deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

READ, WRITE, UNORDERED = "read", "write", "unordered"
_MOST_LISTED = 10_000


class Access(NamedTuple):
    kind: str
    address: int
    size: int

    @property
    def end(self):
        return self.address + self.size

    def covers(self, other):
        return self.address <= other.address and other.end <= self.end

    def conflicts_with(self, other):
        overlaps = max(self.address, other.address) < min(self.end, other.end)
        return overlaps and (self.kind == WRITE or self.kind != other.kind)


class Track:
    """Steps that run in a row: a stream's, or those of one branch of a graph."""

    def __init__(self):
        self.unconfirmed = deque()
        """The steps that the host does not know to be finished, oldest first."""


@dataclass(eq=False)
class Step:
    """One piece of queued work, or one access by the host."""

    what: str
    stream: int | None
    """The stream's number: 1 for the legacy one, 2 for any thread's, None for the host."""
    track: Track
    tick: int
    clock: dict
    """By track, the tick of the last step before this. What the host knew is left out."""
    accesses: tuple
    thread: int = field(default_factory=threading.get_ident)
    confirmed_at: float = math.inf
    """The tick at which the host learned that it was finished."""

    @property
    def is_confirmed(self):
        return self.confirmed_at < math.inf

    def follows(self, other):
        """Whether `other` is sure to be finished when this begins."""
        is_in_clock = self.clock.get(other.track, 0) >= other.tick
        return is_in_clock or other.confirmed_at < self.tick

    def __repr__(self):
        where = "the host" if self.stream is None else f"stream {self.stream:#x}"
        return f"<{self.what} on {where}, at tick {self.tick}>"


class Race(NamedTuple):
    earlier: Step
    earlier_access: Access
    later: Step
    later_access: Access

    def __repr__(self):
        first, second = (
            f"the {access.kind} of {access.size} bytes at {access.address:#x} by {step}"
            for step, access in (self[:2], self[2:])
        )
        return f"{second} does not follow {first}"


class Wait(NamedTuple):
    """A stream's wait for an event, outside a capture."""

    step: Step
    record: Step
    last_call: Step | None
    """The last step before `record` on its stream that is no record or wait itself."""


class Order:
    def __init__(self, memory_at):
        self.races = deque(maxlen=_MOST_LISTED)
        """Conflicting accesses that nothing orders. They are no faults of the model."""
        self.steps = deque(maxlen=_MOST_LISTED)
        self.waits = deque(maxlen=_MOST_LISTED)
        self.records = Counter()
        """By a stream's number: how many events were recorded there."""
        self._memory_at = memory_at
        self._ticks = itertools.count(1)
        self._open = {}
        """By allocation: the steps, each with an access, that a later one may race with."""
        self._marked = ()

    def clear(self):
        """Empties the lists for tests. The order itself stays."""
        for listed in (self.races, self.steps, self.waits, self.records):
            listed.clear()

    @contextmanager
    def marking(self, *kinds):
        """Takes the block's accesses of `kinds` as unordered, which no driver can tell."""
        self._marked = kinds
        try:
            yield
        finally:
            self._marked = ()

    def accesses(self, triples):
        """The accesses of a call that is made now, each from a kind, address and size."""
        return tuple(
            Access(UNORDERED if kind in self._marked else kind, address, size)
            for kind, address, size in triples
            if address and size
        )

    def add(self, what, stream, track, before, accesses):
        """Notes a step that follows the steps `before`, and all that the host knows."""
        clock = {}
        for step in before:
            for other, tick in (*step.clock.items(), (step.track, step.tick)):
                is_news = other.unconfirmed and other.unconfirmed[0].tick <= tick
                if is_news and tick > clock.get(other, 0):
                    clock[other] = tick
        step = Step(what, stream, track, next(self._ticks), clock, accesses)
        track.unconfirmed.append(step)
        self.steps.append(step)
        for access in accesses:
            self._check(step, access)
        return step

    def add_on_host(self, what, accesses):
        self.confirm(self.add(what, None, Track(), (), accesses))

    def confirm(self, step):
        """Notes that the host has seen `step` finished, and so all that it follows."""
        now = next(self._ticks)
        for track, tick in (*step.clock.items(), (step.track, step.tick)):
            while track.unconfirmed and track.unconfirmed[0].tick <= tick:
                track.unconfirmed.popleft().confirmed_at = now

    def _check(self, step, access):
        memory, still_open = self._memory_at(access.address), []
        # The driver stages the copies of pageable memory one at a time.
        can_race = memory is not None or step.stream is None
        for other, earlier in self._open.get(memory, ()):
            if other is step or step.follows(other):
                # Whatever would race with the earlier access now races with this one.
                is_replaced = access.kind in (WRITE, earlier.kind)
                if other.is_confirmed or (is_replaced and access.covers(earlier)):
                    continue
            elif can_race and access.conflicts_with(earlier):
                self.races.append(Race(other, earlier, step, access))
            still_open.append((other, earlier))
        self._open[memory] = [*still_open, (step, access)]
