"""`genlib.scop.load`, with the shim for CUDA's runtime and the stand-in for its driver."""

import gc
import pickle

import numpy as np
import pytest
from launch.conftest import launching, toolkit
from scop.conftest import SHIM
from scop.loaded import *  # noqa: F403
from scop.loaded import CALLED
from scop.loaded_nests import test_random_nests_work_on_gpu_arrays

import cu
import genlib.scop
from genlib.kernels import pickling
from genlib.kernels.host.workspace import Workspace
from genlib.scop.python.calls import first_device
from genlib.support.diagnostics import Failure

__all__ = ["launching", "test_random_nests_work_on_gpu_arrays", "toolkit"]


@pytest.fixture(scope="module")
def load(scop, toolkit, tmp_path_factory):
    nvcc = Workspace._nvcc

    def on_the_shim(self, program, *arguments):
        """Has nvcc pass the source to g++ as it is, and link no runtime."""
        if "-MD" in arguments:
            shim = ("-x=c++", f"-Xcompiler=-O0,-I{SHIM},-include,{SHIM / 'library.h'}")
            return nvcc(self, program, *shim, *(a for a in arguments if a != "-O2"))
        return nvcc(self, program, *arguments, "-cudart=none")

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(Workspace, "_nvcc", on_the_shim)
        yield lambda path, **more: genlib.scop.load(path, archs="compute_80", **more)


@pytest.fixture(scope="module")
def module(load):
    return load(CALLED, force_gpu=True)


@pytest.fixture
def c(module, launching, ctx):
    with ctx.current():
        yield module


def test_a_second_load_neither_translates_nor_compiles(load, module, monkeypatch):
    monkeypatch.delattr("genlib.scop.python.compiling.translate")
    monkeypatch.delattr(Workspace, "compile")
    assert load(CALLED, force_gpu=True).count.__doc__ == module.count.__doc__


def test_a_repeated_call_finds_its_memory_in_the_pool(c, monkeypatch):
    numbers = np.arange(999, dtype=np.int32)
    monkeypatch.setenv("SHIM_FAIL", "cudaMalloc")
    assert c.count(999, numbers, 0) == 998
    monkeypatch.setenv("SHIM_FAIL", "growth")
    assert c.count(999, numbers, 1) == 997


def test_a_capture_leaves_the_pool_alone_and_refuses_the_host(c, ctx, monkeypatch):
    monkeypatch.setenv("SHIM_CAPTURING", "1")
    monkeypatch.setenv("SHIM_FAIL", "cudaDeviceGetMemPool")
    points = np.zeros(1, c.point.dtype)
    points["x"] = 1
    on_gpu = ctx.to_device(points)
    c.move(1, on_gpu, c.point(y=2))
    assert on_gpu.to_host()["y"] == 2
    floats, numbers = ctx.zeros((2, 4), np.float32), ctx.zeros(4, np.int32)
    with pytest.raises(ValueError, match="captured, since `found` is on the CPU"):
        c.count(4, numbers, 0)
    with pytest.raises(ValueError, match="since the CPU must check an indirect"):
        c.gather(4, floats[0], floats[1], numbers)


def test_an_edited_header_is_read_again(load, tmp_path, launching, ctx):
    source, header = tmp_path / "plain é.c", tmp_path / "value.h"
    source.write_text('#include "value.h"\nint value(void) { return VALUE + MORE; }')
    for value in 1, 2:
        header.write_text(f"#define VALUE {value}\n")
        assert load(source, defines="MORE=10").value() == value + 10
    # With no context current, the calls took one, which other tests must not find.
    first_device(cu).close()
    first_device.cache_clear()


REGIONS = """
typedef struct { int by; } step;
static void add(int n, int *x, int by) {
#pragma scop
  for (int i = 0; i < n; i++) x[i] += by;
#pragma endscop
}
static void (*const table[])(int, int *, int) = {add};
void ragged(int n, int **rows) {
#pragma scop
  for (int i = 0; i < n; i++) rows[i][0] = 0;
#pragma endscop
}
void lambda(int n, int *x, step s) { table[0](n, x, s.by); }
void clear(int *x) { ragged(1, &x); }
"""


def test_only_the_regions_of_the_wanted_functions_count(
    load, tmp_path, launching, ctx, monkeypatch
):
    (source := tmp_path / "f.c").write_text(REGIONS)
    with pytest.raises(Failure, match="`rows` holds pointers"):
        load(source, only="clear")
    c, x = load(source, only="lambda", force_gpu=True), np.arange(9, dtype=np.int32)
    with ctx.current():
        c.lambda_(9, x, c.step(by=2))
        assert (x == np.arange(2, 11)).all()
        assert pickle.loads(pickle.dumps(c.lambda_)) is getattr(c, "lambda")

        # A pickle brings the compiled code along, as another process needs.
        kept, name = pickle.dumps((c.lambda_, c.step(by=3))), str(c.lambda_.__module__)
        source.unlink()
        del c
        gc.collect()
        assert pickling.owner_of(name) is None
        function, step = pickle.loads(kept)
        function(9, x, step)
        assert (x == np.arange(5, 14)).all()

        # Only a region that goes to the GPU notices a capture.
        monkeypatch.setenv("SHIM_CAPTURING", "1")
        with pytest.raises(ValueError, match="cannot be captured"):
            function(9, x, step)


@pytest.mark.parametrize(
    ("text", "only", "message"),
    [
        ("int f(void) { return 1 }", (), "f.c:1: expected ';'"),
        ('#include "absent.h"', (), "absent.h"),
        ("int g(void); int f(void) { return g(); }", (), "`g` is not defined; give"),
        ("int main() {}", (), "no function but `main`"),
        ("void f(void) {}", "g", "no function `g`; it defines f"),
        (
            "void f(int n, ...) {} void g(void) {}",
            "f",
            "cannot call `f`, since it takes",
        ),
        (
            "struct __attribute__((packed)) s { char a; int b; }; void f(struct s *p) {}",
            (),
            "plain structs",
        ),
    ],
)
def test_a_file_that_gives_no_function_is_refused(load, tmp_path, text, only, message):
    (tmp_path / "f.c").write_text(text)
    with pytest.raises(Failure, match=message):
        load(tmp_path / "f.c", only=only)


PRELUDE = """
double *kept; struct box { double *p; double x[4]; };
void external(double *); double first(double *p) { return *p; } void idle(double *p) {}
void f(int n, double *a, double (*rows)[4], struct box *s) { double *p, *q = 0;
"""


@pytest.mark.parametrize(
    ("code", "used"),
    [
        ("if (a && !rows && a != q) n = a - q + sizeof a[0] + sizeof *rows;", ""),
        ("p = a + 1; p++; p += n; q = n ? p : &a[n]; idle(q); (void)a;", ""),
        ("p = rows[1]; q = &rows[1][2]; p = s[1].x; q = &s->x[1]; idle(*rows);", ""),
        ("n = a[0];", "a"),
        ("n = 0[a];", "a"),
        ("*(int *)a = 1;", "a"),
        ("*a++ = 1;", "a"),
        ("p = q = (a + 1); *p = 0;", "a"),
        ("*(p = a) = 0;", "a"),
        ("double *r = n ? q : a; r[1]++;", "a"),
        ("*(a ?: q) = 0;", "a"),
        ("*(n, a) = 0;", "a"),
        ("*({ a; }) = 0;", "a"),
        ("double **r = &a;", "a"),
        ("n = (long)a;", "a"),
        ("kept = a;", "a"),
        ("__atomic_store_n((int *)a, 1, 0);", "a"),
        ("static double *r; r = a;", "a"),
        ("struct box b = {a};", "a"),
        ("double *all[1]; all[0] = a;", "a"),
        ("external(a);", "a"),
        ("first(&a[1]);", "a"),
        ("void (*call)(double *) = idle; call(a);", "a"),
        ("n = sizeof(char[(int)a[0]]);", "a"),
        ("double work[(int)*a];", "a"),
        (
            "\n#pragma scop\nfor (int i = 1; i < n; i++) a[i] *= a[i - 1];\n#pragma endscop\n",
            "a",
        ),
        ("n = rows[1][2];", "rows"),
        ("first(rows[1]);", "rows"),
        ("p = s->p;", "s"),
        ("struct box b = *s;", "s"),
        ("s[1].x[0] = 1;", "s"),
    ],
)
def test_each_way_in_which_the_cpu_may_reach_an_array_is_found(
    scop, tmp_path, code, used
):
    from genlib.scop.python.cpu_uses import cpu_uses
    from genlib.scop.read.scope import key_of
    from genlib.scop.settings import Settings
    from genlib.scop.translate import translate

    (tmp_path / "f.c").write_text(f"{PRELUDE}{code}}}")
    program = translate(tmp_path / "f.c", Settings())
    uses = cpu_uses(program.unit, program.replacements)
    *_, function = program.unit.cursor.get_children()
    found = [each.spelling for each in function.get_arguments() if key_of(each) in uses]
    assert found == used.split()
