import signal
from functools import cache

import pytest
from generator.workshop import Workshop

from genlib.header.fetch import load_source
from genlib.pipeline import PROJECT_OVERRIDES, make_package


@pytest.fixture
def shop(tmp_path):
    handler = signal.getsignal(signal.SIGTERM)
    yield Workshop(tmp_path)
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture(scope="session")
def released():
    """Gives the package of a CUDA release. Tests leave it as it is."""

    @cache
    def package(version):
        return make_package(
            load_source(version)[0].header, version, [PROJECT_OVERRIDES]
        )

    return package
