"""What a translated program decides when it runs, and what `--reassociate` allows."""

import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("programs") / "choices.c"


@pytest.fixture(scope="module")
def program(build):
    return build(SOURCE)


@pytest.fixture(scope="module")
def started(program):
    """The environment of a program that has loaded CUDA's driver."""
    driver = program.translated.with_name("libcuda.so.1")
    command = [
        "gcc",
        "-shared",
        "-Wl,-soname,libcuda.so.1",
        "-x",
        "c",
        "-",
        "-o",
        driver,
    ]
    subprocess.run(command, input=b"int loaded;", check=True)
    return {"GENLIB_SCOP_FORCE_GPU": 0, "LD_PRELOAD": driver}


@pytest.mark.parametrize(
    "case", [("heavy", 4, 2), ("copy", 400, 1), ("residual", 200, 5)]
)
def test_the_original_loops_run_where_the_gpu_cannot_pay(program, started, case):
    run = program.check(*case, 1, **started)
    assert "running on the CPU, since the GPU would not pay" in run.stderr
    assert run.count("launches") == 0
    assert program.check(*case, 1, GENLIB_SCOP_FORCE_GPU=1).count("launches") > 0


def test_much_work_on_little_data_goes_to_the_gpu(program, started):
    assert program.check("heavy", 200, 30, 1, **started).count("launches") > 0


def test_cuda_is_started_once_the_calls_would_have_paid_for_it(program):
    few, many = (
        program.run(
            "heavy", 200, 50, calls, GENLIB_SCOP_FORCE_GPU=0, SHIM_FAIL="memory"
        )
        for calls in (1, 95)
    )
    assert "lacks the memory" not in few.stderr
    assert "would not pay" in many.stderr.splitlines()[0]
    assert "lacks the memory" in many.stderr.partition("shim:")[0].splitlines()[-1]


def test_a_sum_of_doubles_needs_no_atomic_function_on_an_old_gpu(build):
    modes = ["--reassociate", "--force-gpu"]
    old = build(SOURCE, modes=modes, for_kernels=["-D__CUDA_ARCH__=520"])
    assert old.check("residual", 40, 2, 1).count("launches") > 0


def test_floating_point_sums_get_a_note_or_run_in_parallel(
    scop, build, capsys, tmp_path
):
    assert scop(SOURCE, "-o", tmp_path) == 0
    assert "reads `squares`, which line 33 wrote" in capsys.readouterr().err
    # Its values are whole numbers, whose sum is exact in any order.
    relaxed = build(SOURCE, modes=["--reassociate", "--force-gpu"])
    assert capsys.readouterr().err == ""
    run = relaxed.check("residual", 100, 3, 1, GENLIB_SCOP_FORCE_GPU=0)
    assert 0 < run.count("launches") < 20
