"""`genlib.scop.load` on a GPU: the tests that the shim passes, and streams and libraries."""

import os

import numpy as np
import pytest
from scop.loaded import *  # noqa: F403
from scop.loaded import CALLED, field, smoothed
from scop.loaded_nests import test_random_nests_work_on_gpu_arrays

import cu
import genlib.scop

__all__ = ["test_random_nests_work_on_gpu_arrays"]

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def load():
    for name in ("clang.cindex", "islpy", "elftools"):
        pytest.importorskip(name)
    return genlib.scop.load


@pytest.fixture(scope="module")
def module(load):
    return load(CALLED, force_gpu=True)


@pytest.fixture
def c(module, ctx):
    with ctx.current():
        yield module


def relaxed(steps, old):
    new = old
    for _ in range(steps):
        old, new = smoothed(new, old), old
    return old


def test_calls_on_two_streams_keep_their_order(c, ctx):
    start = field(1500, 1500)
    a, b = ctx.to_device(start), ctx.to_device(start)
    for _ in range(4):
        c.relax(
            2, 1500, 1500, a, b, stream=ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
        )
    assert (a.to_host() == relaxed(8, start)).all()


def test_large_host_arrays_go_through_pinned_memory_on_a_stream(c, side):
    to, source = np.ones((1201, 1303)), field(1201, 1303)
    expected = smoothed(to, source)
    c.smooth(1201, 1303, to, source, stream=side)
    assert (to == expected).all()


def test_a_call_on_gpu_arrays_can_be_captured(c, ctx, side):
    start = field(40, 40)
    a, b, sums = ctx.to_device(start), ctx.to_device(start), ctx.zeros(40, np.float64)
    numbers = ctx.zeros(4, np.int32)
    with side.capture() as batch:
        c.relax(2, 40, 40, a, b)
        with pytest.raises(ValueError, match="cannot be captured"):
            c.count(4, numbers, 0)
    batch.launch(), batch.launch()
    assert (a.to_host() == relaxed(4, start)).all()
    with side.capture() as batch:
        c.rows(40, 40, a, sums, b)
    batch.launch()
    assert (sums.to_host() == relaxed(4, start).cumsum(1)[:, -1]).all()


def test_tensors_follow_pytorchs_stream(c):
    torch = pytest.importorskip("torch")
    start = field(900, 900)
    with torch.cuda.stream(torch.cuda.Stream()):
        a = torch.from_numpy(start).cuda()
        c.relax(2, 900, 900, a, a.clone())
        assert (a.cpu().numpy() == relaxed(2, start)).all()
        with pytest.raises(ValueError, match="contiguous"):
            c.smooth(900, 900, a.T, a)


def test_cupy_arrays(c):
    cupy = pytest.importorskip("cupy")
    start = field(90, 70)
    a = cupy.asarray(start)
    c.relax(2, 90, 70, a, cupy.asarray(start))
    assert (a.get() == relaxed(2, start)).all()


def test_torch_compile_traces_a_call(c):
    torch = pytest.importorskip("torch")

    @torch.compile(fullgraph=True, backend="aot_eager")
    def smooth(source):
        to = source.clone()
        c.smooth(*source.shape, to, source)
        return to

    for start in field(9, 14), field(20, 7):
        result = smooth(torch.from_numpy(start).cuda())
        assert (result.cpu().numpy() == smoothed(start, start)).all()
    with pytest.raises(TypeError, match=r"on the CPU; pass its `numpy\(\)`"):
        c.clear(4, torch.ones(4))


def test_jax_has_a_pure_function(module):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")

    @jax.jit
    def gathered(source, index):
        to = jax.ShapeDtypeStruct(source.shape, source.dtype)
        return module.gather.jax(4, to, source, index), module.count.jax(4, index, 1)

    source, index = np.float32([5, 6, 7, 8]), np.int32([3, 0, 2, 2])
    to, count = gathered(source, index)
    assert (to.tolist(), count.item()) == ([8, 5, 7, 7], 3)
    with pytest.raises(TypeError, match=r"^gather\(\): `to` .* array of int32"):
        module.gather.jax(4, index, source, index)
