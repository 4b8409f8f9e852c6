"""Makes a graph of the same launches with each library, and replays it."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
import torch
from cuda import core

import cu
from genlib.kernels import load

BLOCK = (32, 8, 1)
launchers = cache(load)


class Launch(NamedTuple):
    kernel: str
    arrays: Sequence[int]
    """By their numbers. They come before the other arguments."""
    numbers: Sequence[np.generic]

    def arguments(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        return *(arrays[n] for n in self.arrays), *self.numbers


class Work(NamedTuple):
    source: Path
    start: list[np.ndarray]
    """The arrays, which are square and of one size."""
    phases: list[list[Launch]]
    """The launches of one phase have nothing to do with each other."""
    width: int
    """In a phase, a launch depends only on the one so many before it."""

    @property
    def grid(self) -> tuple[int, int, int]:
        n = len(self.start[0])
        return -(-n // BLOCK[0]), -(-n // BLOCK[1]), 1

    @property
    def kernels(self) -> set[str]:
        return {each.kernel for phase in self.phases for each in phase}

    def launch(self, arrays: Sequence[Any]) -> None:
        """Makes all the calls, with `cu`'s launchers."""
        module = launchers(self.source)
        for phase in self.phases:
            for each in phase:
                launcher = getattr(module, each.kernel)
                launcher(*each.arguments(arrays), grid=self.grid, block=BLOCK)


class Replay(NamedTuple):
    arrays: list[cu.Buffer]
    launch: Callable[[], object]
    wait: Callable[[], object]


def with_cu(ctx: cu.Ctx, work: Work, *, concurrent: bool) -> Replay:
    arrays = [ctx.to_device(each) for each in work.start]
    stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    with stream.capture(concurrent=concurrent) as batch:
        work.launch(arrays)
    return Replay(arrays, batch.launch, stream.synchronize)


def with_torch(work: Work) -> Replay:
    """With `cu`'s launchers, since PyTorch has no public way to launch CUDA C++."""
    tensors = [torch.from_numpy(each).cuda() for each in work.start]
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
    with torch.cuda.graph(graph):
        work.launch(tensors)
    return Replay(_as_buffers(tensors), graph.replay, stream.synchronize)


def with_cupy(work: Work, *, forks: bool) -> Replay:
    """With `forks`, the launches of a phase take turns on streams forked by hand."""
    arrays = [cupy.asarray(each) for each in work.start]
    module = cupy.RawModule(code=work.source.read_text())
    kernels = {name: module.get_function(name) for name in work.kernels}
    width = work.width if forks else 1
    origin, *_ = streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(width)]
    origin.begin_capture()
    for phase in work.phases:
        sides = streams[1 : len(phase)]
        for side in sides:
            side.wait_event(origin.record())
        for n, each in enumerate(phase):
            with streams[n % width]:
                kernels[each.kernel](work.grid, BLOCK, each.arguments(arrays))
        for side in sides:
            origin.wait_event(side.record())
    graph = origin.end_capture()

    def launch(keep: object = kernels) -> None:
        graph.launch(origin)

    return Replay(_as_buffers(arrays), launch, origin.synchronize)


def with_core(ctx: cu.Ctx, work: Work, *, forks: bool) -> Replay:
    device = core.Device(0)
    device.set_current()
    options = core.ProgramOptions(arch=f"sm_{device.arch}")
    code = core.Program(work.source.read_text(), "c++", options).compile("cubin")
    kernels = {name: code.get_kernel(name) for name in work.kernels}
    arrays = [ctx.to_device(each) for each in work.start]
    addresses = [each.value for each in arrays]
    config = core.LaunchConfig(grid=work.grid, block=BLOCK)
    builder = device.create_graph_builder().begin_building()
    for phase in work.phases:
        width = min(work.width, len(phase)) if forks else 1
        sides = builder.split(width) if width > 1 else [builder]
        for n, each in enumerate(phase):
            side, kernel = sides[n % len(sides)], kernels[each.kernel]
            core.launch(side, config, kernel, *each.arguments(addresses))
        if len(sides) > 1:
            builder = builder.join(*sides)
    graph, stream = builder.end_building().complete(), device.create_stream()

    def launch(keep: object = kernels) -> None:
        graph.launch(stream)

    return Replay(arrays, launch, stream.sync)


def _as_buffers(arrays: Sequence[Any]) -> list[cu.Buffer]:
    return [cu.Buffer.from_pointer(a, tuple(a.shape), np.float32) for a in arrays]
