"""Replaying a graph with one argument changed, beside loops of the same launches."""

import ctypes
from typing import Any

import cupy
from cuda.bindings import driver
from harness import Contenders, Target
from kernels import timed
from launch_loops import (
    GAIN,
    A,
    Bindings,
    Core,
    CuPy,
    Loop,
    N,
    Ours,
    checked,
    loaded_code,
)
from launch_setup import adding, buffers, cupy_arrays, new_stream

import cu

NODES = 100
LOOPS = {"bindings loop": Bindings, "cuda.core loop": Core, "CuPy loop": CuPy}
TARGETS = Target(1 / 5, list(LOOPS)), Target(1.05, ["graph by bindings"])


def contenders(ctx: cu.Ctx) -> Contenders:
    """The peers' loops pass A throughout, which costs them the same as changing it."""
    stream, gain = cupy.cuda.Stream(non_blocking=True), NODES * GAIN["four"]
    y, x = buffers(ctx)
    found = {"cu": adding(_batch(y, x, new_stream(ctx)), y, gain=gain)}
    for name, updates in (("graph by bindings", True), ("unchanged graph", False)):
        peer = Bindings(loaded_code(), *cupy_arrays(), stream)
        found[name] = adding(_raw_graph(peer, updates), peer.y, gain=gain)
    for name, cls in LOOPS.items():
        peer = cls(loaded_code(), *cupy_arrays(), stream)
        found[name] = adding(_looping(peer), peer.y, gain=gain)
    return found


def _changes(replays: int) -> list[float]:
    """The first launch's `a` at each replay, which is A on average."""
    return [A - 1, A + 1] * (replays // 2)


def _batch(y: cu.Buffer, x: cu.Buffer, stream: cu.Stream) -> Loop:
    with stream.capture() as batch:
        timed.four(y, x, 0.0, N, grid=1, block=1)
        Ours(y, x, stream).four(NODES - 1)

    def run(calls: int) -> None:
        for a in _changes(calls):
            batch.update(0, a=a)
            batch.launch()
            stream.synchronize()

    return run


def _looping(peer: Any) -> Loop:
    def run(calls: int) -> None:
        for _ in range(calls):
            peer.four(NODES)
            peer.stream.synchronize()

    return run


def _raw_graph(peer: Bindings, updates: bool) -> Loop:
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

    def run(calls: int, keep: object = (peer, cells, table)) -> None:
        for a.value in _changes(calls):
            if updates:
                checked(driver.cuGraphExecKernelNodeSetParams(executable, node, params))
            checked(driver.cuGraphLaunch(executable, stream))
            checked(driver.cuStreamSynchronize(stream))

    return run
