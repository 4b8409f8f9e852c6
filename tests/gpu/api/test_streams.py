"""Streams, events, callbacks, memory operations and capture."""

import sys
import threading

import numpy as np
import pytest
from gpu.api.recipes import kernel_node, read, run, write_value

import cu
from cu import LaunchAttributeId as Id

pytestmark = pytest.mark.gpu


def test_a_stream_remembers_how_it_was_made(ctx, stream):
    least, greatest = ctx.get_stream_priority_range()
    urgent = ctx.stream_create_with_priority(
        greatest, flags=cu.StreamFlags.NON_BLOCKING
    )
    assert urgent.get_priority() == greatest < least == stream.get_priority()
    assert urgent.get_flags() is cu.StreamFlags.NON_BLOCKING
    assert stream.get_flags() is cu.StreamFlags.DEFAULT
    assert urgent.get_id() != stream.get_id()
    assert (urgent.get_ctx(), urgent.get_device()) == (ctx, ctx.device)
    assert urgent.get_ctx_v2() == (ctx, None)


def test_attributes_are_set_read_and_copied(ctx, stream):
    data, other = ctx.mem_alloc(4096), ctx.stream_create()
    window = cu.AccessPolicyWindow(
        base_ptr=data,
        num_bytes=4096,
        hit_ratio=0.5,
        hit_prop=cu.AccessProperty.STREAMING,
    )
    stream.set_attribute(Id.ACCESS_POLICY_WINDOW, window)
    stream.set_attribute(Id.SYNCHRONIZATION_POLICY, cu.SynchronizationPolicy.YIELD)
    other.copy_attributes(stream)
    assert other.get_attribute(Id.ACCESS_POLICY_WINDOW) == window
    policy = other.get_attribute(Id.SYNCHRONIZATION_POLICY)
    assert policy is cu.SynchronizationPolicy.YIELD


def test_queries_are_false_until_the_work_is_done(ctx, stream):
    gate, event, follower = threading.Event(), ctx.event_create(), ctx.stream_create()
    stream.launch_host_func(lambda: gate.wait(10))
    event.record(stream)
    follower.wait_event(event)
    held = [stream.query(), event.query(), follower.query()]
    gate.set()
    event.synchronize()
    follower.synchronize()
    stream.synchronize()
    assert held == [False] * 3
    assert [stream.query(), event.query(), follower.query()] == [True] * 3


def test_time_between_events_adds_up(ctx, stream):
    data, events = ctx.mem_alloc(1 << 24), [ctx.event_create() for _ in range(3)]
    for event in events:
        ctx.memset_d8_async(data, 1, stream=stream)
        event.record_with_flags(stream)
    stream.synchronize()
    a, b, c = events
    assert a.elapsed_time(b) > 0
    total = a.elapsed_time(b) + b.elapsed_time(c)
    assert a.elapsed_time(c) == pytest.approx(total, abs=0.01)


def test_callbacks_run_in_the_order_of_the_stream(ctx, stream):
    host, seen = ctx.pinned(1, np.int32), []
    ctx.memcpy_dtoh_async(host, ctx.to_device(np.array([5], np.int32)), stream=stream)
    stream.launch_host_func(lambda: seen.append(int(host[0])))
    stream.add_callback(lambda source, status: seen.append((source == stream, status)))
    stream.synchronize()
    assert seen == [5, (True, cu.Result.SUCCESS)]


def test_an_exception_in_a_callback_goes_to_the_hook(stream, monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", lambda e: reported.append(e.exc_type))
    stream.launch_host_func(lambda: 1 / 0)
    stream.synchronize()
    assert reported == [ZeroDivisionError]


@pytest.mark.parametrize(("bits", "value"), [(32, 2**31 + 5), (64, 2**40 + 5)])
def test_a_stream_waits_for_a_value_and_writes_one(ctx, stream, bits, value):
    cells = ctx.mem_host_alloc(16, cu.HostAllocFlags.DEVICEMAP)
    host, device = cells.numpy(np.uint64), ctx.mem_host_get_device_pointer(cells)
    host[:] = 0
    getattr(stream, f"wait_value{bits}")(device, value, cu.StreamWaitValueFlags.EQ)
    try:
        getattr(stream, f"write_value{bits}")(device + 8, value + 1)
        held = stream.query(), host[1]
    finally:
        host[0] = value
    stream.synchronize()
    assert held == (False, 0)
    assert host[1] == value + 1


def test_a_batch_of_memory_operations_runs_in_order(ctx, stream):
    # The driver refuses these on pooled memory, such as a Buffer's.
    data = ctx.mem_alloc(8)
    ctx.memset_d32(data, 0)
    wait = cu.StreamMemOpWaitValueParams(address=data, value=3)
    stream.batch_mem_op(
        [
            write_value(data, 3),
            cu.StreamBatchMemOpParams(wait_value=wait),
            write_value(data + 4, 4),
        ]
    )
    assert read(ctx, data, 2).tolist() == [3, 4]


def test_captured_work_and_callbacks_run_at_each_replay(ctx, stream, add):
    data, host, seen = ctx.zeros(1, np.int32), ctx.pinned(1, np.int32), []
    stream.begin_capture()
    run(ctx, add, data, np.int32(2), stream=stream)
    ctx.memcpy_dtoh_async(host, data, stream=stream)
    stream.launch_host_func(lambda: seen.append(int(host[0])))
    assert stream.is_capturing() is cu.StreamCaptureStatus.ACTIVE
    with stream.end_capture() as graph:
        executable = graph.instantiate()
    assert stream.is_capturing() is cu.StreamCaptureStatus.NONE
    for _ in range(3):
        executable.launch(stream)
    stream.synchronize()
    assert seen == [2, 4, 6]


def test_a_node_is_spliced_into_a_capture(ctx, stream, add):
    data = ctx.zeros(1, np.int32)
    stream.begin_capture()
    assert stream.get_capture_info().dependencies == []
    ctx.memset_d32_async(data, 100, stream=stream)
    info = stream.get_capture_info()
    params = kernel_node(add, data, np.int32(20))
    node = info.graph.add_kernel_node(info.dependencies, params)
    replace = cu.StreamUpdateCaptureDependenciesFlags.SET_CAPTURE_DEPENDENCIES
    stream.update_capture_dependencies([node], flags=replace)
    assert stream.get_capture_info().dependencies == [node]
    run(ctx, add, data, np.int32(3), stream=stream)
    stream.end_capture().instantiate().launch(stream)
    assert data.to_host().tolist() == [123]


def test_a_capture_extends_a_graph(ctx, stream, add):
    data, graph = ctx.zeros(1, np.int32), ctx.graph_create()
    first = graph.add_kernel_node([], kernel_node(add, data, np.int32(20)))
    stream.begin_capture_to_graph(graph, [first])
    run(ctx, add, data, np.int32(3), stream=stream)
    assert stream.end_capture() == graph
    graph.instantiate().launch(stream)
    assert data.to_host().tolist() == [23]
    assert graph.get_root_nodes() == [first]


def test_the_threads_capture_mode_is_exchanged():
    before = cu.thread_exchange_stream_capture_mode(cu.StreamCaptureMode.RELAXED)
    after = cu.thread_exchange_stream_capture_mode(before)
    assert before is cu.StreamCaptureMode.GLOBAL
    assert after is cu.StreamCaptureMode.RELAXED
