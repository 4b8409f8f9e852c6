"""Work is put in another order only where that gives the same result, NaNs included."""

import contextlib
import io
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
SOURCE = PROGRAMS / "orders.c"


@pytest.fixture(scope="module")
def built(build):
    with contextlib.redirect_stderr(io.StringIO()) as notes:
        program = build(SOURCE, "-I", str(PROGRAMS), modes=["--reassociate"])
    return program, notes.getvalue().splitlines()


@pytest.mark.parametrize("hole", [-1, 0, 190, 198, 199, 200])
def test_the_results_are_those_of_gcc_wherever_a_nan_is(built, hole):
    program, _ = built
    for blocks in 1, 99:
        run = program.check(200, hole, SHIM_SEED=hole + 1, SHIM_BLOCKS=blocks)
        assert "on the CPU" not in run.stderr


def test_only_the_loops_whose_order_matters_are_sequential(built):
    _, notes = built
    lines = SOURCE.read_text().splitlines()
    loops = [lines[int(note.split(":")[1]) - 1] for note in notes]
    assert len(notes) == 3
    assert "top = MAX(top" in loops[0] and "write it with `fmax`" in notes[0]
    assert "bottom = " in loops[1] and "write it with `fmin`" in notes[1]
    assert "`last`" in notes[2]
