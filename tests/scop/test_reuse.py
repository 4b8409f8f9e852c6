"""Later runs of a C program's regions take the device memory of earlier ones."""

from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
SIZE = 1024
BYTES = 8 * SIZE


@pytest.fixture(scope="module")
def program(build):
    return build(PROGRAMS / "reuse.c", "-I", str(PROGRAMS))


def test_only_the_first_call_allocates_and_none_starts_a_pool(program):
    run = program.check("repeat", SIZE, 5, SHIM_FAIL="cudaMallocAsync")
    assert (run.count("launches"), run.count("allocations")) == (10, 1)


def test_a_block_that_is_too_small_makes_room_for_the_next(program):
    run = program.check("grow", SIZE, 4)
    assert (run.count("launches"), run.count("kept")) == (4, BYTES)


@pytest.mark.parametrize(("memory", "kept"), [(8 * BYTES, BYTES), (7 * BYTES, 0)])
def test_at_most_an_eighth_of_the_device_is_kept(program, memory, kept):
    run = program.check("grow", SIZE, 4, SHIM_MEMORY=memory)
    assert (run.count("launches"), run.count("kept")) == (4, kept)


def test_each_device_has_its_own_memory(program):
    run = program.check("devices", SIZE, 6)
    assert (run.count("launches"), run.count("allocations")) == (6, 2)


def test_threads_never_share_a_block(program):
    run = program.check("threads", SIZE, 100)
    assert run.count("launches") == 800
    assert run.count("kept") <= 4 * BYTES


def test_memory_from_before_a_reset_is_not_used(program):
    run = program.check("reset", SIZE, 2)
    assert (run.count("launches"), run.count("allocations")) == (8, 3)
