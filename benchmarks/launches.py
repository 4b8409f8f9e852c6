"""The host's time for one launch of a tiny kernel, and for a graph of a hundred."""

import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import cupy
import torch
from cuda import core
from cuda.bindings import driver
from harness import Contender, Row, Target
from kernels import timed
from launch_loops import (
    GAIN,
    A,
    Bare,
    Bindings,
    C,
    Code,
    Core,
    CuPy,
    Loop,
    N,
    Ours,
    Unchecked,
    checked,
)

import cu

CALLS, THREADS, NODES = 500, 8, 100
PEERS = {
    "C": C,
    "bare Python": Bare,
    "bindings": Bindings,
    "unchecked bindings": Unchecked,
    "cuda.core": Core,
    "CuPy": CuPy,
}
IN_PYTHON = ("bindings", "cuda.core", "CuPy")


class Lane:
    """The contenders of one thread. Each adds to the one number `y`."""

    def __init__(self, ctx: cu.Ctx, code: Code) -> None:
        self.y, self.x = cupy.zeros(1, "f4"), cupy.ones(1, "f4")
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.peers: dict[str, Any] = {
            name: cls(code, self.y, self.x, self.stream) for name, cls in PEERS.items()
        }
        self.buffers = [
            cu.Buffer.from_pointer(each.data.ptr, 1, "f4", owner=each)
            for each in (self.y, self.x)
        ]
        self.own_stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
        self.everyone = {"cu": Ours(*self.buffers, self.own_stream), **self.peers}


def rows() -> Iterator[Row]:
    with cu.Ctx(0) as ctx:
        core.Device(0).set_current()
        code = Code()
        lane = Lane(ctx, code)
        yield _plain(
            lane,
            "launch, 4 arguments",
            "four",
            [Target(1.25, ["C"]), Target(1, ["cuda.core"]), Target(1, ["CuPy"])],
        )
        yield _plain(
            lane,
            "launch, 16 arguments",
            "sixteen",
            [
                Target(1.4, ["C"]),
                Target(1 / 2, ["CuPy"]),
                Target(1 / 1.5, ["cuda.core"]),
                Target(1, ["unchecked bindings"]),
            ],
        )
        yield from _foreign(lane)
        yield _of_cubin(lane)
        yield _not_current(lane)
        yield from _threaded(ctx, code)
        yield _graph(lane)


def _row(
    work: str,
    loops: dict[str, Loop],
    lanes: Sequence[Lane],
    targets: Sequence[Target],
    total: float = CALLS * GAIN["four"],
    calls: int = CALLS,
) -> Row:
    """Each loop must leave `total` in the `y` of each lane."""

    def prepare() -> None:
        cu.ctx_synchronize()
        for lane in lanes:
            lane.y.fill(0)
        cu.ctx_synchronize()

    def check() -> None:
        cu.ctx_synchronize()
        assert [lane.y.item() for lane in lanes] == [total] * len(lanes)

    contenders = {name: Contender(loop, check, prepare) for name, loop in loops.items()}
    return Row(work, contenders, targets, calls)


def _plain(lane: Lane, work: str, kernel: str, targets: Sequence[Target]) -> Row:
    loops = {name: getattr(each, kernel) for name, each in lane.everyone.items()}
    return _row(work, loops, [lane], targets, CALLS * GAIN[kernel])


def _within(scope: Callable[[], AbstractContextManager[Any]], loop: Loop) -> Loop:
    def scoped(calls: int) -> None:
        with scope():
            loop(calls)

    return scoped


def _foreign(lane: Lane) -> Iterator[Row]:
    """Only `cu` checks the arrays, and only it and CuPy ask for the current stream."""
    targets = [Target(1, [name]) for name in IN_PYTHON]
    y, x = (torch.as_tensor(each, device="cuda") for each in (lane.y, lane.x))
    stream = torch.cuda.ExternalStream(lane.stream.ptr)
    loops = {"cu": _within(partial(torch.cuda.stream, stream), Ours(y, x, None).four)}
    loops |= {n: partial(lane.peers[n].four_of_torch, y=y, x=x) for n in IN_PYTHON}
    yield _row("launch, 4 arguments, PyTorch tensors", loops, [lane], targets)

    loops = {"cu": _within(lambda: lane.stream, Ours(lane.y, lane.x, None).four)}
    loops |= {name: lane.peers[name].four_of_cupy for name in IN_PYTHON}
    yield _row("launch, 4 arguments, CuPy arrays", loops, [lane], targets)


def _of_cubin(lane: Lane) -> Row:
    """As with cuda.core and CuPy, each scalar is given its type on the way."""
    ours = partial(lane.everyone["cu"].four_of_cubin, function=timed.four.function())
    loops = {"cu": ours} | {name: lane.peers[name].four for name in IN_PYTHON}
    return _row("launch, 4 arguments, by `Function.launch`", loops, [lane], [])


def _seconds(loop: Loop, calls: int) -> float:
    start = time.perf_counter()
    loop(calls)
    return time.perf_counter() - start


def _not_current(lane: Lane) -> Row:
    context = checked(driver.cuCtxGetCurrent())

    def afar(loop: Loop) -> Loop:
        def run(calls: int) -> float:
            # A new thread has no context.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(_seconds, loop, calls).result()

        return run

    loops = {
        "cu": afar(lane.everyone["cu"].four),
        "cu, context current": lane.everyone["cu"].four,
        "bindings": afar(
            partial(lane.peers["bindings"].four_from_afar, context=context)
        ),
    }
    return _row("launch, 4 arguments, context not current", loops, [lane], [])


def _threaded(ctx: cu.Ctx, code: Code) -> Iterator[Row]:
    lanes = [Lane(ctx, code) for _ in range(THREADS)]
    with ThreadPoolExecutor(THREADS, initializer=core.Device(0).set_current) as pool:

        def run(name: str, calls: int) -> None:
            loops = (lane.everyone[name].four for lane in lanes)
            list(pool.map(lambda loop: loop(calls // THREADS), loops))

        loops = {name: partial(run, name) for name in ("cu", "C", *IN_PYTHON)}
        work = f"launch, 4 arguments, from {THREADS} threads with a stream each"
        yield _row(work, loops, lanes, [Target(1, IN_PYTHON)], calls=THREADS * CALLS)


def _graph(lane: Lane) -> Row:
    """Before each replay, the first launch's `a` changes, to A on average.

    The peers' loops pass A throughout, which costs them the same.
    """
    replays = 50
    changes = [A - 1, A + 1] * (replays // 2)
    total = replays * NODES * GAIN["four"]
    with lane.own_stream.capture() as batch:
        timed.four(*lane.buffers, 0.0, N, grid=1, block=1)
        lane.everyone["cu"].four(NODES - 1)

    def ours(calls: int) -> None:
        stream = lane.own_stream
        for a in changes:
            batch.update(0, a=a)
            batch.launch()
            stream.synchronize()

    def looping(peer: Any) -> Loop:
        def run(calls: int) -> None:
            for _ in range(calls):
                peer.four(NODES)
                lane.stream.synchronize()

        return run

    loops = {
        "cu": ours,
        "graph by bindings": _raw_graph(lane.peers["bindings"], changes),
        "unchanged graph": _raw_graph(lane.peers["bindings"], changes, updates=False),
    }
    in_loops = {f"{name} loop": looping(lane.peers[name]) for name in IN_PYTHON}
    targets = [Target(1 / 5, list(in_loops)), Target(1.05, ["graph by bindings"])]
    work = f"graph of {NODES} kernels, one argument changed, until finished"
    return _row(work, loops | in_loops, [lane], targets, total, replays)


def _raw_graph(peer: Bindings, changes: Sequence[float], updates: bool = True) -> Loop:
    stream = peer.raw_stream
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    checked(driver.cuStreamBeginCapture(stream, mode))
    peer.four(NODES)
    graph = checked(driver.cuStreamEndCapture(stream))
    executable = checked(driver.cuGraphInstantiate(graph, 0))
    _, (node,), _ = driver.cuGraphGetRootNodes(graph, 1)
    a = ctypes.c_float()
    cells = [*map(ctypes.c_void_p, peer.addresses), a, ctypes.c_int(N)]
    table = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
    params = checked(driver.cuGraphKernelNodeGetParams(node))
    params.kernelParams = ctypes.addressof(table)

    def run(calls: int, keep: object = (cells, table)) -> None:
        for a.value in changes:
            if updates:
                checked(driver.cuGraphExecKernelNodeSetParams(executable, node, params))
            checked(driver.cuGraphLaunch(executable, stream))
            checked(driver.cuStreamSynchronize(stream))

    return run
