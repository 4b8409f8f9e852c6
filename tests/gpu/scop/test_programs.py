"""On a GPU, translated programs print what gcc's build of the original prints."""

import os
import runpy
import shutil
from pathlib import Path

import pytest
from scop.conftest import Program, compile_with

import cu

pytestmark = pytest.mark.gpu

HERE = Path(__file__).parent


@pytest.fixture
def translated(tmp_path):
    def translated(name):
        """The folder that holds the program and its translation."""
        if folder := os.environ.get("GENLIB_SCOP_INPUTS"):
            return Path(folder)
        pytest.importorskip("clang.cindex")
        pytest.importorskip("islpy")
        runpy.run_path(str(HERE / "inputs.py"))["prepare"](tmp_path, name)
        return tmp_path

    return translated


@pytest.fixture
def built(translated, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")

    def built(name, language="c"):
        """A program that takes a case in each argument, built for this GPU alone."""
        folder, host = translated(name), tmp_path / "host.o"
        program = Program(tmp_path / "old", tmp_path / "new")
        gpu = "{}{}".format(*cu.Device(0).compute_capability())
        nvcc = ("nvcc", f"-gencode=arch=compute_{gpu},code=sm_{gpu}")
        cases = (HERE / "cases.c", "-Xlinker", "--wrap=main", "-lm", "-lpthread", "-o")
        compile_with("gcc", folder / f"{name}.c", *cases, program.original)
        compile_with(
            *nvcc, "-x", language, "-c", folder / f"{name}_host.cu", "-o", host
        )
        kernels = folder / f"{name}_kernel.cu"
        compile_with(*nvcc, host, kernels, *cases, program.translated)
        return program

    return built


CASES = {
    "language": ["40", "3"],
    "everyday": ["40", "17"],
    "powers": ["77"],
    "tiles": [
        "product 333 517 211",
        "triangle 301 203 0",
        "rows 1100 777 0",
        "eliminate 900 801 40",
    ],
    "traffic": [
        "smooth 300 1500",
        "smooth 100 90000",
        "eliminate 300 300",
        "inner 901 1011",
        "clamp 2 830001",
    ],
    "reuse": ["grow 99999 4", "threads 9999 5", "reset 300000 2"],
}


@pytest.mark.parametrize("name", CASES)
def test_the_gpu_prints_the_same(built, name):
    program = built(name, "cu" if name == "language" else "c")
    assert program.check(*CASES[name]).stderr == ""


@pytest.mark.parametrize("half", range(2))
@pytest.mark.parametrize(
    ("name", "cases"), [("nests", ["11 12", "7 3"]), ("tiled", ["43 37", "5 17"])]
)
def test_random_nests(built, name, half, cases):
    built(f"{name}{half}").check(*cases)


def test_boxes_are_copied_and_a_subscript_beyond_its_array_is_reported(built):
    boxes = ["interior 6 7", "triangle 500 501", "members 30 0"]
    run = built("memory").check(*boxes, "gather 50 0", "gather 50 5")
    (line,) = run.stderr.splitlines()
    assert "a subscript left its array" in line


def test_reductions_and_the_choice_of_the_processor(built):
    """The first case has enough work to pay for starting CUDA."""
    cases = ["heavy 400 1200 1", "residual 300 3 1", "copy 400 1 1"]
    run = built("choices", "cu").check(*cases, GENLIB_SCOP_FORCE_GPU=0)
    assert (
        run.stderr == "choices.c:17: running on the CPU, since the GPU would not pay\n"
    )


def test_extremes_with_nans_and_flags(built):
    cases = ["290 -1", "290 0", "290 280", "290 289", "290 290"]
    assert built("orders").check(*cases).stderr == ""
