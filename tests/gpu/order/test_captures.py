"""Captured calls are ordered with each other, and with outside work at each replay."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from gpu.order import racing
from gpu.order.launches import DELAY, N, add, copy, fill, full, values

import cu

pytestmark = pytest.mark.gpu

MODES = list(cu.StreamCaptureMode)


@contextmanager
def forked(ctx, origin, branch):
    event = ctx.event_create()
    with origin.capture() as batch:
        event.record(origin)
        branch.wait_event(event)
        yield batch
        event.record(branch)
        origin.wait_event(event)


def in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def test_branches_that_are_forked_by_hand_overlap(ctx, gate, first, second):
    x, y = full(ctx, 0), full(ctx, 0)
    with forked(ctx, first, second) as batch:
        gate.hold(first, writes=y[:100], reads=x)
        gate.hold(second, writes=y[100:], reads=x)
    assert len(batch.graph.get_root_nodes()) == 2
    batch.launch()
    assert gate.is_holding()


def test_branches_that_conflict_are_ordered(ctx, first, second):
    x, y = full(ctx, 0), full(ctx, 0)
    with forked(ctx, first, second) as batch:
        add(x, 1, DELAY, first)
        copy(y, x, DELAY // 2, second)
        add(x, 10, 0, first)
    for value in (1, 12):
        batch.launch()
        assert values(y) == {value}


@pytest.mark.parametrize("mode", MODES)
def test_a_replay_waits_for_work_from_before_the_capture(ctx, first, second, mode):
    x, y = full(ctx, 0), full(ctx, 0)
    fill(x, 7, 3 * DELAY, first)
    with second.capture(mode) as batch:
        copy(y, x)
    batch.launch()
    assert values(y) == {7}


def test_replays_on_several_streams_are_ordered(ctx, first, second, third):
    x, y = full(ctx, 0), full(ctx, 0)
    with first.capture() as writing:
        add(x, 1, DELAY)
    with first.capture() as reading:
        copy(y, x)
    streams = [None, second, cu.Stream.LEGACY, third, cu.Stream.PER_THREAD, first]
    for number in range(1, len(streams)):
        writing.launch(streams[number - 1])
        reading.launch(streams[number])
        assert values(y) == {number}


@pytest.mark.usefixtures("past_first_waits")
def test_replays_that_only_read_overlap(ctx, gate, first, second):
    x, batches = full(ctx, 0), []
    for stream in (first, second):
        with stream.capture() as batch:
            gate.hold(reads=x)
        batches.append(batch)
    # The first launch of a graph may wait for running kernels, as it uploads.
    gate.open()
    for batch in batches:
        batch.launch()
    ctx.synchronize()
    gate.close()
    for batch in batches:
        batch.launch()
    assert gate.is_holding()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("is_threaded", [False, True])
def test_outside_work_follows_what_came_before_a_capture(
    ctx, first, second, mode, is_threaded
):
    x, y = full(ctx, 0), full(ctx, 0)
    fill(x, 7, 3 * DELAY, first)
    with first.capture(mode) as batch:
        add(x, 1)
        if is_threaded:
            in_thread(copy, y, x, 0, second)
        else:
            copy(y, x, 0, second)
        add(x, 1)
    assert values(y) == {7}
    batch.launch()
    assert (values(x), values(y)) == ({9}, {7})


def test_two_captures_at_once_stay_apart(ctx, first, second):
    x = full(ctx, 0)
    with first.capture() as one, second.capture() as other:
        add(x, 1, 0, first)
        add(x, 10, 0, second)
        add(x, 1, 0, first)
    assert [len(each.graph.get_nodes()) for each in (one, other)] == [2, 1]
    other.launch()
    assert values(x) == {10}


@pytest.mark.parametrize("owner", ["cu", "torch"])
def test_ordering_in_another_thread_leaves_a_global_capture_alone(
    request, ctx, first, second, third, owner
):
    x, y, z = full(ctx, 0), full(ctx, 0), full(ctx, 0)

    def alternate():
        for _ in range(100):
            add(x, 1, 0, first)
            copy(y, x, 0, second)
        return values(y)

    if owner == "cu":
        capture = third.capture(cu.StreamCaptureMode.GLOBAL)
    else:
        cuda = request.getfixturevalue("torch").module.cuda
        graph = cuda.CUDAGraph()
        capture = cuda.graph(graph)
    with capture as batch:
        add(z, 1)
        assert in_thread(alternate) == {100}
        add(z, 1)
    (batch.launch if owner == "cu" else graph.replay)()
    assert values(z) == {2}


@pytest.mark.parametrize("inherits", [False, True])
def test_a_new_thread_does_not_join_a_capture(ctx, first, inherits):
    x, y = full(ctx, 0), full(ctx, 0)
    with first.capture() as batch:
        add(x, 1)
        # On free-threaded Python, each new thread gets such a copy.
        context = contextvars.copy_context() if inherits else contextvars.Context()
        in_thread(context.run, add, y, 1)
    assert values(y) == {1}
    batch.launch()
    assert (values(x), values(y)) == ({1}, {1})


def test_a_launch_that_a_blocking_capture_breaks_is_told_the_remedy(ctx):
    x, y, stream, errors = full(ctx, 0), full(ctx, 0), ctx.stream_create(), []
    with suppress(cu.Error), stream.capture():
        add(x, 1)
        try:
            in_thread(add, y, 1)
        except (cu.Error, ValueError) as error:
            errors.append(str(error))
    assert values(y) == {0 if errors else 1}
    assert all("NON_BLOCKING" in error for error in errors), errors


def test_a_replay_is_ordered_with_the_library_of_its_arrays(ctx, library, first):
    x, y = library.full(0), library.full(0)
    with first.capture() as batch:
        copy(y, x, DELAY // 2)
    for value, stream in enumerate(library.streams().values(), start=1):
        library.switch(stream)
        library.pause(DELAY)
        x += 1
        batch.launch()
        assert library.values(y) == {value}


def test_a_replay_is_ordered_with_a_view_that_came_after_the_capture(
    ctx, library, first
):
    x = full(ctx, 0)
    with first.capture() as batch:
        add(x, 1, DELAY)
    batch.launch()
    view = library.from_dlpack(x)
    batch.launch()
    assert library.values(view) == {2}


def test_a_batch_holds_its_arrays(ctx, library, first):
    x, y = library.full(7), full(ctx, 0)
    with first.capture() as batch:
        copy(y, x)
    del x
    bystanders = [library.full(-1) for _ in range(8)]
    batch.launch()
    assert values(y) == {7}
    del bystanders


def test_a_batch_never_writes_where_a_resized_tensor_was(ctx, torch, first):
    x = torch.full(0)
    with first.capture() as batch:
        fill(x, 7)
    # Either step may refuse.
    with suppress(RuntimeError):
        x.resize_(16 * N)
    bystanders = [torch.full(0) for _ in range(64)]
    with suppress(ValueError, RuntimeError, cu.Error):
        batch.launch()
    ctx.synchronize()
    assert all(torch.values(each) == {0} for each in bystanders)


def test_a_batch_takes_a_moved_tensor_again(torch, first):
    x = torch.full(0)
    with first.capture() as batch:
        fill(x, 7)
    x.resize_(16 * N)
    with pytest.raises(ValueError, match="`y` has moved"):
        batch.launch()
    batch.update(0, y=x)
    batch.launch()
    assert torch.values(x[:N]) == {7}


def test_a_task_may_await_while_another_captures(ctx, first, second):
    x, y = full(ctx, 0), full(ctx, 0)

    async def capture():
        with first.capture() as batch:
            await asyncio.sleep(0.01)
            fill(x, 1)
        batch.launch()

    async def wait():
        fill(y, 2, 2000, second)
        await second

    async def both():
        await asyncio.gather(capture(), wait())

    asyncio.run(both())
    assert (values(x), values(y)) == ({1}, {2})


def test_a_launch_breaks_a_compiled_function_in_two(torch):
    def function(x):
        y = x + 1
        add(y, 2)
        return y + 1

    compiled = torch.module.compile(function, backend="eager")
    assert torch.values(compiled(torch.full(0))) == {4}


def test_pytorchs_own_work_is_captured_on_a_stream_that_is_current(ctx, torch, first):
    x, y = torch.full(0), full(ctx, 0)
    ctx.synchronize()
    cuda = torch.module.cuda
    with cuda.stream(cuda.ExternalStream(first.value)), first.capture() as batch:
        x += 1
        copy(y, x)
    for _ in range(3):
        batch.launch()
    assert values(y) == {3}


CAPTURED = {
    "launcher": lambda ctx, y, x: copy(y, x),
    "raw launch": lambda ctx, y, x: racing.copy.function(ctx).launch(
        y, x, np.int32(N), np.int32(0), threads=N
    ),
    "memcpy_dtod_async": lambda ctx, y, x: ctx.memcpy_dtod_async(y, x),
    "memset_d32_async": lambda ctx, y, x: ctx.memset_d32_async(y, 7),
}
CAPTURED_OR_REFUSED = {
    "copy_from": lambda ctx, y, x: y.copy_from(x),
    "zero": lambda ctx, y, x: y.zero(),
    "memcpy_dtod": lambda ctx, y, x: ctx.memcpy_dtod(y, x),
    "memset_d32": lambda ctx, y, x: ctx.memset_d32(y, 7),
}
REFUSED = {
    "to_host": lambda ctx, y, x: x.to_host(),
    "memcpy_dtoh": lambda ctx, y, x: ctx.memcpy_dtoh(np.zeros(N, np.int32), x),
}


@pytest.mark.parametrize("name", [*CAPTURED, *CAPTURED_OR_REFUSED, *REFUSED])
def test_nothing_runs_at_once_inside_a_pytorch_graph(ctx, torch, name):
    call = (CAPTURED | CAPTURED_OR_REFUSED | REFUSED)[name]
    x, y, count = full(ctx, 7), full(ctx, 1), torch.full(0)
    call(ctx, full(ctx, 1), x)
    graph, refusal = torch.module.cuda.CUDAGraph(), None
    with torch.module.cuda.graph(graph):
        count += 1
        try:
            call(ctx, y, x)
        except (ValueError, cu.Error) as error:
            refusal = str(error)
    assert name not in (CAPTURED if refusal else REFUSED), refusal
    assert values(y) == {1}
    graph.replay()
    assert values(y) == {1 if refusal else 0 if name == "zero" else 7}


def test_a_pytorch_graph_of_buffers_and_tensors_replays_all(ctx, torch):
    x, y, graph = full(ctx, 0), torch.full(0), torch.module.cuda.CUDAGraph()
    add(x, 0)
    with torch.module.cuda.graph(graph):
        add(x, 1)
        copy(y, x)
        y += 100
    for _ in range(5):
        graph.replay()
    assert torch.values(y) == {105}


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_buffer_follows_the_replays_of_a_pytorch_graph(ctx, torch, is_warm):
    x, graph = full(ctx, 0), torch.module.cuda.CUDAGraph()
    if is_warm:
        add(x, 0)
    with torch.module.cuda.graph(graph):
        add(x, 1, DELAY)
    for value, stream in enumerate(torch.streams().values(), start=1):
        torch.switch(stream)
        graph.replay()
        assert values(x) == {value}


@pytest.mark.parametrize("delay", [0, DELAY])
def test_a_pytorch_replay_comes_between_the_calls_around_it(ctx, torch, first, delay):
    x, y, graph = full(ctx, 0), full(ctx, 0), torch.module.cuda.CUDAGraph()
    with torch.module.cuda.graph(graph):
        copy(y, x, delay)
    for value in (1, 2, 3):
        fill(x, value, DELAY - delay, first)
        graph.replay()
        fill(x, -1, 0, first)
        assert values(y) == {value}


def test_no_wait_enters_a_capture_that_pytorch_began(ctx, torch, first):
    x, y, count = full(ctx, 0), full(ctx, 0), torch.full(0)
    graph = torch.module.cuda.CUDAGraph()
    fill(x, 7, 5 * DELAY, torch.module.cuda.current_stream())
    graph.capture_begin()  # Unlike `torch.cuda.graph`, it waits for nothing.
    try:
        count += 1
        copy(y, x, 0, first)
    finally:
        graph.capture_end()
    assert values(y) == {7}
