"""Spans of host memory."""

import numpy as np
import pytest
from host.conftest import CALLED, ON_THE_STANDIN

import cu

SOURCE = """
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include "runtime.h"

float last_of(cuda::std::span<const float> values) { return values.back(); }
void set_corner(cuda::std::mdspan<float, cuda::std::dextents<int, 2>> m) {
    m(m.extent(0) - 1, m.extent(1) - 1) = 10 * m.extent(0) + m.extent(1);
}
"""


@pytest.fixture
def host(load_once, launching, ctx):
    with ctx.current():
        yield load_once(
            source=SOURCE,
            include_dirs=CALLED.parent,
            host=("last_of", "set_corner"),
            **ON_THE_STANDIN,
        )


def test_a_span_takes_host_memory(host, ctx):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert host.last_of(cu.on_host(values)) == 5
    pinned = ctx.pinned(3, np.float32)
    pinned[:] = 1, 2, 3
    assert host.last_of(cu.on_host(pinned)) == 3
    host.set_corner(cu.on_host(values))
    assert values[1, 2] == 23
    with pytest.raises(TypeError, match="but got an array of float64"):
        host.last_of(cu.on_host(np.zeros(2)))
    with pytest.raises(ValueError, match=r"has shape \(6,\)"):
        host.set_corner(cu.on_host(values.reshape(6)))
