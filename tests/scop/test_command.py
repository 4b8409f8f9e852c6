"""The files that the command writes, and the inputs that it takes."""

import codecs
import multiprocessing
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from genlib.cli import main
from genlib.support.writer import MARK

ROOT = Path(__file__).parents[2]
GEMM = ROOT / "examples/scop/gemm.c"
PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def translated(scop, tmp_path_factory, monkeypatch):
    """Translates a program in a folder of its own. Returns the files, by suffix."""

    def translated(source, *options):
        monkeypatch.chdir(tmp_path_factory.mktemp("command"))
        Path("in.c").write_bytes(source.encode() if isinstance(source, str) else source)
        assert scop("in.c", *options) == 0
        return {
            path.name.removeprefix("in_"): path.read_text(errors="surrogateescape")
            for path in Path().glob("in_*")
        }

    return translated


def function(parameters, loops):
    return f"void f({parameters}) {{\n#pragma scop\n{loops}\n#pragma endscop\n}}\n"


def kernels(files):
    """Without their tiled twins."""
    return re.findall(
        r'^extern "C" __global__ void scop.*?^}', files["kernel.cu"], re.S | re.M
    )


def test_three_files_are_written_with_the_mark(translated):
    files = translated(GEMM.read_text())
    assert sorted(files) == ["host.cu", "kernel.cu", "kernel.hu"]
    assert all(MARK in text.splitlines()[0] for text in files.values())


def test_the_host_file_is_the_input_outside_the_regions(translated):
    before, loops, after = re.split("#pragma (?:end)?scop\n", GEMM.read_text())
    host = translated(GEMM.read_text())["host.cu"].split("\n", 3)[3]
    assert host.startswith(before)
    assert host.endswith(after)
    assert loops in host


@pytest.mark.parametrize(
    "loops",
    [
        "for (int i = 1; i < n; i++) x[i] += x[i - 1];",
        "for (int i = 0; i < n; i++) { double t = x[i] * 2; sum += t; }",
        "for (int i = 0; i < 1; i++) x[i] = 0;",
        "x[0] = 1; x[1] = 2;",
        "",
    ],
)
def test_a_region_without_parallelism_stays(translated, capsys, loops):
    source = function("int n, double *x, double sum", loops)
    files = translated(source)
    assert files["host.cu"].endswith(source)
    assert not kernels(files)
    assert capsys.readouterr().err.startswith("in.c:2: note: no loop of this region")


@pytest.mark.parametrize(
    ("loops", "reason"),
    [
        (
            "for (int i = 1; i < n; i++)\nx[i] += x[i - 1];",
            "line 4 reads an element of `x`, which line 4 wrote in an earlier iteration",
        ),
        ("for (int i = 0; i < n; i++) *x += y[i];", "; `--reassociate` lets it"),
        ("for (int i = 0; i < n; i++) x[i * i] = 1;", "`#pragma pencil independent`"),
        ("while (x[0] > 1) x[0] /= 2;", "does not start, test and step one integer"),
        ("for (int i = 0; i < n; i++) if (x[i]--) break;", "it may be left early"),
    ],
)
def test_a_loop_that_stays_gets_a_note_with_the_reason(
    translated, capsys, loops, reason
):
    translated(function("int n, double x[n], double *y", loops))
    _, note = capsys.readouterr().err.splitlines()
    assert note.startswith("in.c:3: note: this loop stays on the CPU: ")
    assert reason in note


def test_a_function_of_numbers_becomes_a_device_function(translated, tmp_path):
    (tmp_path / "square.h").write_text("static float square(float v) { return v * v; }")
    source = function(
        "int n, float *x", "for (int i = 0; i < n; i++) x[i] = square(i);"
    )
    files = translated(source, "-include", tmp_path / "square.h")
    assert "__device__ inline float scop_in_f_0_square(float v) {" in files["kernel.cu"]


def test_a_small_local_array_stays_in_its_thread(translated):
    loops = "for (int i = 0; i < n; i++) { int t[2] = {i, 1}; x[i] = t[x[i] & 1]; }"
    (kernel,) = kernels(translated(function("int n, int *x", loops)))
    assert re.search(r"int t\w*\[2\] = {};", kernel)


def test_a_sum_stays_in_order_where_another_loop_is_parallel(translated):
    loops = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) {} += A[i][j];"
    parameters = "int n, int A[n][n], int *y"
    (rows,) = kernels(translated(function(parameters, loops.format("y[i]"))))
    (whole,) = kernels(translated(function(parameters, loops.format("*y"))))
    assert "genlib::Sum" not in rows
    assert "genlib::Partial<genlib::Sum, int>" in whole


def test_pragmas_count_only_where_the_compiler_sees_them(translated, capsys):
    translated(
        '/*\n#pragma scop\n*/ char *s = "\\\n#pragma scop";\n'
        "// \\\n#pragma scop\n#if 0\n#pragma scop\n#endif\n#pragma scope\n"
    )
    assert capsys.readouterr().err.startswith("in.c:1: note: no `#pragma scop`")


def test_loops_keep_their_order_if_the_scheduler_is_over_budget(
    translated, monkeypatch, capsys, tmp_path
):
    def exhaust(model, _):
        with (tmp_path / "tries").open("a") as tries:
            tries.write("x")
        model.context.set_max_operations(1)
        return model.instances.lexmin()

    monkeypatch.setattr("genlib.scop.schedule.trees._rescheduled", exhaust)
    assert len(kernels(translated(GEMM.read_text()))) == 1
    assert "reached its limit; they keep their order" in capsys.readouterr().err
    assert (tmp_path / "tries").read_text() == "x"


def test_loops_get_their_order_if_only_the_tiles_are_over_budget(
    translated, monkeypatch, capsys
):
    def exhaust(model, *_):
        model.context.set_max_operations(1)
        return model.instances.lexmin()

    monkeypatch.setattr("genlib.scop.schedule.plan.tilings", exhaust)
    assert "kernel0_tiled" not in translated(GEMM.read_text())["kernel.cu"]
    assert "reached its limit; the kernels have none" in capsys.readouterr().err


@pytest.mark.parametrize("order", ["ij", "ji"])
def test_neighbouring_threads_take_neighbouring_elements(translated, order):
    loops = "".join(f"for (int {c} = 0; {c} < n; {c}++)" for c in order)
    source = function("int n, int A[n][n], int *x", f"{loops} A[i][j] = x[i];")
    (kernel,) = kernels(translated(source))
    assert "t0 = genlib::thread_x()" in kernel
    assert "A[t1 * A_stride0 + t0] = x[t1];" in kernel


def test_an_array_that_threads_read_by_rows_is_transposed(translated):
    loops = "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) y[i] += A[i][j];"
    (kernel,) = kernels(translated(function("int n, int A[n][n], int *y", loops)))
    assert "y[t0] += A_along0[c1 * A_along0_stride0 + t0];" in kernel


def test_time_steps_stay_on_the_host_and_the_data_on_the_device(build, tmp_path):
    source = tmp_path / "heat.c"
    source.write_text("""
#include <stdio.h>
double a[100] = {[40] = 1}, b[100];
int main(void) {
#pragma scop
  for (int t = 0; t < 25; t++) {
    for (int i = 1; i < 99; i++) { double s = a[i - 1] + a[i + 1]; b[i] = s / 2; }
    for (int i = 1; i < 99; i++) a[i] = b[i];
  }
#pragma endscop
  printf("%a\\n", a[41]);
}
""")
    run = build(source).check()
    assert run.count("launches") - 1 + run.count("steps") == 2 * 25
    assert run.count("in") == 100 * 8
    assert run.count("out") == 2 * 98 * 8
    assert run.count("allocated") == 2 * 1024


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("sum = 0;", "sum = 0; /* é, 和 */").encode(),
        lambda text: text.replace("sum = 0;", "sum = 0; // é").encode("latin-1"),
    ],
    ids=["crlf", "bom", "utf-8", "latin-1"],
)
def test_the_way_a_file_is_saved_does_not_matter(translated, resave):
    files = translated(resave(GEMM.read_text()))
    files["host.cu"] = re.sub("(?<=sum = 0;) /.*", "", files["host.cu"])
    assert files == translated(GEMM.read_text())


def test_odd_names_of_files_stay_text(build, tmp_path):
    folder = tmp_path / 'my "C" *'
    folder.mkdir()
    source = folder / "2 é%s.c"
    source.write_text(GEMM.read_text().replace("return 0;", "puts(__FILE__);"))
    assert str(source) in build(source, "-DN=5").check().stdout


def test_headers_and_macros_come_from_the_options(translated, tmp_path):
    (tmp_path / "sizes.h").write_text("#define ROWS (2 * HALF)\n")
    loops = "for (int i = 0; i < ROWS; i++) x[i] = GAIN;"
    source = '#include "sizes.h"\n' + function("float *x", loops)
    (kernel,) = kernels(
        translated(source, "-I", tmp_path, "-DHALF=21", "-D", "GAIN=.1f")
    )
    assert "t0 <= 41;" in kernel
    assert "x[t0] = 0.1f;" in kernel


def test_a_machine_without_c_headers_gets_the_same(translated, monkeypatch, tmp_path):
    includes = re.findall("#include .*\n", (PROGRAMS / "language.c").read_text())
    loops = """for (size_t i = 0; i < n; i++)
      x[i] = isnan(y[i]) || b[i] ? INFINITY : sqrt(y[i]) * M_PI + abs(k) + HUGE_VAL;"""
    parameters = "size_t n, int8_t k, bool *b, double *x, float *y"
    source = "".join(includes) + function(parameters, loops)
    usual = translated(source, "-I", PROGRAMS)
    monkeypatch.setattr("genlib.scop.read.parse._SYSTEM", tmp_path)
    assert translated(source, "-I", PROGRAMS) == usual


def test_a_file_of_the_user_is_not_overwritten(scop, tmp_path):
    (tmp_path / "gemm_kernel.cu").write_text("mine")
    assert scop(GEMM, "-o", tmp_path) == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_missing_islpy_names_the_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "islpy", None)
    assert main(["scop", str(GEMM)]) == 1
    assert "cu-genlib[scop]" in capsys.readouterr().err


def manual(language):
    text = (ROOT / "docs/scop.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def test_the_manual_shows_the_example_as_it_is(scop, tmp_path):
    assert scop(GEMM, "-o", tmp_path) == 0
    assert manual("c")[0] in GEMM.read_text()
    assert manual("c")[1] in (tmp_path / "gemm_host.cu").read_text()
    assert manual("cuda")[0] in (tmp_path / "gemm_kernel.cu").read_text()


def test_the_commands_of_the_manual_build(scop, tmp_path, monkeypatch):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    for line in "".join(manual("sh")[:2]).splitlines():
        match shlex.split(line, comments=True):
            case ["python", "-m", "genlib", *arguments]:
                assert main(arguments) == 0
            case ["nvcc" | "gcc", *_] as command:
                subprocess.run(command, check=True)
    assert Path("gemm").is_file()


def test_a_worker_of_a_pool_can_translate(scop, tmp_path):
    source = Path(__file__).parents[2] / "examples/scop/heat.c"
    worker = multiprocessing.get_context("fork").Process(
        target=scop, args=(source, "-o", tmp_path), daemon=True
    )
    worker.start()
    worker.join()
    assert "__global__" in (tmp_path / "heat_kernel.cu").read_text()
