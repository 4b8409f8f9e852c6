"""Kernels with random signatures echo their arguments bit for bit."""

import pytest
from launch.test_random_signatures import Source

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("seed", range(4))
def test_kernels_echo_their_arguments(load_once, ctx, seed):
    source = Source(seed)
    module = load_once(source=source.device_code())
    for number, samples in enumerate(source.kernels):
        expected = b"".join(data for sample in samples for _, data in sample.leaves)
        values = [sample.make(module) for sample in samples]
        for _ in ("the general way", "the fast way"):
            out = ctx.zeros(len(expected), "i1")
            getattr(module, f"echo{number}")(out, *values, grid=1, block=1)
            assert out.to_host().tobytes() == expected
