"""Host functions on the stand-in driver, which they call from C++."""

import inspect
import os
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from releases import is_kept

import cu
from cu._core.driver.status import driver_error
from genlib.kernels.emit.module import module_text
from genlib.kernels.live_module import LiveModule

LEGACY = 1
NON_BLOCKING = cu.StreamFlags.NON_BLOCKING


@pytest.fixture
def x(host, ctx):
    return ctx.zeros(4, np.uint32)


@pytest.fixture
def stream(host, ctx):
    return ctx.stream_create(NON_BLOCKING)


@pytest.fixture
def current(host, ctx):
    with ctx.current():
        yield


def test_every_kind_of_name_gives_its_function(host, current):
    assert host.math_twice_int(4) == 8
    assert host.math_twice_double(0.25) == 0.5
    assert host.math_times_float_3(1.5) == 4.5
    assert host.opposite(host.Side.left) is host.Side.right
    assert "Left out: math::twice, since parameter `arg0`: `Owner`" in host.__doc__
    assert "grid" in inspect.signature(host.mix).parameters
    assert list(inspect.signature(host.fill).parameters) == [
        *("out", "value", "count", "stream")
    ]


def test_overloads_and_instances_are_chosen_by_their_arguments(host, current):
    assert (repr(host.math_twice(4)), repr(host.math_twice(0.25))) == ("8", "0.5")
    assert host.math_times[np.float32, 3](2) == host.math_times(2.0) == 6


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    a=st.integers(-128, 127),
    b=st.integers(-(2**40), 2**40),
    c=st.integers(0, 2**64 - 1),
    d=st.integers(-(2**20), 2**20),
    e=st.booleans(),
    f=st.sampled_from([-1, 1]),
)
def test_numbers_arrive_and_come_back(host, current, a, b, c, d, e, f):
    expected = a + b / 8 + c % 1000 + d / 4 + e + f
    assert host.mix_host(a, b / 8, c, d / 4, e, f=f) == expected


def test_structs_arrive_aligned_and_come_back(host, current):
    first = host.shifted(host.Range(first=5, count=2), host.Wide(value=10))
    second = host.shifted(first, host.Wide(value=1))
    assert (first.first, first.count, second.first, second.count) == (15, 2, 16, 2)
    assert host.weight(host.Body(at=(0, 0, 3), mass=0.5), 1) == 1.5


def test_default_arguments_and_initializers_count(host, current):
    assert host.weight(host.Body(at=(0, 0, 2), mass=1)) == 3
    assert host.shifted(host.Range(), host.Wide()).first == 16


def test_a_kernel_takes_the_same_struct_as_a_host_function(host, ctx, current, driver):
    moved = host.shifted(host.Range(first=1, count=7), host.Wide(value=1))
    host.step(ctx.zeros(4, np.float32), moved, grid=1, block=1)
    assert driver.launches[-1][-1][1][:10] == struct.pack("Qh", 2, 7)


def test_loading_again_runs_no_compiler(host, load_once, called, monkeypatch, current):
    monkeypatch.setattr("genlib.kernels.host.workspace.run", None)
    again = load_once.__wrapped__(**called)
    assert again is not host
    assert again.math_twice(2) == 4


def test_a_loaded_function_can_be_pickled(host):
    assert pickle.loads(pickle.dumps(host.fill)) is host.fill


def test_a_pointer_that_came_back_can_be_passed_again(host, current):
    counter = host.make_counter()
    assert [host.count_up(counter) for _ in range(3)] == [1, 2, 3]


def test_arguments_are_checked_as_a_launchers_are(host, ctx, x):
    with pytest.raises(TypeError, match=r"^fill\(\): `out` is `unsigned int \*`, but"):
        host.fill(ctx.zeros(4, np.float32), 1, 4)
    with pytest.raises(OverflowError, match=r"^fill\(\): `value` must be from 0"):
        host.fill(x, -1, 4)
    with pytest.raises(TypeError, match="`out` must be device memory"):
        host.fill(np.zeros(4, np.uint32), 1, 4)
    with pytest.raises(TypeError, match="unexpected keyword argument 'grid'"):
        host.fill(x, 1, 4, grid=1)


def test_the_stream_is_chosen_as_a_launchs_is(host, ctx, stream, current):
    assert host.stream_of() == LEGACY
    assert host.stream_of(stream=stream) == stream.value
    with stream.capture():
        assert host.stream_of() == stream.value


def test_the_streams_context_is_current_on_any_thread(host, ctx, stream):
    def contexts():
        return host.context_of(stream=stream), cu.ctx_get_current()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(contexts).result() == (ctx.value, None)
    with cu.Ctx(1) as other, other.current():
        assert contexts() == (ctx.value, other)


@pytest.mark.parametrize("name", ["fill", "fill_by_default"])
@pytest.mark.parametrize("is_named", [False, True])
def test_calls_on_any_streams_keep_the_programs_order(
    host, ctx, driver, x, stream, name, is_named
):
    y, other = ctx.zeros(4, np.uint32), ctx.stream_create(NON_BLOCKING)
    with driver.held():
        for value in (1, 2, 3):
            getattr(host, name)(x, value, 4, stream=stream if is_named else None)
            host.copy(y, x, 4, stream=other)
        assert driver.has_pending_work
        assert y.to_host(stream=stream).tolist() == [3] * 4


def test_memory_is_kept_until_the_work_is_done(host, ctx, driver, stream):
    with ctx.current():
        memory = cu.mem_alloc(16)
    address = memory._value
    with driver.held(), driver.stuck():
        host.fill_by_default(memory, 1, 4, stream=stream)
        del memory
        assert is_kept(driver, address)


def test_a_function_with_a_stream_is_captured(host, x, stream):
    with stream.capture() as batch:
        host.fill(x, 7, 4)
    assert x.to_host().tolist() == [0] * 4
    batch.launch()
    assert x.to_host().tolist() == [7] * 4


def test_a_concurrent_capture_keeps_the_order_of_calls(host, ctx, x, stream):
    y = ctx.zeros(4, np.uint32)
    with stream.capture(concurrent=True) as batch:
        host.fill(x, 7, 4)
        y.copy_from(x)
        host.fill(x, 8, 4)
    batch.launch()
    assert (x.to_host().tolist(), y.to_host().tolist()) == ([8] * 4, [7] * 4)


def test_what_cannot_be_captured_is_refused_and_the_capture_goes_on(host, x, stream):
    values, largest = np.ones(2, np.uint32), np.zeros((), np.uint32)
    with stream.capture() as batch:
        with pytest.raises(ValueError, match=r"fill_by_default\(\): it takes no `cuda"):
            host.fill_by_default(x, 1, 4)
        with pytest.raises(ValueError, match="`values` is host memory, which a replay"):
            host.total(cu.on_host(values), 2, largest)
        host.fill(x, 2, 2)
    batch.launch()
    assert x.to_host().tolist() == [2, 2, 0, 0]


def test_a_function_that_breaks_a_capture_is_named(host, stream, driver):
    with pytest.raises(cu.Error, match=r"waits.*call it outside"), stream.capture():
        host.waits()
    assert driver.faults.pop() == "cuStreamSynchronize broke a capture"


def test_the_default_stream_is_not_used_beside_a_blocking_capture(host, ctx, x, stream):
    with ctx.stream_create().capture() as batch:
        with pytest.raises(cu.Error, match="the legacy stream"):
            host.fill_by_default(x, 1, 4, stream=stream)
        host.fill(x, 2, 4)
    batch.launch()
    assert x.to_host().tolist() == [2] * 4


def test_host_memory_is_read_and_written(host, current):
    largest = np.zeros((), np.uint32)
    assert host.total(cu.on_host(np.array([1, 9, 4], np.uint32)), 3, largest) == 14
    assert largest == 9


def test_host_memory_is_ready_when_the_function_reads_it(host, ctx, driver, stream):
    pinned, largest = ctx.pinned(4, np.uint32), np.zeros(1, np.uint32)
    with driver.held():
        host.fill(pinned, 5, 4, stream=stream)
        assert (
            host.total(cu.on_host(pinned), 4, largest, stream=ctx.stream_create()) == 20
        )
        host.fill(cu.on_host(pinned), 6, 4, stream=stream)
        assert pinned.tolist() == [6] * 4


def test_cu_debug_names_the_call_whose_wait_for_host_memory_meets_a_fault(
    host, ctx, stream, monkeypatch
):
    def fault(state):
        if pinned.any():
            raise driver_error(cu.Result.ERROR_ILLEGAL_ADDRESS, "the wait")

    pinned = ctx.pinned(4, np.uint32)
    pinned[:] = 0
    with monkeypatch.context() as patch:
        patch.setattr("cu._core.debug.IS_ON", True)
        patch.setattr("cu._core.lifetime.timeline.await_stream", fault)
        patch.setattr("cu._core.driver.faults.Faults.raised", 0)
        with pytest.raises(cu.IllegalAddressError, match=r"^fill\(out=.*value=6"):
            host.fill(cu.on_host(pinned), 6, 4, stream=stream)


def test_host_memory_is_checked(host, ctx, x, current):
    values, largest = np.zeros(4, np.uint32), np.zeros(1, np.uint32)
    frozen = np.frombuffer(bytes(4), np.uint32)
    for wrong, reference, said in [
        (values.astype("f4"), largest, "`values` is .*, but got an array of float32"),
        (values[::2], largest, "`values` must be C-contiguous"),
        (x, largest, "`values` must be host memory"),
        (values, frozen, "`largest` is read-only"),
        (values, largest[:0], "`largest` has 0 bytes, but the call needs 4"),
        (values, None, "`largest` must be host memory"),
        (values, x, "`largest` must be host memory"),
    ]:
        with pytest.raises((TypeError, ValueError), match=said):
            host.total(cu.on_host(wrong), 1, reference)
    with pytest.raises(TypeError, match="must be device memory"):
        host.mix(cu.on_host(values.astype("f4")), grid=1, block=1)


@pytest.mark.parametrize(
    ("kind", "exception", "said"),
    [
        (0, ValueError, "no good"),
        (1, IndexError, "no good"),
        (2, OverflowError, "no good"),
        (3, RuntimeError, "no good"),
        (4, RuntimeError, "no good"),
        (5, MemoryError, "std::bad_alloc"),
        (6, RuntimeError, "a C++ exception of an unknown type"),
    ],
)
def test_an_exception_becomes_pythons(host, stream, kind, exception, said):
    with pytest.raises(exception) as raised:
        host.throws(kind, stream=stream)
    assert (raised.type, str(raised.value)) == (exception, f"throws(): {said}")
    assert cu.ctx_get_current() is None
    assert host.throws(-1, stream=stream) is None


def test_a_cuda_error_becomes_pythons(host, current):
    with pytest.raises(cu.OutOfMemoryError, match=r"^runtime_error\(\): the runtime's"):
        host.runtime_error(returned=2, left=0)
    with pytest.raises(cu.InvalidValueError, match="cudaErrorInvalidConfiguration"):
        host.runtime_error(returned=0, left=9)
    with pytest.raises(cu.Error, match="cudaErrorOther"):
        host.runtime_error(returned=13, left=0)
    with pytest.raises(cu.NotReadyError, match="driver_error"):
        host.driver_error(cu.Result.ERROR_NOT_READY)
    with pytest.raises(cu.Error, match=r"^status\(\): returned kErrorMisaligned"):
        host.status(1)
    succeeded = host.runtime_error(0, 0), host.driver_error(0), host.status(0)
    assert succeeded == (None, None, None)


def test_calls_that_may_share_a_workspace_follow_each_other(host, ctx, driver):
    outs = [ctx.zeros(1, np.uint32) for _ in range(3)]
    streams = [ctx.stream_create(NON_BLOCKING) for _ in outs]
    workspace = ctx.zeros(1, np.uint32)
    host.set_workspace(workspace.value, stream=streams[0])
    ctx.synchronize()
    with driver.held():
        for value, (out, stream) in enumerate(zip(outs, streams, strict=True)):
            host.through_workspace(out, value, stream=stream)
        with streams[0].capture() as batch:
            host.through_workspace(outs[0], 7)
        batch.launch()
        host.through_workspace(outs[1], 8, stream=streams[1])
        assert [each.to_host()[0] for each in outs] == [7, 8, 2]


def test_threads_take_turns_in_a_library_with_state(host, stream):
    with ThreadPoolExecutor(3) as threads:
        inside = threads.map(lambda _: host.callers_inside(stream=stream), range(6))
        assert list(inside) == [1] * 6


def test_a_library_leaves_no_file_open(host, load_once, called, current):
    before = len(os.listdir("/proc/self/fd"))
    modules = [load_once.__wrapped__(**called) for _ in range(3)]
    assert [each.count_calls() for each in (*modules, *modules)] == [1] * 3 + [2] * 3
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_generated_module_names_the_flag_for_a_missing_instance(host):
    namespace = {"__name__": "stored"}
    exec(module_text(LiveModule.of(host.fill).program, formatted=False), namespace)
    with pytest.raises(TypeError, match="with --host 'math::times<double, 3>' too"):
        namespace["math_times"][np.float64, 3]
