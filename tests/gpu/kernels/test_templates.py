"""Templates, default arguments and tuning, on a GPU."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernels.compilers import load_once, toolkit

import cu
from genlib.kernels import tune

__all__ = ["load_once", "toolkit"]
pytestmark = pytest.mark.gpu

ROOT = Path(__file__).parents[3]
ONE = {"grid": 1, "block": 1}
SOURCE = """
__device__ int calls, pool[2];
__device__ int *cursor = pool;
__managed__ int total;
static __device__ int hidden;
__constant__ float gain;
struct Opts { float bias = 0.5f; };

template <class T> __global__ void count(T *y) {
    *cursor += 1;
    pool[1] += 1;
    atomicAdd(&total, 2);
    *y = gain * ++calls + 100 * hidden++;
}
template <class T> __global__ void twice(T *y, T by = T(2), Opts o = {}) {
    y[threadIdx.x] = y[threadIdx.x] * by + T(o.bias);
}
template <int PER> __global__ void bump(float *y, int step, int n) {
    __shared__ float unused[PER * 1024];
    const int first = (blockIdx.x * blockDim.x + threadIdx.x) * PER;
    unused[threadIdx.x] = first;
    calls = 1;
    __syncthreads();
    // Wrong from 4 on.
    for (int i = first; i < min(first + min(PER, 3), n); i++) y[i * step] += 1 + 0 * unused[step];
}
"""


@pytest.fixture
def module(load_once):
    return load_once(source=SOURCE)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_tensors_dtype_chooses_the_instance(module, dtype):
    torch = pytest.importorskip("torch")
    y = torch.arange(8, device="cuda").to(getattr(torch, dtype))
    module.twice(y, grid=1, block=8)
    assert y.tolist() == [2 * n + 0.5 for n in range(8)]


def test_instances_share_the_modules_variables(module, ctx):
    outputs = [ctx.zeros(1, dtype) for dtype in ("f4", "f8", "i4")]
    streams = [ctx.stream_create() for _ in outputs]
    module.gain.write(2, ctx)
    for y, stream in zip(outputs[:2], streams, strict=False):
        module.count(y, **ONE, stream=stream)
    # This one is compiled and loaded inside the capture.
    with streams[2].capture() as batch:
        module.count(outputs[2], **ONE)
    module.gain.write(3, ctx)
    batch.launch()
    assert [y.to_host()[0] for y in outputs] == [2, 104, 209]
    assert (module.calls.read(ctx), module.total.read(ctx)) == (3, 6)
    assert module.pool.read(ctx).tolist() == [3, 3]


def test_tuning_restores_a_strided_tensor_and_rejects_what_is_wrong(module):
    torch = pytest.importorskip("torch")
    whole, n = torch.zeros(1 << 20, device="cuda"), 1 << 19
    tuned = tune(
        module.bump,
        (cu.strided(whole[1::2]), 2, n),
        template={"PER": [1, 2, 4, 64]},
        block=[128, 2048],
        threads=lambda n, PER: n // PER,
        again=True,
    )
    assert {tuple(t.configuration.values()): t.status for t in tuned.results} == {
        **dict.fromkeys([(1, 128), (2, 128)], "ok"),
        **dict.fromkeys([(1, 2048), (2, 2048), (4, 2048)], "does not fit"),
        **dict.fromkeys([(64, 128), (64, 2048)], "does not compile"),
        (4, 128): "differs",
    }
    assert not whole.any()
    tuned(cu.strided(whole[1::2]), 2, n)
    assert np.array_equal(whole.cpu(), np.arange(1 << 20) % 2)


def test_the_example_tunes_a_matrix_product(toolkit, tmp_path):
    pytest.importorskip("matplotlib")
    script, picture = ROOT / "examples/matmul/tune_matmul.py", tmp_path / "matmul.png"
    command = [sys.executable, script, "--size", "500", "--picture", picture]
    run = subprocess.run(command, capture_output=True, text=True)
    assert "equals NumPy's" in run.stdout, run.stderr
    assert "differs" not in run.stdout
    assert picture.stat().st_size
