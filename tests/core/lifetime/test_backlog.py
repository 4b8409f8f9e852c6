"""A drop never waits for the GPU, and what waits for release is bounded."""

import _thread
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_kernels import PTX
from releases import eventually

import cu
from cu._core.lifetime.release import BOUND

MIB = 1 << 20
ARRAY = cu.ArrayDescriptor(
    width=4, height=4, format=cu.ArrayFormat.FLOAT, num_channels=1
)
MAKERS = {
    "device": lambda ctx: ctx.mem_alloc(8),
    "large": lambda ctx: ctx.mem_alloc(BOUND + 1),
    "pinned": lambda ctx: ctx.pinned(8, np.uint8),
    "managed": lambda ctx: ctx.empty(8, np.uint8, managed=True),
    "registered": lambda ctx: ctx.mem_host_register(np.zeros(8)),
    "array": lambda ctx: ctx.array_create(ARRAY),
    "module": lambda ctx: ctx.module_load_data(PTX),
    "exported": lambda ctx: ctx.empty(BOUND + 1, np.uint8).__dlpack__(),
}


def memory_of(driver):
    kinds = "CUdeviceptr", "pinned", "registered", "CUarray", "CUmodule"
    return {thing for thing in driver.live() if thing.kind in kinds}


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("freeing", ["synchronize", "trim", "close"])
def test_a_drop_leaves_other_work_running(ctx, driver, kind, freeing):
    stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    other = ctx.empty(4, np.uint8)
    before = memory_of(driver)
    thing = MAKERS[kind](ctx)
    made = memory_of(driver) - before
    with driver.held():
        other.zero(stream=stream)
        del thing
        assert driver.has_pending_work
        assert made
        assert made <= memory_of(driver)
        getattr(ctx, freeing)()
        assert not made & memory_of(driver)


@pytest.mark.parametrize("kind", ["large", "exported"])
def test_what_is_past_the_bound_goes_once_the_context_is_idle(ctx, driver, kind):
    before = memory_of(driver)
    MAKERS[kind](ctx)
    assert eventually(lambda: memory_of(driver) <= before)


def test_memory_can_be_registered_again_at_once(ctx, driver):
    array = np.zeros(8)
    ctx.mem_host_register(array)
    assert ctx.mem_host_register(array).nbytes == 64


def used(driver, kind="CUdeviceptr"):
    return sum(thing.size for thing in driver.live(kind))


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("allocate", ["empty", "mem_alloc"])
def test_a_loop_of_large_temporaries_on_a_busy_stream_is_bounded(
    ctx, driver, allocate, named
):
    streams, size, peak = [ctx.stream_create(1) for _ in range(2)], 40 * MIB, 0
    options = {"stream": streams[1]} if named and allocate == "empty" else {}
    arguments = [size, np.uint8] if allocate == "empty" else [size]
    with driver.held():
        for _ in range(30):
            temporary = getattr(ctx, allocate)(*arguments, **options)
            ctx.memset_d8_async(temporary, 0, 1, streams[0])
            peak = max(peak, used(driver))
    assert peak <= BOUND + 3 * size


def test_an_allocation_does_not_wait_behind_work_that_waits_for_a_signal(ctx, driver):
    stream, flag = ctx.stream_create(1), ctx.mem_alloc(4)
    ctx.memset_d32(flag, 0)
    stream.wait_value32(flag, 1)
    for _ in range(4):
        ctx.mem_alloc(BOUND // 2)
    assert driver.has_pending_work
    ctx.stream_create(1).write_value32(flag, 1)


def test_threads_cannot_outrun_the_releases(ctx, driver):
    def churn(_):
        stream, data = ctx.stream_create(1), ctx.empty(4, np.uint8)
        for _ in range(12):
            ctx.memset_d8_async(ctx.mem_alloc(8 * MIB), 0, 1, stream)
            data.zero(stream=stream)
            peaks.append(used(driver))

    peaks = []
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(churn, range(16)))
    assert max(peaks) <= BOUND + 2 * 16 * 8 * MIB


class Job:
    def __init__(self, ctx, log, by_closure):
        self.data, self.stream, self.log = ctx.empty(4, "u1"), ctx.stream_create(), log
        with self.stream.capture() as self.batch:
            self.data.zero()
            self.stream.launch_host_func(
                (lambda: self.done()) if by_closure else self.done
            )

    def done(self):
        self.log.append(self.data.shape)


@pytest.mark.parametrize("by_closure", [False, True])
def test_a_batch_that_calls_its_owner_is_collected_after_its_work(
    ctx, driver, by_closure
):
    log, before = [], set(driver.live("CUgraphExec"))
    with driver.held():
        Job(ctx, log, by_closure).batch.launch()
        gc.collect()
        assert not log
    assert log == [(4,)]
    assert eventually(
        lambda: gc.collect() * 0 or set(driver.live("CUgraphExec")) == before
    )
    assert not any(isinstance(each, Job) for each in gc.get_objects())


def test_a_closed_context_goes_though_memory_that_was_used_in_it_stays(ctx, driver):
    data = ctx.mem_alloc(4)
    other = cu.ctx_create(cu.device_get(0))
    value = cu.ctx_pop_current().value
    for stream in (None, other.stream_create()):
        other.memset_d8_async(data, 0, stream=stream)
    other.close()
    assert not driver.is_live(value)


def test_close_waits_on_a_thread_that_threading_did_not_start(ctx, driver):
    results, done = [], threading.Event()

    def work():
        with cu.Ctx(0) as own:
            own.zeros(4, np.uint8, stream=own.stream_create())
        results.append(driver.has_pending_work)
        done.set()

    with driver.held():
        _thread.start_new_thread(work, ())
        assert done.wait(30)
    assert results == [False]


def test_a_finalizer_in_a_cycle_can_still_use_its_buffer(ctx, driver):
    class Owner:
        def __del__(self):
            results.append(self.data.to_host().tolist())

    results, data = [], ctx.to_device(np.full(40 * MIB, 7, np.uint8))[:2]
    owner = Owner()
    owner.data, owner.cycle, address, watcher = (
        data,
        owner,
        data.value,
        weakref.ref(owner),
    )
    del data, owner
    gc.collect()
    assert (results, watcher()) == ([[7, 7]], None)
    assert eventually(lambda: not driver.is_live(address))
