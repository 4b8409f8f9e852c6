"""The shared cases on XLA's stream, and what only its command buffers show."""

import os

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")

from launch.frameworks.jax_cases import *  # noqa: E402, F403
from launch.frameworks.jax_cases import ramp  # noqa: E402

pytestmark = pytest.mark.gpu


@pytest.fixture
def stream_of():
    return lambda context: context.stream


def chain_of(saxpy):
    def chain(y, x):
        for _ in range(20):
            y = saxpy(y, x)
        return y

    return jax.jit(chain, donate_argnums=0)


def test_a_command_buffer_replays_without_python(saxpy, monkeypatch):
    from cu._launch import kernel

    chain, y, x = chain_of(saxpy), ramp() * 0, ramp()
    for step in range(10):
        if step == 5:
            monkeypatch.delattr(kernel, "choose_stream")
        y = chain(y, x).block_until_ready()
    assert y.tolist() == [400, 800, 1200, 1600]


def test_a_command_buffer_follows_new_addresses(saxpy):
    chain = chain_of(saxpy)
    xs = [ramp() * n for n in range(40)]
    ys = [chain(x + 0, x) for x in xs]
    assert [y.tolist() for y in ys] == [(41 * x).tolist() for x in xs]


def test_a_launch_waits_for_slow_work_of_xlas(saxpy):
    def f(m):
        for _ in range(8):
            m = m @ m / len(m)
        return saxpy(m, m).sum(axis=0)[0]

    assert jax.jit(f)(jax.numpy.ones((4096, 4096))) == 3 * 4096


def test_slices_are_as_aligned_as_in_eager_code(build):
    copy = build(
        source="__global__ void copy(float4 *y, const float4 *x) { *y = *x; }"
    ).copy

    def f(x):
        part = copy.jax(jax.ShapeDtypeStruct((4,), x.dtype), x[1:5], grid=1, block=1)
        return (2 * x).at[3:7].set(part)

    assert jax.jit(f)(ramp(8)).tolist() == [2, 4, 6, 2, 3, 4, 5, 16]
