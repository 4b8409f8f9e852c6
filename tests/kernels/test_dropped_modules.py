"""A module from `load` goes with its last use, and can be pickled until then."""

import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
from releases import is_kept

SOURCE = """
struct Body { float mass; int tag; };
enum class Side { left, right };
__device__ int calls;
__global__ void weigh(Body *all, Body one, Side side) { all[calls++] = one; }
template <class T> __global__ void count(T *y) { *y = calls++; }
"""
ONE = {"grid": 1, "block": 1}


@pytest.fixture
def fresh(load_once, launching):
    launching.variables.update({"calls": 4, "calls$address": 8})
    return lambda: load_once.__wrapped__(source=SOURCE, archs="compute_80")


def loaded(driver):
    """The modules that the driver still has, once all garbage is gone."""
    gc.collect()
    modules = [
        v for v, thing in list(driver.things.items()) if thing.kind == "CUmodule"
    ]
    return [value for value in modules if is_kept(driver, value)]


def test_a_dropped_module_is_collected_and_unloaded(fresh, ctx, driver):
    y, names = ctx.zeros(1, np.float32), []
    for _ in range(3):
        module = fresh()
        bodies, one = ctx.zeros(2, module.Body), module.Body(mass=1)
        module.weigh(bodies, one, module.Side.left, **ONE)
        module.weigh(bodies, np.zeros((), module.Body.dtype)[()], 0, **ONE)
        module.weigh.function(ctx).launch(bodies, one, np.int32(0), **ONE)
        module.count(y, **ONE)
        pickle.loads(pickle.dumps((one, module.count[np.float32])))
        ctx.synchronize()
        assert len(loaded(driver)) == 2
        names.append(str(module.__name__))
        reference = weakref.ref(module)
        del module, one
        assert (loaded(driver), reference()) == ([], None)
    assert not set(names[:-1]) & set(sys.modules)


def test_a_launcher_keeps_its_module_and_the_variables(fresh, ctx, driver):
    module = fresh()
    module.calls.write(7, ctx)
    count, reference = module.count, weakref.ref(module)
    del module
    assert len(loaded(driver)) == 1
    count(ctx.zeros(1, np.float32), **ONE)
    assert reference().calls.read(ctx) == 7


def test_queued_work_and_graphs_keep_the_code(fresh, ctx, driver):
    y, stream = ctx.zeros(1, np.float32), ctx.stream_create()
    count = fresh().count[np.float32]
    count(y, **ONE)
    with stream.capture() as batch:
        count(y, **ONE)
    del count
    assert len(loaded(driver)) == 2
    with driver.held(), driver.stuck():
        batch.launch()
        batch.close()
        del batch
        assert len(loaded(driver)) == 2
    ctx.synchronize()
    assert loaded(driver) == []


def test_a_pickle_outlives_its_module(fresh):
    module = fresh()
    data = pickle.dumps([module.Body(mass=2), module.Side.right, module.Body(tag=3)])
    reference = weakref.ref(module)
    del module
    gc.collect()
    assert reference() is None
    first, side, second = pickle.loads(data)
    assert (first.mass, side.name, second.tag) == (2, "right", 3)
    gc.collect()
    assert pickle.loads(pickle.dumps(first)) == pickle.loads(data)[0] == first
