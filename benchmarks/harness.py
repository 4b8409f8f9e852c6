"""Times contenders side by side, and judges `cu` against its targets.

A benchmark module has a generator `rows()`, which sets each row up, yields it, and
cleans up afterwards. `python benchmarks/run.py NAME` runs the module NAME.
"""

import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

SUBJECT = "cu"


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Contender:
    run: Callable[[int], float | None]
    """Does the work so many times, in a loop of its own. It may return its seconds."""
    check: Callable[[], object]
    """Raises unless the last run left the right result."""
    prepare: Callable[[], object] = _nothing
    """Runs, untimed, before each run: to spoil the result, or let the GPU catch up."""


Contenders = Mapping[str, Contender]


@dataclass(frozen=True)
class Target:
    """`cu` takes at most `ratio` times the time of the fastest of `against`."""

    ratio: float
    against: Sequence[str]
    plus: float = 0.0
    """Seconds that it may take beyond that."""


@dataclass(frozen=True)
class Row:
    work: str
    contenders: Contenders | Callable[[], Contenders]
    """By name. The one called "cu" is judged.

    A function makes them only if the row is run, and what it raises fails only this row.
    """
    targets: Sequence[Target] = ()
    calls: int = 500
    rounds: int = 31
    nbytes: int = 0
    """What one call moves, for a row that is told in GB/s."""


@dataclass(frozen=True)
class Verdict:
    peer: str
    ratio: float
    """The median, over the rounds, of `cu`'s time divided by the peer's."""
    low: float
    high: float
    """The quartiles of that ratio."""
    wanted: str
    is_met: bool


@dataclass(frozen=True)
class Result:
    work: str
    seconds: dict[str, float]
    """By contender: the median time of one call."""
    nbytes: int = 0
    verdicts: list[Verdict] = field(default_factory=list)


def measure(row: Row) -> Result:
    """Runs the contenders in turn, round after round, each round starting one later."""
    contenders = row.contenders() if callable(row.contenders) else row.contenders
    names = list(contenders)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for number in range(-1, row.rounds):
        start = number % len(names)
        for name in names[start:] + names[:start]:
            seconds = _time(contenders[name], row.calls)
            if number in (-1, row.rounds - 1):
                contenders[name].check()
            if number >= 0:
                samples[name].append(seconds)
    medians = {name: statistics.median(times) for name, times in samples.items()}
    verdicts = [_judge(target, samples, medians) for target in row.targets]
    return Result(row.work, medians, row.nbytes, verdicts)


def _time(contender: Contender, calls: int) -> float:
    contender.prepare()
    gc.disable()
    try:
        start = time.perf_counter()
        own = contender.run(calls)
        elapsed = time.perf_counter() - start
    finally:
        gc.enable()
    return (elapsed if own is None else own) / calls


def _judge(
    target: Target, samples: Mapping[str, list[float]], medians: Mapping[str, float]
) -> Verdict:
    peer = min(target.against, key=medians.__getitem__)
    pairs = zip(samples[SUBJECT], samples[peer], strict=True)
    low, ratio, high = statistics.quantiles([ours / theirs for ours, theirs in pairs])
    allowed = target.ratio + target.plus / medians[peer]
    wanted = f"+{duration(target.plus)}" if target.plus else f"{target.ratio:.2f}"
    return Verdict(peer, ratio, low, high, wanted, ratio <= allowed)


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


HEADING = (
    "| work | cu | the others | time of cu ÷ theirs (quartiles), and target |\n"
    "| --- | --- | --- | --- |"
)


def markdown(result: Result) -> str:
    def figure(name: str) -> str:
        seconds = result.seconds[name]
        rate = f"{result.nbytes / seconds / 1e9:.1f} GB/s"
        return rate if result.nbytes else duration(seconds)

    others = [f"{name} {figure(name)}" for name in result.seconds if name != SUBJECT]
    verdicts = [
        f"{v.peer} {v.ratio:.2f} ({v.low:.2f} to {v.high:.2f}), "
        + (f"≤ {v.wanted}" if v.is_met else f"**misses {v.wanted}**")
        for v in result.verdicts
    ]
    cells = (result.work, figure(SUBJECT), ", ".join(others), "<br>".join(verdicts))
    return f"| {' | '.join(cells)} |"
