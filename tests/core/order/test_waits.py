"""When a call waits, how much the wait covers, and what is remembered for that."""

import gc
import itertools
import time
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from core.order.bench import MOST_RANGES, ONE, PATIENCE, WORDS, in_thread

import cu
from cu._core.lifetime.backlog import settle

KINDS = ("non-blocking", "blocking", "legacy", "per-thread", "borrowed", "none")


@pytest.fixture
def stream_of(bench):
    """Gives a stream of one of `KINDS`, with the context current."""
    numbers = []

    def make(kind):
        if kind == "borrowed":
            numbers.append(bench.foreign_stream())
            return cu.Stream.from_handle(numbers[-1])
        if kind.endswith("blocking"):
            return bench.ctx.stream_create() if kind == "blocking" else bench.stream()
        return {"legacy": cu.Stream.LEGACY, "per-thread": cu.Stream.PER_THREAD}.get(
            kind
        )

    with bench.ctx.current():
        yield make
    for number in numbers:
        bench.destroy(number)


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize("part", [slice(None), slice(1)], ids=["whole", "part"])
@pytest.mark.parametrize("first", KINDS)
def test_a_call_that_queues_nothing_hides_no_earlier_work(
    bench, stream_of, monkeypatch, first, part, is_closed
):
    for second in "blocking", "non-blocking", "legacy":
        x, y, idle = bench.zeros(), bench.zeros(), stream_of(second)
        bench.fill(x[-1:] if part.stop else x, 1, stream_of(first))
        with monkeypatch.context() as patch, pytest.raises(cu.InvalidValueError):
            patch.setattr(bench.driver, "cuMemsetD32Async", lambda a: 1, raising=False)
            bench.ctx.memset_d32_async(x[part], 2, stream=idle)
        if is_closed and second != "legacy":
            idle.close()
        bench.mix(y, x, bench.stream())
        assert not list(bench.driver.order.races), second


@pytest.mark.parametrize("first", KINDS)
def test_what_one_stream_wrote_is_read_on_another(bench, stream_of, first):
    for second in KINDS:
        a, b, x, y = stream_of(first), stream_of(second), bench.zeros(), bench.zeros()
        for value in (1, 2, 3):
            step = bench.fill(x, value, a)
            bench.mix(y, x, b)
            assert not step.is_confirmed, "the host must not block"
        assert y.to_host(stream=a).tolist() == [18] * WORDS, second


@pytest.mark.parametrize("kind", ["non-blocking", "blocking", "legacy", "none"])
def test_memory_on_one_stream_records_no_event(bench, stream_of, kind):
    ctx, stream, pinned = bench.ctx, stream_of(kind), bench.ctx.pinned(WORDS, "u4")
    x, y = (ctx.zeros(WORDS, np.uint32, stream=stream) for _ in "xy")

    def work():
        bench.mix(x, y, stream)
        bench.fill(y[4:], 1, stream)
        ctx.memcpy_async(y, x, stream=stream)
        ctx.memcpy_dtoh_async(pinned, x, stream=stream)
        bench.mix(ctx.empty(WORDS, np.uint32, stream=stream), x, stream)

    # Earlier tests may have waited for the legacy stream.
    for _ in range(PATIENCE // 2 if kind in ("legacy", "none") else 1):
        work()
    bench.order.clear()
    for _ in range(10):
        work()
    assert (bench.events_recorded(), list(bench.order.waits)) == (0, [])


def test_streams_that_share_no_memory_record_no_event(bench):
    streams = bench.streams(2)
    arrays = [bench.ctx.zeros(WORDS, np.uint32, stream=each) for each in streams]
    bench.order.clear()
    for x, stream in [*zip(arrays, streams, strict=True)] * 5:
        bench.fill(x, 1, stream)
    assert bench.events_recorded() == 0


def test_after_the_first_a_wait_covers_only_the_conflicting_call(bench):
    x, y, (a, b) = bench.zeros(), bench.zeros(), bench.streams(2)
    bench.fill(x, 1, a)
    bench.look(x, b)
    for _ in range(3):
        needed, later = bench.fill(x, 2, a), bench.fill(y, 3, a)
        reader = bench.look(x, b)
        assert (reader.follows(needed), reader.follows(later)) == (True, False)


def test_a_stream_that_was_left_alone_for_long_is_still_waited_for(bench):
    x, y, z = (bench.zeros() for _ in "xyz")
    a, b, c = bench.warm_streams(3)
    bench.fill(x, 1, a)
    for _ in range(2 * PATIENCE + 10):
        bench.kernels.fill(y, WORDS, 2, **ONE, stream=a)
    bench.mix(z, x, b)
    bench.mix(z, y, c)
    assert z.to_host().tolist() == [5] * WORDS


@pytest.mark.parametrize("buffers", ["reused", "fresh"])
def test_a_copying_and_a_computing_stream_overlap(bench, buffers):
    ctx, (copying, computing) = bench.ctx, bench.streams(2)
    total, pinned = bench.zeros(), ctx.pinned(WORDS, np.uint32)
    pinned[:], slots, rounds = 1, itertools.cycle([bench.zeros() for _ in range(3)]), []

    def upload():
        x = (
            next(slots)
            if buffers == "reused"
            else ctx.empty(WORDS, "u4", stream=copying)
        )
        x.copy_from(pinned, stream=copying)
        return x, bench.last_step()

    x, _ = upload()
    for _ in range(8):
        following, copy = upload()
        rounds.append((copy, bench.mix(total, x, computing)))
        x = following
    for (_, before), (copy, kernel) in itertools.pairwise(rounds[1:]):
        assert not kernel.follows(copy)
        assert not copy.follows(before)
    assert total.to_host()[0] == (3**8 - 1) // 2


@pytest.mark.parametrize("blocker", ["unordered", "value", "event", "callback"])
def test_no_first_wait_ends_up_behind_work_that_waits_in_turn(bench, blocker):
    ctx, x, y, (a, b, c) = bench.ctx, bench.zeros(), bench.zeros(), bench.streams(3)
    flag, event = ctx.mem_alloc(4), ctx.event_create()
    ctx.memset_d32(flag, 0)
    ctx.synchronize()
    bench.fill(y, 1, c)
    event.record(c)
    needed = bench.fill(x, 1, a)
    {
        "unordered": lambda: bench.launch("spin", cu.unordered(flag), 1, stream=a),
        "value": lambda: a.wait_value32(flag, 1),
        "event": lambda: a.wait_event(event),
        "callback": lambda: a.launch_host_func(lambda: None),
    }[blocker]()
    blocking = next(
        step
        for step in reversed(bench.order.steps)
        if step.track is needed.track and step.what != "an event"
    )
    reader = bench.look(x, b)
    b.write_value32(flag, 1)
    assert (reader.follows(needed), reader.follows(blocking)) == (True, False)


def test_ranges_are_told_apart_up_to_the_limit_and_safe_beyond(bench):
    a, b = bench.warm_streams(2)
    for count in (MOST_RANGES // 2, 4 * MOST_RANGES):
        x = bench.zeros(2 * count)
        writes = [bench.fill(x[2 * n : 2 * n + 1], n, a) for n in range(count)]
        if count < MOST_RANGES:
            assert not bench.fill(x[1:2], 0, b).follows(writes[0])
            assert not bench.look(x[6:7], b).follows(writes[4])
        for n in range(count):
            bench.look(x[2 * n : 2 * n + 1], b)
        bench.fill(x, 0, a)


def test_what_has_finished_does_not_count_toward_the_limit(bench):
    x, (a, b) = bench.zeros(8 * MOST_RANGES), bench.warm_streams(2)
    for n in range(0, len(x), 4):
        first = bench.fill(x[n : n + 1], 1, a)
        bench.fill(x[n + 2 : n + 3], 1, a)
        assert not bench.fill(x[n + 1 : n + 2], 1, b).follows(first)
        bench.driver.finish()


def _remembered(driver):
    """The live events, and the bytes that `cu` has allocated since tracing began."""
    ours = tracemalloc.Filter(True, f"{Path(cu.__file__).parent}/*")
    traces = tracemalloc.take_snapshot().filter_traces([ours]).traces
    return len(driver.live("CUevent")), sum(trace.size for trace in traces)


def test_what_is_remembered_of_calls_stays_bounded(bench):
    x, shared, streams = bench.zeros(4096), bench.zeros(), bench.warm_streams(2)

    def work(numbers):
        for n in numbers:
            out = x[4 * n : 4 * n + 2] if n % 5 else shared[:2]
            bench.kernels.mix(out, shared[2:4], 2, 0, **ONE, stream=streams[n % 2])
            # A real stream's queue is finite, so the GPU never lags without bound.
            if n % 200 == 0:
                bench.driver.finish()
        return _remembered(bench.driver)

    tracemalloc.start()
    try:
        (events, size), (more_events, more_size) = map(
            work, (range(600), range(600, 1000))
        )
    finally:
        tracemalloc.stop()
    # One event, or one small tuple, for each call would be more.
    assert more_events - events < 100
    assert more_size - size < 16_000


@pytest.mark.parametrize("kind", ["own", "borrowed", "per-thread"])
def test_what_is_remembered_of_streams_that_are_gone_stays_bounded(bench, kind):
    x = bench.zeros()
    bench.driver.resume()

    def use_a_new_stream():
        fill = partial(bench.kernels.fill, x, WORDS, 0, **ONE)
        if kind == "own":
            fill(stream=bench.stream())
        elif kind == "borrowed":
            fill(stream=cu.Stream.from_handle(number := bench.foreign_stream()))
            bench.destroy(number)
        else:
            in_thread(fill, stream=cu.Stream.PER_THREAD)

    def peaks():
        """Of each class of `cu`, and of events. Caches fill and empty within 1,100."""
        most = Counter()
        for _ in range(11):
            for _ in range(100):
                use_a_new_stream()
            counts = Counter(map(type, gc.get_objects()))
            most |= {c: n for c, n in counts.items() if f"{c.__module__}"[:3] == "cu."}
            most |= {"events": len(bench.driver.live("CUevent"))}
        return most

    before = peaks()
    # A leak would add 1,100. A cache that began half full hides part of the first peak.
    assert {name: n for name, n in (peaks() - before).items() if n > 700} == {}


@pytest.mark.parametrize("access", ["look", "fill", "add_volatile"])
@pytest.mark.parametrize("has_home", [True, False])
def test_reusing_freed_memory_is_one_more_write(bench, access, has_home):
    ctx, streams = bench.ctx, bench.streams(3)
    for n in range(18):
        x = ctx.empty(WORDS, np.uint32, stream=streams[0] if has_home else None)
        bench.fill(x, n, streams[n % 3])
        bench.launch(
            access, x, WORDS, *[n] * (access != "look"), stream=streams[n // 3 % 3]
        )
        del x
        if n % 4 == 3:
            bench.driver.finish()


def test_allocation_prefers_a_block_that_needs_no_wait(bench):
    a, b = bench.warm_streams(2)
    for order in (1, -1):
        blocks = [bench.ctx.empty(WORDS, np.uint32, stream=a) for _ in "ab"]
        bench.fill(blocks[0], 1, a)
        elsewhere = bench.fill(blocks[1], 1, b)
        for block in blocks[::order]:
            block.close()
        fresh = bench.ctx.empty(WORDS, np.uint32, stream=a)
        assert not bench.fill(fresh, 2, a).follows(elsewhere)
        bench.ctx.synchronize()


@pytest.mark.parametrize("is_number_reused", [False, True])
def test_a_borrowed_stream_may_be_destroyed_after_any_call(
    bench, monkeypatch, is_number_reused
):
    monkeypatch.setattr(bench.driver, "reuses_stream_numbers", is_number_reused)
    x, y = bench.zeros(), bench.zeros()
    for value in (1, 2, 3):
        number = bench.foreign_stream()
        bench.fill(x, value, cu.Stream.from_handle(number))
        bench.mix(y, x, cu.Stream.from_handle(number))
        bench.destroy(number)
    assert y.to_host().tolist() == [18] * WORDS


def test_a_fresh_buffer_does_not_wait_for_the_last_user_of_its_size(bench):
    a, b = bench.warm_streams(2)
    earlier = bench.fill(bench.ctx.empty(WORDS, "u4"), 1, a)
    assert not bench.fill(bench.ctx.empty(WORDS, "u4"), 2, b).follows(earlier)


@pytest.mark.parametrize("is_named", [False, True])
def test_a_block_that_one_stream_keeps_reusing_is_ordered_on_another(bench, is_named):
    a, b = bench.streams(2)
    home = a if is_named else None
    for value in range(40):
        bench.fill(bench.ctx.empty(WORDS, "u4", stream=home), value, a)
    x = bench.ctx.empty(WORDS, "u4", stream=home)
    bench.fill(x, 99, b)
    assert x.to_host().tolist() == [99] * WORDS


@pytest.mark.parametrize(("step", "dtype"), [(1, "u8"), (2, None)])
def test_an_upload_that_converts_waits_for_its_pinned_source(bench, step, dtype):
    pinned = bench.ctx.pinned(WORDS, "u4")
    pinned[:] = 0
    bench.fill(pinned, 7, bench.stream())
    assert set(bench.ctx.to_device(pinned[::step], dtype).to_host()) == {7}


@pytest.mark.parametrize("writer", ["first", "third", "legacy"])
def test_streams_that_only_read_one_buffer_record_no_events(bench, writer):
    weights, (a, b, c) = bench.zeros(), bench.streams(3)
    outputs = {a: bench.zeros(), b: bench.zeros()}

    def read_on_both(rounds):
        for _ in range(rounds):
            steps = [bench.mix(y, weights, stream) for stream, y in outputs.items()]
        return steps

    read_on_both(300)
    bench.order.clear()
    reads = read_on_both(5)
    assert bench.events_recorded() == 0
    write = bench.fill(weights, 1, {"first": a, "third": c}.get(writer))
    assert all(write.follows(read) for read in reads)
    assert all(read.follows(write) for read in read_on_both(1))


def test_a_stream_forgets_those_it_waited_for_once_they_are_gone(bench):
    x, reader = bench.zeros(), bench.stream()
    for value in range(40):
        with bench.stream() as writer:
            bench.kernels.fill(x, WORDS, value, **ONE, stream=writer)
            bench.kernels.fill(x, WORDS, value, **ONE, stream=reader)
        bench.driver.finish()
        settle()
    assert 1 <= len(reader._resource.stream._seen) <= 2


def test_a_closed_streams_work_is_still_waited_for(bench):
    x, (a, b) = bench.zeros(), bench.streams(2)
    first = bench.fill(x, 1, a)
    a.close()
    assert bench.look(x, b).follows(first)


@pytest.mark.parametrize("function", ["cuStreamWaitEvent", "cuEventSynchronize"])
def test_a_closed_stream_may_be_released_in_the_middle_of_a_wait_for_it(
    bench, function
):
    driver, x, (a, b) = bench.driver, bench.zeros(), bench.streams(2)
    number = bench.fill(x, 1, a).stream
    bench.look(x, bench.stream())
    a.close()

    def handler(name, arguments):
        if name == function:
            driver.finish()
            # Another thread releases it, unless `cu` puts that off.
            for _ in range(30):
                time.sleep(0.01 * driver.is_live(number))
        return driver(name, arguments)

    driver.wire.handler = handler
    x.zero(stream=b if function == "cuStreamWaitEvent" else None)


def test_a_borrowed_stream_that_was_idle_for_long_leaks_no_event(bench):
    x, number = bench.zeros(), bench.foreign_stream()
    kept = cu.Stream.from_handle(number)
    bench.driver.resume()
    for _ in range(300):
        bench.fill(x, 1, cu.Stream.from_handle(other := bench.foreign_stream()))
        bench.destroy(other)
    bench.fill(x, 2, kept)
    bench.destroy(number)


@pytest.mark.parametrize("threads", ["lasting", "new"])
def test_the_per_thread_stream_is_another_in_each_thread(bench, threads):
    """A new thread often has the identity of one that has ended."""
    x, one = bench.zeros(), bench.ctx.to_device(np.ones(WORDS, "u4"))
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            bench.mix(x, one, cu.Stream.PER_THREAD)
            for _ in range(2):
                if threads == "new":
                    in_thread(bench.mix, x, one, cu.Stream.PER_THREAD)
                else:
                    pool.submit(bench.mix, x, one, cu.Stream.PER_THREAD).result()
    assert x.to_host()[0] == (3**6 - 1) // 2


def test_order_holds_between_devices(bench):
    x, stream = bench.zeros(), bench.stream()
    with cu.Ctx(1) as other:
        far, theirs = other.zeros(WORDS, np.uint32), other.stream_create(1)
        for value in (1, 2, 3):
            bench.fill(x, value, stream)
            far.copy_from(x, stream=theirs)
        bench.fill(x, 4, stream)
        assert far.to_host().tolist() == [3] * WORDS
        bench.driver.resume()
    # The pool may keep the memory of `x`, but that must not keep the other context.
    bench.ctx.close()
    assert not bench.driver.retains[1]
