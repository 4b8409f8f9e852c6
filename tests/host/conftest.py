"""Fixtures for the tests of host functions, which share one build."""

from pathlib import Path

import pytest
from launch.conftest import launching, load_once, toolkit

__all__ = ["launching", "load_once", "toolkit"]

CALLED = Path(__file__).with_name("called.cu")
# NVIDIA's runtime needs a real driver, so `runtime.h` takes its place.
ON_THE_STANDIN = {"archs": "compute_80", "libraries": "cuda", "options": "-cudart=none"}
NAMES = """
    fill fill_by_default copy stream_of context_of twice math::times<float,3> mix opposite
    shifted weight make_counter count_up total throws runtime_error driver_error status
    waits set_workspace through_workspace callers_inside count_calls
"""


@pytest.fixture
def called():
    """Those of `load` for `called.cu`, which it is given as text."""
    source = {"source": CALLED.read_text(), "include_dirs": CALLED.parent}
    return {**source, "host": tuple(NAMES.split()), **ON_THE_STANDIN}


@pytest.fixture
def host(load_once, called, launching, ctx, driver):
    """The module of `called.cu`. Afterwards no conflicting accesses may be unordered."""
    driver.order.clear()
    yield load_once(**called)
    driver.finish()
    assert not list(driver.order.races)
