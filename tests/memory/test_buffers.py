"""`Buffer`, `DevicePtr` and other libraries' arrays, on the stand-in driver."""

import ctypes
import itertools
import os
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_kernels import Kernels
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from releases import is_kept

import cu

reusing = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40
)


class Interface:
    """A GPU array of some other library."""

    def __init__(self, ptr, shape=(16,), readonly=False, **more):
        self.ptr = ptr
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": "<i4",
            "data": (ptr.value, readonly),
            **more,
        }


class DLPackOnly:
    def __init__(self, buffer):
        self.__dlpack__, self.__dlpack_device__ = (
            buffer.__dlpack__,
            buffer.__dlpack_device__,
        )


@reusing
@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.array_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.booleans(),
)
def test_any_array_comes_back_as_it_went(ctx, array, on_a_stream):
    stream = ctx.stream_create() if on_a_stream else None
    back = ctx.to_device(array.T, stream=stream).to_host(stream=stream)
    assert (back.dtype, back.shape) == (array.dtype, array.T.shape)
    assert back.tobytes() == array.T.tobytes()


@reusing
@given(st.integers(-5, 4) | st.builds(slice, *[st.none() | st.integers(-7, 7)] * 2))
def test_views_are_those_of_numpy(ctx, part):
    host = np.arange(15).reshape(5, 3)
    assert np.array_equal(ctx.to_device(host)[part].to_host(), host[part])


@pytest.mark.parametrize("nbytes", [(1 << 20) + 1, (16 << 20) + 4099])
def test_larger_copies_are_right_at_odd_offsets(ctx, nbytes):
    host = np.random.default_rng(0).integers(1, 256, nbytes, np.uint8)
    whole = ctx.zeros(nbytes + 4, np.uint8)
    whole[3:-1].copy_from(host)
    assert np.array_equal(whole.to_host(), np.pad(host, (3, 1)))


def test_many_callers_share_a_bounded_amount_of_staging(ctx, driver, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(3))
    hosts = [np.full(17 << 20, n, np.uint8) for n in range(1, 6)]
    with ThreadPoolExecutor(len(hosts)) as pool:
        backs = pool.map(lambda host: ctx.to_device(host).to_host(), hosts)
        assert all(map(np.array_equal, backs, hosts))
    assert 0 < sum(thing.size for thing in driver.live("pinned")) <= 3 * (8 << 20)


def test_copies_are_checked(ctx):
    buffer, frozen = ctx.empty((2, 3), np.float32), np.zeros((2, 3), np.float32)
    frozen.flags.writeable = False
    with pytest.raises(TypeError, match="`source` is float64"):
        buffer.copy_from(np.zeros((2, 3)))
    with pytest.raises(ValueError, match=r"`out` has shape \(3, 2\)"):
        buffer.to_host(np.zeros((3, 2), np.float32))
    with pytest.raises(ValueError, match="`out` is read-only"):
        buffer.to_host(frozen)
    with pytest.raises(ValueError, match="`out` is read-only"):
        buffer.to_host(np.broadcast_to(np.float32(0), (2, 3)))
    with pytest.raises(ValueError, match="`dst` has 20 bytes, but the call needs 24"):
        ctx.memcpy_htod(buffer.ptr + 4, frozen)
    with pytest.raises(ValueError, match="do not lie inside"):
        buffer.ptr[8:25]
    with pytest.raises(TypeError, match="no arithmetic"):
        buffer + 1
    with pytest.raises(TypeError, match="shareable=True"):
        pickle.dumps(buffer)


@pytest.mark.parametrize("value", [-2, 7, 2**32 - 1, 1.5, np.float32(-0.25)])
def test_memset_takes_ints_and_floats(ctx, value):
    words = ctx.empty(3, np.uint32)
    ctx.memset_d32(words, value)
    expected = np.float32(value) if value % 1 else np.int64(value).astype(np.uint32)
    assert words.to_host().tobytes() == expected.tobytes() * 3


def test_a_copy_waits_for_the_buffers_streams_and_no_others(ctx, driver):
    data, other = ctx.zeros(4, np.uint8), ctx.zeros(4, np.uint8)
    streams = [ctx.stream_create() for _ in range(3)]
    with driver.held():
        ctx.memset_d8_async(data[:2], 1, stream=streams[0])
        ctx.memset_d8_async(data[2:], 2, stream=streams[1])
        ctx.memset_d8_async(other, 3, stream=streams[2])
        assert data.to_host().tolist() == [1, 1, 2, 2]
        assert not streams[2].query()


@pytest.mark.parametrize("is_any_current", [False, True])
@pytest.mark.parametrize("on_legacy", [False, True])
def test_copies_go_to_the_buffers_context(ctx, driver, on_legacy, is_any_current):
    data, pinned = ctx.zeros(4, np.uint8), ctx.pinned(4, np.uint8)
    stream = cu.Stream.LEGACY if on_legacy else ctx.stream_create()

    def copy(other):
        cu.ctx_set_current(other)
        for number in range(1, 4):
            pinned[:] = number
            data.copy_from(pinned, stream=stream)
            assert data.to_host().tolist() == [number] * 4
            assert cu.ctx_get_current() == other

    with cu.Ctx(1) as other, driver.held(), ThreadPoolExecutor(1) as pool:
        pool.submit(copy, other if is_any_current else None).result()


@pytest.mark.parametrize("n", [8, (1 << 20) + 1])
def test_copies_leave_another_threads_capture_alone(ctx, n):
    host, stream = np.full(n, 3, np.uint8), ctx.stream_create()
    with ThreadPoolExecutor(1) as pool, stream.capture(cu.StreamCaptureMode.GLOBAL):
        back = pool.submit(lambda: ctx.to_device(host).to_host()).result()
    assert np.array_equal(back, host)


def test_a_signal_handler_may_copy_in_the_middle_of_a_large_copy(ctx, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: [0])
    host, inner = np.arange(1 << 21), []
    data, other = ctx.to_device(host), ctx.to_device(-host)
    calls = itertools.count()

    def handler(frame, event, argument):
        # By its third call the copy has chunks in both slots.
        is_call = event == "call" and frame.f_code.co_name == "checked"
        if is_call and next(calls) == 2:
            inner.append(other.to_host())

    sys.setprofile(handler)
    try:
        outer = data.to_host()
    finally:
        sys.setprofile(None)
    assert np.array_equal(outer, host)
    assert np.array_equal(inner, [-host])


def test_a_block_is_used_again_only_after_its_last_work(ctx, driver):
    first, second = ctx.stream_create(), ctx.stream_create()
    with driver.held():
        old = ctx.empty(4, np.uint8, stream=first)
        ctx.memset_d8_async(old, 9, stream=first)
        address = old._value
        del old
        new = ctx.zeros(4, np.uint8, stream=second), ctx.empty(
            4, np.uint8, stream=first
        )
        new[1].zero(stream=second)
        second.synchronize()
    assert new[1].value == address
    assert not new[1].to_host().any()


def test_what_was_cached_for_a_stream_goes_after_the_stream(ctx, driver):
    with ctx.stream_create() as stream:
        address = ctx.empty(1000, np.uint8, stream=stream).value
        assert is_kept(driver, address)
    kept = ctx.empty(1000, np.uint8, stream=ctx.stream_create())
    assert kept.value == address or not is_kept(driver, address)


def test_closing_the_context_closes_buffers_from_the_cache(ctx):
    buffers = [ctx.empty(n, np.uint8).close() or ctx.empty(n, np.uint8) for n in (0, 9)]
    with cu.Ctx(0) as other:
        survivor = other.empty(9, np.uint8)
        ctx.close()
        assert [each.closed for each in (*buffers, survivor)] == [True, True, False]


def test_a_copy_of_pinned_memory_keeps_it_until_done(ctx, driver):
    pinned, stream = ctx.pinned(4, np.uint8), ctx.stream_create()
    pinned[:], address, data = 5, pinned.ctypes.data, ctx.empty(2, np.uint8)
    with driver.held():
        data.copy_from(pinned[2:], stream=stream)
        del pinned
        assert is_kept(driver, address)
    stream.synchronize()
    assert data.to_host().tolist() == [5, 5]
    assert not is_kept(driver, address)


def test_a_proxy_is_not_taken_for_an_array(ctx):
    data, host = ctx.empty(2, np.int32), np.zeros(2, np.int32)
    with pytest.raises(TypeError, match="`source` must be"):
        data.copy_from(weakref.proxy(host))
    with pytest.raises(TypeError, match="`out` must be a NumPy array"):
        data.to_host(weakref.proxy(host))


def test_exported_memory_is_freed_only_after_a_wait_for_every_stream(ctx, driver):
    buffer = ctx.empty(8, np.uint8)
    address, capsule = buffer.value, buffer.__dlpack__()
    del buffer, capsule
    other = ctx.empty(8, np.uint8)
    assert other.value != address
    ctx.synchronize()
    assert ctx.empty(8, np.uint8).value == address
    ctx.trim()
    assert not is_kept(driver, address)


def test_a_stream_may_be_closed_during_an_allocation_on_it(ctx, driver, monkeypatch):
    stream, model = ctx.stream_create(), type(driver)
    ctx.empty(1, np.uint8)

    def close_and_answer(a):
        monkeypatch.undo()
        stream.close()
        return model.cuMemAllocFromPoolAsync(driver, a)

    monkeypatch.setattr(driver, "cuMemAllocFromPoolAsync", close_and_answer)
    assert ctx.empty(4, np.uint8, stream=stream).nbytes == 4
    assert stream.closed


@pytest.mark.parametrize("way", ["memcpy_htod", "copy_from", "memcpy_dtod"])
def test_a_copy_with_no_stream_waits_for_work_on_pinned_memory(ctx, driver, way):
    pinned, stream = ctx.pinned(4, np.uint8), ctx.stream_create(1)
    sevens, data = ctx.to_device(np.full(4, 7, np.uint8)), ctx.zeros(2, np.uint8)
    with driver.held():
        ctx.memcpy_dtoh_async(pinned, sevens, stream=stream)
        if way == "copy_from":
            data.copy_from(pinned[2:])
        else:
            getattr(ctx, way)(data, pinned[2:])
        assert data.to_host().tolist() == [7, 7]


def test_memory_inside_its_owner_is_ordered_with_that(ctx, driver):
    owner, stream = ctx.zeros(4, np.uint8), ctx.stream_create(1)
    part = cu.Buffer.from_pointer(owner.value + 1, 2, np.uint8, owner=owner)
    with driver.held():
        ctx.memset_d8_async(owner, 7, stream=stream)
        assert part.to_host().tolist() == [7, 7]
    with pytest.raises(ValueError, match="`ptr` has 3 bytes"):
        cu.Buffer.from_pointer(owner.value + 1, 4, np.uint8, owner=owner)


@pytest.mark.parametrize("length", [4, 300_000])
def test_a_copy_to_the_host_writes_the_arrays_data_and_nothing_else(ctx, length):
    records = np.ones(length, [("a", "i4"), ("b", "i4")])
    ctx.zeros(length, records[["b"]].dtype).to_host(records[["b"]])
    assert (records["a"].all(), records["b"].any()) == (True, False)
    masked = np.ma.array(np.ones(length), mask=True, hard_mask=True)
    ctx.zeros(length, float).to_host(masked)
    assert (masked.data.any(), masked.mask.all()) == (False, True)


def test_a_memset_node_takes_no_value_wider_than_its_elements(ctx):
    fields = {"dst": ctx.mem_alloc(8), "element_size": 1, "width": 4, "height": 1}
    params = cu.MemsetNodeParams(value=300, **fields)
    with pytest.raises(OverflowError, match="value` does not fit in 1 bytes"):
        cu.graph_add_memset_node(ctx.graph_create(), [], params, ctx)


def test_a_struct_with_a_closed_stream_is_refused(ctx):
    stream, function = ctx.stream_create(), Kernels(ctx)._linger
    config = cu.LaunchConfig(stream=stream)
    stream.close()
    with pytest.raises(ValueError, match="the Stream is closed"):
        ctx.launch_kernel_ex(config, function, [np.uint64(1)])


INTERRUPTING = """
    from standin.install import install
    model = install()
    import atexit, sys, traceback, numpy as np, cu

    def interrupt(frame, event, argument):
        # Python raises it only as a function begins, or as a C function returns.
        global countdown
        files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
        if event in ("call", "c_return") and "standin" not in "".join(files):
            countdown -= 1
            if countdown == 0:
                raise KeyboardInterrupt

    def interrupt_at_each_step(action):
        global countdown
        results = [action()]
        for first in range(1, 100):
            countdown = first
            sys.setprofile(interrupt)
            try:
                results.append(action())
            except KeyboardInterrupt:
                pass
            sys.setprofile(None)
        return results
"""


def test_an_interrupt_leaves_no_handle_half_made(python):
    run = python(INTERRUPTING + """
    ctx = cu.Ctx(0)
    for make in (ctx.stream_create, ctx.event_create, lambda: ctx.mem_alloc(8)):
        assert 1 < len(interrupt_at_each_step(make)) < 100
    cu._core.lifetime.backlog.settle()
    print(model.faults)
    """)
    assert (run.stdout, run.stderr) == ("[]\n", "")


def test_a_large_copy_works_after_any_interrupt_and_at_exit(python):
    run = python(INTERRUPTING + """
    ctx, host = cu.Ctx(0), np.arange(1 << 21)
    data = ctx.to_device(host)
    interrupt_at_each_step(lambda: data.copy_from(host))
    atexit.register(lambda: print(np.array_equal(data.to_host(), host)))
    """)
    assert (run.stdout, run.stderr) == ("True\n", "")


def test_trim_gives_cached_blocks_back(ctx, driver):
    address = ctx.empty(1000, np.uint8).value
    assert is_kept(driver, address)
    ctx.trim()
    assert not is_kept(driver, address)


def test_numpy_keeps_pinned_and_managed_memory(ctx, driver):
    managed = ctx.to_device(np.arange(6).reshape(2, 3), managed=True)
    views = [
        np.asarray(managed),
        ctx.pinned(4, np.int16),
        np.asarray(ctx.mem_alloc_host(8)),
    ]
    addresses = [view.ctypes.data for view in views]
    assert (addresses[0], views[0][1, 2]) == (managed.value, 5)
    with pytest.raises(TypeError, match="to_host"):
        np.asarray(ctx.empty(4, np.uint8))
    ctx.close()
    assert all(is_kept(driver, each) for each in addresses)
    views.clear()
    assert not any(is_kept(driver, each) for each in addresses)


def test_from_pointer_checks_the_size_and_keeps_the_owner(ctx):
    owner = ctx.to_device(np.arange(4, dtype=np.int32))
    with pytest.raises(ValueError, match="`ptr` has 512 bytes"):
        cu.Buffer.from_pointer(owner.value, 129, np.int32)
    with pytest.raises(ValueError, match="not CUDA memory"):
        cu.Buffer.from_pointer(ctypes.addressof(ctypes.c_int()), 1, np.int32)
    holder = Interface(owner)
    wrapped = cu.Buffer.from_pointer(owner.value, (2, 2), np.int32, owner=holder)
    watcher = weakref.ref(holder)
    del owner, holder
    assert wrapped.to_host().tolist() == [[0, 1], [2, 3]]
    del wrapped
    assert watcher() is None


def test_pooled_memory_of_another_device_needs_peer_access(driver):
    with cu.Ctx(0) as near, cu.Ctx(1) as far:
        data, work = far.zeros(4, np.int32), Kernels(near)
        with pytest.raises(
            ValueError, match="on device 1, which device 0 cannot reach"
        ):
            work.increase(data, 1, 4)
        near.enable_peer_access(far)
        work.increase(data, 1, 4)
        assert driver.launches[-1][-1][0] == data.value.to_bytes(8, "little")
    driver.peers.clear()


def test_foreign_arrays_are_checked(python):
    # In a process of its own, since a foreign array pins its primary context for good.
    run = python("""
        from standin.install import install
        from memory.test_buffers import *
        driver = install()
        ctx = cu.Ctx(0)
        ptr = ctx.mem_alloc(64)
        for array, count in [
            (Interface(ptr, readonly=True), 1),
            (Interface(ptr, (4, 4), strides=(4, 16)), 1),
            (Interface(ptr, (2,)), 9),
            (DLPackOnly(ctx.empty(2, np.int32)), 9),
            (Interface(cu.Ctx(1).mem_alloc(64)), 1),
            (np.zeros(4), 1),
        ]:
            try:
                ctx.memset_d8(array, 0, count)
            except (TypeError, ValueError) as error:
                print(error)
    """)
    faults = [
        "read-only",
        "contiguous",
        "has 8 bytes",
        "has 8 bytes",
        "device 1",
        "numpy.ndarray",
    ]
    for fault, line in zip(faults, run.stdout.splitlines(), strict=True):
        assert fault in line


def test_work_follows_the_producer_and_exports_follow_the_work(python):
    run = python("""
        from standin.install import install
        from memory.test_buffers import *
        from releases import eventually
        driver = install()
        ctx = cu.Ctx(0)
        producer, ours, consumer = (ctx.stream_create(1) for _ in range(3))
        result, last = ctx.zeros(16, np.int32), ctx.zeros(16, np.int32)
        with driver.held():
            array = Interface(ctx.mem_alloc(64), stream=producer.value)
            ctx.memset_d32_async(array.ptr, 7, stream=producer)
            result.copy_from(array, stream=ours)
            watcher = weakref.ref(array)
            del array
            print(watcher() is not None)
            capsule = result.__dlpack__(stream=consumer.value)
            ctx.memcpy_async(last, cu.DevicePtr.from_handle(result._value), 64, consumer)
            consumer.synchronize()
            print(set(last.to_host().tolist()), driver.faults)
        print(eventually(lambda: watcher() is None))
    """)
    assert (run.stdout, run.stderr) == ("True\n{7} []\nTrue\n", "")


def test_a_copy_waits_for_work_on_another_librarys_view(python):
    run = python("""
        from standin.install import install
        from memory.test_buffers import *
        driver = install()
        ctx = cu.Ctx(0)
        data, stream = ctx.zeros(4, np.uint8), ctx.stream_create(1)
        with driver.held():
            ctx.memset_d8_async(DLPackOnly(data[2:]), 7, stream=stream)
            print(data.to_host().tolist(), driver.faults)
    """)
    assert (run.stdout, run.stderr) == ("[0, 0, 7, 7] []\n", "")


@pytest.mark.parametrize("way", ["interface", "from_pointer"])
def test_closing_does_not_free_what_another_object_was_given(ctx, way):
    buffer = ctx.to_device(np.arange(4))
    address = buffer.value
    if way == "interface":
        taker = buffer if buffer.__cuda_array_interface__ else None
    else:
        taker = cu.Buffer.from_pointer(address, 4, buffer.dtype, owner=buffer)
    buffer.close()
    assert ctx.empty(4, buffer.dtype).value != address
    del taker


def test_overlapping_copies_are_refused(ctx):
    data = ctx.zeros(8, np.uint8)
    with pytest.raises(ValueError, match="overlap"):
        data[1:].copy_from(data[:-1])
    with pytest.raises(ValueError, match="`dst` and `src` overlap"):
        ctx.memcpy_dtod(data, data[3:], 4)
    ctx.memcpy_dtod(data, data[4:])


def test_a_call_with_no_stream_is_ordered_with_the_memorys_streams(ctx, driver):
    used, fresh = (ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2))
    data, host = ctx.zeros(3, np.uint8), np.zeros(3, np.uint8)
    with driver.held():
        ctx.memset_d8_async(data, 1, stream=used)
        ctx.memcpy_dtoh(host, data)
        ctx.memset_d8(data, 2)
        for number, stream in enumerate((fresh, used)):
            ctx.memset_d8_async(data[number], 3, stream=stream)
            stream.synchronize()
            ctx.memset_d8(data[2], 2)
    assert (host.tolist(), data.to_host().tolist()) == ([1, 1, 1], [3, 3, 2])


def test_what_a_batch_could_not_replay_is_refused(ctx):
    stream, data = ctx.stream_create(cu.StreamFlags.NON_BLOCKING), ctx.zeros(2, int)
    with pytest.raises(ValueError, match="cannot be captured"), stream.capture():
        ctx.memset_d8(data, 0)
    with pytest.raises(ValueError, match="C-contiguous"), stream.capture():
        data.copy_from(np.arange(4)[::2])


def test_pinned_arrays_go_where_device_memory_does(ctx):
    pinned = ctx.pinned((2, 2), np.int32)
    ctx.memset_d32(pinned[1], 5)
    assert pinned[1].tolist() == [5, 5]


def test_a_view_works_out_one_length(ctx):
    assert ctx.empty(12, np.int32).view((2, -1), np.int16).shape == (2, 12)


def test_an_array_that_is_registered_for_reading_is_not_written(ctx):
    data, array = ctx.empty(8, np.uint8), np.ones(8, np.uint8)
    with ctx.mem_host_register(array, cu.HostRegisterFlags.READ_ONLY):
        data.copy_from(array)
        for write in (
            lambda: data.to_host(array),
            lambda: data.to_host(array, stream=ctx.stream_create()),
            lambda: ctx.memset_d8(array, 0),
        ):
            with pytest.raises(ValueError, match="read-only"):
                write()
