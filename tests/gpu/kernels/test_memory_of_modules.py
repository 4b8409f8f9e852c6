"""Dropped modules give their memory back, and `tune` restores what bare addresses lead to."""

import gc

import numpy as np
import pytest
from kernels.compilers import load_once, toolkit

import cu
from genlib.kernels import tune

__all__ = ["load_once", "toolkit"]
pytestmark = pytest.mark.gpu

LARGE = 128 << 20
ADD = "__global__ void add(float *const *rows) { atomicAdd(rows[0], 1.f); }"
SHAPES = {"grid": 1, "block": [1, 2], "again": True}


def test_an_edit_loop_does_not_fill_the_device(load_once, ctx):
    source = f"""
        __device__ char large[{LARGE}];
        __global__ void touch(char *y, int i) {{ *y = ++large[i]; }}
    """
    y, free = ctx.zeros(1, np.int8), []
    for _ in range(8):
        load_once.__wrapped__(source=source).touch(y, 5, grid=1, block=1)
        assert y.to_host()[0] == 1
        gc.collect()
        ctx.trim()
        with ctx.current():
            free.append(cu.mem_get_info()[0])
    assert free[0] - free[-1] < 2 * LARGE


def test_a_buffer_in_a_table_is_restored(load_once, ctx):
    out = ctx.to_device(np.float32([5]))
    tuned = tune(
        load_once(source=ADD).add, [ctx.to_device(np.uint64([out.value]))], **SHAPES
    )
    assert [each.status for each in tuned.results] == ["ok", "differs"]
    assert out.to_host()[0] == 5


def test_a_tensor_in_a_table_must_be_named(load_once, ctx):
    torch = pytest.importorskip("torch")
    add, out = load_once(source=ADD).add, torch.full((4, 4), 5.0, device="cuda")
    table = torch.tensor([out.data_ptr()], device="cuda")
    with pytest.raises(ValueError, match="`rows` holds the address"):
        tune(add, [table], **SHAPES)
    tuned = tune(add, [table], reached={"out": out[:, ::2]}, **SHAPES)
    assert [each.status for each in tuned.results] == ["ok", "differs"]
    assert (out == 5).all()
