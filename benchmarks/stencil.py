"""A whole small application: upload a grid, relax it many times, download it."""

import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch
from cuda import core
from cuda.bindings import driver
from harness import Contender, Row, Target
from heat import relax

import cu

SOURCE = (Path(__file__).parent / "kernels" / "heat.cu").read_text()
BLOCK = (32, 8, 1)
Solver = Callable[[np.ndarray, int], np.ndarray]


def rows() -> Iterator[Row]:
    with cu.Ctx(0) as ctx:
        device = core.Device(0)
        device.set_current()
        options = core.ProgramOptions(arch=f"sm_{device.arch}")
        code = core.Program(SOURCE, "c++", options).compile("cubin")
        solvers = {
            "cu": _with_cu(ctx),
            "bindings": _with_bindings(code.code),
            "cuda.core": _with_core(device, code.get_kernel("relax")),
            "CuPy": _with_cupy(),
            "PyTorch": _with_torch,
        }
        for n, steps in ((300, 1000), (5000, 50)):
            start = np.random.default_rng(n).random((n, n), np.float32)
            expected = _on_the_host(start, steps)
            yield Row(
                f"stencil solver, {n} by {n}, {steps} steps, with transfers",
                {k: _contender(v, start, steps, expected) for k, v in solvers.items()},
                [Target(1.0, list(solvers)[1:])],
                calls=1,
                rounds=9,
            )


def _contender(
    solve: Solver, start: np.ndarray, steps: int, expected: np.ndarray
) -> Contender:
    results = list[np.ndarray]()

    def check() -> None:
        assert np.abs(results[0] - expected).max() < 1e-4

    return Contender(
        lambda _: results.append(solve(start, steps)), check, results.clear
    )


def _step(now: Any) -> Any:
    return 0.25 * (now[1:-1, :-2] + now[1:-1, 2:] + now[:-2, 1:-1] + now[2:, 1:-1])


def _on_the_host(start: np.ndarray, steps: int) -> np.ndarray:
    now = torch.tensor(start)
    for _ in range(steps):
        now[1:-1, 1:-1] = _step(now)
    return now.numpy()


def _grid(n: int) -> tuple[int, int, int]:
    return -(-n // BLOCK[0]), -(-n // BLOCK[1]), 1


def _with_cu(ctx: cu.Ctx) -> Solver:
    stream = ctx.stream_create()

    def solve(start: np.ndarray, steps: int) -> np.ndarray:
        n, grid = len(start), _grid(len(start))
        now = ctx.to_device(start, stream=stream)
        following = ctx.empty(start.shape, start.dtype, stream=stream)
        for _ in range(steps):
            relax(following, now, n, grid=grid, block=BLOCK, stream=stream)
            now, following = following, now
        return now.to_host()

    return solve


def _checked(results: tuple[Any, ...]) -> Any:
    if results[0]:
        raise RuntimeError(results[0])
    return results[-1]


def _with_bindings(cubin: bytes) -> Solver:
    module = _checked(driver.cuModuleLoadData(cubin))
    kernel = _checked(driver.cuModuleGetFunction(module, b"relax"))
    stream = _checked(driver.cuStreamCreate(0))
    types = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)

    def solve(start: np.ndarray, steps: int) -> np.ndarray:
        n, size, result = len(start), start.nbytes, np.empty_like(start)
        shape = (*_grid(n), *BLOCK, 0, stream)
        now, following = (
            int(_checked(driver.cuMemAllocAsync(size, stream))) for _ in "ab"
        )
        _checked(driver.cuMemcpyHtoDAsync(now, start, size, stream))
        for _ in range(steps):
            if driver.cuLaunchKernel(kernel, *shape, ((following, now, n), types), 0)[
                0
            ]:
                raise RuntimeError("the launch failed")
            now, following = following, now
        _checked(driver.cuMemcpyDtoHAsync(result, now, size, stream))
        for pointer in (now, following):
            _checked(driver.cuMemFreeAsync(pointer, stream))
        _checked(driver.cuStreamSynchronize(stream))
        return result

    return solve


def _with_core(device: core.Device, kernel: Any) -> Solver:
    stream = device.create_stream()

    def solve(start: np.ndarray, steps: int) -> np.ndarray:
        n, size, result = np.int32(len(start)), start.nbytes, np.empty_like(start)
        config = core.LaunchConfig(grid=_grid(len(start)), block=BLOCK)
        now, following = (device.allocate(size, stream=stream) for _ in "ab")
        now.copy_from(core.Buffer.from_handle(start.ctypes.data, size), stream=stream)
        for _ in range(steps):
            core.launch(stream, config, kernel, following, now, n)
            now, following = following, now
        now.copy_to(core.Buffer.from_handle(result.ctypes.data, size), stream=stream)
        stream.sync()
        return result

    return solve


def _with_cupy() -> Solver:
    kernel = cupy.RawKernel(SOURCE, "relax")

    def solve(start: np.ndarray, steps: int) -> np.ndarray:
        n, grid = np.int32(len(start)), _grid(len(start))
        now = cupy.asarray(start)
        following = cupy.empty_like(now)
        for _ in range(steps):
            kernel(grid, BLOCK, (following, now, n))
            now, following = following, now
        return now.get()

    return solve


def _with_torch(start: np.ndarray, steps: int) -> np.ndarray:
    """With tensor operations, since PyTorch has no public way to launch CUDA C++."""
    now = torch.from_numpy(start).cuda()
    for _ in range(steps):
        now[1:-1, 1:-1] = _step(now)
    return now.cpu().numpy()
