"""Work that signals other work while it runs. A kernel that gives up stores -1."""

import threading

import numpy as np
import pytest
from gpu.order import racing
from gpu.order.gates import PATIENCE, rescued_flag
from gpu.order.launches import DELAY, ONE, add, copy, fill, full, values

import cu

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("no_garbage")]

TURNS = 200


@pytest.mark.parametrize("way", ["unordered", "volatile", "raw", "streams"])
def test_persistent_kernels_take_turns(ctx, way):
    flags, ball = cu.StreamFlags.NON_BLOCKING, full(ctx, 0, 1)
    streams = [ctx.stream_create(flags, ordered=way != "streams") for _ in range(2)]
    for _ in range(2):
        ball.zero()
        for player, stream in enumerate(streams):
            where = {**ONE, "stream": stream}
            if way == "unordered":
                racing.play(cu.unordered(ball), player, TURNS, **where)
            elif way == "volatile":
                racing.play_volatile(ball, player, TURNS, **where)
            elif way == "raw":
                numbers = np.int32(player), np.int32(TURNS)
                racing.play.function(ctx).launch(cu.unordered(ball), *numbers, **where)
            else:
                racing.play(ball, player, TURNS, **where)
        ctx.synchronize()
        assert values(ball) == {TURNS}


@pytest.mark.parametrize("is_view", [False, True])
def test_persistent_kernels_take_turns_on_a_librarys_array(
    ctx, library, first, second, is_view
):
    ball = library.from_dlpack(full(ctx, 0, 1)) if is_view else library.full(0, 1)
    for player, stream in enumerate((first, second)):
        racing.play(cu.unordered(ball), player, TURNS, **ONE, stream=stream)
    ctx.synchronize()
    assert library.values(ball) == {TURNS}


def test_persistent_kernels_take_turns_in_a_graph(ctx, first, second):
    ball, event = full(ctx, 0, 1), ctx.event_create()
    with first.capture() as batch:
        fill(ball, 0, n=1)
        event.record(first)
        second.wait_event(event)
        for player, stream in enumerate((first, second)):
            racing.play(cu.unordered(ball), player, TURNS, **ONE, stream=stream)
        event.record(second)
        first.wait_event(event)
    batch.launch()
    assert values(ball) == {TURNS}


def test_unordered_calls_are_ordered_with_plain_ones(ctx, first, second, third):
    x, y = full(ctx, 0), full(ctx, 0)
    for value in (10, 20, 30):
        fill(x, value, DELAY, third)
        add(cu.unordered(x), 1, 0, first)
        add(cu.unordered(x), 2, DELAY, second)
        copy(y, x, DELAY // 2, third)
        add(cu.unordered(x), 4, 0, first)
        assert (values(y), values(x)) == ({value + 3}, {value + 7})


# Each of these prepares to put 7 into `flag`, and returns a function of `stream`.


def by_kernel(ctx, flag):
    return lambda stream: fill(flag, 7, 0, stream, n=1)


def by_copy_from_device(ctx, flag):
    seven = full(ctx, 7, 1)
    return lambda stream: flag.copy_from(seven, stream=stream)


def by_copy_from_pinned(ctx, flag):
    seven = ctx.pinned(1, np.int32)
    seven[0] = 7
    return lambda stream: ctx.memcpy_htod_async(flag, seven, stream=stream)


def by_copy_with_no_stream(ctx, flag):
    return lambda stream: flag.copy_from(np.full(1, 7, np.int32))


def by_memset(ctx, flag):
    return lambda stream: ctx.memset_d32_async(flag, 7, stream=stream)


@pytest.mark.parametrize(
    "way",
    [
        by_kernel,
        by_copy_from_device,
        by_copy_from_pinned,
        by_copy_with_no_stream,
        by_memset,
    ],
)
def test_a_marked_write_signals_a_running_kernel(ctx, first, second, way):
    flag, seen = full(ctx, 0, 1), full(ctx, 0, 1)
    signal = way(ctx, cu.unordered(flag))
    signal(second)  # The driver may have a kernel of its own to load.
    for _ in range(2):
        flag.zero()
        racing.receive(seen, cu.unordered(flag), **ONE, stream=first)
        signal(second)
        assert values(seen) == {7}


def test_a_marked_read_watches_a_running_kernel(ctx, gate, first):
    x = full(ctx, 7)
    gate.hold(first, writes=cu.unordered(x))
    assert values(cu.unordered(x)) == {7}
    assert gate.is_holding()


def test_a_stream_memory_operation_signals_a_running_kernel(ctx, first, second, third):
    flag, seen = ctx.mem_alloc(4), full(ctx, 0, 1)
    for value in (7, 8):
        fill(flag, 0, DELAY, third, n=1)
        racing.receive(seen, cu.unordered(flag), **ONE, stream=first)
        second.write_value32(flag, value)
        assert values(seen) == {value}


@pytest.mark.parametrize("way", ["kernel", "memory operation"])
def test_a_stream_that_waits_for_a_value_is_signalled(ctx, first, second, way):
    with rescued_flag(ctx) as flag:
        first.wait_value32(flag, 1)
        if way == "kernel":
            fill(cu.unordered(flag), 1, DELAY, second, n=1)
        else:
            second.write_value32(flag, 1)
        first.synchronize()


# In each of these `second` waits for `first` for the first time, which may cover all that
# `first` has queued, but not the work that waits in turn for `second`.


def test_a_first_wait_stops_short_of_an_unordered_call(ctx, first, second):
    x, flag, seen = (full(ctx, 0, 1) for _ in range(3))
    fill(x, 7, DELAY, first, n=1)
    racing.receive(seen, cu.unordered(flag), **ONE, stream=first)
    copy(cu.unordered(flag), x, 0, second, n=1)
    assert values(seen) == {7}


def test_a_first_wait_stops_short_of_a_wait_for_a_value(ctx, first, second):
    x = full(ctx, 0, 1)
    with rescued_flag(ctx) as flag:
        fill(x, 1, DELAY, first, n=1)
        first.wait_value32(flag, 1)
        copy(cu.unordered(flag), x, 0, second, n=1)
        first.synchronize()


def test_a_first_wait_stops_short_of_a_wait_for_an_event(
    ctx, gate, first, second, third
):
    x, y, event = full(ctx, 0), full(ctx, 0), ctx.event_create()
    gate.hold(third)
    event.record(third)
    fill(x, 7, DELAY, first)
    first.wait_event(event)
    copy(y, x, 0, second)
    assert values(y) == {7}
    assert gate.is_holding()


def test_a_first_wait_stops_short_of_a_callback(ctx, first, second):
    x, y, copied, answers = full(ctx, 0), full(ctx, 0), threading.Event(), []
    fill(x, 7, DELAY, first)
    first.launch_host_func(lambda: answers.append(copied.wait(PATIENCE)))
    copy(y, x, 0, second)
    second.synchronize()
    copied.set()
    first.synchronize()
    assert (answers, values(y)) == ([True], {7})
