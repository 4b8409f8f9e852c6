import gc
from functools import cache

import pytest
from gpu.order import racing
from gpu.order.gates import Gate
from gpu.order.launches import DELAY, add, full
from gpu.order.libraries import CuPy, PyTorch

import cu


@pytest.fixture(scope="module", autouse=True)
def lasting_context():
    """Saves each test from starting the primary context anew."""
    ctx = cu.Ctx(0)
    yield
    ctx.close()


@pytest.fixture(autouse=True)
def loaded(ctx):
    """Loading a kernel on first use can wait for others, and so hide a race."""
    with ctx.current():
        for name in racing.__all__:
            if hasattr(launcher := getattr(racing, name), "function"):
                launcher.function(ctx).load()
        full(ctx, 0).to_host()
        yield
        ctx.synchronize()


@pytest.fixture
def first(ctx):
    return ctx.stream_create(cu.StreamFlags.NON_BLOCKING)


@pytest.fixture
def second(ctx):
    return ctx.stream_create(cu.StreamFlags.NON_BLOCKING)


@pytest.fixture
def third(ctx):
    return ctx.stream_create(cu.StreamFlags.NON_BLOCKING)


@pytest.fixture
def past_first_waits(ctx, first, second, third):
    """The first wait for a stream may be for work that does not conflict."""
    x = full(ctx, 0)
    for stream in (first, second, third, first):
        add(x, 1, DELAY // 2, stream)
    ctx.synchronize()


@pytest.fixture
def no_garbage(ctx):
    """Freeing what earlier tests left could wait for a kernel that waits in turn."""
    gc.collect()
    ctx.trim()


@pytest.fixture
def gate(ctx, no_garbage):
    gate = Gate(ctx)
    yield gate
    gate.open()
    ctx.synchronize()


@cache
def _warm(cls):
    library = cls()
    library.warm_up()
    return library


def _on_a_side_stream(ctx, library):
    """The default stream would hide races, since blocking streams wait for it."""
    library.use(library.stream())
    yield library
    library.use(library.default)
    ctx.synchronize()


@pytest.fixture
def torch(ctx):
    yield from _on_a_side_stream(ctx, _warm(PyTorch))


@pytest.fixture
def cupy(ctx):
    yield from _on_a_side_stream(ctx, _warm(CuPy))


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")
    return jax
