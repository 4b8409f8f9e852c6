"""Host functions with NVIDIA's runtime and libraries."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cu
from genlib.kernels import Request, build

pytestmark = pytest.mark.gpu

HERE = Path(__file__).parent
NAMES = ("add", "add_by_default", "set_scale", "first", "download", "allocate")
N = 1000


@pytest.fixture
def host(load_once, ctx):
    module = load_once(HERE / "launching.cu", host=NAMES)
    module.scale.write(1.0, ctx)
    return module


@pytest.fixture
def y(ctx):
    return ctx.zeros(N, np.float32)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_calls_on_any_streams_keep_the_programs_order(host, ctx, y, side):
    other = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    for number in range(1, 11):
        host.add(y, 1.0, N, 128, stream=side)
        host.add_by_default(y, 2.0, N, stream=side if number % 2 else None)
        assert host.first(y, stream=other) == 3 * number


def test_a_new_thread_and_a_context_of_ones_own_work(host, y):
    with ThreadPoolExecutor(1) as thread:
        thread.submit(host.add, y, 1.0, N, 128).result()
    assert (y.to_host() == 1).all()
    with cu.ctx_create(cu.device_get(0)) as own:
        x = own.zeros(N, np.float32)
        host.add(x, 2.0, N, 128)
        assert (x.to_host() == 2).all()


def test_launchers_and_host_functions_share_their_variables(host, ctx, y, side):
    before = host.calls.read(ctx)
    host.scale.write(10.0, ctx)
    host.add(y, 1.0, N, 128, stream=side)
    host.set_scale(100.0, stream=ctx.stream_create())
    host.slowly_add(y, 1.0, N, 0, threads=N)
    assert (y.to_host() == 110).all()
    assert (host.scale.read(ctx), host.calls.read(ctx)) == (100, before + 2)


def test_the_very_first_call_can_be_captured(load_once, y, side):
    host = load_once(HERE / "launching.cu", host="add")
    with side.capture() as batch:
        host.add(y, 1.0, N, 128)
    batch.launch()
    batch.launch()
    assert (y.to_host() == 2).all()


def test_a_function_that_waits_cannot_be_captured(host, y, side):
    with pytest.raises(cu.Error, match=r"first.*outside the capture"), side.capture():
        host.first(y)
    assert host.first(y, stream=side) == 0


def test_errors_are_raised_once(host, ctx, y):
    with pytest.raises(cu.InvalidValueError, match=r"^add\(\): "):
        host.add(y, 1.0, N, 2048)
    with pytest.raises(cu.OutOfMemoryError), ctx.current():
        host.allocate(1 << 50)
    host.add(y, 1.0, N, 128)
    assert (y.to_host() == 1).all()


def test_host_memory_is_written_on_return(host, ctx, y, side):
    for number, array in enumerate([np.zeros(N, "f4"), ctx.pinned(N, "f4")], 1):
        host.add(y, 1.0, N, 128)
        host.download(cu.on_host(array), y, N, stream=side)
        assert (array == number).all()


def test_tensors_are_ordered_and_their_versions_bumped(host, torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        t = torch.ones(N, device="cuda")
        host.add(t, 1.0, N, 128)
        host.add_by_default(t, 1.0, N)
        assert (host.first(t), t._version, t.sum().item()) == (3, 2, 3 * N)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        host.add(t, 1.0, N, 128)
        with pytest.raises(ValueError, match="cannot be captured"):
            host.add_by_default(t, 1.0, N)
    graph.replay()
    assert t.sum().item() == 4 * N


def test_thrust_and_cublas_run_on_tensors(load_once, torch):
    names = ("sort<float>", "sort<long>", "matmul")
    host = load_once(HERE / "libraries.cu", host=names, libraries="cublas")
    torch.manual_seed(0)
    for keys in torch.randn(10**6), torch.randint(10**9, (10**6,)):
        on_gpu = keys.cuda()
        host.sort(on_gpu, len(keys))
        assert on_gpu.cpu().equal(keys.sort().values)
    a, b, c = torch.randint(-8, 8, (3, 96, 96)).float().cuda()
    host.matmul(c, a, b, 96)
    assert c.cpu().equal(a.cpu() @ b.cpu())
    with pytest.raises(cu.Error, match="CUBLAS_STATUS_INVALID_VALUE"):
        host.matmul(c, a, b, -1)


LISTS = """
#include <cublas_v2.h>

cudaError_t firsts(float *out, const float *const *rows, int n, cudaStream_t stream) {
    for (int i = 0; i < n; i++)
        cudaMemcpyAsync(out + i, rows[i], 4, cudaMemcpyDeviceToDevice, stream);
    return cudaGetLastError();
}
static __global__ void swap_after_reading(float *out, const float **rows) {
    const float *first = rows[0];
    *out = *first, rows[0] = rows[1], rows[1] = first;
}
void turn(float *out, const float **rows, cudaStream_t stream) {
    swap_after_reading<<<1, 1, 0, stream>>>(out, rows);
}
cublasStatus_t square_each(float *const *c, const float *const *a, int n, cudaStream_t stream) {
    static cublasHandle_t handle;
    if (!handle) cublasCreate(&handle);
    cublasSetStream(handle, stream);
    float one = 1, zero = 0;
    return cublasSgemmBatched(
        handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, a, 4, a, 4, &zero, c, 4, n);
}
"""


def test_the_cpu_and_the_gpu_both_read_a_lists_table(load_once, ctx, side):
    names = ("firsts", "turn", "square_each")
    host = load_once(source=LISTS, host=names, libraries="cublas")
    rows = [ctx.to_device(np.full((4, 4), n, "f4")) for n in (1, 2, 3)]
    squares, out = [ctx.zeros((4, 4), "f4") for _ in rows], ctx.zeros(3, "f4")
    host.square_each(squares, rows, 3, stream=side)
    host.firsts(out, squares, 3)
    assert out.to_host().tolist() == [4, 16, 36]
    with side.capture() as batch:
        host.firsts(out, cu.on_host(rows[::-1]), 3)
        host.turn(out, rows)
    for _ in range(2):
        batch.launch()
        assert out.to_host().tolist() == [1, 2, 1]


def test_a_kernel_finds_a_librarys_headers(load_once, y):
    source = """
        #include <curand_kernel.h>
        __global__ void uniform(float *y) {
            curandStatePhilox4_32_10_t state;
            curand_init(1, threadIdx.x, 0, &state);
            y[threadIdx.x] = curand_uniform(&state);
        }
    """
    load_once(source=source, libraries="curand").uniform(y, grid=1, block=N)
    assert y.to_host().mean() == pytest.approx(0.5, abs=0.05)


def test_the_same_source_gives_the_same_library_in_any_folder(
    toolkit, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    requests = (
        Request((Path(each),), ("sm_90",), host=NAMES)
        for each in (
            HERE / "launching.cu",
            shutil.copy(HERE / "launching.cu", tmp_path),
        )
    )
    one, other = (build(each).host for each in requests)
    assert (one.image, one.private_symbols) == (other.image, other.private_symbols)


WORKSPACE = """
#include <cuda/std/span>
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

static __global__ void slowly_copy(int *to, const int *from) {
    for (long long start = clock64(); clock64() - start < 2000000;) {}
    *to = *from;
}
void through_workspace(int *out, const int *x, cudaStream_t stream) {
    static int *workspace;
    if (!workspace) cudaMalloc(&workspace, 4);
    slowly_copy<<<1, 1, 0, stream>>>(workspace, x);
    slowly_copy<<<1, 1, 0, stream>>>(out, workspace);
}
template <class T> void sort(T *keys, int n, cudaStream_t stream) {
    thrust::sort(thrust::cuda::par.on(stream), keys, keys + n);
}
float last_of(cuda::std::span<const float> values) { return values.back(); }
"""


@pytest.fixture
def stateful(load_once, ctx):
    return load_once(
        source=WORKSPACE, host=("through_workspace", "sort<float>", "last_of")
    )


def test_calls_on_many_streams_take_turns_with_a_workspace(stateful, ctx):
    inputs = [ctx.to_device(np.int32([n])) for n in range(8)]
    outs = [ctx.zeros(1, np.int32) for _ in inputs]
    streams = [ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in inputs]
    for out, x, stream in zip(outs, inputs, streams, strict=True):
        stateful.through_workspace(out, x, stream=stream)
    assert [each.to_host()[0] for each in outs] == list(range(8))


def test_a_missing_instance_is_compiled_and_a_span_takes_host_memory(stateful, ctx):
    for dtype in np.float32, np.int16:
        keys = ctx.to_device(np.array([3, 1, 2], dtype))
        stateful.sort(keys, 3)
        assert keys.to_host().tolist() == [1, 2, 3]
    with ctx.current():
        assert stateful.last_of(cu.on_host(np.float32([1, 2]))) == 2
