"""A build means what the translated C meant, or it fails."""

import shutil
import subprocess
from pathlib import Path

import pytest
from scop.conftest import SHIM

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")

SETTINGS = """\
#include <math.h>
#include <stdbool.h>
#ifdef ADD
#define MIX(a, b) ((a) + (b))
#else
#define MIX(a, b) ((a) * (b))
#endif
#define BOUND(fixed, variable) variable
enum { SKIP = FIRST };
typedef REAL real;
char table[ENTRIES];
#ifdef OTHER
static int step(int k) { return k + 1; }
#else
static int step(int k) { return k * STEP; }
#endif
void f(int n, ELEMENT *x, int lookup[LENGTH], int plain[UNUSED]) {
  do
#pragma scop
    for (int i = SKIP; i < BOUND(UNUSED, n) + N; i++) {
#define TWICE 2
      x[i] = MIX(x[i], GAIN) + (real)i / TWICE + sizeof table + (true
#undef TWICE
#if MODE > 1
        + 1
#endif
      ) * isnan(x[i]) + step(i) + lookup[plain[i]];
    }
#pragma endscop
  while (0);
}
"""
MACROS = {
    "STEP": "3",
    "LENGTH": "9",
    "N": "8",
    "GAIN": "0.5",
    "UNUSED": "100",
    "MODE": "0",
    "FIRST": "1",
    "REAL": "float",
    "ENTRIES": "4",
    "ELEMENT": "double",
}


def options(macros):
    return [f"-D{name}={value}" for name, value in macros.items()]


@pytest.fixture(scope="module")
def errors(scop, tmp_path_factory):
    """Compiles the host file of `SETTINGS`, with some macros changed."""
    folder = tmp_path_factory.mktemp("settings")
    (folder / "in.c").write_text(SETTINGS)
    assert scop(folder / "in.c", "-o", folder, *options(MACROS)) == 0

    def errors(language, **changed):
        command = ["gcc", "-Wall", "-fsyntax-only", "-x", language, "in_host.cu"]
        command += options(MACROS | changed)
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True
        ).stderr

    return errors


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_macro_that_leaves_the_region_as_it_is_may_change(errors, language):
    assert errors(language, UNUSED="200", MODE="1") == ""


@pytest.mark.parametrize(
    ("language", "name", "value"),
    [
        *(("c", "N", "9"), ("c", "GAIN", "1"), ("c", "ADD", "1"), ("c", "MODE", "2")),
        *(("c", "FIRST", "2"), ("c", "REAL", "int"), ("c", "ENTRIES", "5")),
        *(("c", "OTHER", "1"), ("c", "STEP", "4"), ("c", "LENGTH", "5")),
        *(("c", "ELEMENT", "float"), ("c++", "ADD", "1"), ("c++", "REAL", "int")),
    ],
)
def test_a_build_that_would_give_another_region_fails(errors, language, name, value):
    assert "genlib scop read another region, with -DSTEP=3" in errors(
        language, **{name: value}
    )


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_cpp_calls_math_functions_as_c_does(scop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("norm.h").write_text("static double norm(float x) { return sqrt(x); }\n")
    Path("in.c").write_text("""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include "norm.h"
#define ROOT(x) cbrt(x)
int main(int count, char **words) {
  float x = count + 1.1f;
  int exponent;
  printf("%a %a %a %a\\n", norm(x), ROOT(x), pow(x, x), ldexp(x, 200));
  printf("%a %a %a\\n", 1. * abs(-x), 1. * abs(count + (1L << 40)), 1. * exp(1.L));
  printf("%a %a\\n", frexp(x, &exponent) / 3, sqrtf(x));
}
""")
    assert scop("in.c") == 0
    run("gcc", "in.c", "-lm", "-o", "old")
    run("g++", "-x", "c++", "in_host.cu", "-o", "new")
    assert run("./new") == run("./old")


def test_files_of_the_same_name_link_together(scop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    defined = []
    for name in ("heat", "wave"):
        Path(name).mkdir()
        Path(name, "solve.c").write_text(
            f"void {name}(int n, int *x) {{\n#pragma scop\n"
            f"for (int i = 0; i < n; i++) x[i] = 1;\n#pragma endscop\n}}\n"
        )
        assert scop(f"{name}/solve.c", "-o", name) == 0
        shim = ["-I", SHIM, "-include", "cuda_runtime.h", "-x", "c++"]
        run("g++", *shim, "-c", f"{name}/solve_kernel.cu", "-o", f"{name}.o")
        defined.append(f"{name}.o")
    run("ld", "-r", *defined, "-o", "both.o")


def test_the_line_numbers_that_the_input_sets_are_kept(scop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.c").write_text("""
#include <stdio.h>
#line 500 "parser.y"
int x[9];
int main(void) {
#pragma scop
  for (int i = 0; i < 9; i++) x[i] = __LINE__;
# 70 "lexer.l"
  for (int i = 0; i < 4; i++) x[i] = __LINE__;
#pragma endscop
  printf("%d %d %s:%d\\n", x[0], x[8], __FILE__, __LINE__);
}
""")
    assert scop("in.c") == 0
    Path("cpu.c").write_text("_Bool scop_in_0() { return 0; }")
    run("gcc", "cpu.c", "-x", "c", "in_host.cu", "-o", "new")
    assert run("./new") == "70 503 lexer.l:72\n"


CLASHES = """
#include <stdio.h>
#include "vector.h"
#ifndef __CUDACC__
typedef struct { int x, y; } int2;
#endif
enum { norm = 2, dim3 };
static double y1[9];
static int index = 4;
int min(int a, int b) { return a < b ? a : b; }
static char max(char a, char b) { return a > b ? a : b; }
static float rsqrt(float x) { return 1 / x; }
int main(void) {
  float3 v = make_float3(3);
  int2 w = {5, 6};
#pragma scop
  for (int i = 0; i < 9; i++)  // é
    y1[i] = min(i, index) + rsqrt(norm) + max(i + 256, 1) + v.z + (float3){1}.x + 'é';
#pragma endscop
  printf("%g %d %d ", y1[7], max(w.x + 256, w.y), dim3);
  for (const char *at = "\\x41é\\"ß1"; *at; at++) printf("%x", *at & 255);
}
"""


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_takes_its_own_names_and_text_that_is_not_utf8(
    scop, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("vector.h").write_text(
        "typedef struct { float x, y, z; } float3;\n"
        "static float3 make_float3(float z) { float3 v = {0, 0, z}; return v; }\n"
    )
    Path("in.c").write_text(CLASHES, encoding="latin-1")
    assert scop("in.c") == 0
    Path("cpu.c").write_text("_Bool scop_in_0() { return 0; }")
    run("gcc", "in.c", "-o", "old")
    run("nvcc", "-c", "in_host.cu", "-o", "host.o")
    run("nvcc", "host.o", "cpu.c", "-o", "new")
    assert run("./new") == run("./old")
