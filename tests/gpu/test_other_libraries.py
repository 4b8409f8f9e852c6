"""Arrays and streams to and from PyTorch, CuPy and JAX."""

import gc
import importlib.util
import time

import numpy as np
import pytest

import cu

pytestmark = pytest.mark.gpu
N = 1000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_tensors_go_where_pointers_do(ctx, work, torch):
    tensor = torch.arange(N, dtype=torch.int32, device="cuda")
    work.increase(tensor, 5, N)
    assert torch.equal(tensor.cpu(), torch.arange(5, N + 5, dtype=torch.int32))
    parameter = torch.nn.Parameter(torch.zeros(4, dtype=torch.bfloat16, device="cuda"))
    ctx.memset_d16(parameter, 0x3FC0)
    assert parameter.tolist() == [1.5] * 4


def test_unfit_tensors_are_refused(ctx, torch):
    square = torch.zeros(4, 4, device="cuda")
    with pytest.raises(ValueError, match="`dst` must be C-contiguous"):
        ctx.memset_d8(square.T[:2], 0)
    with pytest.raises(ValueError, match="`dst` has 64 bytes"):
        ctx.memset_d8(square, 0, 65)
    with pytest.raises(TypeError, match="`dst` must be on a GPU"):
        ctx.memset_d8(square.cpu(), 0)
    with pytest.raises(TypeError, match="float32"):
        ctx.empty((4, 4), np.float64).copy_from(square)


def test_work_waits_for_the_tensors_stream_and_holds_the_tensor(ctx, work, side, torch):
    result, producer = ctx.zeros(N, np.int32), torch.cuda.Stream()
    with torch.cuda.stream(producer):
        tensor = torch.zeros(N, dtype=torch.int32, device="cuda").add_(0)
        torch.full((N,), 0, dtype=torch.int32, device="cuda")
        work.linger(cu.Stream.from_object(producer))
        tensor.add_(7)
        work.linger(side, 0.1)
        result.copy_from(tensor, stream=side)
        del tensor
        reusers = [
            torch.full((N,), -1, dtype=torch.int32, device="cuda") for _ in range(4)
        ]
    assert (result.to_host() == 7).all()
    assert all((each == -1).all() for each in reusers)


@pytest.mark.parametrize("trims", [False, True])
def test_memory_outlives_work_on_a_stream_that_no_one_told_of(ctx, work, torch, trims):
    view, stream = torch.from_dlpack(ctx.zeros(N, np.int32)), torch.cuda.Stream()
    view.fill_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        work.linger(cu.Stream.from_object(stream), 0.3)
        view.fill_(7)
    del view
    if trims:
        ctx.trim()
    assert stream.query() == trims
    bystander = ctx.zeros(N, np.int32)
    stream.synchronize()
    assert not bystander.to_host().any()


def test_work_waits_for_the_stream_of_a_cupy_array(ctx, work, side, cupy):
    result = ctx.zeros(N, np.int32)
    with cupy.cuda.Stream(non_blocking=True) as producer:
        array = cupy.zeros(N, np.int32)
        array += 0
        work.linger(cu.Stream.from_object(producer))
        array += 7
        result.copy_from(array, stream=side)
    del array, producer
    assert (result.to_host() == 7).all()


def test_jax_arrays_are_read_but_never_written(python):
    if not importlib.util.find_spec("jax"):
        pytest.skip("needs JAX")
    run = python(
        """
        import jax, jax.numpy as jnp, numpy as np, cu
        ctx = cu.Ctx(0)
        for dtype in (jnp.float32, jnp.bfloat16):
            array, host = jnp.arange(4, dtype=dtype) * 2, np.zeros(4, dtype)
            ctx.memcpy_dtoh(host.view("u1"), array)
            print(host.astype(int).tolist())
            try:
                ctx.memset_d8(array, 0)
            except ValueError as error:
                print(error)
        print(jnp.from_dlpack(ctx.to_device(np.float32([1, 2]))).sum())
        """,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    refusal = "[0, 2, 4, 6]\n`dst` is read-only, but is written to\n"
    assert run.stdout == refusal * 2 + "3.0\n", run.stderr


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_torch_sees_a_buffer_after_its_work_and_the_buffer_sees_torchs(
    ctx, work, side, torch, protocol
):
    data, consumer = ctx.zeros((10, 100), np.int32), torch.cuda.Stream()
    torch.zeros(N, dtype=torch.int32, device="cuda").mul_(1)
    work.linger(side)
    work.increase(data, 3, N, side)
    with torch.cuda.stream(consumer):
        is_dlpack = protocol == "dlpack"
        tensor = (
            torch.from_dlpack(data)
            if is_dlpack
            else torch.as_tensor(data, device="cuda")
        )
        tensor.mul_(2)
        work.linger(cu.Stream.from_object(consumer))
        tensor.mul_(5)
    assert (tensor.data_ptr(), tensor.shape) == (data.value, (10, 100))
    assert (data.to_host() == 30).all()


@pytest.mark.parametrize("take", ["from_dlpack", "asarray"])
def test_cupy_sees_a_buffer_after_its_work(ctx, work, side, cupy, take):
    data = ctx.zeros(N, np.int32)
    work.linger(side)
    work.increase(data, 3, N, side)
    with cupy.cuda.Stream(non_blocking=True):
        array = getattr(cupy, take)(data)
        array *= 2
    assert array.data.ptr == data.value
    assert (data.to_host() == 6).all()


def test_an_exported_tensor_outlives_the_buffer_and_its_context(torch):
    with cu.Ctx(0) as ctx:
        tensor = torch.from_dlpack(ctx.to_device(np.arange(N, dtype=np.float32)))
    with cu.Ctx(0) as ctx:
        others = [ctx.zeros(N, np.float32) for _ in range(4)]
        assert tensor.sum().item() == N * (N - 1) / 2
        del others


def test_streams_go_both_ways(ctx, work, side, torch, cupy):
    assert cupy.cuda.Stream.from_external(side).ptr == side.value
    theirs = torch.cuda.Stream()
    assert cu.Stream.from_object(theirs).value == theirs.cuda_stream
    assert (ctx.zeros(4, np.int32, stream=theirs).to_host() == 0).all()


def test_closing_leaves_torchs_context_alive_and_current(torch):
    tensor = torch.ones(4, device="cuda")
    before = cu.ctx_get_current()
    with cu.Ctx(0) as ctx:
        ctx.zeros(4, np.int32)
    with cu.ctx_create(cu.device_get(0)) as own:
        own.zeros(4, np.int32)
    assert cu.ctx_get_current() == before
    assert (tensor + 1).sum().item() == 8


def test_a_graph_of_torchs_keeps_a_buffer_and_no_release_breaks_it(ctx, work, torch):
    tensor = torch.zeros(N, dtype=torch.int32, device="cuda")
    source = ctx.to_device(np.full(N, 4, np.int32))
    doomed = [
        ctx.mem_alloc(1 << 22),
        ctx.empty(100 << 20, np.uint8),
        ctx.mem_alloc_host(64),
    ]
    work.increase(doomed[1], 1, 8)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        stream = cu.Stream.from_object(torch.cuda.current_stream())
        ctx.memcpy_dtod_async(tensor, source, stream=stream)
        del source
        doomed.clear()
        gc.collect()
        time.sleep(0.02)
        work.increase(tensor, 1, N, stream)
    overwriters = [ctx.zeros(N, np.int32) for _ in range(4)]
    graph.replay()
    assert (tensor == 5).all()
    del overwriters


def test_from_pointer_wraps_a_tensor_and_keeps_it(torch):
    tensor = torch.arange(6, dtype=torch.float32, device="cuda")
    buffer = cu.Buffer.from_pointer(tensor.data_ptr(), (2, 3), np.float32, owner=tensor)
    torch.cuda.synchronize()
    del tensor
    torch.zeros(6, device="cuda")
    assert buffer.to_host().tolist() == [[0, 1, 2], [3, 4, 5]]
