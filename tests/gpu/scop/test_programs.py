"""On a GPU, translated programs print what gcc's build of the original prints."""

import os
import runpy
import shutil
from pathlib import Path

import pytest
from scop.conftest import Program, compile_with

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    if folder := os.environ.get("GENLIB_SCOP_INPUTS"):
        return Path(folder)
    pytest.importorskip("clang.cindex")
    pytest.importorskip("islpy")
    folder = tmp_path_factory.mktemp("inputs")
    runpy.run_path(str(Path(__file__).with_name("inputs.py")))["prepare"](folder)
    return folder


@pytest.fixture
def built(inputs, tmp_path):
    def built(name, language="c"):
        program, host = Program(tmp_path / "old", tmp_path / "new"), tmp_path / "host.o"
        compile_with("gcc", inputs / f"{name}.c", "-lm", "-o", program.original)
        compile_with(
            "nvcc", "-x", language, "-c", inputs / f"{name}_host.cu", "-o", host
        )
        compile_with(
            "nvcc", host, inputs / f"{name}_kernel.cu", "-o", program.translated
        )
        return program

    return built


@pytest.mark.parametrize(
    ("name", "language", "cases"),
    [
        ("language", "cu", ["40", "3"]),
        ("everyday", "c", ["40", "17"]),
        (
            "tiles",
            "c",
            [
                "product 333 517 211",
                "triangle 301 203 0",
                "rows 1100 777 0",
                "eliminate 900 801 40",
            ],
        ),
        (
            "memory",
            "c",
            ["interior 6 7", "triangle 500 501", "members 30 0", "repeat 99 3"],
        ),
        (
            "traffic",
            "c",
            [
                "smooth 300 1500",
                "smooth 100 90000",
                "eliminate 600 600",
                "inner 1701 1811",
                "clamp 2 1530001",
            ],
        ),
    ],
)
def test_the_gpu_prints_the_same(built, name, language, cases):
    program = built(name, language)
    for case in cases:
        assert program.check(*case.split()).stderr == ""


@pytest.mark.parametrize(
    ("name", "cases"), [("nests", [(11, 12), (7, 3)]), ("tiled", [(43, 37), (5, 17)])]
)
def test_random_nests(built, name, cases):
    program = built(name)
    for sizes in cases:
        program.check(*sizes)


def test_a_kernel_reports_a_subscript_beyond_its_array(built):
    program = built("memory")
    assert program.check("gather", 50, 0).stderr == ""
    assert "a subscript left its array" in program.check("gather", 50, 5).stderr


def test_reductions_and_the_choice_of_the_processor(built):
    program = built("choices", "cu")
    assert program.check("residual", 400, 3, 2).stderr == ""
    unforced = {"GENLIB_SCOP_FORCE_GPU": 0}
    assert program.check("heavy", 400, 300, 1, **unforced).stderr == ""
    assert "would not pay" in program.check("copy", 400, 1, 1, **unforced).stderr
