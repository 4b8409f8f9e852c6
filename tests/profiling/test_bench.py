"""`cu.bench` on the stand-in, whose clock here moves only as kernels and events run."""

import statistics
import struct
import time

import pytest
from core.order.bench import raw
from gpu_kernels import Kernels
from hypothesis import given
from hypothesis import strategies as st
from standin.things import Call
from standin.wire import poke

import cu
from cu._core.driver import direct

QUICK = {"repeats": 3, "warmup": 0}
EVENT_NANOSECONDS = 2500


class Clock:
    def __init__(self, model, monkeypatch):
        self.model, self.now, self._stamps = model, 0, {}
        self._record = model.cuEventRecord
        for name in ("cuEventRecord", "cuEventElapsedTime", "cuCtxWaitEvent"):
            monkeypatch.setattr(model, name, getattr(self, name), raising=False)
        for name in ("linger", "cu_bench_hold"):
            monkeypatch.setitem(model.kernels, name, self._pass)

    def _pass(self, nanoseconds):
        self.now += struct.unpack("Q", nanoseconds)[0]

    def cuEventRecord(self, a):
        def stamp():
            self._stamps[event] = self.now = self.now + EVENT_NANOSECONDS

        event = a.hEvent
        self._record(a)
        self.model.things[event].data.call.run = stamp

    def cuEventElapsedTime(self, a):
        poke(
            a.pMilliseconds, (self._stamps[a.hEnd] - self._stamps[a.hStart]) / 1e6, "f"
        )

    def cuCtxWaitEvent(self, a):
        model = self.model
        for lane in [each for each in model.lanes.values() if each.context == a.hCtx]:
            wait = Call("a wait", awaits=model.things[a.hEvent])
            model._submit(lane, wait, model._ahead_of(lane))


@pytest.fixture(params=["installed", "12.4"])
def work(request, launching, ctx, driver, monkeypatch):
    Clock(driver, monkeypatch)
    if request.param == "12.4":
        monkeypatch.delitem(cu._header.PROTOTYPES, "cuCtxWaitEvent", raising=False)
        monkeypatch.delitem(vars(direct), "cuCtxWaitEvent", raising=False)
    with driver.held():
        yield (kernels := Kernels(ctx))
    # pytest holds a fixture until after the check for leaks.
    vars(kernels).clear()


def test_the_time_is_that_of_the_work_on_every_stream_and_not_the_hosts(work, ctx):
    one, other = (ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2))

    def queue():
        work.linger(one, 2e-6)
        time.sleep(0.001)
        work.linger(other, 5e-6)

    timing = cu.bench(queue, ctx=ctx, **QUICK)
    assert timing.samples == pytest.approx([7e-6] * 3)
    assert str(timing) == "7.00 ± 0.00 µs (3 calls)"


@pytest.mark.parametrize("work", ["12.4"], indirect=True)
def test_a_stream_that_cannot_be_held_is_timed_with_the_host(work, ctx):
    with ctx.current():
        number = raw("cuStreamCreate", 1)
    with cu.Stream.from_handle(number) as theirs:
        timing = cu.bench(lambda: work.linger(theirs, 5e-6), ctx=ctx, **QUICK)
        assert timing.includes_host
        assert not cu.bench(
            lambda: work.linger(None, 1), ctx=ctx, **QUICK
        ).includes_host
    with ctx.current():
        raw("cuStreamDestroy", number)


def test_setup_and_then_eviction_run_untimed_before_each_call(work, ctx, driver):
    stream, calls = ctx.stream_create(), []

    def step(name, seconds):
        return lambda: (calls.append(name), work.linger(stream, seconds))

    timing = cu.bench(
        step("timed", 3e-3), setup=step("setup", 1), cold=True, stream=stream, **QUICK
    )
    assert timing.median == pytest.approx(3e-3)
    assert calls == ["setup", "timed"] * (len(calls) // 2)
    names = [launch[0] for launch in driver.launches][-4:]
    assert names == ["linger", "cu_bench_evict", "cu_bench_hold", "linger"]


def test_a_function_that_waits_is_timed_and_said_to_include_the_host(work, ctx):
    def wait():
        work.linger(None, 4e-6)
        # A wait of `cu` may record an event, which takes time on this clock.
        with ctx.current():
            raw("cuCtxSynchronize")

    timing = cu.bench(wait, ctx=ctx, seconds=0, warmup=0)
    assert timing.samples == pytest.approx([4e-6] * 5)
    assert timing.includes_host
    assert "host" in str(timing)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"function": None}, TypeError, "`function` must be callable"),
        ({"setup": 1}, TypeError, "`setup` must be callable"),
        ({"repeats": 0}, ValueError, "`repeats` must be at least 1"),
        ({"repeats": 2.5}, TypeError, "`repeats`"),
        ({"seconds": float("nan")}, ValueError, "`seconds`"),
        ({"warmup": -1}, ValueError, "`warmup`"),
        ({"ctx": 0}, TypeError, "`ctx`"),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        cu.bench(**{"function": lambda: None, **arguments})


def test_the_context_is_never_guessed_among_several(ctx):
    other = cu.Ctx(1)
    with pytest.raises(ValueError, match="several contexts"):
        cu.bench(lambda: None)
    with pytest.raises(ValueError, match="another context"):
        cu.bench(lambda: None, ctx=ctx, stream=other.stream_create())
    other.close()


@pytest.mark.parametrize("keyword", ["ctx", "stream"])
def test_work_that_goes_to_another_context_is_refused(work, ctx, keyword):
    with cu.ctx_create(ctx.device) as other:
        timed = {keyword: other if keyword == "ctx" else other.stream_create()}
        stream = ctx.stream_create()
        with pytest.raises(ValueError, match="work in the primary context of device 0"):
            cu.bench(lambda: work.linger(stream, 3e-6), **timed, **QUICK)
        timing = cu.bench(lambda: work.linger(stream, 3e-6), ctx=ctx, **QUICK)
        assert timing.median == pytest.approx(3e-6)
        assert cu.bench(lambda: None, **timed, **QUICK).median == 0


def test_a_context_that_another_library_destroyed_is_left_alone(work, ctx, driver):
    number = cu.ctx_create(ctx.device).detach()
    theirs = cu.Ctx.from_handle(number)
    raw("cuCtxDestroy", number)
    assert cu.bench(lambda: None, ctx=ctx, **QUICK).median == 0
    assert not driver.faults
    # So that other tests do not meet it. Closing finds that it has gone.
    theirs.close()
    driver.faults.clear()


def test_a_capture_in_another_context_is_left_alone(work, ctx):
    with cu.Ctx(1) as other:
        with other.stream_create().capture(mode=cu.StreamCaptureMode.RELAXED) as batch:
            timing = cu.bench(lambda: None, stream=ctx.stream_create(), **QUICK)
        assert timing.median == 0
        batch.launch()


def test_a_capture_is_refused_and_not_broken(ctx):
    stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    with stream.capture(), pytest.raises(ValueError, match="capture"):
        cu.bench(lambda: None, ctx=ctx)


@given(st.lists(st.floats(0, 10), min_size=2, max_size=20))
def test_the_statistics_are_those_of_the_standard_library(samples):
    low, median, high = statistics.quantiles(samples, method="inclusive")
    timing = cu.Timing(samples)
    assert (timing.median, timing.spread, timing.mean) == pytest.approx(
        (median, (high - low) / 2, statistics.fmean(samples)), abs=1e-9
    )
    assert (timing.quantile(0), timing.quantile(1)) == (timing.min, timing.max)
