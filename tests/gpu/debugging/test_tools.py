"""Each bug of `bugs.cu` is found in the way that docs/debugging.md shows."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("toolkit")]

BUGS = Path(__file__).with_name("bugs.cu")
START = f"""\
import cu
from genlib.kernels import load
bugs, ctx = load({str(BUGS)!r}), cu.Ctx(0)
one = dict(grid=1, block=1)
"""
SANITIZER = "compute-sanitizer --report-api-errors no --padding 256 --error-exitcode 9"


@pytest.fixture
def debug(tmp_path):
    """Runs a program with `CU_DEBUG=1`, perhaps under a tool."""

    def run(program, tool=""):
        command = tool.split()
        if command and not shutil.which(command[0]):
            pytest.skip(f"needs {command[0]}")
        script = tmp_path / "program.py"
        script.write_text(START + textwrap.dedent(program))
        return subprocess.run(
            [*command, sys.executable, script],
            env=os.environ | {"CU_DEBUG": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
            check=False,
        )

    return run


def place_of(comment):
    lines = BUGS.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// {comment}"))
    return f"bugs.cu:{number}"


@pytest.mark.parametrize("size", [1000, 1024])
def test_the_sanitizer_names_the_line_of_one_element_too_many(debug, size):
    run = debug(
        f"""
        out, neighbour = (ctx.zeros({size}, "f4") for _ in range(2))
        bugs.store(out, {size}, **one)
        """,
        SANITIZER,
    )
    assert "Invalid __global__ write of size 4" in run.stdout
    assert place_of("overrun") in run.stdout


def test_the_sanitizer_finds_nothing_in_a_clean_program(debug):
    run = debug(
        """
        out = ctx.zeros(1000, "f4")
        bugs.store(out, 999, **one, stream=ctx.stream_create())
        assert out.to_host()[999] == 2
        ctx.close()
        """,
        SANITIZER,
    )
    assert "ERROR SUMMARY: 0 errors" in run.stdout
    assert run.returncode == 0, run.stdout


def test_the_sanitizer_names_the_line_of_a_race(debug):
    program = 'bugs.rotate(ctx.empty(64, "i4"), grid=1, block=64)'
    assert place_of("race") in debug(program, f"{SANITIZER} --tool racecheck").stdout


def test_the_sanitizer_sees_that_a_new_buffer_is_uninitialized(debug):
    run = debug(
        """
        out = ctx.zeros(1, "f4")
        for _ in range(3):
            ctx.zeros(1, "f4")
        bugs.copy_one(out, ctx.empty(1, "f4"), **one)
        """,
        f"{SANITIZER} --tool initcheck",
    )
    assert place_of("uninitialized") in run.stdout


def test_ncu_shows_source_lines(debug, tmp_path):
    report = tmp_path / "report.ncu-rep"
    options = "--clock-control none --section SourceCounters --import-source yes"
    run = debug(
        'bugs.store(ctx.zeros(1, "f4"), 0, **one)',
        f"ncu {options} -k store -o {report}",
    )
    assert run.returncode == 0, run.stdout
    page = ["ncu", "--import", report, "--page", "source", "--print-source", "cuda"]
    assert "out[index] = 2;" in subprocess.check_output(page, text=True)


def test_a_fault_is_raised_at_its_line_with_its_arguments(debug):
    run = debug("""
        bugs.store(ctx.zeros(10, "f4"), 1 << 40, **one)
        print("went on")
        """)
    assert "IllegalAddressError: store(out=<10 float32 at 0x" in run.stdout
    assert f"index={1 << 40}" in run.stdout
    assert 'program.py", line 6' in run.stdout
    assert "went on" not in run.stdout


def test_printf_and_assert_come_with_their_launch(debug):
    run = debug("""
        with ctx.current():
            bugs.insist(1, **one)
            bugs.insist(0, **one)
        """)
    assert "n is 1" in run.stdout
    assert place_of("assertion") in run.stdout
    assert "AssertError: insist(n=0, " in run.stdout


def test_kernels_that_wait_for_each_other_and_captures_still_work(debug):
    run = debug("""
        flag, out = ctx.zeros(1, "i4"), ctx.zeros(1, "i4")
        first, second = (ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in "ab")
        # Loading a kernel on first use may wait for the one that is running.
        bugs.raise_flag(ctx.zeros(1, "i4"), **one)
        bugs.await_flag(flag, out, **one, stream=first)
        bugs.raise_flag(flag, **one, stream=second)
        print("got", out.to_host()[0])
        with first.capture() as batch:
            bugs.store(ctx.zeros(10, "f4"), 1 << 40, **one)
        print("captured")
        batch.launch()
        """)
    assert "got 7\ncaptured" in run.stdout
    assert "IllegalAddressError: cuGraphLaunch(<10 float32" in run.stdout, run.stdout
    assert "0: store(out=<10 float32" in run.stdout
