"""Many threads do mixed work; results are right, and memory ends where it began."""

import ctypes
import gc
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from gpu_kernels import Kernels

import cu

pytestmark = pytest.mark.gpu
THREADS = 16
OPERATIONS = int(os.environ.get("CU_STRESS_OPERATIONS", "32000"))


class Worker:
    """Holds arrays, each with the value that all its elements must have."""

    def __init__(self, ctx, work, seed, torch):
        self.ctx, self.work, self.torch = ctx, work, torch
        self.random = random.Random(seed)
        self.stream = self.new_stream()
        self.items, self.checked = [], 0

    def new_stream(self):
        if self.torch and self.random.random() < 0.5:
            return cu.Stream.from_object(self.torch.cuda.Stream())
        return self.ctx.stream_create(cu.StreamFlags.NON_BLOCKING)

    def run(self, count):
        steps = [self.make] * 2 + [self.increase] * 8 + [self.drop] * 2 + [self.check]
        steps += [self.copy, self.with_torch if self.torch else self.increase]
        side = (
            self.torch.cuda.stream(self.torch.cuda.Stream())
            if self.torch
            else nullcontext()
        )
        with side:
            for number in range(count):
                if number % 500 == 499:
                    self.switch_stream()
                step = self.random.choice(steps) if self.items else self.make
                step(self.random.randrange(len(self.items) or 1))
        return self.checked

    def make(self, index):
        if len(self.items) > 8:
            return self.drop(index)
        n = self.random.choice([1, 100, 5000])
        self.items.append([self.ctx.zeros(n, np.int32, stream=self.stream), 0])

    def increase(self, index):
        item = self.items[index]
        self.work.increase(item[0], 3, item[0].size, self.stream)
        item[1] += 3

    def drop(self, index):
        buffer, _ = self.items.pop(index)
        if index % 2:
            buffer.close()

    def check(self, index):
        buffer, value = self.items[index]
        assert (buffer.to_host() == value).all()
        self.checked += 1

    def copy(self, index):
        item = self.items[index]
        twin = self.ctx.empty(item[0].size, np.int32, stream=self.stream)
        twin.copy_from(item[0], stream=self.stream)
        item[0] = twin

    def with_torch(self, index):
        item = self.items[index]
        item[0].copy_from(self.torch.from_dlpack(item[0]) + 1, stream=self.stream)
        item[1] += 1

    def switch_stream(self):
        event, following = self.ctx.event_create(), self.new_stream()
        event.record(self.stream)
        following.wait_event(event)
        self.stream = following


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def malloc_bytes():
    """What is in use, unlike the resident size, which has malloc's free space too."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    _, _, _, _, mapped, _, _, in_arenas, _, _ = mallinfo().counts
    return mapped + in_arenas


def reach_high_water(ctx):
    """Tables keep room for the most that they ever held, and the driver keeps half a
    MiB for each of the most streams that it ever had."""
    for _ in range(ctx.mem_get_info().total >> 22):
        ctx.empty(1, np.int32).__dlpack__(stream=-1)
    cell = ctx.mem_alloc(4)
    streams = [ctx.stream_create() for _ in range(4 * THREADS)]
    for stream in streams:
        ctx.memset_d8_async(cell, 0, stream=stream)
    ctx.synchronize()


@pytest.mark.parametrize("beside", [None, "torch"])
def test_threads_leave_right_results_and_no_memory(ctx, beside):
    torch = beside and pytest.importorskip(beside)

    def storm(operations):
        with cu.Ctx(0) as own, ThreadPoolExecutor(THREADS) as pool:
            work = Kernels(own)
            workers = (Worker(own, work, seed, torch) for seed in range(THREADS))
            assert all(pool.map(lambda w: w.run(operations // THREADS), workers))
        del work, workers
        gc.collect()
        if torch:
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        ctx.trim()
        # This also empties Python's lists of free objects.
        gc.collect()
        return ctx.mem_get_info().free, malloc_bytes(), sys.getallocatedblocks()

    # The driver and the allocators grow to their working size the first time.
    storm(16000)
    reach_high_water(ctx)
    before, after = storm(16000), storm(OPERATIONS)
    free, host, objects = (now - then for now, then in zip(after, before, strict=True))
    print(f"device {-free:+,} bytes, host {host:+,} bytes and {objects:+,} objects")
    assert free >= 0
    assert host < 2 << 20
    assert objects < 1000


class Crowd:
    """Threads that launch, capture, copy large arrays and open contexts, all at once."""

    def __init__(self, ctx):
        self.ctx, self.work = ctx, Kernels(ctx)
        self.jobs = [self.launch] * 12 + [self.capture] * 6 + [self.copy] * 4
        self.jobs += [self.open] * 2

    def launch(self, stream, choices):
        n, on = choices.randrange(1, 50000), choices.choice([stream, None])
        data = self.ctx.to_device(np.full(n, 1, np.int32), stream=on)
        for _ in range(10):
            self.work.increase(data, 1, n, stream)
        return (data.to_host() == 11).all()

    def capture(self, stream, choices):
        data = self.ctx.zeros(99, np.int32)
        with stream.capture() as batch:
            self.ctx.zeros(99, np.int32)
            self.work.increase(data, 5, 99, stream)
        batch.launch()
        batch.launch()
        del batch
        return (data.to_host() == 10).all()

    def copy(self, stream, choices):
        host = np.arange(choices.randrange(1 << 22, 1 << 24), dtype=np.int32)
        data = self.ctx.to_device(host, stream=choices.choice([stream, None]))
        return np.array_equal(data.to_host(stream=choices.choice([stream, None])), host)

    def open(self, stream, choices):
        with cu.Ctx(0) as own:
            pinned = own.pinned(64, np.int32)
            return not own.zeros(64, np.int32, stream=stream).to_host(out=pinned).any()

    def run(self, number, end):
        stream, choices, rounds = self.ctx.stream_create(), random.Random(number), 0
        while time.monotonic() < end:
            assert self.jobs[number](stream, choices)
            rounds += 1
        return rounds


def test_a_crowd_of_threads_stays_within_bounds_and_none_starves(ctx):
    crowd, end, host, device = Crowd(ctx), time.monotonic() + 6, [], []
    ctx.trim()
    with ThreadPoolExecutor(len(crowd.jobs)) as pool:
        runs = [pool.submit(crowd.run, n, end) for n in range(len(crowd.jobs))]
        while not device or time.monotonic() < end:
            host.append(malloc_bytes())
            device.append(ctx.mem_get_info().free)
            time.sleep(0.05)
        slowest = min(run.result() for run in runs)
    grown, taken = max(host) - min(host), max(device) - min(device)
    print(f"peak host +{grown >> 20} MiB, device +{taken >> 20} MiB; {slowest} rounds")
    print([run.result() for run in runs])
    assert grown < 1 << 30
    assert taken < 1 << 30
    assert slowest >= 2
