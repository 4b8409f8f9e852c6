"""Instances of host functions that a module from `load` compiles on first use."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from host.conftest import CALLED, ON_THE_STANDIN

import cu
from genlib.kernels.host.state import own_variables
from genlib.support.diagnostics import Failure

SOURCE = """
#define WITHOUT_STATE
#include "runtime.h"
struct Pair { int a, b; };
CUresult fill(unsigned *out, Pair pair, cudaStream_t stream) {
    return cuMemsetD32Async((CUdeviceptr)out, pair.a, 1, stream);
}

namespace math {
static int calls;
template <class T, int N = 2> T scaled(cudaStream_t, const T *x, const T &by, Pair pair) {
    return N * *x * by + pair.b + calls++;
}
}
"""


@pytest.fixture
def module(load_once, launching, ctx):
    """It names a template without an instance."""
    with ctx.current():
        yield load_once(
            source=SOURCE,
            include_dirs=CALLED.parent,
            host=("fill", "scaled"),
            **ON_THE_STANDIN,
        )


def test_a_call_compiles_its_instance_unless_that_would_copy_a_variable(module):
    x, pair = cu.on_host(np.float64([1.5])), module.Pair(b=1)
    assert [module.math_scaled(x, 0.5, pair) for _ in range(2)] == [2.5, 3.5]
    instance = module.math_scaled[np.float64]
    assert list(module.math_scaled.launchers.values()) == [instance]
    assert pickle.loads(pickle.dumps(instance)) is instance
    with pytest.raises(Failure, match=r"scaled<int, 3>` .* own copy of `math::calls`"):
        module.math_scaled[np.int32, 3]


def test_functions_without_state_do_not_wait_for_each_other(module, ctx, driver):
    out = ctx.zeros(1, np.uint32)
    streams = [ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2)]
    ctx.synchronize()
    driver.order.clear()
    with driver.held():
        # With `out` unordered, only the library's state could order the two.
        for stream in streams:
            module.fill(cu.unordered(out), module.Pair(a=4), stream=stream)
        driver.finish()
    assert len(list(driver.order.races)) == 1


def test_only_the_sources_own_variables_must_not_be_copied():
    file = SimpleNamespace(text="namespace ns { void get() { static int d, plan; } }")
    own = {
        "(anonymous namespace)::plan",
        "ns::get<std::pair<int, long> >(int)::{lambda()#1}::operator()() const::d",
    }
    assert own_variables({*own, "nvtx3::domain::get<int>()::d"}, [file]) == own
