"""Ctrl-C, right after each of the driver's calls in turn, leaks nothing."""

import gc
import itertools
import signal
import threading

import numpy as np
import pytest
from releases import eventually, left_behind

import cu
from cu._core.lifetime import finalizers
from cu._core.lifetime.backlog import settle

ASKS = "Get", "Current", "CaptureMode", "IsCapturing"


def cross_streams(ctx):
    data, streams = ctx.mem_alloc(4), [ctx.stream_create(1) for _ in range(2)]
    for stream in (*streams, None, *streams):
        ctx.memset_d8_async(data, 0, stream=stream)
    streams[0].synchronize()


def batch_copy(ctx):
    attributes = cu.MemcpyAttributes(src_access_order=cu.MemcpySrcAccessOrder.STREAM)
    with ctx.current():
        cu.memcpy_batch_async(
            [ctx.mem_alloc(4)], [ctx.mem_alloc(4)], [4], [attributes], [0]
        )


def foreign_capture(ctx):
    from cuda.bindings import driver

    stream, data = ctx.stream_create(1), ctx.mem_alloc(4)
    number, relaxed = stream.value, driver.CUstreamCaptureMode(2)
    try:
        driver.cuStreamBeginCapture(number, relaxed)
        ctx.memset_d8_async(data, 0, stream=stream)
    finally:
        # The test's own calls are not to be interrupted.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if stream.is_capturing():
            driver.cuGraphDestroy(driver.cuStreamEndCapture(number)[1])


WORK = {
    "events": cross_streams,
    "side stream": batch_copy,
    "pool": lambda ctx: ctx.zeros(4, "u1").to_host(),
    "reservation": lambda ctx: cu.mem_address_reserve(1 << 21),
    "registration": lambda ctx: ctx.mem_host_register(np.zeros(8)),
    "user object": lambda ctx: cu.user_object_create(int),
    "notification": lambda ctx: ctx.device.register_async_notification(print),
    "ipc event": lambda ctx: ctx.ipc_open_event_handle(cu.IpcEventHandle()),
    "context": lambda ctx: cu.ctx_create(ctx.device).close(),
    "primary context": lambda ctx: cu.Ctx(1).close(),
    "abandoned capture": lambda ctx: ctx.stream_create(1).begin_capture(),
    "foreign capture": foreign_capture,
}


def interrupt_after(driver, number, work):
    """Tells whether `work` made so many calls. The exception outlives the context."""
    calls = []

    def handler(name, arguments):
        status = driver(name, arguments)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and not any(word in name for word in ASKS):
            calls.append(name)
            if len(calls) == number:
                driver.wire.signal_after_call(signal.SIGINT)
        return status

    ctx, caught = cu.Ctx(0), None
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with driver.held():
            driver.wire.handler = handler
            work(ctx)
            driver.wire.handler = driver
    except KeyboardInterrupt as interrupt:
        caught = interrupt
    finally:
        driver.wire.handler = driver
        signal.signal(signal.SIGINT, previous)
    ctx.close()
    del caught
    return calls[number - 1] if len(calls) >= number else None


@pytest.mark.parametrize("kind", WORK)
def test_an_interrupt_after_any_call_leaks_nothing(driver, monkeypatch, kind):
    # An interrupt that a drop passes on could land inside the stand-in.
    monkeypatch.setattr(finalizers, "raising_again", lambda error: [None])
    before = set(driver.live())

    def left():
        gc.collect()
        settle()
        # Collection never lets go of a primary context.
        cu.device_primary_ctx_reset(cu.device_get(1))
        return left_behind(driver, before)

    for number in itertools.count(1):
        if not (last := interrupt_after(driver, number, WORK[kind])):
            break
        assert eventually(lambda: not left(), tries=20), (last, left())
        assert not driver.faults, last
        assert not (driver.current or driver.retains[1]), last
    assert number > 1
