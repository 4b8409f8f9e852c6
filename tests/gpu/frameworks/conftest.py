import pytest
from launch.conftest import load_once, toolkit
from launch.frameworks.on_cpu import HOST, HOST_NAMES, fresh

__all__ = ["fresh", "load_once", "toolkit"]


@pytest.fixture(scope="module")
def build(load_once):
    return load_once


@pytest.fixture(scope="module")
def host(build):
    return build(HOST, host=HOST_NAMES)
