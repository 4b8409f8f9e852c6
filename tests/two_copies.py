"""Random work by two copies of `cu`, each on the buffers and streams of both."""

import ctypes
import importlib.util
import itertools
import mmap
import random
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from cuda.bindings import driver

import cu

BLAS = Path(__file__).parents[1] / "examples" / "blas.py"


def imported(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def vendored(name):
    """Another copy of `cu`, which shares no module with the first."""
    module = imported(name, cu.__file__)
    assert module.Buffer is not cu.Buffer
    return module


def run(copies, seed, *, words, ordered=True):
    """Whether the results are those of NumPy, which does each step in turn."""
    choose = random.Random(seed).choice
    contexts = {copy: copy.Ctx(0) for copy in copies}
    streams = [
        ctx.stream_create(copy.StreamFlags.NON_BLOCKING, ordered=ordered)
        for copy, ctx in contexts.items()
        for _ in range(2)
    ]
    owners = [*copies, *copies]
    buffers = [contexts[copy].zeros(words, np.uint32) for copy in owners]
    expected = [0] * len(buffers)
    for value in range(1, 40):
        copy, stream = choose(copies), choose([*streams, None])
        ctx, stream = contexts[copy], stream and copy.Stream.from_object(stream)
        target, source = (choose(range(len(buffers))) for _ in range(2))
        step = choose(["fill", "copy", "copy", "wrap", "renew"])
        if step == "renew":
            # The old memory is dropped while the other copy may still be using it.
            buffers[target] = ctx.empty(words, np.uint32)
        if step in ("fill", "renew") or source == target:
            ctx.memset_d32_async(buffers[target], value, stream=stream)
            expected[target] = value
            continue
        if step == "copy":
            ctx.memcpy_dtod_async(buffers[target], buffers[source], stream=stream)
        else:
            wrapped = copy.Buffer.from_array(buffers[target])
            wrapped.copy_from(buffers[source], stream=stream)
        expected[target] = expected[source]
    found = [np.unique(each.to_host()).tolist() for each in buffers]
    for ctx in contexts.values():
        ctx.synchronize()
    for ctx in contexts.values():
        ctx.close()
    return found == [[value] for value in expected]


HOST_KINDS = "pinned", "registered", "managed", "pinned by others"


def host_array(ctx, kind, words, stack):
    """An array that the GPU can reach, until `stack` closes."""
    if kind == "pinned":
        return ctx.pinned(words, np.uint32)
    if kind == "managed":
        return ctx.empty(words, np.uint32, managed=True).numpy()
    if kind == "registered":
        array = np.frombuffer(mmap.mmap(-1, 4 * words), np.uint32)
        stack.enter_context(ctx.mem_host_register(array))
        return array
    stack.enter_context(ctx.current())
    status, address = driver.cuMemAllocHost(4 * words)
    assert not status
    stack.callback(driver.cuMemFreeHost, address)
    return np.ctypeslib.as_array((ctypes.c_uint32 * words).from_address(address))


def run_on_host_memory(copies, kind, seed, *, words):
    """Like `run`, for data that passes between the copies in one array on the host."""
    choose = random.Random(seed).choice
    with ExitStack() as stack:
        contexts = [stack.enter_context(copy.Ctx(0)) for copy in copies]
        host = host_array(contexts[0], kind, words, stack)
        host[:] = expected = 0
        sides, results = [], []
        for copy, ctx in zip(copies, contexts, strict=True):
            stream = ctx.stream_create(copy.StreamFlags.NON_BLOCKING)
            source = ctx.zeros(words, np.uint32)
            with stream.capture() as download:
                ctx.memcpy_dtoh_async(host, source)
            wrapped = copy.Buffer.from_array(host)
            sides.append((ctx, stream, source, download, wrapped))
        for value in range(1, 30):
            ctx, stream, source, download, wrapped = choose(sides)
            step = choose(["copy", "replay", "wait", "wrap", "read", "read", "read"])
            if step == "read":
                results.append((ctx.empty(words, np.uint32), expected))
                results[-1][0].copy_from(host, stream=choose([stream, stream, None]))
                continue
            ctx.memset_d32_async(source, expected := value, stream=stream)
            if step == "copy":
                ctx.memcpy_dtoh_async(host, source, stream=stream)
            elif step == "replay":
                download.launch(stream)
            elif step == "wait":
                source.to_host(out=host)
            else:
                wrapped.copy_from(source, stream=stream)
        is_right = all((each.to_host() == value).all() for each, value in results)
        for ctx in contexts:
            ctx.synchronize()
        return is_right


class Array:
    """An array of one copy, or a tensor, and the value that all its words should have."""

    def __init__(self, memory):
        self.memory, self.cell = memory, [0]

    def values(self):
        memory = self.memory
        words = memory.to_host() if hasattr(memory, "to_host") else memory.tolist()
        return np.unique(words).tolist()


class Program:
    """Captures that one copy begins and both add to, replayed amid other work."""

    def __init__(self, copies, seed, *, words, torch=None):
        self.choose, self.words = random.Random(seed).choice, words
        self.contexts = {copy: copy.Ctx(0) for copy in copies}
        self.streams = [
            ctx.stream_create(self.choose(list(copy.StreamFlags.__members__.values())))
            for copy, ctx in self.contexts.items()
            for _ in range(2)
        ]
        self.copies, self.values = copies, itertools.count(1)
        self.arrays = [self.new_array(copy) for copy in [*copies, *copies]]
        if torch:
            self.arrays.append(Array(torch.full(words, 0)))

    def new_array(self, copy):
        return Array(self.contexts[copy].zeros(self.words, np.uint32))

    def call(self, stream):
        """Fills or copies. Returns what does the same to the expected values."""
        copy = self.choose(self.copies)
        ctx, stream = self.contexts[copy], stream and copy.Stream.from_object(stream)
        target, source = self.choose(self.arrays), self.choose(self.arrays)
        if target is source or self.choose([True, False, False]):
            cell = [next(self.values)]
            ctx.memset_d32_async(target.memory, cell[0], stream=stream)
        else:
            cell = source.cell
            ctx.memcpy_dtod_async(target.memory, source.memory, stream=stream)
        return partial(target.cell.__setitem__, slice(None), cell)

    def capture(self):
        """Returns the host, what replays, and the effects of a replay."""
        host = self.choose(self.copies)
        first, second = (host.Stream.from_object(s) for s in self.streams[1:3])
        form = self.choose(["block", "concurrent", "forked", "plain"])
        if form == "plain":
            first.begin_capture()
            effects = [self.call(first) for _ in range(4)]
            return host, first.end_capture().instantiate(), effects
        with first.capture(concurrent=form == "concurrent") as batch:
            event, streams = self.contexts[host].event_create(), [first, None]
            if form == "forked":
                event.record(first)
                second.wait_event(event)
                streams += [second] * 2
            effects = [self.call(self.choose(streams)) for _ in range(5)]
            if form == "forked":
                event.record(second)
                first.wait_event(event)
        return host, batch, effects

    def is_right(self):
        graphs = [self.capture()]
        for _ in range(25):
            step = self.choose(["call"] * 4 + ["replay"] * 4 + ["renew", "capture"])
            if step == "call":
                self.call(self.choose([*self.streams, None]))()
            elif step == "capture":
                graphs = [graphs[-1], self.capture()]
            elif step == "renew":
                # Only a graph may still have the old one.
                self.arrays.remove(self.choose(self.arrays))
                self.arrays.append(self.new_array(self.choose(self.copies)))
            else:
                host, graph, effects = self.choose(graphs)
                graph.launch(host.Stream.from_object(self.choose(self.streams)))
                for effect in effects:
                    effect()
        found = [each.values() for each in self.arrays]
        for ctx in self.contexts.values():
            ctx.synchronize()
        return found == [each.cell for each in self.arrays]


def replay(copies, *, words):
    """Whether a batch of one copy is ordered by what the other copy captured in it."""
    ours, theirs = (copy.Ctx(0) for copy in copies)
    stream = ours.stream_create(copies[0].StreamFlags.NON_BLOCKING)
    x, y, z = ours.zeros(words, np.uint32), ours.zeros(1, "f4"), ours.zeros(1, "f4")
    saxpy = imported("blas", BLAS).saxpy
    with stream.capture() as batch:
        theirs.memset_d32_async(x, 5, stream=copies[1].Stream.from_object(stream))
        saxpy(y, y, 1, 1, grid=1, block=1)
    # An update makes the batch count its memory anew.
    batch.update(saxpy, x=z)
    batch.launch()
    return bool((x.to_host() == 5).all())
