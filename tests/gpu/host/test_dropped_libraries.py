"""Dropped libraries give back their code and memory, with NVIDIA's runtime in them."""

import textwrap

import pytest

pytestmark = pytest.mark.gpu

PRELUDE = '''
import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from releases import eventually

import cu
from genlib.kernels import load

SOURCE = """
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

__device__ char large[64 << 20];
__global__ void touch(int *y) { *y = ++large[5]; }

struct Workspace {
    int *start;
    Workspace() { cudaMalloc(&start, 64 << 20); }
    ~Workspace() { cudaFree(start); }
};

void work(int *y, cudaStream_t stream) {
    static Workspace workspace;
    thrust::sort(thrust::cuda::par.on(stream), workspace.start, workspace.start + 9);
    touch<<<1, 1, 0, stream>>>(y);
}
"""

def fresh():
    return load(source=SOURCE, host="work")

def mapped():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return len({line.split()[4] for line in lines if "memfd:host functions" in line})

def libraries(ctx):
    """How many are in the process, once all garbage is gone."""
    gc.collect()
    ctx.synchronize()
    ctx.trim()
    return mapped()

ctx = cu.Ctx(0)
y = ctx.zeros(1, np.int32)
'''


@pytest.fixture
def run(python, toolkit, tmp_path_factory):
    """Runs a program after `PRELUDE`, in a process of its own, which must exit in silence."""

    def run(program):
        cache = str(tmp_path_factory.getbasetemp().parent / "libraries")
        result = python(PRELUDE + textwrap.dedent(program), XDG_CACHE_HOME=cache)
        assert (result.returncode, result.stderr) == (0, "")

    return run


def test_an_edit_loop_does_not_fill_the_device(run):
    run("""
        free = []
        with ThreadPoolExecutor(1) as thread:
            for _ in range(6):
                module = fresh()
                module.work(y)
                thread.submit(module.work, y).result()
                module.touch(y, grid=1, block=1)
                assert (y.to_host()[0], libraries(ctx)) == (3, 1)
                del module
                assert libraries(ctx) == 0
                free.append(ctx.mem_get_info().free)
        assert free[0] - free[-1] < 64 << 20, free
    """)


@pytest.mark.parametrize("storage", ["static", "thread_local"])
def test_an_edit_loop_needs_no_wait_or_collection(run, storage):
    run(f"""
        SOURCE = SOURCE.replace("static Workspace", "{storage} Workspace")
        gc.disable()
        for _ in range(6):
            (module := fresh()).work(y)
            assert mapped() <= 2
        module = None
        assert libraries(ctx) == 0
    """)


def test_a_destructor_that_waits_breaks_no_capture_of_pytorchs(run):
    pytest.importorskip("torch")
    run("""
        import time, torch

        SOURCE = SOURCE.replace("cudaFree(start);", "cudaDeviceSynchronize();")
        (module := fresh()).work(y)
        with ctx.current():
            backlog = [cu.mem_alloc(200 << 20) for _ in range(2)]
        t, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            module = backlog = None
            gc.collect()
            time.sleep(0.3)
            t += 1
        graph.replay()
        assert (t.item(), mapped(), libraries(ctx)) == (1, 1, 0)
    """)


def test_a_launcher_in_a_graph_keeps_the_library(run):
    run("""
        module = fresh()
        module.work(y)
        with ctx.stream_create().capture() as batch:
            module.touch(y, grid=1, block=1)
        del module
        assert libraries(ctx) == 1
        batch.launch()
        assert y.to_host()[0] == 2
        del batch
        assert libraries(ctx) == 0
    """)


def test_a_context_may_end_after_the_library_or_before(run):
    run("""
        with cu.ctx_create(cu.device_get(0)) as own:
            fresh().work(own.zeros(1, np.int32))
            assert libraries(own) == 0
        with cu.ctx_create(cu.device_get(0)) as own:
            (module := fresh()).work(own.zeros(1, np.int32))
        del module
        assert libraries(ctx) == 1
    """)


def test_the_primary_context_may_be_closed_but_not_reset(run):
    run("""
        for resets in range(2):
            (module := fresh()).work(ctx.zeros(1, np.int32))
            ctx.close()
            if resets:
                cu.device_primary_ctx_reset(cu.device_get(0))
            ctx = cu.Ctx(0)
            del module
            assert libraries(ctx) == resets
    """)


def test_no_destructor_meets_a_fault_of_the_gpu(run):
    run("""
        from contextlib import suppress

        (module := fresh()).work(y)
        with suppress(cu.Error):
            module.work(cu.DevicePtr.from_handle(8), stream=ctx.stream_create())
            ctx.synchronize()
        del module
        for step in gc.collect, ctx.trim, ctx.close:
            with suppress(cu.Error):
                step()
        assert mapped() == 1
    """)


def test_pytorch_goes_on_and_its_graph_keeps_the_library(run):
    pytest.importorskip("torch")
    run("""
        import torch

        add = load(source="__global__ void k(int *y) { ++*y; }\\n"
            "void add(int *y, cudaStream_t s) { k<<<1, 1, 0, s>>>(y); }", host="add").add
        t, graph = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            add(t)
        del add
        assert libraries(ctx) == 1
        graph.replay()
        assert t.item() == 1
        del graph
        assert eventually(lambda: libraries(ctx) == 0)
        assert (t + 1).item() == 2
    """)


def test_loaded_c_functions_go_with_their_pinned_buffer(run):
    for name in ("clang.cindex", "islpy"):
        pytest.importorskip(name)
    run("""
        import genlib.scop
        from scop.loaded import CALLED, field, smoothed

        for _ in range(3):
            a = field(1500, 1500)
            b, expected = a.copy(), smoothed(a, a)
            with ctx.current():
                genlib.scop.load(CALLED, force_gpu=True).relax(1, 1500, 1500, a, b)
            assert (b == expected).all()
            assert libraries(ctx) == 0
    """)
