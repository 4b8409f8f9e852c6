"""Launchers on a GPU, with this package's memory and with other libraries' arrays."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from launch.conftest import LAUNCHED

import cu

pytestmark = pytest.mark.gpu

ONE = {"grid": 1, "block": 1}
LONG = 100_000_000
"""Cycles: long enough that work on another stream would overtake."""
TWICE = ("the general way", "the fast way")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def needs_clusters(ctx):
    if not ctx.device.get_attribute(cu.DeviceAttribute.CLUSTER_LAUNCH):
        pytest.skip("needs clusters")


def test_saxpy_agrees_with_numpy(kernels, ctx):
    x, y = np.random.default_rng(0).random((2, 100_003), np.float32)
    on_x, on_y = ctx.to_device(x), ctx.to_device(y)
    for stream in (None, None, *[ctx.stream_create()] * 2):
        kernels.saxpy(on_y, on_x, 2.0, x.size, threads=x.size, stream=stream)
        y += 2 * x
        np.testing.assert_allclose(on_y.to_host(), y, rtol=1e-6)


def test_narrow_scalars_structs_and_textures_arrive(kernels, ctx):
    out, total = ctx.zeros(6, "f4"), ctx.zeros(1, "f8")
    particle = kernels.Particle(tag=1, mass=2, position=(0, 0, 3), cells=(0, 0, 40))
    records = np.zeros(1, kernels.Particle.dtype)
    records["mass"] = 7
    numbers = ctx.to_device(np.arange(12, dtype="f4"))
    linear = cu.ResourceDescLinear(
        dev_ptr=numbers, format=cu.ArrayFormat.FLOAT, num_channels=1, size_in_bytes=48
    )
    texture = ctx.tex_object_create(cu.ResourceDesc(linear=linear), cu.TextureDesc())
    for _ in TWICE:
        kernels.narrow(out, 0.5, -3.0, True, kernels.Mode.NEGATED, 200, 2**40, **ONE)
        assert out.to_host().tolist() == [0.5, -3, 1, 5, 200, 2**40]
        kernels.weigh(total, particle, (0, 0, 0.5), **ONE)
        assert total.to_host() == 1 + 2 * 3.5 + 40
        kernels.masses(total, ctx.to_device(records), **ONE)
        assert total.to_host() == 7
        kernels.gather(out, kernels.View(data=numbers, stride=2), grid=1, block=6)
        assert out.to_host().tolist() == [0, 2, 4, 6, 8, 10]
        kernels.sample(out, texture, grid=1, block=6)
        assert out.to_host().tolist() == [0, 1, 2, 3, 4, 5]


def test_a_tensor_map_drives_a_bulk_copy(load_once, ctx):
    needs_clusters(ctx)
    module = load_once(Path(__file__).with_name("tile.cu"))
    host = np.arange(64 * 64, dtype="f4").reshape(64, 64)
    tensor_map = ctx.tensor_map_encode_tiled(
        cu.TensorMapDataType.FLOAT32,
        ctx.to_device(host),
        (64, 64),
        (256,),
        (16, 16),
        (1, 1),
    )
    for _ in TWICE:
        out = ctx.zeros((16, 16), "f4")
        module.tile(out, 32, tensor_map, 16, grid=1, block=256)
        np.testing.assert_array_equal(out.to_host(), host[16:32, 32:48])


def test_variables_reach_the_kernel_in_stream_order(kernels, ctx):
    stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    kernels.weights.write(np.arange(6, dtype="f4").reshape(2, 3), ctx)
    kernels.origin.write(kernels.Particle(cells=(0, 100, 0)), ctx)
    for _ in TWICE:
        kernels.counter.write(1, ctx)
        kernels.slow_fill(ctx.empty(1, "f4"), 0, LONG, **ONE, stream=stream)
        kernels.count(3, grid=1, block=2, stream=stream)
        assert kernels.counter.read(ctx) == 1 + 2 * (3 * 5 + 100)


def test_managed_and_pinned_memory_passes(kernels, ctx):
    y, x = ctx.zeros(4, "f4", managed=True), ctx.pinned(4, "f4")
    x[:] = 3
    kernels.saxpy(y, x, 2.0, 4, threads=4)
    assert y.numpy().tolist() == [6] * 4


def test_much_shared_memory_works_inside_a_first_capture(kernels, ctx):
    n, stream = 15_000, ctx.stream_create()
    out = ctx.zeros(n, "i4")
    with stream.capture(cu.StreamCaptureMode.GLOBAL) as batch:
        kernels.reverse(out, n, threads=256, shared=4 * n)
    batch.launch()
    np.testing.assert_array_equal(out.to_host(), np.arange(n)[::-1])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"block": 256}, "has 256 threads; this kernel allows 128, by its __launch_b"),
        ({"block": (1, 1, 100)}, "is 100 in z; the device allows 64"),
        ({"grid": (1, 70_000)}, "is 70000 in y; the device allows 65535"),
        ({"shared": 1 << 20}, "`shared` is 1048576 bytes; the device allows"),
        ({"grid": 10**6, "cooperative": True}, "is cooperative, but only"),
        ({"grid": 3, "cluster": 2}, "not a multiple of cluster|has no clusters"),
        ({"grid": 32, "cluster": 32}, "has over 8 blocks|has no clusters"),
    ],
)
def test_the_drivers_refusal_is_explained(kernels, ctx, shape, message):
    out = ctx.zeros(1, "i4")
    for _ in TWICE:
        with pytest.raises(cu.Error, match=message):
            kernels.bounded(out, **ONE | shape)
        kernels.bounded(out, threads=1000)
        assert out.to_host() <= 128


def test_too_many_registers_are_explained(load_once, ctx):
    module = load_once(source="""__global__ void hungry(float *p) {
            float r[100];
            #pragma unroll
            for (int i = 0; i < 100; i++) r[i] = ((volatile float *)p)[i];
            #pragma unroll
            for (int i = 0; i < 100; i++) ((volatile float *)p)[i] = r[99 - i];
        }""")
    with pytest.raises(
        cu.Error, match=r"each takes 1\d\d of a block's 65536 registers"
    ):
        module.hungry(ctx.zeros(100, "f4"), grid=1, block=1024)
    assert module.hungry.function(ctx).get_attribute(cu.FunctionAttribute.NUM_REGS) > 99


def test_an_update_keeps_the_cluster_of_its_launch(kernels, ctx):
    needs_clusters(ctx)
    out, other, stream = ctx.zeros(1, "i4"), ctx.zeros(1, "i4"), ctx.stream_create()
    with stream.capture() as batch:
        kernels.cluster_size(out, 1, grid=4, block=1, cluster=4)
        kernels.bounded(ctx.empty(1, "i4"), **ONE, cooperative=True)
    batch.launch()
    assert out.to_host() == 4
    batch.update(kernels.cluster_size, out=other, scale=10)
    batch.launch()
    assert (out.to_host(), other.to_host()) == (4, 40)


def test_threads_launch_with_no_context_current(kernels, ctx):
    def work(number):
        y, stream = ctx.zeros(1, "f4"), ctx.stream_create()
        for _ in range(200):
            kernels.saxpy(y, None, number, 1, **ONE, stream=stream)
        return y.to_host().item(), cu.ctx_get_current()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [(200 * n, None) for n in range(8)]


def test_a_context_of_its_own_loads_the_code_again(kernels, ctx):
    with cu.ctx_create(ctx.device) as other:
        for each in (ctx, other, ctx, other):
            y = each.zeros(1, "f4")
            kernels.saxpy(y, None, 2.0, 1, **ONE)
            assert y.to_host() == 2


def test_a_kernel_of_a_raw_cubin_launches(toolkit, ctx, tmp_path):
    source, cubin = LAUNCHED, tmp_path / "k.cubin"
    command = [toolkit.nvcc, "-cubin", "-arch=native", source, "-o", cubin]
    subprocess.run(command, check=True)
    kernel = cu.library_load_data(cubin.read_bytes()).get_kernel("reverse")
    function = ctx.module_load(cubin).get_function("reverse")
    for handle in (kernel, function):
        out = ctx.zeros(15_000, "i4")
        handle.launch(out, np.int32(out.size), threads=256, shared=out.nbytes)
        np.testing.assert_array_equal(out.to_host(), np.arange(out.size)[::-1])


def test_a_launch_follows_pytorchs_current_stream(kernels, torch):
    for stream in (torch.cuda.Stream(), torch.cuda.default_stream()):
        with torch.cuda.stream(stream):
            for value in range(3):
                y = torch.nn.Parameter(torch.zeros(8, device="cuda"))
                x = torch.empty(8, device="cuda")
                torch.cuda._sleep(LONG)
                x.fill_(value)
                kernels.saxpy(y, x, 2.0, 8, threads=8)
                assert y.tolist() == [2 * value] * 8


def test_a_launch_on_another_stream_waits_for_pytorch(kernels, ctx, torch):
    y = ctx.zeros(8, "f4")
    for stream in (ctx.stream_create(cu.StreamFlags.NON_BLOCKING), torch.cuda.Stream()):
        for _ in TWICE:
            y.zero()
            x = torch.zeros(8, device="cuda")
            torch.cuda._sleep(LONG)
            x.fill_(3)
            kernels.saxpy(y, x, 2.0, 8, threads=8, stream=stream)
            del x
            assert y.to_host().tolist() == [6] * 8


def test_wrong_tensors_are_refused_every_time(kernels, torch):
    y = torch.zeros(4, 4, device="cuda")
    negated = torch.ones(1, dtype=torch.complex64, device="cuda").conj().imag
    for _ in TWICE:
        for wrong, message in [
            (y.double(), "an array of float64"),
            (y.T, "not C-contiguous"),
            (y.cpu(), "must be on a GPU"),
            (y.to_sparse(), "must be a dense tensor"),
            (negated, "a lazy negation"),
        ]:
            for arrays in ((y, wrong), (wrong, y)):
                with pytest.raises((TypeError, ValueError), match=message):
                    kernels.saxpy(*arrays, 1.0, 1, **ONE)
        kernels.saxpy(y, None, 1.0, 16, threads=16)
        kernels.saxpy(y, cu.strided(y.T), 0.0, 16, threads=16)
        kernels.saxpy(y, y[:0], 1.0, 0, threads=0)
    assert y.flatten().tolist() == [2] * 16


def test_cupy_arrays_are_checked_and_keep_their_stream(kernels, cupy):
    for value in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            x, y = cupy.zeros((2, 8), "f4")
            for _ in TWICE:
                kernels.slow_fill(x, value, LONG // 4, grid=1, block=8)
                kernels.saxpy(y, x, 2.0, 8, threads=8)
            assert y.tolist() == [4 * value] * 8
            with pytest.raises(ValueError, match="not C-contiguous"):
                kernels.saxpy(y, x[::2], 2.0, 4, threads=4)
            with pytest.raises(TypeError, match="an array of int32"):
                kernels.saxpy(y, x.view("i4"), 2.0, 4, threads=4)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_arrays_take_the_fast_way(kernels, request, library):
    module = request.getfixturevalue(library)
    y = module.zeros(8, device="cuda") if library == "torch" else module.zeros(8, "f4")
    frames = set()
    for profile in (None, None, lambda frame, *_: frames.add(frame.f_code.co_name)):
        sys.setprofile(profile)
        kernels.saxpy(y, y, 1.0, 8, threads=8)
        sys.setprofile(None)
    assert "saxpy" in frames
    assert "_launch" not in frames


def test_a_capture_keeps_the_tensors_that_it_uses(kernels, ctx, torch):
    y, stream = torch.zeros(8, device="cuda"), ctx.stream_create()
    kernels.saxpy(y, y, 1.0, 8, threads=8)
    x = torch.full((8,), 3.0, device="cuda")
    with stream.capture() as batch:
        kernels.saxpy(y, x, 1.0, 8, threads=8)
    del x
    torch.zeros(8, device="cuda")
    batch.launch()
    stream.synchronize()
    assert y.tolist() == [3] * 8


def test_a_pytorch_graph_outlives_a_closed_ctx(kernels, torch):
    y, graph = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in TWICE:
            kernels.saxpy(y, None, 1.0, 8, threads=8)
    cu.Ctx(0).close()
    graph.replay()
    graph.replay()
    assert y.tolist() == [4] * 8


def test_jax_arrays_are_read_only(kernels, ctx, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x, y = pytest.importorskip("jax.numpy").arange(8.0), ctx.zeros(8, "f4")
    kernels.saxpy(y, x, 2.0, 8, threads=8)
    assert y.to_host().tolist() == list(range(0, 16, 2))
    with pytest.raises(ValueError, match="`y` is read-only"):
        kernels.saxpy(x, y, 2.0, 8, threads=8)


def test_the_example_compiles_and_differentiates(torch, python):
    examples = str(Path(__file__).parents[3] / "examples")
    program = (
        f"import sys; sys.path.append({examples!r}); import torch_op as t; t.main()"
    )
    run = python(program)
    assert "agrees with PyTorch" in run.stdout, run.stderr
