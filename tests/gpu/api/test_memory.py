"""Allocations, copies, memsets, managed memory and pointers' attributes."""

import mmap

import numpy as np
import pytest
from gpu.api.recipes import float_array, floats, read, run
from numpy.testing import assert_array_equal

import cu
from cu import MemRangeAttribute as Range
from cu import PointerAttribute as Pointer

pytestmark = pytest.mark.gpu
IN_ORDER = cu.MemcpySrcAccessOrder.STREAM


@pytest.fixture(params=["", "_async"])
def call(request, ctx, stream):
    """Calls a method of `ctx`, or its form for a stream, and waits."""

    def finish(name, *arguments):
        keywords = {"stream": stream} if request.param else {}
        getattr(ctx, name + request.param)(*arguments, **keywords)
        ctx.synchronize()

    return finish


def test_an_allocation_is_found_from_inside(ctx):
    ptr = ctx.mem_alloc(4096)
    assert ctx.mem_get_address_range(ptr + 100) == (ptr, 4096)


def test_too_much_memory_is_refused(ctx):
    free, total = ctx.mem_get_info()
    assert 0 < free <= total == ctx.device.total_mem()
    with pytest.raises(cu.OutOfMemoryError, match=f"{2 * total:,} bytes"):
        ctx.mem_alloc(2 * total)


def test_data_survives_every_linear_copy(ctx, call):
    source, result = floats(64), np.zeros(64, np.float32)
    a, b, c, d = (ctx.mem_alloc(source.nbytes) for _ in range(4))
    call("memcpy_htod", a, source)
    call("memcpy_dtod", b, a)
    call("memcpy", c, b)
    call("memcpy_peer", d, ctx, c, ctx)
    call("memcpy_dtoh", result, d)
    assert_array_equal(result, source)


def test_data_survives_every_copy_through_an_array(ctx, call):
    first, second, third = (ctx.array_3d_create(float_array(64)) for _ in range(3))
    source, result, ptr = floats(16), np.zeros(16, np.float32), ctx.mem_alloc(64)
    call("memcpy_htoa", first, 16, source)
    ctx.memcpy_atoa(second, 32, first, 16, 64)
    ctx.memcpy_atod(ptr, second, 32)
    ctx.memcpy_dtoa(third, 48, ptr)
    call("memcpy_atoh", result, third, 48)
    assert_array_equal(result, source)


def test_a_rectangle_goes_through_pitched_memory(ctx, call):
    image, result = floats(8, 10), np.zeros((3, 4), np.float32)
    ptr, pitch = ctx.mem_alloc_pitch(40, 8, 4)
    there = cu.Memcpy2D(src_host=image, src_pitch=40, dst_device=ptr, dst_pitch=pitch)
    there.width_in_bytes, there.height = 40, 8
    back = cu.Memcpy2D(src_device=ptr, src_pitch=pitch, dst_host=result, dst_pitch=16)
    back.src_x_in_bytes, back.src_y, back.width_in_bytes, back.height = 8, 5, 16, 3
    call("memcpy_2d", there)
    ctx.memcpy_2d_unaligned(back)
    assert_array_equal(result, image[5:8, 2:6])


def test_a_box_is_cut_from_a_volume(ctx, call):
    volume, box = floats(4, 5, 6), ctx.zeros((2, 3, 4), np.float32)
    array = ctx.array_3d_create(float_array(6, 5, 4))
    there = cu.Memcpy3D(src_host=volume, src_pitch=24, src_height=5, dst_array=array)
    there.width_in_bytes, there.height, there.depth = 24, 5, 4
    back = cu.Memcpy3DPeer(src_array=array, dst_device=box, dst_pitch=16, dst_height=3)
    back.src_context = back.dst_context = ctx
    back.src_x_in_bytes, back.src_y, back.src_z = 4, 2, 1
    back.width_in_bytes, back.height, back.depth = 16, 3, 2
    call("memcpy_3d", there)
    call("memcpy_3d_peer", back)
    assert_array_equal(box.to_host(), volume[1:3, 2:5, 1:5])


def test_a_batch_of_copies_gathers(ctx, stream):
    source, target = ctx.to_device(floats(16)), ctx.zeros(6, np.float32)
    attributes = [cu.MemcpyAttributes(src_access_order=IN_ORDER)]
    targets, sources = [target, target[2:]], [source[10:], source[1:]]
    ctx.memcpy_batch_async(targets, sources, [8, 16], attributes, [0], stream)
    assert target.to_host().tolist() == [10, 11, 1, 2, 3, 4]


def test_a_batch_of_boxes_is_copied(ctx, stream):
    def operand(buffer):
        ptr = cu.Memcpy3DOperandPtr(ptr=buffer, row_length=buffer[0].nbytes)
        return cu.Memcpy3DOperand(ptr=ptr)

    image = floats(4, 8)
    source, corners = ctx.to_device(image), ctx.zeros((2, 2, 3), np.float32)
    operations = [
        cu.Memcpy3DBatchOp(
            src=operand(source[2 * i :]),
            dst=operand(corners[i]),
            extent=cu.Extent3D(width=12, height=2, depth=1),
            src_access_order=IN_ORDER,
        )
        for i in range(2)
    ]
    ctx.memcpy_3d_batch_async(operations, stream=stream)
    assert_array_equal(corners.to_host().reshape(4, 3), image[:, :3])


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_memsets_fill_a_run_and_a_rectangle(ctx, call, bits):
    expected, value = np.zeros((4, 16), f"uint{bits}"), 2**bits - 3
    data = ctx.to_device(expected)
    call(f"memset_d{bits}", data, value, 5)
    call(f"memset_d2d{bits}", data[1:], expected.strides[0], value - 1, 3, 2)
    expected[0, :5], expected[1:3, :3] = value, value - 1
    assert_array_equal(data.to_host(), expected)


@pytest.mark.parametrize(
    ("value", "dtype"), [(-7, "i4"), (2**32 - 1, "u4"), (-1.5, "f4"), (np.inf, "f4")]
)
def test_a_word_is_set_to_an_int_or_a_float(ctx, call, value, dtype):
    data = ctx.zeros(3, dtype)
    call("memset_d32", data, value)
    assert data.to_host().tolist() == [value] * 3


def test_a_kernel_writes_to_pinned_memory(ctx, add):
    flags = cu.HostAllocFlags.PORTABLE | cu.HostAllocFlags.DEVICEMAP
    # A small allocation shares a block with others, and reports that block's flags.
    with ctx.mem_host_alloc(4 << 20, flags) as mapped, ctx.mem_alloc_host(16) as plain:
        assert ctx.mem_host_get_flags(mapped) == flags
        for memory in (mapped, plain):
            memory.numpy(np.int32)[:4] = range(4)
            ptr = ctx.mem_host_get_device_pointer(memory)
            run(ctx, add, ptr, np.int32(10), block=(4, 1))
            assert memory.numpy(np.int32)[:4].tolist() == [10, 11, 12, 13]


def test_a_kernel_writes_to_registered_memory(ctx, add):
    host = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE), np.int32)
    with ctx.mem_host_register(host, cu.HostRegisterFlags.DEVICEMAP) as pinned:
        run(ctx, add, ctx.mem_host_get_device_pointer(pinned), np.int32(9))
        ctx.synchronize()
    assert host[:2].tolist() == [9, 0]


def test_a_pointer_tells_what_it_points_to(ctx):
    ptr = ctx.mem_alloc(4096)
    expected = {
        Pointer.CONTEXT: ctx,
        Pointer.MEMORY_TYPE: cu.MemoryType.DEVICE,
        Pointer.DEVICE_POINTER: ptr + 8,
        Pointer.IS_MANAGED: False,
        Pointer.DEVICE_ORDINAL: 0,
        Pointer.RANGE_START_ADDR: ptr,
        Pointer.RANGE_SIZE: 4096,
        Pointer.MAPPED: True,
        Pointer.ACCESS_FLAGS: cu.PointerAttributeAccessFlags.READWRITE,
    }
    assert {each: (ptr + 8).get_attribute(each) for each in expected} == expected
    assert (ptr + 8).get_attributes(list(expected)) == expected


def test_a_pointers_attribute_is_set(ctx):
    ptr = ctx.mem_alloc(4096)
    assert ptr.get_attribute(Pointer.SYNC_MEMOPS) is False
    cu.pointer_set_attribute(True, Pointer.SYNC_MEMOPS, ptr)
    assert ptr.get_attribute(Pointer.SYNC_MEMOPS) is True


def test_no_notification_comes_within_the_budget(ctx):
    heard = []
    with ctx.device.register_async_notification(lambda *news: heard.append(news)):
        assert not ctx.zeros(4, np.int32).to_host().any()
    assert not heard


@pytest.fixture
def managed(ctx, needs):
    needs(cu.DeviceAttribute.CONCURRENT_MANAGED_ACCESS)
    return ctx.mem_alloc_managed(1 << 16)


def test_managed_memory_serves_the_host_and_a_kernel(ctx, managed, add, stream):
    managed.numpy(np.int32)[:4] = range(4)
    stream.attach_mem_async(managed)
    run(ctx, add, managed, np.int32(10), block=(4, 1), stream=stream)
    assert managed.numpy(np.int32)[:4].tolist() == [10, 11, 12, 13]
    assert managed.get_attribute(Pointer.IS_MANAGED) is True


def test_advice_is_remembered(ctx, managed, here):
    assert ctx.mem_range_get_attribute(Range.ACCESSED_BY, managed) == []
    ctx.mem_advise(managed, None, cu.MemAdvise.SET_READ_MOSTLY, here)
    ctx.mem_advise(managed, None, cu.MemAdvise.SET_PREFERRED_LOCATION, here)
    ctx.mem_advise(managed, None, cu.MemAdvise.SET_ACCESSED_BY, here)
    expected = {
        Range.READ_MOSTLY: True,
        Range.PREFERRED_LOCATION: 0,
        Range.PREFERRED_LOCATION_TYPE: cu.MemLocationType.DEVICE,
        Range.ACCESSED_BY: [0],
    }
    assert ctx.mem_range_get_attributes(list(expected), managed) == expected


def test_a_prefetch_moves_memory_and_keeps_its_data(ctx, managed, here, stream):
    def last_location():
        stream.synchronize()
        return ctx.mem_range_get_attribute(Range.LAST_PREFETCH_LOCATION_TYPE, managed)

    managed.numpy(np.int32)[:] = 6
    ctx.mem_prefetch_async(managed, None, here, stream=stream)
    assert last_location() is cu.MemLocationType.DEVICE
    host = cu.MemLocation(type=cu.MemLocationType.HOST)
    ctx.mem_prefetch_batch_async([managed], [1 << 16], [host], [0], stream=stream)
    assert last_location() is cu.MemLocationType.HOST
    assert (managed.numpy(np.int32) == 6).all()


def test_discarded_memory_is_good_once_written(ctx, managed, here, stream):
    ranges = [managed], [1 << 16]
    ctx.mem_discard_batch_async(*ranges, stream=stream)
    ctx.mem_discard_and_prefetch_batch_async(*ranges, [here], [0], stream=stream)
    ctx.memset_d32_async(managed, 8, stream=stream)
    assert read(ctx, managed, 2).tolist() == [8, 8]
    assert ctx.mem_range_get_attribute(Range.LAST_PREFETCH_LOCATION, managed) == 0
