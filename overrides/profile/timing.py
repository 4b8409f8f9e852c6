"""`cu.bench(f)`: the time that the GPU takes for the work of a function."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any

import cu
from cu._core.abi.codecs import DOUBLE, INT64
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import (
    ContextState,
    all_contexts,
    current_context,
    retained_primary,
    shared_primary,
)
from cu._core.lifetime.stream_state import StreamState
from cu._core.order.stream_choice import StreamLike, choose_stream

from .stopwatch import Stopwatch

__all__ = ["Timing", "bench"]

_FEWEST_SAMPLES = 5
_EMPTY_LAPS = 15
_MARGIN = 100e-6
"""Seconds that the host gets beyond its usual time, and more after each late lap."""
_MOST_LATE = 4
"""After so many late laps in a row, the function is taken to wait for the GPU."""
_GLANCE_LAPS = 5
_NO_WORK = 1e-6
"""In seconds. Any kernel or copy takes about this long, or longer."""


class Timing:
    """What `bench` measured, in seconds. It prints as the median and the spread."""

    def __init__(self, samples: Iterable[float], includes_host: bool = False) -> None:
        self.samples = tuple(samples)
        """The time of each call, in order."""
        self.includes_host = includes_host
        """Whether the function waits for the GPU, which then waits for the host in turn."""

    def quantile(self, share: float) -> float:
        """The time within which that `share` of the calls, from 0 to 1, finished."""
        if not 0 <= share <= 1:
            raise ValueError(f"`share` must be from 0 to 1, but is {share}")
        ordered = sorted(self.samples)
        place = share * (len(ordered) - 1)
        below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
        return below + (above - below) * (place % 1)

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    @property
    def spread(self) -> float:
        """Half the range of the middle half of the samples."""
        return (self.quantile(0.75) - self.quantile(0.25)) / 2

    @property
    def mean(self) -> float:
        return math.fsum(self.samples) / len(self.samples)

    @property
    def min(self) -> float:
        return min(self.samples)

    @property
    def max(self) -> float:
        return max(self.samples)

    def __str__(self) -> str:
        median = self.median
        unit, scale = (
            ("s", 1) if median >= 1 else ("ms", 1e3) if median >= 1e-3 else ("µs", 1e6)
        )
        note = ", with the host's time" * self.includes_host
        return (
            f"{median * scale:.2f} ± {self.spread * scale:.2f} {unit} "
            f"({len(self.samples)} calls{note})"
        )

    def __repr__(self) -> str:
        return f"<Timing {self}>"


def bench(
    function: Callable[[], object],
    *,
    setup: Callable[[], object] | None = None,
    cold: bool = False,
    seconds: float = 0.1,
    repeats: int | None = None,
    warmup: float = 0.025,
    stream: StreamLike | None = None,
    ctx: cu.Ctx | None = None,
) -> Timing:
    """Times the GPU work that `function` queues, on any stream and through any library.

    After `warmup` seconds it times `repeats` calls, or else calls for about `seconds`, and
    at least five. `setup` runs untimed before every call, and `cold` then empties the L2
    cache. A program with several contexts names one, by `ctx` or `stream`, and only that
    one's work counts.
    """
    prepare = _nothing if setup is None else setup
    for name, value in ("function", function), ("setup", prepare):
        if not callable(value):
            kind = type(value).__name__
            raise TypeError(
                f"`{name}` must be callable, as `lambda: ...` is, not {kind}"
            )
    seconds, warmup = _duration(seconds, "seconds"), _duration(warmup, "warmup")
    if repeats is not None and INT64._check(repeats, "repeats") < 1:
        raise ValueError(f"`repeats` must be at least 1, but is {repeats}")
    # The first call may load code, or make the context.
    prepare()
    function()
    state, _source = _stream_of(stream, ctx)
    _require_work_in(state, function, prepare)
    stopwatch = Stopwatch(state, cold=cold)
    return _measure(stopwatch, function, prepare, seconds, repeats, warmup)


def _measure(
    stopwatch: Stopwatch,
    function: Callable[[], object],
    prepare: Callable[[], object],
    seconds: float,
    repeats: int | None,
    warmup: float,
) -> Timing:
    hold = 2 * _warm_up(function, prepare, stopwatch, warmup)
    overhead = _overhead(stopwatch)

    samples: list[float] = []
    late, deadline = 0, perf_counter() + (0 if repeats else seconds)
    while len(samples) < (repeats or _FEWEST_SAMPLES) or perf_counter() < deadline:
        prepare()
        is_held = late < _MOST_LATE
        lap = stopwatch.lap(function, hold + _MARGIN * 4**late if is_held else 0)
        if is_held:
            late = late + 1 if lap.is_late else 0
        if not (is_held and lap.is_late):
            samples.append(max(lap.seconds - overhead, 0.0))
    return Timing(samples, includes_host=late == _MOST_LATE)


def _nothing() -> None:
    pass


def _duration(value: Any, name: str) -> float:
    seconds = float(DOUBLE._check(value, name))
    if not 0 <= seconds < math.inf:
        raise ValueError(f"`{name}` must be a finite time from 0 up, but is {value}")
    return seconds


def _stream_of(
    stream: StreamLike | None, ctx: cu.Ctx | None
) -> tuple[StreamState, object]:
    context = None if ctx is None else cu.Ctx._check(ctx, "ctx")._context()
    if context is None and stream is None:
        context = _only_context()
    state, source = choose_stream(stream, (), "bench", context)
    if context and state.context is not context:
        raise ValueError("`stream` belongs to another context than `ctx`")
    if state.is_blocked():
        raise ValueError("bench() cannot time a capture; time its Batch's `launch`")
    return state, source


def _only_context() -> ContextState | None:
    # This adds another library's context to those that are known.
    current_context()
    contexts = all_contexts()
    if len(contexts) > 1:
        raise ValueError("this program has several contexts; give `ctx` or `stream`")
    return contexts[0] if contexts else None


def _require_work_in(
    stream: StreamState, function: Callable[[], object], prepare: Callable[[], object]
) -> None:
    """Raises if the function's work goes to another context than that of `stream`.

    Any library may queue it, so only timing tells. Other threads may be using the other
    contexts, which are left alone unless this one gets no work.
    """

    def glance(at: StreamState) -> float:
        stopwatch = Stopwatch(at, cold=False)
        # The GPU may turn to another context during a lap, which only adds time.
        return _measure(stopwatch, function, prepare, 0, _GLANCE_LAPS, 0).min

    unmet = _devices_with_unmet_primary()
    if not (unmet or len(all_contexts()) > 1) or (own := glance(stream)) >= _NO_WORK:
        return
    for context in dict.fromkeys([*all_contexts(), *map(shared_primary, unmet)]):
        if context is stream.context or not _can_be_timed(context):
            continue
        if glance(context.legacy) >= own + _NO_WORK:
            kind = "the primary context" if context.is_primary else "another context"
            raise ValueError(
                f"`function` queues its work in {kind} of device {context.device}, and "
                "not in the one that is timed; give that context as `ctx`, or one of "
                "its streams as `stream`"
            )


def _devices_with_unmet_primary() -> list[int]:
    """Those whose primary context is active, but known only to another library."""
    return [
        device
        for device in range(cu.device_get_count())
        if retained_primary(device) is None
        and call("cuDevicePrimaryCtxGetState", device)
    ]


def _can_be_timed(context: ContextState) -> bool:
    """Whether it is open, and has no capture that timing would break."""
    if context.release:
        is_open = bool(context.openings or context.is_pinned)
    else:
        # Another library owns this context, and may have destroyed it unless it is current.
        is_open = context is current_context()
    streams = context.known_streams() if is_open else ()
    return is_open and not any(s.token and s.is_blocked() for s in streams)


def _warm_up(
    function: Callable[[], object],
    prepare: Callable[[], object],
    stopwatch: Stopwatch,
    seconds: float,
) -> float:
    """Calls `function` for so many `seconds`. Gives the host's usual time for a call."""
    times: list[float] = []
    deadline = perf_counter() + seconds
    while not times or perf_counter() < deadline:
        prepare()
        stopwatch.wait()
        start = perf_counter()
        function()
        times.append(perf_counter() - start)
    return Timing(times).median


def _overhead(stopwatch: Stopwatch) -> float:
    """The time between the two events when there is no work between them."""
    laps = [stopwatch.lap(_nothing, 2 * _MARGIN) for _ in range(_EMPTY_LAPS)]
    on_time = [lap for lap in laps if not lap.is_late]
    return Timing(lap.seconds for lap in on_time or laps).median
