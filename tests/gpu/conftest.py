import pytest
from gpu_kernels import Kernels

import cu


@pytest.fixture
def work(ctx):
    return Kernels(ctx)


@pytest.fixture
def side(ctx):
    """A stream that nothing waits for by itself."""
    return ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
