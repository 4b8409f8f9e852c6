"""Fixtures for the tests of ordering, which all run on the stand-in driver."""

from pathlib import Path

import pytest

pytest.register_assert_rewrite("core.order.bench", "core.order.programs")

from core.order.bench import Bench, teach_kernels  # noqa: E402
from launch.conftest import launching, load_once, toolkit  # noqa: E402

__all__ = ["launching", "load_once", "toolkit"]

HERE = Path(__file__).parent


@pytest.fixture
def bench(load_once, launching, ctx, driver, monkeypatch):
    """Work is held, and afterwards no conflicting accesses may be left unordered."""
    teach_kernels(driver, monkeypatch)
    kernels = load_once(HERE / "ordered.cu", archs="compute_80")
    driver.order.clear()
    with driver.held():
        yield Bench(ctx, driver, kernels)
        driver.finish()
    ctx.close()
    assert not list(driver.order.races)
