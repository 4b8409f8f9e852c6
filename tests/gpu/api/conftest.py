import multiprocessing
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import pytest
from gpu.api import tally

import cu


def pytest_configure(config):
    if tally.FILE and not hasattr(config, "workerinput"):
        Path(tally.FILE).write_text("")


def pytest_terminal_summary(terminalreporter):
    if tally.FILE:
        terminalreporter.section("the real driver")
        terminalreporter.line(tally.report())


@pytest.fixture(scope="module", autouse=True)
def _primary_context(request):
    """Keeps the context between tests, since making one takes longer than most do."""
    if request.node.get_closest_marker("gpu"):
        tally.start()
        request.addfinalizer(cu.Ctx(0).close)


@pytest.fixture
def stream(ctx):
    return ctx.stream_create()


@pytest.fixture
def here(ctx):
    """The device as a location of memory."""
    return cu.MemLocation(type=cu.MemLocationType.DEVICE, id=ctx.device.value)


@pytest.fixture
def needs(ctx):
    """Skips the test unless the device has the attribute."""

    def check(attribute):
        if not ctx.device.get_attribute(attribute):
            pytest.skip(f"the device lacks {attribute.name}")

    return check


@pytest.fixture(scope="session")
def nvcc(tmp_path_factory):
    """Compiles kernels/NAME.cu for the device, and returns the output's path."""
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("kernels")

    @cache
    def build(name, form="cubin"):
        source = Path(__file__).with_name("kernels") / f"{name}.cu"
        output = folder / f"{name}.{form}"
        command = ["nvcc", "-arch=native", f"--{form}", str(source), "-o", str(output)]
        subprocess.run(command, check=True)
        return output

    return build


@pytest.fixture
def module(ctx, nvcc):
    return ctx.module_load(nvcc("basic"))


@pytest.fixture
def add(module):
    """The kernel `add(int *data, int amount)`, with a thread for each item."""
    return module.get_function("add")


@pytest.fixture
def spawned():
    """Calls a function of `children` in a new process, and returns its result."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=tally.start) as pool:
        yield lambda *call: pool.submit(*call).result(timeout=60)
