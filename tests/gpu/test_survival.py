"""Ctrl-C, faults, exit, and memory beside other libraries, on a real GPU."""

import asyncio
import mmap
import os
import signal
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from gpu_kernels import Kernels

import cu
from cu._core.lifetime.context_state import all_contexts

pytestmark = pytest.mark.gpu

START = """
    import atexit
    atexit.register(print, "handler")
    import numpy as np, cu
    from gpu_kernels import Kernels
    ctx = cu.Ctx(0)
    work, stream = Kernels(ctx), ctx.stream_create()
    nowhere = cu.DevicePtr.from_handle(8)
"""


def test_ten_thousand_interrupts(python):
    run = python("from interrupted_work import run; print(run(10_000, None))")
    assert (run.stdout, run.stderr) == ("{}\n", "")


def test_an_interrupt_ends_each_wait_while_the_kernel_still_runs(ctx):
    stream, event = ctx.stream_create(cu.StreamFlags.NON_BLOCKING), ctx.event_create()
    data, flag, work = (
        ctx.zeros(1 << 20, np.int32),
        ctx.pinned(1, np.int32),
        Kernels(ctx),
    )
    flag[0] = 0
    data.to_host()
    stream.wait_value32(flag, 1)
    work.increase(data, 1, data.size, stream)
    event.record(stream)
    waits = [stream.synchronize, event.synchronize, ctx.synchronize, data.to_host]
    waits += [lambda: data.to_host(stream=stream), lambda: data[:1].to_host()]
    waits += [lambda: ctx.memcpy_dtoh(bytearray(4), data[:1])]
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    rescue = threading.Timer(30, flag.fill, [1])
    rescue.start()
    try:
        for wait in waits:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()
            assert not stream.query()
    finally:
        flag[0] = 1
        rescue.cancel()
        signal.signal(signal.SIGINT, previous)
    assert (data.to_host() == 1).all()


def test_a_fault_is_raised_as_its_context_closes(python):
    run = python(START + """
    try:
        with ctx:
            work.increase(nowhere, 1, 1, stream)
    except cu.IllegalAddressError:
        print("raised")
    """)
    assert (run.returncode, run.stdout, run.stderr) == (0, "raised\nhandler\n", "")


def test_a_fault_fails_the_exit(python):
    run = python(START + "    work.increase(nowhere, 1, 1, stream)")
    assert (run.returncode, run.stdout) == (1, "handler\n")
    assert run.stderr.count("IllegalAddressError") == 1


def test_an_allocation_after_a_fault_names_the_fault(python):
    run = python(START + """
    work.increase(nowhere, 1, 1, stream)
    for call in (stream.synchronize, lambda: ctx.to_device(np.ones(9999))):
        try:
            call()
        except cu.IllegalAddressError:
            print("raised")
    """)
    assert (run.returncode, run.stdout, run.stderr) == (
        0,
        "raised\n" * 2 + "handler\n",
        "",
    )


@pytest.mark.parametrize("library", ["torch", "cupy", "jax"])
def test_queued_work_finishes_at_a_silent_exit(python, library):
    pytest.importorskip(library)
    run = python(f"\n    import {library}" + START + """
    data = ctx.zeros(4, np.int32)
    work.linger(stream, 0.5)
    work.increase(data, 1, 4, stream)
    stream.launch_host_func(lambda: print("done"))
    """)
    assert (run.returncode, run.stdout, run.stderr) == (0, "done\nhandler\n", "")


@pytest.mark.parametrize("kind", ["pinned", "mem_alloc", "exported"])
def test_a_drop_does_not_wait_for_a_stream_that_cu_has_never_seen(ctx, kind):
    torch = pytest.importorskip("torch")
    thing = {
        "pinned": lambda: ctx.pinned(1024, np.float32),
        "mem_alloc": lambda: ctx.mem_alloc(1 << 30),
        "exported": lambda: torch.from_dlpack(ctx.empty(1 << 30, np.uint8)),
    }[kind]()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
    del thing
    assert not side.query()


@pytest.mark.parametrize("ending", ["close", "trim", "launch"])
def test_an_interrupt_ends_a_free_beside_a_stream_that_cu_has_never_seen(ctx, ending):
    from cuda.bindings import driver as raw

    data, work, stream = ctx.zeros(4, np.int32), Kernels(ctx), ctx.stream_create()
    work.increase(data, 1, 4, stream)
    gate = np.frombuffer(mmap.mmap(-1, 4096), np.uint32)
    with ctx.current():
        assert raw.cuMemHostRegister(gate.ctypes.data, 4096, 0) == (0,)
        # Not one of PyTorch's, since an earlier test may have shown those to `cu`.
        _, side = raw.cuStreamCreate(raw.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
    ctx.trim()
    memory = [ctx.mem_alloc(1 << 30)]
    interrupt, late = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)), []
    with ctx.current():
        assert raw.cuStreamWaitValue32(side, gate.ctypes.data, 1, 0) == (0,)

    def give_up():
        frame = sys._current_frames()[threading.main_thread().ident]
        late.extend(traceback.format_stack(frame, 8))
        gate[0] = 1

    def launch_behind_the_free():
        memory.clear()
        for _ in range(20):
            time.sleep(0.1)
            work.increase(data, 1, 4, stream)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        (watchdog := threading.Timer(3, give_up)).start()
        interrupt.start()
        with pytest.raises(KeyboardInterrupt):
            if ending == "close":
                memory[0].close()
            elif ending == "trim":
                memory.clear()
                ctx.trim()
            else:
                launch_behind_the_free()
        assert not late, "".join(late)
    finally:
        interrupt.cancel()
        watchdog.cancel()
        gate[0] = 1
        signal.signal(signal.SIGINT, previous)
        with ctx.current():
            raw.cuStreamSynchronize(side)
            raw.cuStreamDestroy(side)
            raw.cuMemHostUnregister(gate.ctypes.data)


def test_ten_thousand_tasks_wait_for_a_stream(ctx):
    stream, flag = ctx.stream_create(cu.StreamFlags.NON_BLOCKING), ctx.pinned(1, "i4")
    flag[0] = 0

    async def main():
        stream.wait_value32(flag, 1)
        tasks = [asyncio.ensure_future(stream) for _ in range(10_000)]
        await asyncio.sleep(0.05)
        assert not any(task.done() for task in tasks)
        # Only a loop that is not blocked gets here.
        flag[0] = 1
        await asyncio.gather(*tasks)

    asyncio.run(main())


def test_closed_green_contexts_go(ctx):
    resource = ctx.device.get_dev_resource(cu.DevResourceType.SM)
    groups, _ = cu.dev_sm_resource_split_by_count(resource, 8, limit=1)
    data, work = ctx.zeros(4, np.int32), Kernels(ctx)
    before = set(all_contexts())
    for _ in range(3):
        description = cu.dev_resource_generate_desc(groups)
        green = cu.green_ctx_create(description, ctx.device)
        with green, green.stream_create() as stream:
            data.zero(stream=stream)
            work.increase(data, 1, 4, stream)
            stream.synchronize()
    assert set(all_contexts()) <= before


@pytest.mark.parametrize("is_busy", [False, True])
def test_pytorch_gets_the_memory_that_cu_keeps_unused_before_out_of_memory(
    ctx, is_busy
):
    torch = pytest.importorskip("torch")
    stream, work = ctx.stream_create(), Kernels(ctx)
    torch.cuda.empty_cache()
    size = ctx.mem_get_info().free * 7 // 10
    data = ctx.empty(size, np.uint8, stream=stream)
    work.linger(stream, 0.05 * is_busy)
    data[:4].zero(stream=stream)
    while not (is_busy or stream.query()):
        pass
    del data
    time.sleep(0.5 * is_busy)
    tensor = torch.empty(size, dtype=torch.uint8, device="cuda")
    del tensor
    with pytest.raises(cu.OutOfMemoryError, match=r"torch\.cuda\.empty_cache"):
        ctx.empty(size, np.uint8)
    torch.cuda.empty_cache()


def test_a_loop_of_large_temporaries_stays_far_from_out_of_memory(ctx):
    stream, work = ctx.stream_create(), Kernels(ctx)
    ctx.trim()
    free = ctx.mem_get_info().free
    for _ in range(40):
        work.linger(stream, 0.005)
        work.increase(ctx.empty(1 << 30, np.uint8).view(-1, np.int32), 1, 1, stream)
    assert free - ctx.mem_get_info().free <= 5 << 30


@pytest.mark.parametrize("move", ["resize_", "free"])
def test_a_wrapped_tensor_that_has_moved_is_refused(ctx, move):
    torch = pytest.importorskip("torch")
    tensor = torch.ones(4, dtype=torch.int32, device="cuda")
    buffer, work = cu.Buffer.from_array(tensor), Kernels(ctx)
    work.increase(buffer, 1, 4)
    assert (
        buffer.to_host(out=torch.empty(8, dtype=torch.int32)[::2]).tolist() == [2] * 4
    )
    (
        tensor.resize_(1 << 20)
        if move == "resize_"
        else tensor.untyped_storage().resize_(0)
    )
    for use in (buffer.zero, buffer.to_host, lambda: work.increase(buffer, 1, 4)):
        with pytest.raises(ValueError, match="has moved"):
            use()


def test_interrupted_shareable_allocations_leave_no_descriptor(python):
    run = python("""
    import gc, os, random, signal, cu
    ctx = cu.Ctx(0)
    ctx.empty(1 << 21, "u1", shareable=True)
    before, moments = len(os.listdir("/proc/self/fd")), random.Random(0)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(300):
        try:
            signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-5, 0.003))
            while True:
                ctx.empty(1 << 21, "u1", shareable=True)
        except KeyboardInterrupt:
            pass
    gc.collect()
    ctx.trim()
    print(len(os.listdir("/proc/self/fd")) - before)
    """)
    assert (run.stdout, run.stderr) == ("0\n", "")


def test_a_narrow_type_keeps_its_bytes_in_the_array_interface(ctx):
    cupy, ml_dtypes = pytest.importorskip("cupy"), pytest.importorskip("ml_dtypes")
    assert cupy.asarray(ctx.to_device(np.ones(4, ml_dtypes.bfloat16))).nbytes == 8
