"""On a GPU, translated programs print what gcc's build of the original prints."""

import shutil
import subprocess

import pytest
from scop.test_programs import PROGRAMS

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("name", "language", "cases"),
    [
        ("language", "cu", [["40"], ["3"]]),
        ("memory", "c", [["interior", "6", "7"], ["triangle", "500", "501"]]),
    ],
)
def test_the_gpu_prints_the_same(build, name, language, cases):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    program = build(PROGRAMS / f"{name}.c", "-I", str(PROGRAMS))
    folder = program.translated.parent
    for command in (
        ["-x", language, "-c", f"{name}_host.cu", "-I", PROGRAMS, "-o", "host.o"],
        ["host.o", f"{name}_kernel.cu", "-o", program.translated],
    ):
        subprocess.run(["nvcc", *command], cwd=folder, check=True)
    for case in cases:
        assert program.check(*case).stderr == ""
