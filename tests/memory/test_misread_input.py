"""Big-endian arrays in raw copies, and what is nested in the input of `to_device`."""

import ctypes
from collections import deque

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cu

RAW_COPIES = {
    "to": lambda ctx, device, host: ctx.memcpy_htod(device, host),
    "from": lambda ctx, device, host: ctx.memcpy_dtoh(host, device),
    "queued": lambda ctx, device, host: ctx.memcpy_htod_async(device, host),
    "field": lambda ctx, device, host: cu.Memcpy2D(src_host=host),
}


@pytest.mark.parametrize("copy", RAW_COPIES)
@pytest.mark.parametrize("dtype", [">f8", ">c8", "<i4, >f4", "u1, u1, (3,)>u2"])
def test_a_raw_copy_refuses_a_big_endian_array(ctx, copy, dtype):
    host = np.zeros(2, dtype)
    for device in (ctx.mem_alloc(16), ctx.empty(2, host.dtype.newbyteorder("="))):
        with pytest.raises(TypeError, match=r"big-endian.*newbyteorder.*reinterpret"):
            RAW_COPIES[copy](ctx, device, host)
        RAW_COPIES[copy](ctx, device, cu.reinterpret(host))


def test_a_big_endian_buffer_is_refused_where_its_values_matter(ctx):
    swapped, native = ctx.empty(2, ">i4"), ctx.empty(2, "<i4")
    for use in (
        lambda: ctx.memcpy_htod(swapped, np.ones(2, "<i4")),
        lambda: ctx.memcpy_dtod(native, swapped),
        lambda: ctx.memset_d32(swapped, 1),
        lambda: ctx.memcpy_htod(native, (ctypes.c_int.__ctype_be__ * 2)()),
    ):
        with pytest.raises(TypeError, match="big-endian"):
            use()


def test_what_keeps_the_values_takes_a_big_endian_array(ctx):
    host, device = np.arange(4, dtype=">i4"), ctx.empty(4, ">i4")
    ctx.memcpy_htod(device, host)
    assert device.to_host().tolist() == [0, 1, 2, 3]
    ctx.memset_d8(device, 0)
    assert not device.to_host().any()
    ctx.mem_host_register(host).close()
    ctx.memcpy_htod(raw := ctx.empty(16, "u1"), cu.reinterpret(host))
    assert raw.to_host().tobytes() == host.tobytes()


@pytest.mark.parametrize("dtype", [">u1", ">S4", [("a>i", "<i4")], "<i4, S2"])
def test_an_array_with_no_swapped_number_is_copied(ctx, dtype):
    host = np.ones(4, dtype)
    ctx.memcpy_htod(device := ctx.empty(host.nbytes, "u1"), host)
    assert device.to_host().tobytes() == host.tobytes()


class GivesArray:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


def in_objects(items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    st.lists(st.sampled_from([list, tuple, deque]), max_size=3),
    st.sampled_from([lambda a: a, list, GivesArray, lambda a: in_objects(list(a))]),
)
def test_a_mask_is_refused_at_any_depth(ctx, containers, form):
    def nested(mask):
        value = form(np.ma.array([1.0, 2.0], mask=mask))
        for container in containers:
            value = container([value, value])
        return value

    with pytest.raises(ValueError, match=r"`array(\[\d\])*` has masked elements"):
        ctx.to_device(nested([False, True]), "f4")
    result = ctx.to_device(nested(False), "f4").to_host()
    assert result.shape == (2,) * (len(containers) + 1)
    assert (result == [1, 2]).all()


def test_the_refusal_names_the_item(ctx):
    with pytest.raises(TypeError, match=r"`array\[1\]\[0\]` is on a GPU already"):
        ctx.to_device([[np.ones(2)], [ctx.empty(2, "f8")]])


def test_plain_nesting_converts_as_in_numpy(ctx):
    for value, dtype in (
        ([(1, 2.5), (np.int8(3), np.array(4.5))], "i4, f4"),
        ([range(2), bytearray(2), np.arange(2)], None),
        ([b"ab", b"c"], None),
        ([[], []], "f4"),
        (7, None),
    ):
        result, expected = ctx.to_device(value, dtype).to_host(), np.array(value, dtype)
        assert (result.dtype, result.tolist()) == (expected.dtype, expected.tolist())


def test_a_list_that_holds_itself_is_refused(ctx):
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="dimension"):
        ctx.to_device(endless)


def test_a_nested_pinned_array_is_read_after_its_queued_work(ctx, driver):
    pinned, sevens = ctx.pinned(2, "i4"), ctx.to_device([7, 7], "i4")
    pinned[:] = 0
    with driver.held():
        ctx.memcpy_dtoh_async(pinned, sevens, stream=ctx.stream_create(1))
        assert ctx.to_device([pinned]).to_host().tolist() == [[7, 7]]
