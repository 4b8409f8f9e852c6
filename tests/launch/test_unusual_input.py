"""Arguments that a kernel would misread, and errors whose cause the driver does not tell."""

import ctypes

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from launch.test_launch import Foreign

import cu

ONE = {"grid": 1, "block": 1}


def record(**changes):
    """`Particle`, as C lays it out."""
    fields = {"tag": "i1", "mass": "f8", "position": "3f4", "cells": "3i2"} | changes
    return np.dtype(list(fields.items()), align=True)


def forms(buffer):
    interface = buffer.__cuda_array_interface__
    return buffer, Foreign(buffer, descr=interface.get("descr"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.sampled_from(["mass", "position", "cells"]), min_size=1))
def test_big_endian_fields_are_refused(kernels, ctx, swapped):
    dtype = record(**{name: record()[name].newbyteorder(">") for name in swapped})
    out = ctx.empty(1, "f8")
    for array in forms(ctx.empty(2, dtype)):
        with pytest.raises(TypeError, match=r"`particles`.*big-endian.*newbyteorder"):
            kernels.masses(out, array, **ONE)
    kernels.masses(
        out, ctx.to_device(np.zeros(2, dtype).astype(dtype.newbyteorder("="))), **ONE
    )


def test_big_endian_numbers_are_refused(kernels, ctx):
    with pytest.raises(TypeError, match=">f4, which is big-endian"):
        kernels.saxpy(ctx.empty(1, ">f4"), None, 1, 1, **ONE)


def test_records_by_the_array_interface_are_checked_by_field(kernels, ctx, driver):
    out, particles = ctx.empty(1, "f8"), ctx.empty(2, record())
    for array in (*forms(particles), Foreign(particles)):
        kernels.masses(out, array, **ONE)
    assert len(driver.launches) == 3
    for array in forms(ctx.empty(2, record(mass="i8"))):
        with pytest.raises(TypeError, match=r"other fields.*i8"):
            kernels.masses(out, array, **ONE)


def test_raw_bytes_are_no_numbers(kernels, ctx):
    raw = Foreign(ctx.empty(1, "V4"))
    with pytest.raises(TypeError, match=r"no known type.*from_pointer"):
        kernels.saxpy(raw, None, 1, 1, **ONE)
    kernels.saxpy(cu.Buffer.from_pointer(raw, 1, "f4"), None, 1, 1, **ONE)


MASKED_USES = {
    "launcher": lambda k, ctx, x: k.saxpy(x, None, 1, 1, **ONE),
    "marked": lambda k, ctx, x: k.wide(None, cu.readonly(x), **ONE),
    "struct": lambda k, ctx, x: k.View(data=x),
    "raw": lambda k, ctx, x: k.wide.function(ctx).launch(None, x, **ONE),
    "variable": lambda k, ctx, x: k.weights.write(x, ctx),
    "source": lambda k, ctx, x: ctx.memcpy_htod(ctx.mem_alloc(24), x),
    "destination": lambda k, ctx, x: ctx.memcpy_dtoh(x, ctx.mem_alloc(24)),
    "host field": lambda k, ctx, x: cu.Memcpy2D(src_host=x),
}


@pytest.mark.parametrize("use", MASKED_USES)
def test_a_masked_array_is_refused_and_its_data_is_not(kernels, launching, ctx, use):
    launching.variables = {"weights": 24}
    masked = np.ma.array(ctx.pinned((2, 3), "f4"), mask=np.eye(2, 3))
    with pytest.raises(TypeError, match=r"masked array.*filled\(\)"):
        MASKED_USES[use](kernels, ctx, masked)
    with ctx.current():
        MASKED_USES[use](kernels, ctx, masked.data)


def test_a_masked_element_is_refused_at_any_depth(kernels, launching, ctx):
    launching.variables = {"weights": 24}
    rows = list(np.ma.array(np.ones((2, 3), "f4"), mask=np.eye(2, 3)))
    with pytest.raises(TypeError, match="masked array"):
        kernels.weights.write(rows, ctx)
    with pytest.raises(TypeError, match="masked array"):
        kernels.saxpy(ctx.empty(1, "f4"), None, np.ma.masked, 1, **ONE)


UNTYPED_USES = {
    "void": lambda k, ctx, x: k.wide(None, x, **ONE),
    "raw": lambda k, ctx, x: k.wide.function(ctx).launch(None, x, **ONE),
}


@pytest.mark.parametrize("use", UNTYPED_USES)
@pytest.mark.parametrize("dtype", [">f4", "<i4, >f4"])
def test_an_untyped_pointer_refuses_big_endian_data(kernels, ctx, driver, use, dtype):
    launch, buffer = UNTYPED_USES[use], ctx.empty(2, dtype)
    for array in (*forms(buffer), ctx.pinned(2, dtype), cu.readonly(buffer)):
        with ctx.current(), pytest.raises(TypeError, match=r"big-endian.*reinterpret"):
            launch(kernels, ctx, array)
    assert not driver.launches
    for array in (cu.reinterpret(buffer), buffer.ptr, ctx.empty(2, "<i4, <f4")):
        launch(kernels, ctx, array)
    assert len(driver.launches) == 3


class Swapped(ctypes.BigEndianStructure):
    _fields_ = (("number", ctypes.c_int),)


@pytest.mark.parametrize(
    "value",
    [
        ctypes.c_int.__ctype_be__(1),
        (ctypes.c_short.__ctype_be__ * 2)(),
        Swapped(1),
        np.ones(1, [("number", ">i4")])[0],
    ],
)
def test_a_raw_launch_refuses_a_big_endian_value(kernels, ctx, driver, value):
    count = kernels.count.function(ctx)
    with pytest.raises(TypeError, match=r"`args\[0\]` is big-endian"):
        count.launch(value, **ONE)
    for native in (bytes(value), ctypes.c_int(1), (ctypes.c_ubyte * 4)()):
        count.launch(native, **ONE)
    assert len(driver.launches) == 3


def test_a_capture_of_the_default_stream_says_so(ctx):
    with ctx.current(), pytest.raises(cu.Error, match=r"default.*stream_create"):
        cu.Stream.from_handle(0).capture().__enter__()


def test_a_launch_failure_hints_at_a_cooperative_launch(ctx, driver, monkeypatch):
    stream = ctx.stream_create()
    with monkeypatch.context() as patch:
        patch.setattr(driver, "sticky", int(cu.Result.ERROR_LAUNCH_FAILED))
        with pytest.raises(cu.LaunchFailedError, match="`cooperative=True`"):
            stream.synchronize()


def test_a_number_is_no_stream(kernels, ctx):
    with pytest.raises(TypeError, match=r"Stream\.from_handle"):
        kernels.count(1, **ONE, stream=0)
