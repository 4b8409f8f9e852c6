"""The host's time for one launch of a tiny kernel, in each form that has a target."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle
from typing import Any

import cupy
import launch_floors
import launch_graph
import launch_loops
import numpy as np
import pipeline
import torch
from cuda import core
from extension import building
from harness import Contender, Contenders, Row, Target
from kernels import forms
from kernels.timed import four
from launch_loops import GAIN, A, N, Ours, loaded_code
from launch_setup import (
    adding,
    buffers,
    by_cupy,
    cupy_arrays,
    each,
    jax_ones,
    launching,
    launching_in_cupy,
    looping,
    new_stream,
    on_torch_stream,
    raw_kernel,
    repeated,
    seconds,
    tensors,
)
from numpy import float32, int32

import cu

PEERS = {
    "C": launch_loops.C,
    "bare Python": launch_loops.Bare,
    "bindings": launch_loops.Bindings,
    "unchecked bindings": launch_loops.Unchecked,
    "cuda.core": launch_loops.Core,
    "CuPy": launch_loops.CuPy,
}
SLACK = 1.1
"""A repeated launch may miss "level" and "twice as fast" by so much, for one path's sake."""
VIEWS = 4096
"""A loop of fresh views passes through so many offsets."""


def rows() -> Iterator[Row]:
    with building() as extension, cu.Ctx(0) as ctx:
        core.Device(0).set_current()

        def row(work: str, make: Any, *targets: Target, **options: int) -> Row:
            return Row(work, partial(make, ctx), targets, **options)

        level = Target(SLACK, ["cuda.core"])
        yield row("repeated, 4 arguments", partial(_plain, "four"), level)
        twice = Target(SLACK / 2, ["CuPy"])
        yield row("repeated, 16 arguments", partial(_plain, "sixteen"), level, twice)
        twice = Target(SLACK / 2, ["Triton"])
        yield row("repeated, tensors, beside Triton", _beside_triton, twice)

        for work, make in BESIDE_CUPY.items():
            yield row(work, make, Target(1, ["CuPy"]))
        for work, (make, ratio) in BESIDE_REPEATED.items():
            yield row(
                work,
                partial(_and_repeated, make, FLOORS.get(work)),
                Target(ratio, ["repeated"]),
            )

        for name, make in {"reused": pipeline.reused, "fresh": pipeline.fresh}.items():
            work = f"{name} buffers of 4 MiB, copied on one stream and used on another"
            yield row(work, make, Target(1.03, ["by hand"]), calls=pipeline.CALLS)
        work = f"graph of {launch_graph.NODES} kernels, one argument changed, until finished"
        yield row(work, launch_graph.contenders, *launch_graph.TARGETS, calls=50)

        # This comes last, to give the build time.
        work, level = "repeated, tensors, beside load_inline", Target(
            SLACK, ["load_inline"]
        )
        yield row(work, partial(_beside_extension, extension), level)


def _plain(kernel: str, ctx: cu.Ctx) -> Contenders:
    y, x = buffers(ctx)
    loop = getattr(Ours(y, x, new_stream(ctx)), kernel)
    contenders = {"cu": adding(loop, y, gain=GAIN[kernel])}
    stream = cupy.cuda.Stream(non_blocking=True)
    for name, cls in PEERS.items():
        y, x = cupy_arrays()
        loop = getattr(cls(loaded_code(), y, x, stream), kernel)
        contenders[name] = adding(loop, y, gain=GAIN[kernel])
    return contenders


def _on_tensors() -> Contender:
    y, x = tensors()
    return each(lambda: four(y, x, A, N, grid=1, block=1), y, on_torch_stream())


def _beside_triton(ctx: cu.Ctx) -> Contenders:
    from kernels.in_triton import four as kernel

    y, x = tensors()
    theirs = each(lambda: kernel[(1,)](y, x, A, N, num_warps=1), y, on_torch_stream())
    return {"cu": _on_tensors(), "Triton": theirs}


def _beside_extension(extension: Callable[[], Any], ctx: cu.Ctx) -> Contenders:
    (y, x), kernel = tensors(), extension().four
    theirs = each(lambda: kernel(y, x, A, N), y, on_torch_stream())
    return {
        "cu": _on_tensors(),
        "load_inline": theirs,
        "floor": launch_floors.on_tensors(),
    }


# Forms for which CuPy's RawKernel has the like.


def _fresh_views(ctx: cu.Ctx) -> Contenders:
    (y, x), stream, offsets = buffers(ctx, VIEWS), new_stream(ctx), cycle(range(VIEWS))
    (v, u), kernel = cupy_arrays(VIEWS), raw_kernel("four", "timed.cu")

    def ours() -> None:
        i = next(offsets)
        four(y[:1], x[i : i + 1], A, N, grid=1, block=1, stream=stream)

    def theirs() -> None:
        i = next(offsets)
        kernel((1,), (1,), (v[:1], u[i : i + 1], float32(A), int32(N)))

    return {"cu": each(ours, y), "CuPy": by_cupy(theirs, v)}


def _fresh_buffer(ctx: cu.Ctx, *, names_the_stream: bool) -> Contenders:
    (y, _), stream, through = buffers(ctx), new_stream(ctx), forms.through
    (v, _), kernel = cupy_arrays(), raw_kernel("through")
    home = stream if names_the_stream else None

    def ours() -> None:
        scratch = ctx.empty(1, float32, stream=home)
        through(y, scratch, A, N, grid=1, block=1, stream=stream)

    def theirs() -> None:
        kernel((1,), (1,), (v, cupy.empty(1, float32), float32(A), int32(N)))

    return {"cu": each(ours, y), "CuPy": by_cupy(theirs, v)}


def _new_grid(ctx: cu.Ctx) -> Contenders:
    (y, x), stream, once = buffers(ctx), new_stream(ctx), forms.once
    (v, u), kernel = cupy_arrays(), raw_kernel("once")
    our_grids, their_grids = count(1), count(1)

    def ours() -> None:
        once(y, x, A, N, grid=next(our_grids), block=1, stream=stream)

    def theirs() -> None:
        kernel((next(their_grids),), (1,), (v, u, float32(A), int32(N)))

    return {"cu": each(ours, y), "CuPy": by_cupy(theirs, v)}


def _struct_of_numbers(ctx: cu.Ctx, *, is_fresh: bool) -> Contenders:
    (y, x), stream, by_numbers = buffers(ctx), new_stream(ctx), forms.by_numbers
    (v, u), kernel = cupy_arrays(), raw_kernel("by_numbers")
    cls, dtype = forms.Numbers, np.dtype([("a", float32), ("n", int32)])
    struct, record = cls(a=A, n=N), np.array([(A, N)], dtype)

    def ours() -> None:
        numbers = cls(a=A, n=N) if is_fresh else struct
        by_numbers(y, x, numbers, grid=1, block=1, stream=stream)

    def theirs() -> None:
        kernel((1,), (1,), (v, u, np.array([(A, N)], dtype) if is_fresh else record))

    return {"cu": each(ours, y), "CuPy": by_cupy(theirs, v)}


def _strided(ctx: cu.Ctx) -> Contenders:
    (y, x), (v, u), strided = tensors(8), cupy_arrays(8), cu.strided
    x = x[::2]

    def ours() -> None:
        four(y, strided(x), A, N, grid=1, block=1)

    theirs = launching_in_cupy(v, u[::2])
    return {"cu": each(ours, y, on_torch_stream()), "CuPy": theirs}


def _buffer_and_tensor(ctx: cu.Ctx) -> Contenders:
    """CuPy gets the tensor's bare address, and orders nothing."""
    (y, _), (_, x) = buffers(ctx), tensors()
    (v, _), kernel = cupy_arrays(), raw_kernel("four", "timed.cu")

    def theirs() -> None:
        kernel((1,), (1,), (v, x.data_ptr(), float32(A), int32(N)))

    return {"cu": launching(y, x, None, on_torch_stream()), "CuPy": by_cupy(theirs, v)}


def _buffer_and_jax(ctx: cu.Ctx) -> Contenders:
    (y, _), x = buffers(ctx), jax_ones()
    (v, _), kernel = cupy_arrays(), raw_kernel("four", "timed.cu")

    def theirs() -> None:
        kernel((1,), (1,), (v, cupy.from_dlpack(x), float32(A), int32(N)))

    return {"cu": launching(y, x, new_stream(ctx)), "CuPy": by_cupy(theirs, v)}


def _their_stream(make: Callable[[], Any], ctx: cu.Ctx) -> Contenders:
    ours = launching(*buffers(ctx), make())
    return {"cu": ours, "CuPy": launching_in_cupy(*cupy_arrays())}


BESIDE_CUPY = {
    "two fresh views": _fresh_views,
    "a fresh `Buffer`, allocated with `stream=`": partial(
        _fresh_buffer, names_the_stream=True
    ),
    "a fresh `Buffer`, allocated with no stream": partial(
        _fresh_buffer, names_the_stream=False
    ),
    "a new grid each time": _new_grid,
    "a struct of numbers": partial(_struct_of_numbers, is_fresh=False),
    "a fresh struct of numbers": partial(_struct_of_numbers, is_fresh=True),
    "`cu.strided`, of a tensor": _strided,
    "a `Buffer` and a tensor": _buffer_and_tensor,
    "a `Buffer` and a JAX array": _buffer_and_jax,
    "`Buffer`s on PyTorch's stream": partial(_their_stream, torch.cuda.Stream),
    "`Buffer`s on CuPy's stream": partial(
        _their_stream, lambda: cupy.cuda.Stream(non_blocking=True)
    ),
}


# Forms that are measured by a repeated launch.


def _and_repeated(
    make: Callable[[cu.Ctx], Contender],
    floor: Callable[[], Contender] | None,
    ctx: cu.Ctx,
) -> Contenders:
    contenders = {"cu": make(ctx), "repeated": repeated(ctx)}
    return contenders | {"floor": floor()} if floor else contenders


def _struct_of_pointers(ctx: cu.Ctx) -> Contender:
    (y, x), stream, by_pointers = buffers(ctx), new_stream(ctx), forms.by_pointers
    pointers = forms.Pointers(y=y, x=x)
    return each(lambda: by_pointers(pointers, A, N, grid=1, block=1, stream=stream), y)


def _raw_on_tensors(ctx: cu.Ctx) -> Contender:
    """Each scalar is given its type on the way, as with cuda.core and CuPy."""
    (y, x), launch = tensors(), four.function(ctx).launch

    def ours() -> None:
        launch(y, x, float32(A), int32(N), grid=1, block=1)

    return each(ours, y, on_torch_stream())


def _in_our_capture(y: Any, x: Any, stream: cu.Stream) -> Contender:
    loop = looping(lambda: four(y, x, A, N, grid=1, block=1))

    def captured(calls: int) -> float:
        with stream.capture() as batch:
            elapsed = seconds(loop, calls)
        with batch:
            batch.launch()
            stream.synchronize()
        return elapsed

    return adding(captured, y)


def _in_torchs_capture(y: Any, x: Any) -> Contender:
    loop = looping(lambda: four(y, x, A, N, grid=1, block=1))

    def captured(calls: int) -> float:
        graph = torch.cuda.CUDAGraph()
        # JAX's threads would break a global capture, as they free an earlier row's array.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            elapsed = seconds(loop, calls)
        graph.replay()
        torch.cuda.synchronize()
        return elapsed

    return adding(captured, y)


def _tensors_on_our_stream(ctx: cu.Ctx) -> Contender:
    return launching(*tensors(), new_stream(ctx), on_torch_stream())


def _changing_stream(ctx: cu.Ctx) -> Contender:
    (y, x), streams = buffers(ctx), cycle([new_stream(ctx), new_stream(ctx)])
    return each(lambda: four(y, x, A, N, grid=1, block=1, stream=next(streams)), y)


BESIDE_REPEATED = {
    "a struct of two pointers": (_struct_of_pointers, 1.5),
    "a raw launch of tensors": (_raw_on_tensors, 1.5),
    "`Buffer`s inside `stream.capture()`": (
        lambda ctx: _in_our_capture(*buffers(ctx), new_stream(ctx)),
        1.5,
    ),
    "tensors inside `stream.capture()`": (
        lambda ctx: _in_our_capture(*tensors(), new_stream(ctx)),
        1.5,
    ),
    "`Buffer`s inside `torch.cuda.graph`": (
        lambda ctx: _in_torchs_capture(*buffers(ctx)),
        1.5,
    ),
    "tensors inside `torch.cuda.graph`": (
        lambda ctx: _in_torchs_capture(*tensors()),
        1.5,
    ),
    "tensors on a `cu` stream": (_tensors_on_our_stream, 2.2),
    "a `Buffer` that changes stream at each call": (_changing_stream, 2.2),
}

FLOORS = {
    "a raw launch of tensors": launch_floors.on_tensors,
    "tensors on a `cu` stream": partial(launch_floors.on_tensors, is_elsewhere=True),
    "a `Buffer` that changes stream at each call": launch_floors.changing_stream,
}
