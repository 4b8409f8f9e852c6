"""Kernels and OpenGL take turns with a buffer."""

from contextlib import ExitStack

import numpy as np
import pytest
from gpu import headless_gl
from numpy.testing import assert_array_equal

import cu

pytestmark = pytest.mark.gpu

# Adds each element's index to it.
PTX = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry add_index(.param .u64 values) {
    .reg .u32 %i, %block, %size;
    .reg .u64 %at, %offset;
    mov.u32 %i, %tid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %size, %ntid.x;
    mad.lo.u32 %i, %block, %size, %i;
    ld.param.u64 %at, [values];
    mul.wide.u32 %offset, %i, 4;
    add.u64 %at, %at, %offset;
    red.add.u32 [%at], %i;
}
"""
START = np.random.default_rng(0).integers(1 << 20, size=1 << 22, dtype=np.uint32)


@pytest.fixture
def gl(ctx):
    with ExitStack() as stack:
        try:
            yield stack.enter_context(headless_gl.current(0))
        except headless_gl.Missing as missing:
            pytest.skip(str(missing))
        # What is registered goes while OpenGL's context is there.
        ctx.synchronize()


def test_a_kernel_fills_a_buffer_and_opengl_reads_it_back(ctx, gl):
    add_index = ctx.module_load_data(PTX).get_function("add_index")
    stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    name, indexes = gl.buffer(START), np.arange(START.size, dtype=np.uint32)
    with ctx.graphics_gl_register_buffer(name) as resource:
        for rounds in (1, 2, 3):
            # The kernels' stream is not the mapping's, and the host never waits for it.
            with resource.mapped(dtype=np.uint32) as values:
                assert values.shape == START.shape
                for _ in range(100):
                    add_index.launch(
                        values, grid=START.size // 256, block=256, stream=stream
                    )
            assert_array_equal(gl.read(name, START), START + 100 * rounds * indexes)


def test_a_view_is_refused_after_the_block(ctx, gl):
    with ctx.graphics_gl_register_buffer(gl.buffer(START)) as resource:
        with resource.mapped((-1, 4), np.uint32) as values:
            row = values[1]
            assert_array_equal(row.to_host(), START[4:8])
        with pytest.raises(ValueError, match="only inside its `with` block"):
            row.to_host()
        row.close()


def test_a_tensor_fills_an_exportable_buffer_and_outlives_the_block(ctx, gl):
    torch = pytest.importorskip("torch")
    name = gl.buffer(START)
    with ctx.graphics_gl_register_buffer(name) as resource:
        with (
            resource.mapped() as values,
            pytest.raises(BufferError, match="exportable"),
        ):
            torch.from_dlpack(values)
        for rounds in (1, 2, 3):
            with resource.mapped(dtype=np.int32, exportable=True) as values:
                tensor = torch.from_dlpack(values)
                tensor += 1
            assert_array_equal(gl.read(name, START), START + rounds)
    ctx.synchronize()
    assert_array_equal(tensor.cpu().numpy(), START + 3)


def test_the_devices_of_the_current_context(ctx, gl):
    assert cu.gl_get_devices() == [ctx.device]
