"""Concurrent batches, beside the graphs that other libraries capture from the same calls."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from batch_peers import Launch, Replay, Work, with_core, with_cu, with_cupy, with_torch
from harness import Contender, Contenders, Row, Target
from heat import relax

import cu

HERE = Path(__file__).parent
LAUNCHES = 240
"""In each graph."""
CHAINS = "PyTorch", "CuPy", "cuda.core"
FORKED = "CuPy, forked by hand", "cuda.core, forked by hand"
NO_SLOWER = 1.03
"""Two graphs of the same shape may differ by so much."""
FIELDS = (3, 300, 1 / 2), (8, 128, 1 / 3.5), (1, 300, NO_SLOWER), (3, 4000, NO_SLOWER)
"""How many, their size, and the target."""
SHAPES: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "a chain": lambda n, count: (n + 1, n),
    "readers of one buffer": lambda n, count: (n + 1, 0),
    "separate slices": lambda n, count: (n + 1, count + n + 1),
}
"""Which cell the launch `n` of `count` writes, and which it reads."""


def rows() -> Iterator[Row]:
    with cu.Ctx(0) as ctx:
        for count, n, ratio in FIELDS:
            calls = 1 if n > 1000 else 20
            yield Row(
                f"replay of {LAUNCHES} steps, in turn on {count} of {n} by {n}",
                partial(_replays, ctx, _fields(count, n), calls),
                [Target(ratio, CHAINS), Target(NO_SLOWER, FORKED)],
                calls,
                rounds=15,
            )
        for n in (128, 300, 2000):
            yield Row(
                f"spin lattice, {n} by {n}, {LAUNCHES // 4} steps",
                partial(_replays, ctx, _spins(n), 5),
                [Target(NO_SLOWER, [*CHAINS, *FORKED])],
                calls=5,
                rounds=15,
            )
        for name, shape in SHAPES.items():
            counts = {"cu": 100_000, "of 10,000": 10_000, "of 1,000": 1_000}
            yield Row(
                f"building a batch of 100,000 nodes, for each: {name}",
                {key: _building(ctx, shape, count) for key, count in counts.items()},
                [Target(1.5, ["of 10,000"])],
                calls=1,
                rounds=2,
            )


def _fields(count: int, n: int) -> Work:
    """Field `f` goes back and forth between the arrays `2 * f` and `2 * f + 1`."""
    start = list(np.random.default_rng(n).random((2 * count, n, n), np.float32))
    launches = [
        Launch("relax", (2 * f + 1 - step % 2, 2 * f + step % 2), [np.int32(n)])
        for step in range(LAUNCHES // count)
        for f in range(count)
    ]
    return Work(HERE / "kernels" / "heat.cu", start, [launches], count)


def _spins(n: int) -> Work:
    """The steps of examples/spins.py. They start in order, so rounding errors die away."""
    spins = np.random.default_rng(n).normal(0, 0.2, (3, n, n)).astype(np.float32)
    spins[0] = 1
    start = [*spins / np.linalg.norm(spins, axis=0), *np.zeros_like(spins)]
    exchange = [
        Launch("exchange", (3 + c, c), [np.float32(anisotropy), np.int32(n)])
        for c, anisotropy in enumerate((0, 0, -0.5))
    ]
    numbers = [np.float32(0.5), np.float32(0.05), np.int32(n)]
    step = [exchange, [Launch("precess", range(6), numbers)]]
    return Work(HERE.parent / "examples" / "spins.cu", start, step * (LAUNCHES // 4), 3)


def _replays(ctx: cu.Ctx, work: Work, calls: int) -> Contenders:
    arrays = [ctx.to_device(each) for each in work.start]
    for _ in range(calls):
        work.launch(arrays)
    expected = [each.to_host() for each in arrays]
    replays = {
        "cu": with_cu(ctx, work, concurrent=True),
        "cu, not concurrent": with_cu(ctx, work, concurrent=False),
        "PyTorch": with_torch(work),
        "CuPy": with_cupy(work, forks=False),
        "cuda.core": with_core(ctx, work, forks=False),
        FORKED[0]: with_cupy(work, forks=True),
        FORKED[1]: with_core(ctx, work, forks=True),
    }
    return {k: _replaying(ctx, v, work, expected) for k, v in replays.items()}


def _replaying(
    ctx: cu.Ctx, replay: Replay, work: Work, expected: list[np.ndarray]
) -> Contender:
    def run(calls: int) -> None:
        for _ in range(calls):
            replay.launch()
        replay.wait()

    def check() -> None:
        for array, wanted in zip(replay.arrays, expected, strict=True):
            assert np.abs(array.to_host() - wanted).max() < 1e-4

    def prepare() -> None:
        for array, start in zip(replay.arrays, work.start, strict=True):
            array.copy_from(start)
        ctx.synchronize()

    return Contender(run, check, prepare)


def _building(
    ctx: cu.Ctx, shape: Callable[[int, int], tuple[int, int]], count: int
) -> Contender:
    """From the first call to the end of the first replay. Each kernel copies one cell."""
    start = np.arange(2 * count + 1, dtype=np.float32)
    cells, stream = ctx.to_device(start), ctx.stream_create()
    pairs = [shape(n, count) for n in range(count)]

    def run(calls: int) -> float:
        began = time.perf_counter()
        with stream.capture(concurrent=True) as batch:
            for out, source in pairs:
                relax(cells[out], cells[source], 1, grid=1, block=1)
        batch.launch()
        stream.synchronize()
        return (time.perf_counter() - began) / count

    def check() -> None:
        expected = start.copy()
        for out, source in pairs:
            expected[out] = expected[source]
        assert np.array_equal(cells.to_host(), expected)

    return Contender(run, check, partial(cells.copy_from, start))
