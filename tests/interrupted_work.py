"""Mixed work under interrupts at random moments. `python interrupted_work.py COUNT` runs it.

It prints what went wrong, if anything. With CU_TEST_STANDIN it uses the stand-in.
"""

import _thread
import ctypes
import gc
import os
import random
import signal
import struct
import sys
import threading
import time
import traceback
from collections import Counter

import numpy as np
from gpu_kernels import Kernels
from releases import eventually

import cu
from cu._core.lifetime import finalizers
from cu._core.lifetime.context_state import lock

N = 256


class Work:
    def __init__(self, ctx, large):
        self.ctx, self.kernels, self.large = ctx, Kernels(ctx), large
        self.random = random.Random(0)
        self.streams = [ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in "ab"]
        self.data, self.pinned = ctx.zeros(N, np.int32), ctx.pinned(N, np.int32)
        self.steps = [getattr(self, name) for name in dir(self) if "step_" in name]

    def stream(self):
        return self.random.choice([*self.streams, None])

    def step_launch(self):
        stream = self.stream()
        self.kernels.linger(stream, 5e-5)
        self.kernels.increase(self.data, 1, N, stream)

    def step_memset(self):
        self.ctx.memset_d32_async(self.data[: N // 2], 3, stream=self.stream())

    def step_temporaries(self):
        stream, size = self.stream(), self.random.choice([N, 999, self.large])
        temporary = self.ctx.empty(size, np.int32, stream=stream)
        temporary[:N].copy_from(self.data, stream=self.stream())

    def step_copies(self):
        self.data.copy_from(self.pinned, stream=self.stream())
        host = np.arange(N, dtype=np.int32)
        copy = self.ctx.to_device(host, stream=self.stream())
        assert (copy.to_host(stream=self.stream()) == host).all()

    def step_unpooled(self):
        self.kernels.increase(self.ctx.mem_alloc(4 * N), 1, N, self.stream())
        self.ctx.pinned(8, np.int32)

    def step_handles(self):
        with self.ctx.stream_create() as stream, self.ctx.event_create() as event:
            self.kernels.increase(self.data, 1, N, stream)
            event.record(stream)
            event.synchronize()

    def step_capture(self):
        with self.streams[0].capture() as batch:
            self.kernels.increase(self.data, 1, N, self.streams[0])
        batch.launch()

    def step_export(self):
        self.ctx.empty(N, np.int32).__dlpack__()

    def step_contexts(self):
        with self.ctx.current(), cu.Ctx(0) as other:
            other.empty(N, np.int32)

    def step_garbage(self):
        cycle = [self.ctx.empty(N, np.int32), self.ctx.event_create()]
        cycle.append(cycle)
        del cycle
        gc.collect(0)

    def step_several_arguments(self):
        """Objects whose releaser takes more than the object."""
        with self.ctx.current():
            cu.mem_address_reserve(1 << 21)
            cu.user_object_create(int)

    def step_other_streams(self):
        with self.ctx.stream_create(cu.StreamFlags.NON_BLOCKING) as stream:
            self.kernels.increase(self.data, 1, N, cu.Stream.from_handle(stream.value))
        self.data.zero(stream=cu.Stream.PER_THREAD)

    def step_wait(self):
        self.random.choice([*self.streams, self.ctx]).synchronize()

    def problems(self):
        """Checks the state after an interrupt, whose traceback is still alive."""
        if cu.ctx_get_current() is not None:
            cu.ctx_pop_current()
            yield "a context stayed current"
        mode = cu.StreamCaptureMode.GLOBAL
        if cu.thread_exchange_stream_capture_mode(mode) != mode:
            yield "the capture mode stayed relaxed"
        if lock._is_owned():
            yield "the lock stayed held"
        if self.streams[0].is_capturing():
            self.streams[0].end_capture()
            yield "a capture went on"
        value = self.random.randrange(1000)
        self.ctx.memset_d32_async(self.data, value, stream=self.stream())
        self.kernels.increase(self.data, 1, N, self.stream())
        if not (self.data.to_host() == value + 1).all():
            yield "a wrong result"


class Alarm:
    """Raises `KeyboardInterrupt` once, after a time, as the handler of SIGINT does."""

    def __init__(self, model):
        self.raised, self.model = 0, model
        signal.signal(signal.SIGALRM, self.ring)
        if model:
            # An exception that `cu` passes on could land inside the stand-in too.
            finalizers.raising_again = self.ringing_again

    def ringing_again(self, error):
        self.raised -= 1
        return map(_thread.interrupt_main, [signal.SIGALRM])

    def ring(self, number, frame):
        files = [each.f_code.co_filename for each, _ in traceback.walk_stack(frame)]
        if any("standin" in each for each in files):
            # A real driver is in C here, so the signal is handled as its call returns.
            self.model.wire.signal_after_call(number)
        else:
            self.raised += 1
            raise KeyboardInterrupt


def teach_increase(model):
    from standin.clocks import WRITE

    def increase(*arguments):
        address, amount, count = struct.unpack("=QiI", b"".join(arguments))
        np.frombuffer((ctypes.c_int32 * count).from_address(address), np.int32)[
            :
        ] += amount

    model.kernels["increase"] = increase
    model.footprints["increase"] = lambda data, *_: [
        (WRITE, *struct.unpack("Q", data), 4 * N)
    ]


def is_reset():
    """A `Ctx` that was dropped has left the context to other libraries, so this ends it."""
    # Without the GIL, an idle thread's objects end only in a collection.
    gc.collect()
    try:
        cu.device_primary_ctx_reset(cu.device_get(0))
    except ValueError:
        return False
    return True


def run(count, model):
    if model:
        teach_increase(model)
    ctx = cu.Ctx(0)
    work = Work(ctx, (model.capacity if model else ctx.mem_get_info().total) >> 8)
    for step in work.steps:
        step()
    alarm, moments, found = Alarm(model), random.Random(1), Counter()
    sys.unraisablehook = lambda report: found.update([repr(report.exc_value)])
    longest = 0.004 if model else 0.0005
    for _ in range(count):
        before = alarm.raised
        try:
            signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-6, longest))
            while alarm.raised == before:
                work.random.choice(work.steps)()
            time.sleep(0)
            found["an interrupt was swallowed"] += 1
        except KeyboardInterrupt as interrupt:
            place = traceback.extract_tb(interrupt.__traceback__)[-4:-1]
            where = " > ".join(f"{each.name}:{each.lineno}" for each in place)
            found.update(f"{problem}, at {where}" for problem in work.problems())
            if model and model.order.races:
                found[f"{model.order.races[0]}, at {where}"] += 1
                model.order.races.clear()
    closing = threading.Thread(target=ctx.trim, daemon=True)
    closing.start()
    closing.join(60)
    found["another thread hangs"] += closing.is_alive()
    del work, step
    gc.collect()
    ctx.trim()
    pool = ctx._context().attachments[cu._memory.pool.Pool].driver_pool
    if model:
        ctx.close()
        found["the context stayed in use"] += not eventually(is_reset, tries=50)
        found.update([*model.faults, *model.wire.crashes])
        found.update(f"leaked {thing.kind}" for thing in model.live())
    else:
        found["pooled bytes leaked"] = pool.get_attribute(
            cu.MemPoolAttribute.RESERVED_MEM_CURRENT
        )
    return dict(+found)


if __name__ == "__main__":
    model = None
    if os.environ.get("CU_TEST_STANDIN"):
        from standin.install import install

        model = install()
    for problem, times in run(int(sys.argv[1]), model).items():
        print(times, problem)
