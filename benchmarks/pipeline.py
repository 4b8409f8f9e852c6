"""Copies on one stream that feed kernels on another, until all have finished.

`cu` is given no events. "By hand" is the same on streams with `ordered=False`, with the
events that it needs. "One stream" shows what the overlap is worth.
"""

from collections.abc import Callable

import numpy as np
from harness import Contender, Contenders
from kernels.forms import consume
from launch_setup import adding, buffers, new_stream

import cu

CALLS = 64
RING, SOURCES = 2, 3
"""Their numbers differ, so that each copy changes what a reused buffer holds."""
CYCLES_PER_BYTE = 0.035
"""A kernel then takes about as long as a copy, at 2 GHz and 55 GB/s."""


class Pipeline:
    def __init__(self, ctx: cu.Ctx, nbytes: int, streams: list[cu.Stream]) -> None:
        self.ctx, self.n, self.cycles = ctx, nbytes // 4, int(nbytes * CYCLES_PER_BYTE)
        self.copying, self.computing = streams[0], streams[-1]
        self.count, _ = buffers(ctx)
        self.ring = [ctx.empty(self.n, np.int32) for _ in range(RING)]
        self.sources = [ctx.pinned(self.n, np.int32) for _ in range(SOURCES)]
        for number, source in enumerate(self.sources):
            source[:] = number + 1
        flags = cu.EventFlags.DISABLE_TIMING
        self.copied = ctx.event_create(flags)
        self.used = [ctx.event_create(flags) for _ in range(RING)]

    def _new(self) -> cu.Buffer:
        return self.ctx.empty(self.n, np.int32, stream=self.copying)

    def _copy(self, chunk: cu.Buffer, i: int) -> None:
        chunk.copy_from(self.sources[i % SOURCES], stream=self.copying)

    def _use(self, chunk: cu.Buffer, i: int) -> None:
        numbers = self.n, i % SOURCES + 1, self.cycles
        consume(self.count, chunk, *numbers, grid=1, block=1, stream=self.computing)

    def _hand_over(self) -> None:
        self.copied.record(self.copying)
        self.computing.wait_event(self.copied)

    def reused(self, i: int) -> None:
        self._copy(chunk := self.ring[i % RING], i)
        self._use(chunk, i)

    def reused_by_hand(self, i: int) -> None:
        self.copying.wait_event(used := self.used[i % RING])
        self._copy(chunk := self.ring[i % RING], i)
        self._hand_over()
        self._use(chunk, i)
        used.record(self.computing)

    def fresh(self, i: int) -> None:
        self._copy(chunk := self._new(), i)
        self._use(chunk, i)

    def fresh_by_hand(self, i: int) -> None:
        self._copy(chunk := self._new(), i)
        self._hand_over()
        self._use(chunk, i)


Step = Callable[[Pipeline, int], None]


def _contender(pipeline: Pipeline, step: Step) -> Contender:
    def run(calls: int) -> None:
        for i in range(calls):
            step(pipeline, i)
        pipeline.computing.synchronize()

    return adding(run, pipeline.count, gain=1)


def _contenders(ctx: cu.Ctx, nbytes: int, plain: Step, by_hand: Step) -> Contenders:
    ways = {
        "cu": (plain, [new_stream(ctx), new_stream(ctx)]),
        "by hand": (by_hand, [new_stream(ctx, ordered=False) for _ in range(2)]),
        "one stream": (plain, [new_stream(ctx)]),
    }
    return {
        name: _contender(Pipeline(ctx, nbytes, streams), step)
        for name, (step, streams) in ways.items()
    }


def reused(ctx: cu.Ctx, nbytes: int = 4 << 20) -> Contenders:
    return _contenders(ctx, nbytes, Pipeline.reused, Pipeline.reused_by_hand)


def fresh(ctx: cu.Ctx, nbytes: int = 4 << 20) -> Contenders:
    return _contenders(ctx, nbytes, Pipeline.fresh, Pipeline.fresh_by_hand)
