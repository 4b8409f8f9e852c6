"""One process has one driver: the real one if there is a GPU, and else the stand-in."""

import ctypes
import gc
import os
import subprocess
import sys
import textwrap
import warnings
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@cache
def has_gpu():
    if os.environ.get("CU_TEST_STANDIN"):
        return False
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not has_gpu():
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(autouse=True)
def _quick_collection():
    """Thousands of tests collect garbage, and each need only look at its own."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def standin():
    """The model behind the stand-in driver."""
    if has_gpu():
        pytest.skip("the real driver is loaded; set CU_TEST_STANDIN=1 for the stand-in")
    from standin.install import install

    return install()


@pytest.fixture
def driver(standin):
    """The model, which afterwards must show no misuse, and nothing left behind."""
    from releases import eventually, left_behind

    from cu._core.lifetime import history
    from cu._core.lifetime.backlog import settle

    # The tests of single calls leave entries for contexts that the model never made.
    history.unowned_history.clear()
    history.unowned_host_history.clear()
    before = set(standin.live())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        yield standin
        standin.wire.handler = standin
        standin.resume()
        gc.collect()
        settle()
    faults = [*standin.faults, *standin.wire.crashes]
    faults += [str(w.message) for w in caught if w.category is ResourceWarning]
    standin.faults.clear()
    standin.wire.crashes.clear()
    assert not faults

    # Another thread may be in the middle of the last release.
    def is_clean():
        if left_behind(standin, before):
            # Without the GIL, an idle thread's objects end only in a collection.
            gc.collect()
            settle()
        return not left_behind(standin, before)

    assert eventually(is_clean, tries=50), left_behind(standin, before)


@pytest.fixture
def ctx(request):
    """Device 0's context, not current: the GPU's in a `gpu` test, else the stand-in's."""
    import cu

    if not request.node.get_closest_marker("gpu"):
        request.getfixturevalue("driver")
    ctx = cu.Ctx(0)
    yield ctx
    ctx.close()


@pytest.fixture
def python():
    """Runs a program in a fresh interpreter that can import `cu` and `standin`."""

    def run(program, **environment):
        path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
        return subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program)],
            env={**os.environ, "PYTHONPATH": path, **environment},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    return run
