"""Forms of a launch that have no target, each beside a repeated launch."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle
from typing import Any

import cupy
import numpy as np
import pipeline
import torch
from cuda import core
from cuda.bindings import driver
from harness import Contender, Contenders, Row
from kernels import forms
from kernels.forms import once
from kernels.timed import four
from launch_loops import (
    GAIN,
    A,
    Bindings,
    C,
    Core,
    CuPy,
    Loop,
    N,
    Ours,
    checked,
    loaded_code,
)
from launch_setup import (
    adding,
    buffers,
    cupy_arrays,
    each,
    jax_ones,
    launching,
    launching_in_cupy,
    new_stream,
    on_cupy_stream,
    on_torch_stream,
    repeated,
    seconds,
    tensors,
)
from numpy import float32, int32

import cu

CALLS, THREADS = 500, 8


def rows() -> Iterator[Row]:
    with cu.Ctx(0) as ctx:
        core.Device(0).set_current()
        for work, make in (ON_BUFFERS | OTHERS).items():
            yield Row(work, partial(_beside_repeated, ctx, make), rounds=15)
        yield Row(
            "a fresh JAX array each time", partial(_fresh_jax, ctx), calls=200, rounds=7
        )
        yield Row("CuPy arrays on CuPy's stream", partial(_of_cupy, ctx))
        yield Row("context not current", partial(_not_current, ctx))
        work = f"from {THREADS} threads with a stream each"
        yield Row(work, partial(_threaded, ctx), calls=THREADS * CALLS, rounds=9)
        for name, make in {"reused": pipeline.reused, "fresh": pipeline.fresh}.items():
            work = f"{name} buffers of 16 KiB, copied on one stream and used on another"
            yield Row(work, partial(make, ctx, 16 << 10), calls=pipeline.CALLS)


def _beside_repeated(ctx: cu.Ctx, make: Callable[[cu.Ctx], Contender]) -> Contenders:
    return {"cu": make(ctx), "repeated": repeated(ctx)}


def _on_buffers(launch: Callable[[Any, Any, Any], object], ctx: cu.Ctx) -> Contender:
    y, x = buffers(ctx)
    return each(partial(launch, y, x, new_stream(ctx)), y)


_sizes, _a, _n = count(1), float32(A), int32(N)
_SPELLINGS: dict[str, Callable[[Any, Any, Any], object]] = {
    "`threads=`": lambda y, x, s: once(y, x, A, N, threads=1000, stream=s),
    "new `threads=` each time": lambda y, x, s: once(
        y, x, A, N, threads=next(_sizes), stream=s
    ),
    "a 2D grid and block": lambda y, x, s: once(
        y, x, A, N, grid=(2, 2), block=(8, 4), stream=s
    ),
    "`shared=`": lambda y, x, s: four(
        y, x, A, N, grid=1, block=1, shared=1024, stream=s
    ),
    "keyword arguments": lambda y, x, s: four(
        y=y, x=x, a=A, n=N, grid=1, block=1, stream=s
    ),
    "a None pointer": lambda y, x, s: forms.optional(
        y, None, A, N, grid=1, block=1, stream=s
    ),
    "NumPy scalars": lambda y, x, s: four(y, x, _a, _n, grid=1, block=1, stream=s),
    "fresh `buffer.ptr`s": lambda y, x, s: four(
        y.ptr, x.ptr, A, N, grid=1, block=1, stream=s
    ),
    "a fresh struct of two pointers": lambda y, x, s: forms.by_pointers(
        forms.Pointers(y=y, x=x), A, N, grid=1, block=1, stream=s
    ),
    "a fresh `cu.readonly`": lambda y, x, s: four(
        y, cu.readonly(x), A, N, grid=1, block=1, stream=s
    ),
    "a fresh `cu.unordered`": lambda y, x, s: four(
        cu.unordered(y), x, A, N, grid=1, block=1, stream=s
    ),
}
ON_BUFFERS = {work: partial(_on_buffers, launch) for work, launch in _SPELLINGS.items()}


def _marked(mark: str, ctx: cu.Ctx) -> Contender:
    y, x = buffers(ctx)
    return launching(y, getattr(cu, mark)(x), new_stream(ctx))


def _marked_tensor(mark: str, ctx: cu.Ctx) -> Contender:
    (y, _), (_, x) = buffers(ctx), tensors()
    return launching(y, getattr(cu, mark)(x), new_stream(ctx), on_torch_stream())


def _exported(ctx: cu.Ctx, *, names_a_stream: bool) -> Contender:
    (y, x), scope = buffers(ctx), on_torch_stream()
    stream = new_stream(ctx) if names_a_stream else None

    @contextmanager
    def with_a_view() -> Iterator[Any]:
        with scope():
            view = torch.from_dlpack(y)
            yield view

    return launching(y, x, stream, with_a_view)


def _wrapped_tensor(ctx: cu.Ctx) -> Contender:
    y, x = (cu.Buffer.from_pointer(tensor, 1, float32) for tensor in tensors())
    return launching(y, x, None, on_torch_stream())


def _fresh_tensor_views(ctx: cu.Ctx) -> Contender:
    y, x = tensors(2)
    return each(lambda: four(y, x[1:], A, N, grid=1, block=1), y, on_torch_stream())


def _parameter(ctx: cu.Ctx) -> Contender:
    y, x = tensors()
    return launching(y, torch.nn.Parameter(x), None, on_torch_stream())


def _pinned(ctx: cu.Ctx) -> Contender:
    (y, _), x = buffers(ctx), ctx.pinned(1, float32)
    x[:] = 1
    return launching(y, x, new_stream(ctx))


def _shared_weight(ctx: cu.Ctx) -> Contender:
    (y, x), (z, _) = buffers(ctx), buffers(ctx)
    one, other = new_stream(ctx), new_stream(ctx)

    def loop(calls: int) -> None:
        for _ in range(calls // 2):
            four(y, x, A, N, grid=1, block=1, stream=one)
            four(z, x, A, N, grid=1, block=1, stream=other)

    return adding(loop, y, z, gain=GAIN["four"] / 2)


def _constant(ctx: cu.Ctx) -> Contender:
    (y, x), stream, kernel = buffers(ctx), new_stream(ctx), forms.by_constant
    forms.gain.write(A, ctx)
    return each(lambda: kernel(y, x, N, grid=1, block=1, stream=stream), y)


def _texture(ctx: cu.Ctx) -> Contender:
    (y, x), stream, kernel = buffers(ctx), new_stream(ctx), forms.by_texture
    linear = cu.ResourceDescLinear(
        dev_ptr=x, format=cu.ArrayFormat.FLOAT, num_channels=1, size_in_bytes=4
    )
    texture = ctx.tex_object_create(cu.ResourceDesc(linear=linear), cu.TextureDesc())
    return each(lambda: kernel(y, texture, A, N, grid=1, block=1, stream=stream), y)


def _raw(handle: Any, ctx: cu.Ctx) -> Contender:
    (y, x), stream, launch = buffers(ctx), new_stream(ctx), handle.launch
    return each(lambda: launch(y, x, _a, _n, grid=1, block=1, stream=stream), y)


def _of_library(ctx: cu.Ctx) -> Contender:
    return _raw(cu.library_load_data(loaded_code().cubin).get_kernel("four"), ctx)


def _launch_kernel(ctx: cu.Ctx) -> Contender:
    (y, x), stream, function = buffers(ctx), new_stream(ctx), four.function(ctx)
    shape = (1, 1, 1, 1, 1, 1, 0)
    return each(lambda: cu.launch_kernel(function, *shape, stream, (y, x, _a, _n)), y)


def _batch_of_one(y: Any, x: Any, ctx: cu.Ctx) -> cu.Batch:
    with new_stream(ctx).capture() as batch:
        four(y, x, A, N, grid=1, block=1)
    return batch


def _batch_launch(ctx: cu.Ctx, *, of_tensors: bool) -> Contender:
    y, x = tensors() if of_tensors else buffers(ctx)
    return each(_batch_of_one(y, x, ctx).launch, y, on_torch_stream())


def _batch_update(ctx: cu.Ctx, *, of_pointer: bool) -> Contender:
    """Only the last update of a run has the value for which one replay adds up."""
    y, x = buffers(ctx)
    batch, last = _batch_of_one(y, x, ctx), (CALLS * GAIN["four"] - N) / A
    others = cycle([x, buffers(ctx)[1]])
    final = ctx.to_device(np.full(1, last, float32))

    def updates(calls: int) -> None:
        if of_pointer:
            for _ in range(calls - 1):
                batch.update(0, x=next(others))
            batch.update(0, x=final)
        else:
            for a in range(calls - 1):
                batch.update(0, a=float(a))
            batch.update(0, a=A * last)

    def loop(calls: int) -> float:
        elapsed = seconds(updates, calls)
        batch.launch()
        return elapsed

    return adding(loop, y)


OTHERS: dict[str, Callable[[cu.Ctx], Contender]] = {
    "the same `cu.readonly`": partial(_marked, "readonly"),
    "the same `cu.unordered`": partial(_marked, "unordered"),
    "a `cu.readonly` tensor on a `cu` stream": partial(_marked_tensor, "readonly"),
    "a `cu.unordered` tensor on a `cu` stream": partial(_marked_tensor, "unordered"),
    "an exported `Buffer` on a `cu` stream": partial(_exported, names_a_stream=True),
    "an exported `Buffer`, with no stream": partial(_exported, names_a_stream=False),
    "tensors wrapped by `from_pointer`": _wrapped_tensor,
    "a fresh view of a tensor": _fresh_tensor_views,
    "an `nn.Parameter`": _parameter,
    "CuPy arrays on a `cu` stream": lambda ctx: launching(
        *cupy_arrays(), new_stream(ctx), on_cupy_stream()
    ),
    "a pinned array": _pinned,
    "one weight read by two streams": _shared_weight,
    "a kernel with a `__constant__`": _constant,
    "a texture": _texture,
    "no stream, beside PyTorch on its default stream": lambda ctx: launching(
        *buffers(ctx), None, lambda: torch.cuda.stream(torch.cuda.default_stream())
    ),
    "no stream, beside PyTorch on a side stream": lambda ctx: launching(
        *buffers(ctx), None, on_torch_stream()
    ),
    "the legacy stream": lambda ctx: launching(*buffers(ctx), cu.Stream.LEGACY),
    "the per-thread stream": lambda ctx: launching(*buffers(ctx), cu.Stream.PER_THREAD),
    "a stream with `ordered=False`": lambda ctx: launching(
        *buffers(ctx), new_stream(ctx, ordered=False)
    ),
    "`Function.launch`": lambda ctx: _raw(four.function(ctx), ctx),
    "`Kernel.launch`": _of_library,
    "`cu.launch_kernel`": _launch_kernel,
    "`Batch.launch`, of one kernel": partial(_batch_launch, of_tensors=False),
    "`Batch.launch`, of one kernel on tensors": partial(_batch_launch, of_tensors=True),
    "`Batch.update`, of a number": partial(_batch_update, of_pointer=False),
    "`Batch.update`, of a pointer": partial(_batch_update, of_pointer=True),
}


def _fresh_jax(ctx: cu.Ctx) -> Contenders:
    (y, _), stream = buffers(ctx), new_stream(ctx)

    def loop(calls: int) -> float:
        arrays = [jax_ones() for _ in range(calls)]

        def launches(calls: int) -> None:
            for x in arrays:
                four(y, x, A, N, grid=1, block=1, stream=stream)

        return seconds(launches, calls)

    return {"cu": adding(loop, y), "repeated": repeated(ctx)}


def _of_cupy(ctx: cu.Ctx) -> Contenders:
    ours = launching(*cupy_arrays(), None, on_cupy_stream())
    theirs = launching_in_cupy(*cupy_arrays())
    return {"cu": ours, "repeated": repeated(ctx), "CuPy": theirs}


def _peer(cls: Any) -> Any:
    return cls(loaded_code(), *cupy_arrays(), cupy.cuda.Stream(non_blocking=True))


def _not_current(ctx: cu.Ctx) -> Contenders:
    def afar(loop: Loop, calls: int) -> float:
        # A new thread has no context.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(seconds, loop, calls).result()

    (y, x), peer = buffers(ctx), _peer(Bindings)
    theirs = partial(peer.four_from_afar, context=checked(driver.cuCtxGetCurrent()))
    return {
        "cu": adding(partial(afar, Ours(y, x, new_stream(ctx)).four), y),
        "repeated": repeated(ctx),
        "bindings": adding(partial(afar, theirs), peer.y),
    }


def _threaded(ctx: cu.Ctx) -> Contenders:
    pool = ThreadPoolExecutor(THREADS, initializer=core.Device(0).set_current)

    def together(loops: list[Loop], ys: list[Any]) -> Contender:
        def run(calls: int) -> None:
            list(pool.map(lambda loop: loop(calls // THREADS), loops))

        return adding(run, *ys, gain=GAIN["four"] / THREADS)

    arrays = [buffers(ctx) for _ in range(THREADS)]
    loops = [Ours(y, x, new_stream(ctx)).four for y, x in arrays]
    found = {"cu": together(loops, [y for y, _ in arrays])}
    for name, cls in {
        "C": C,
        "bindings": Bindings,
        "cuda.core": Core,
        "CuPy": CuPy,
    }.items():
        peers = [_peer(cls) for _ in range(THREADS)]
        found[name] = together([p.four for p in peers], [p.y for p in peers])
    return found
