"""A library of host functions goes with its module, unless that would be unsafe."""

import ctypes
import gc

import numpy as np
import pytest
from host.conftest import ON_THE_STANDIN
from releases import eventually, is_kept

import cu
from cu._core.lifetime import release
from genlib.kernels.compilers.toolkit import run
from genlib.kernels.host.elf import Binary
from genlib.kernels.host.state import must_stay

SOURCE = """
#include "runtime.h"

struct Ending {
    char *flag;
    ~Ending() { if (flag) *flag = 1; }
};
struct View { int n; void *starts[2]; };
STORAGE Ending ending;

void watch(unsigned long flag, cudaStream_t) { ending.flag = (char *)flag; }
void *plan(cudaStream_t) { return &ending; }
View view(cudaStream_t) { return {1, {nullptr, &ending}}; }
CUresult fill(unsigned *out, cudaStream_t stream) {
    return cuMemsetD32Async((CUdeviceptr)out, 7, 1, stream);
}
"""
THREAD = """
#include <thread>
void *(*volatile later)(cudaStream_t) = plan;
void start() { std::thread(later, nullptr).detach(); }
"""


@pytest.fixture
def watched(load_once, called, launching, ctx, driver):
    """Gives a new module, and a function that tells whether its destructors have run."""

    def load(more="", stream=None, storage="static"):
        module = load_once.__wrapped__(
            source=SOURCE.replace("STORAGE", storage) + more,
            host=("watch", "plan", "view", "fill"),
            include_dirs=called["include_dirs"],
            **ON_THE_STANDIN,
        )
        # Never freed, since a library that stays writes it as the process ends.
        allocate = ctypes.CDLL(None).calloc
        allocate.restype = ctypes.c_void_p
        flag = ctypes.c_bool.from_address(allocate(1, 1))
        module.watch(ctypes.addressof(flag), stream=stream or ctx.stream_create())

        def is_unloaded(waits=True):
            if waits:
                gc.collect()
                is_kept(driver, ctx.value)
            return flag.value

        return module, is_unloaded

    return load


@pytest.mark.parametrize("storage", ["static", "thread_local"])
def test_a_dropped_module_is_unloaded(watched, storage):
    module, is_unloaded = watched(storage=storage)
    assert not is_unloaded()
    del module
    assert is_unloaded()


def test_queued_work_keeps_the_library(watched, ctx, driver):
    (module, is_unloaded), out = watched(), ctx.zeros(1, np.uint32)
    with driver.held(), driver.stuck():
        module.fill(out)
        del module
        assert not is_unloaded()
    assert out.to_host()[0] == 7
    assert is_unloaded()


def test_a_graph_keeps_the_library(watched, ctx):
    (module, is_unloaded), out = watched(), ctx.zeros(1, np.uint32)
    with ctx.stream_create().capture() as batch:
        module.fill(out)
    del module
    assert not is_unloaded()
    del batch
    assert is_unloaded()


@pytest.mark.parametrize(
    "returned", [lambda m: m.plan(), lambda m: m.view().starts[1]], ids=["", "field"]
)
def test_a_returned_pointer_keeps_the_library(watched, ctx, returned):
    module, is_unloaded = watched()
    with ctx.current():
        plan = returned(module)
    del module
    assert not is_unloaded()
    del plan
    assert is_unloaded()


def test_the_next_edit_unloads_the_last_with_no_wait_or_collection(watched):
    gc.disable()
    try:
        is_unloaded = watched()[1]
        watched()
    finally:
        gc.enable()
    assert is_unloaded(waits=False)


def test_no_destructor_runs_while_a_capture_may_be_in_progress(watched, ctx):
    (module, is_unloaded), other = watched(), watched()[0]
    out, stream = ctx.zeros(1, np.uint32), ctx.stream_create()
    del module
    gc.collect()
    with stream.capture():
        other.fill(out)
        other.plan(stream=ctx.stream_create(cu.StreamFlags.NON_BLOCKING))
    # This is what a backlog brings about, by the reaper or at an allocation.
    with ctx.current():
        for _ in range(3):
            cu.mem_alloc(release.BOUND // 2 + 1)
    assert eventually(lambda: release.count_charges() <= release.BOUND)
    assert not is_unloaded(waits=False)
    ctx.synchronize()
    assert is_unloaded(waits=False)


def test_a_destructor_may_make_a_thread_local_object(python, called):
    source = """
        #include <cstdio>
        #include "runtime.h"
        thread_local struct Late { ~Late() { std::puts("late"); } int n; } late;
        static struct Early { ~Early() { ++late.n; } int n; } early;
        void use(cudaStream_t) { ++early.n; }
    """
    options = {"include_dirs": str(called["include_dirs"]), **ON_THE_STANDIN}
    result = python(f"""
        import gc, threading
        from standin.install import install
        install()
        import cu
        from genlib.kernels import load

        ctx = cu.Ctx(0)
        module = load(source={source!r}, host="use", **{options})
        module.use(stream=ctx.stream_create())
        del module
        gc.collect()
        (thread := threading.Thread(target=ctx.trim)).start()
        thread.join()
        assert "memfd:host functions" not in open("/proc/self/maps").read()
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "late\n", "")


def test_a_library_that_starts_threads_stays(watched):
    assert not watched(THREAD)[1]()


def test_a_library_stays_if_its_state_may_be_in_an_ended_context(watched):
    with cu.ctx_create(cu.device_get(0)) as own:
        module, is_unloaded = watched(stream=own.stream_create())
    del module
    assert not is_unloaded()


@pytest.mark.parametrize(
    ("called", "libraries", "stays"),
    [
        (["malloc", "cudaMalloc", "cudaLaunchHostFunc"], {"cuda": None}, False),
        (["__cudaRegisterFatBinary", "cudaHostUnregister"], {"m": None}, False),
        (["cublasCreate_v2"], {"cublas": "libcublas.so.13"}, False),
        (["pthread_create", "genlib_cleans_up"], {}, False),
        (["pthread_create"], {}, True),
        (["GOMP_parallel"], {}, True),
        (["sigaction"], {}, True),
        (["cuMemHostRegister_v2"], {}, True),
        (["cudaUserObjectCreate"], {}, True),
        (["malloc"], {"tbb": None}, True),
    ],
)
def test_what_keeps_a_library_for_good(tmp_path, called, libraries, stays):
    text = "".join(f"extern char {n}; char *to_{n} = &{n};\n" for n in called)
    (tmp_path / "calls.c").write_text(text)
    run(["gcc", "-c", "-fno-builtin", "calls.c"], tmp_path)
    binary = Binary((tmp_path / "calls.o").read_bytes())
    assert must_stay([binary], libraries) == stays
