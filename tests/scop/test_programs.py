"""Translated programs print what gcc's build of the original prints."""

import re
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
DOUBLE = 8


@pytest.fixture(scope="module")
def language(build):
    return build(PROGRAMS / "language.c", "-I", str(PROGRAMS))


@pytest.fixture(scope="module")
def everyday(build):
    return build(PROGRAMS / "everyday.c", "-I", str(PROGRAMS))


@pytest.fixture(params=["language", "everyday"])
def program(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def memory(build):
    return build(PROGRAMS / "memory.c", "-I", str(PROGRAMS))


@pytest.mark.parametrize("size", [0, 1, 2, 3, 17, 40])
def test_every_construct_keeps_its_meaning(program, size):
    program.check(size, SHIM_SEED=size)


def test_every_construct_runs_as_kernels(program):
    (host,) = program.translated.parent.glob("*_host.cu")
    assert "#pragma scop" not in host.read_text()
    assert "on the CPU" not in program.check().stderr


def test_each_everyday_loop_is_parallel(everyday):
    kernels = (everyday.translated.parent / "everyday_kernel.cu").read_text()
    serial = re.findall(r"for one thread\.\n.*?^}", kernels, re.S | re.M)
    assert serial
    assert not any("for (" in each for each in serial)


def test_a_whole_power_or_logarithm_is_exact_though_those_of_cuda_are_not(build):
    sloppy = ["-include", "sloppy_math.h"]
    program = build(PROGRAMS / "powers.c", "-I", str(PROGRAMS), for_kernels=sloppy)
    assert program.check(77).count("launches") > 0


def test_kernels_cover_their_work_on_a_smaller_grid(program):
    program.check(SHIM_BLOCKS=1)


def test_the_host_file_is_cpp_too(language):
    host = language.translated.parent / "language_host.cu"
    command = ["g++", "-fsyntax-only", "-I", PROGRAMS, "-x", "c++", host]
    assert subprocess.run(command).returncode == 0


@pytest.mark.parametrize("lack", ["memory", "context"])
def test_a_lack_of_device_memory_leaves_the_work_to_the_cpu(program, lack):
    run = program.check(SHIM_FAIL=lack)
    assert "the GPU lacks the memory" in run.stderr
    assert run.count("launches") == 0


@pytest.mark.parametrize(
    ("function", "named"),
    [
        ("cudaStreamGetId", "cudaStreamGetId"),
        ("cudaMalloc", "cudaMalloc"),
        ("cudaMemcpy", "cudaMemcpyAsync"),
        ("cudaMemcpy2D", "cudaMemcpy2DAsync"),
        ("cudaLaunchKernelEx", "cudaLaunchKernelEx"),
        ("cudaStreamSynchronize", "a kernel"),
    ],
)
def test_a_failed_call_ends_the_program_and_names_the_region(language, function, named):
    run = language.run(SHIM_FAIL=function)
    assert run.status == 1
    assert run.stderr.startswith(f"language.c:21: {named} failed: refused by the shim")


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (("add", 9, 0), "its variables overlap"),
        (("add", 9, 1), "its variables overlap"),
        (("add", 9, 8), "its variables overlap"),
        (("clear", 5, 1), "its variables overlap"),
        (("triangle", 9, 4), "a subscript may leave its row"),
        (("wrap", 2, 3), "a bound is not as analyzed"),
        (("flat", 9, 4), "a subscript may leave its row"),
        (("flat", 9, 0), "a subscript may leave its row"),
        (("assumed", 9, 2), "a bound is not as analyzed"),
        (("rows", 6, 3), "a bound is not as analyzed"),
        (("text", 9, 0), "part of an array cannot be read"),
        (("members", 9, 1), "its variables overlap"),
    ],
)
def test_what_kernels_would_get_wrong_runs_on_the_cpu(memory, case, reason):
    run = memory.check(*case)
    assert f"running on the CPU, since {reason}" in run.stderr
    assert run.count("launches") == 0


@pytest.mark.parametrize(
    ("case", "read", "written"),
    [
        (("add", 9, 9), 9, 9),
        (("product", 5, 70), 5 * 70 + 5, 5 * 70),
        (("interior", 6, 7), 4 * 5, 2 * 4 * 5),
        (("clear", 6, 0), 0, 3),
        (("wrap", 5, 2), 0, 3),
        (("flat", 4, 9), 16, 16),
        (("assumed", 9, 9), 9, 9),
        (("rows", 6, 6), 12, 12),
        (("members", 9, 0), 18, 9),
    ],
)
def test_only_what_is_read_goes_in_and_what_is_written_out(memory, case, read, written):
    run = memory.check(*case)
    assert (run.count("in"), run.count("out")) == (read * DOUBLE, written * DOUBLE)


@pytest.mark.parametrize(
    "case", [("null", 0, 0), ("product", 0, 5), ("product", 5, 0), ("interior", 4, 0)]
)
def test_a_region_with_nothing_to_do_runs_on_neither_side(memory, case):
    run = memory.check(*case)
    assert (run.count("launches"), "on the CPU" in run.stderr) == (0, False)


@pytest.mark.parametrize("size", [7, 500])
def test_elements_between_the_written_ones_keep_their_values(memory, size):
    run = memory.check("triangle", size, size + 1)
    assert (run.count("launches"), run.count("in")) == (1, 0)


@pytest.mark.parametrize("case", [("share", 9, 0), ("nothing", 0, 0)])
def test_arguments_are_evaluated_only_if_they_can_be(memory, case):
    assert memory.check(*case).count("launches") == 0


def test_a_subscript_beyond_the_declared_length_leaves_the_work_to_the_cpu(memory):
    assert "on the CPU" not in memory.check("gather", 9, 0).stderr
    run = memory.check("gather", 9, 5)
    assert "running on the CPU, since a subscript left its array" in run.stderr
    assert run.count("launches") == 1


def test_an_element_that_a_condition_spares_is_not_stored(memory):
    """The program has made the page of those elements read-only."""
    assert memory.check("text", 9, 1).count("launches") == 1


@pytest.mark.parametrize("kind", range(3), ids=["forbidden", "unmapped", "past a file"])
@pytest.mark.parametrize(
    "case", range(5), ids=["condition", "break", "two ends", "pointer member", "member"]
)
def test_a_page_that_the_program_does_not_read_is_not_read(memory, case, kind):
    assert memory.check("hole", case, kind).count("launches") == 0
    assert memory.check("hole", case, 3).count("launches") == 1


def test_an_unreadable_page_between_the_rows_that_are_copied_does_no_harm(memory):
    assert memory.check("hole", 5, 0).count("launches") > 0
