"""The cases for JAX, on its CPU backend, whose buffers pass for a GPU's.

`test_frameworks.py` runs this file in a child. Give its path to pytest to run it alone.
"""

from types import SimpleNamespace

import jax
import pytest
from launch.frameworks.jax_cases import *  # noqa: F403
from launch.frameworks.jax_cases import like, ramp
from launch.frameworks.on_cpu import build, fresh, host, model

import cu
from cu._core.interop import dlpack
from cu._launch.frameworks import jax_calls

__all__ = ["build", "fresh", "host", "model"]

jax.config.update("jax_platforms", "cpu")


@pytest.fixture(scope="module", autouse=True)
def stream_of(model):
    """Plays XLA's stream, which `cu` knows only by its number."""
    run = jax_calls._Operation._run
    number = cu.Ctx(0).stream_create(cu.StreamFlags.NON_BLOCKING).detach()

    def run_on_stream(self, _, *buffers):
        run(self, SimpleNamespace(stream=number), *buffers)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dlpack, "is_on_gpu", lambda array: True)
        patch.setattr(jax_calls._Operation, "_run", run_on_stream)
        yield lambda context: number


def test_a_launch_can_be_captured_as_for_a_command_buffer(k, stream_of, model):
    from cuda.bindings import driver

    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    x, number = ramp(), stream_of(None)
    with cu.Ctx(0).current():
        driver.cuStreamBeginCapture(number, mode)
        out = k.saxpy.jax(x, x, 2.0, 4, threads=4).block_until_ready()
        status, graph = driver.cuStreamEndCapture(number)
        assert not status
        assert out.tolist() == [1, 2, 3, 4]
        _, executable = driver.cuGraphInstantiate(graph, 0)
        driver.cuGraphLaunch(executable, number)
        driver.cuStreamSynchronize(number)
    assert (out + 0).tolist() == [3, 6, 9, 12]
    assert not model.faults


@pytest.mark.parametrize(
    ("call", "is_captured"),
    [
        (lambda k, x: k.saxpy.jax(x, x, 2.0, 4, threads=4), True),
        (lambda k, x: k.saxpy.jax(x, x, x[0], 4, threads=4), False),
        (lambda k, x: k.saxpy.jax(x, x, 2.0, 0, grid=(1, 0), block=1), False),
        (lambda k, x: k.tell.jax(like(x), grid=1, block=1), False),
    ],
)
def test_only_what_can_be_replayed_joins_command_buffers(k, call, is_captured):
    traced = jax.jit(lambda x: call(k, x)).trace(ramp())
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert ("gpu_callback_cmd_buffer" in text) == is_captured
