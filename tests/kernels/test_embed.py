"""`genlib embed`, judged by C and C++ programs that use its headers."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from genlib.cli import main

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

DOCS = Path(__file__).parents[2] / "docs" / "embed.md"
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror", "-pedantic"]
PTX = b".version 8.0\n.target sm_75\n"

# Prints the file that it is asked for. It exits with 3 if there is none, and with 4
# if the lookup breaks a promise.
PRINT = """
#include <stdint.h>
#include <stdio.h>
#include "modules.h"
#include "modules.h"
size_t size_elsewhere(const char *name);
int main(int argc, char **argv) {
    size_t size = 99;
    const char *name = argv[argc - 1];
    const char *data = (const char *)modules_find(name, &size);
    if (size != size_elsewhere(name) || data != modules_find(name, NULL)) return 4;
    if (modules_find(NULL, NULL)) return 4;
    if (!data) return size ? 4 : 3;
    if ((uintptr_t)data % 16 || data[size]) return 4;
    fwrite(data, 1, size, stdout);
    return 0;
}
"""
ELSEWHERE = """
#include "modules.h"
size_t size_elsewhere(const char *name) {
    size_t size;
    modules_find(name, &size);
    return size;
}
"""


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def embed(files, output="modules.h"):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    return main(["embed", "-o", output, "--", *files])


@pytest.mark.parametrize("language", ["gcc -x c -std=c99", "g++ -x c++ -std=c++11"])
def test_a_program_finds_each_file_under_any_name(language):
    noise = random.Random(0).randbytes
    names = ["a.cubin", "a-cubin", "1 é.fatbin", 'q"\\*.??(x', "new\nline", "%s", "-x"]
    files = {name: noise(33 + 700 * n) for n, name in enumerate(names)}
    files |= {os.fsdecode(b"\xff7"): b"\r\n", "empty": b"", "a.ptx": PTX}
    assert embed(files) == 0
    sources = {"main.c": PRINT, "other.c": ELSEWHERE, "idle.c": '#include "modules.h"'}
    for name, text in sources.items():
        Path(name).write_text(f"{text}\n")
    subprocess.run([*language.split(), *STRICT, *sources], check=True)

    for name, content in files.items():
        assert subprocess.check_output(["./a.out", name]) == content
    for unknown in ["a", "a.cubin2", ""]:
        assert subprocess.run(["./a.out", unknown]).returncode == 3


@pytest.mark.parametrize(
    ("output", "function"),
    [
        ("my-gpu code.h", "my_gpu_code_find"),
        ("3d.h", "embedded_3d_find"),
        ("é.h", "embedded_find"),
    ],
)
def test_the_function_is_named_after_the_header(output, function):
    assert embed({"a.ptx": PTX}, output) == 0
    program = f'int main(void) {{ return !{function}("a.ptx", NULL); }}'
    Path("main.c").write_text(program)
    subprocess.run(["gcc", *STRICT, "-include", output, "main.c"], check=True)
    assert subprocess.run("./a.out").returncode == 0


def test_folders_order_and_windows_text_leave_no_trace():
    windows = b"\xef\xbb\xbf" + PTX.replace(b"\n", b"\r\n")
    embed({"a.ptx": PTX, "b.cubin": b"\0"}, "one/modules.h")
    embed({"x y/b.cubin": b"\0", "z/a.ptx": windows}, "two/modules.h")
    assert Path("one/modules.h").read_bytes() == Path("two/modules.h").read_bytes()


def test_two_files_of_one_name_are_refused(capsys):
    assert embed({"x/a.ptx": PTX, "y/a.ptx": PTX}) == 1
    assert capsys.readouterr().err.startswith("y/a.ptx:1: has the same name as x/a.ptx")
    assert not Path("modules.h").exists()


def test_a_missing_file_leaves_the_old_header(capsys):
    embed({"a.ptx": PTX})
    old = Path("modules.h").read_bytes()
    assert main(["embed", "a.ptx", "gone.ptx", "-o", "modules.h"]) == 1
    assert capsys.readouterr().err.startswith("gone.ptx:1: No such file")
    assert Path("modules.h").read_bytes() == old


def test_only_its_own_header_is_overwritten():
    assert embed({"a.ptx": PTX}) == embed({"b.ptx": PTX}) == 0
    assert embed({"a.ptx": PTX}, "a.ptx") == 1
    assert Path("a.ptx").read_bytes() == PTX


def test_check_tells_a_stale_header():
    embed({"a.ptx": PTX})
    check = ["embed", "a.ptx", "-o", "modules.h", "--check"]
    assert main(check) == 0
    Path("a.ptx").write_bytes(PTX * 2)
    assert main(check) == 1


def build_the_example(archs):
    """Compiles the manual's program, with its kernel in each of the given forms."""
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    blocks = dict(re.findall(r"```(cuda|c)\n(.*?)```", DOCS.read_text(), re.DOTALL))
    Path("answer.cu").write_text(blocks["cuda"])
    Path("main.c").write_text(blocks["c"])
    images = []
    for form, arch in archs.items():
        images.append(f"answer.{form}")
        subprocess.run(["nvcc", f"--{form}", f"-arch={arch}", "answer.cu"], check=True)
    assert main(["embed", *images, "-o", "modules.h"]) == 0
    subprocess.run(["nvcc", "-c", "-Xcompiler=-std=c99,-Werror", "main.c"], check=True)
    return images


def test_the_manuals_example_compiles():
    build_the_example({"ptx": "sm_80"})
    assert b".entry answer" in Path("main.o").read_bytes()
