"""What the rows of launches are made of: small arrays, and contenders that add to one."""

import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import torch
from harness import Contender
from kernels.timed import four
from launch_loops import GAIN, A, Loop, N

import cu

KERNELS = Path(__file__).parent / "kernels"
Scope = Callable[[], AbstractContextManager[Any]]


def new_stream(ctx: cu.Ctx, **options: bool) -> cu.Stream:
    return ctx.stream_create(cu.StreamFlags.NON_BLOCKING, **options)


# Each of these makes `y`, which holds 0, and `x`, which holds ones. No two contenders
# share any, since what `cu` has seen of an array changes what a launch must do.


def buffers(ctx: cu.Ctx, n: int = 1) -> tuple[cu.Buffer, cu.Buffer]:
    return ctx.to_device(np.zeros(1, "f4")), ctx.to_device(np.ones(n, "f4"))


def tensors(n: int = 1) -> tuple[Any, Any]:
    return torch.zeros(1, device="cuda"), torch.ones(n, device="cuda")


def cupy_arrays(n: int = 1) -> tuple[Any, Any]:
    # A copy, unlike `cupy.ones`, has no kernel to compile.
    return cupy.asarray(np.zeros(1, "f4")), cupy.asarray(np.ones(n, "f4"))


def jax_ones() -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    return jax.device_put(np.ones(1, "f4")).block_until_ready()


@cache
def raw_kernel(name: str, source: str = "forms.cu") -> Any:
    return cupy.RawKernel((KERNELS / source).read_text(), name)


def on_torch_stream() -> Scope:
    """Makes a side stream current, since the legacy one costs the driver more."""
    stream = torch.cuda.Stream()
    return lambda: torch.cuda.stream(stream)


def on_cupy_stream() -> Scope:
    stream = cupy.cuda.Stream(non_blocking=True)
    return lambda: stream


def seconds(loop: Loop, calls: int) -> float:
    start = time.perf_counter()
    own = loop(calls)
    return time.perf_counter() - start if own is None else own


def looping(launch: Callable[[], object]) -> Loop:
    """This adds a Python call to each launch, of about 30 ns, for `cu` and peers alike."""

    def loop(calls: int) -> None:
        for _ in range(calls):
            launch()

    return loop


def adding(
    loop: Loop, *ys: Any, scope: Scope = nullcontext, gain: float = GAIN["four"]
) -> Contender:
    """Each call of `loop` must add `gain` to each of `ys`. `scope` is not timed."""
    expected = 0.0

    def run(calls: int) -> float:
        nonlocal expected
        expected += calls * gain
        with scope():
            return seconds(loop, calls)

    def check() -> None:
        cu.ctx_synchronize()
        found = [(y.to_host() if isinstance(y, cu.Buffer) else y).item() for y in ys]
        assert found == [expected] * len(ys), f"{found} is not {expected}"

    return Contender(run, check, cu.ctx_synchronize)


def each(launch: Callable[[], object], y: Any, scope: Scope = nullcontext) -> Contender:
    return adding(looping(launch), y, scope=scope)


def launching(
    y: Any, x: Any, stream: Any = None, scope: Scope = nullcontext
) -> Contender:
    return each(lambda: four(y, x, A, N, grid=1, block=1, stream=stream), y, scope)


def repeated(ctx: cu.Ctx) -> Contender:
    """The launch that others are measured by: the same `Buffer`s on one stream."""
    return launching(*buffers(ctx), new_stream(ctx))


def by_cupy(launch: Callable[[], object], y: Any) -> Contender:
    return each(launch, y, on_cupy_stream())


def launching_in_cupy(y: Any, x: Any) -> Contender:
    kernel, f, i = raw_kernel("four", "timed.cu"), np.float32, np.int32
    return by_cupy(lambda: kernel((1,), (1,), (y, x, f(A), i(N))), y)
