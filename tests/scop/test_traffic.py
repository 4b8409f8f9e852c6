"""Runs of small kernels share a launch, and large copies go through pinned memory."""

from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
MIB = 1 << 20


@pytest.fixture(scope="module")
def program(build):
    return build(PROGRAMS / "traffic.c", "-I", str(PROGRAMS))


@pytest.mark.parametrize("size", [40, 1500, 4000], ids=["block", "rounds", "grid"])
def test_a_long_run_of_small_kernels_takes_few_launches(program, size):
    run = program.check("smooth", 70, size)
    assert run.count("steps") > 130
    assert run.count("launches") < 10


@pytest.mark.parametrize(("steps", "size"), [(3, 40), (6, 9000)])
def test_a_short_run_or_large_kernels_are_launched_one_by_one(program, steps, size):
    run = program.check("smooth", steps, size)
    assert (run.count("steps"), run.count("launches")) == (0, 2 * steps)


def test_launches_and_steps_keep_their_order(program):
    run = program.check("eliminate", 90, 90)
    assert run.count("steps") > 100
    assert run.count("launches") > 50


def test_the_steps_make_do_with_a_share_of_the_gpu(program):
    run = program.check("smooth", 9, 4000, SHIM_PROCESSORS=8, SHIM_TOGETHER=2)
    assert run.count("steps") > 0


@pytest.mark.parametrize("case", [("inner", 701, 811), ("clamp", 2, 530_001)])
def test_a_large_copy_goes_through_pinned_memory(program, case):
    run = program.check(*case, SHIM_BLOCKS=1)
    assert run.count("pinned") == run.count("in") + run.count("out") > 8 * MIB


def test_a_small_copy_pins_nothing(program):
    assert program.check("inner", 70, 81).count("pinned") == 0


def test_a_large_copy_does_without_pinned_memory_if_there_is_none(program):
    run = program.check("inner", 701, 811, SHIM_BLOCKS=1, SHIM_FAIL="cudaHostRegister")
    assert (run.count("pinned"), run.count("launches")) == (0, 1)
