"""The stand-in's order is the one that NVIDIA documents. These tests do not use `cu`."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
from core.order.bench import in_thread, raw, words_at
from cuda.bindings import driver as bindings
from standin.clocks import READ, WRITE
from standin.things import (
    CAPTURE_INVALIDATED,
    CAPTURE_ISOLATION,
    CAPTURE_UNJOINED,
    GLOBAL,
    LEGACY,
    PER_THREAD,
    RELAXED,
)

Mode = bindings.CUstreamCaptureMode
ADD, SET = 0, 1


class Plain:
    """A C program: it has two words of memory, and destroys what it makes."""

    def __init__(self, driver):
        self.driver, self.order, self._made = driver, driver.order, []
        self.context = raw("cuDevicePrimaryCtxRetain", 0)
        raw("cuCtxPushCurrent", self.context)
        self.cell = self.make("cuMemFree", "cuMemAlloc", 8)
        self.pinned = self.make("cuMemFreeHost", "cuMemAllocHost", 8)
        self.event = self.make("cuEventDestroy", "cuEventCreate", 0)
        self.a, self.b = self.stream(), self.stream()

    def make(self, releaser, *call):
        self._made.append((releaser, raw(*call)))
        return self._made[-1][1]

    def close(self):
        raw("cuCtxSynchronize")
        for call in reversed(self._made):
            raw(*call)
        raw("cuCtxPopCurrent")
        raw("cuDevicePrimaryCtxRelease", 0)

    def stream(self, flags=1):
        return self.make("cuStreamDestroy", "cuStreamCreate", flags)

    def set(self, stream, value=0, offset=0):
        raw("cuMemsetD32Async", self.cell + offset, value, 1, stream)

    def get(self, stream, offset=0):
        raw("cuMemcpyDtoHAsync", self.pinned + offset, self.cell, 4, stream)

    def follow(self, later, earlier):
        raw("cuEventRecord", self.event, earlier)
        raw("cuStreamWaitEvent", later, self.event, 0)

    def fork(self):
        raw("cuStreamBeginCapture", self.a, Mode(GLOBAL))
        self.follow(self.b, self.a)

    def join(self):
        """Returns the executable graph."""
        self.follow(self.a, self.b)
        graph = self.make("cuGraphDestroy", "cuStreamEndCapture", self.a)
        return self.make("cuGraphExecDestroy", "cuGraphInstantiate", graph, 0)

    def frontier(self, stream):
        nodes, count = ctypes.POINTER(ctypes.c_uint64)(), ctypes.c_size_t()
        function = self.driver.wire.header.functions["cuStreamGetCaptureInfo"]
        outputs = {"dependencies_out": nodes, "numDependencies_out": count}
        self._call(function, stream, {k: ctypes.byref(v) for k, v in outputs.items()})
        return nodes[: count.value]

    def depend(self, stream, nodes, flags):
        function = self.driver.wire.header.functions[
            "cuStreamUpdateCaptureDependencies"
        ]
        given = {
            "dependencies": (ctypes.c_uint64 * len(nodes))(*nodes),
            "numDependencies": ctypes.c_size_t(len(nodes)),
            "flags": flags,
        }
        return self._call(function, stream, given)

    def _call(self, function, stream, given):
        """By ctypes and by name, since these functions differ from release to release."""
        arguments = [given.get(each.name) for each in function.parameters[1:]]
        symbol = self.driver.wire.library[function.symbol]
        return symbol(ctypes.c_void_p(stream), *arguments)

    def outcome(self):
        """The first word in the end, and the number of races."""
        self.driver.finish()
        return words_at(self.cell, 1)[0], len(self.order.races)

    def take_fault(self):
        (fault,) = self.driver.faults
        self.driver.faults.clear()
        return fault


@pytest.fixture
def c(driver):
    program = Plain(driver)
    driver.order.clear()
    with driver.held():
        yield program
    program.close()


ORDERED, RACING = (2, 0), (1, 1)
"""The outcomes of setting 1 and then 2. Where nothing orders them, the later runs first."""


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ("a", "a", ORDERED),
        ("a", "b", RACING),
        ("blocking", "legacy", ORDERED),
        ("legacy", "blocking", ORDERED),
        ("per-thread", "legacy", ORDERED),
        ("legacy", "per-thread", ORDERED),
        ("per-thread", "per-thread", ORDERED),
        ("per-thread", "blocking", RACING),
        ("a", "legacy", RACING),
        ("legacy", "a", RACING),
    ],
)
def test_streams_order_work_by_their_kind(c, first, second, outcome):
    streams = {"a": c.a, "b": c.b, "blocking": c.stream(0)}
    streams |= {"legacy": LEGACY, "per-thread": PER_THREAD}
    c.set(streams[first], 1)
    c.set(streams[second], 2)
    assert c.outcome() == outcome


def test_work_that_happened_to_run_in_order_still_races(c, driver):
    driver.resume()
    c.set(c.a, 1)
    c.set(c.b, 2)
    assert c.outcome() == (2, 1)


def test_each_thread_has_its_own_stream(c):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(raw, "cuCtxSetCurrent", c.context)
        pool.submit(c.set, PER_THREAD, 1).result()
    c.set(PER_THREAD, 2)
    assert c.outcome() == RACING


def test_readers_and_disjoint_ranges_do_not_race(c):
    c.get(c.a)
    c.get(c.b, offset=4)
    c.set(c.b, offset=4)
    assert not c.order.races
    c.set(c.b)
    assert len(c.order.races) == 1


def test_unordered_accesses_race_only_with_other_kinds(c):
    raw("cuStreamWriteValue32", c.a, c.cell, 1, 0)
    with c.order.marking(WRITE):
        c.set(c.b)
    assert not c.order.races
    c.get(c.b)
    assert len(c.order.races) == 1


def test_a_wait_covers_the_last_record_before_it(c):
    c.set(c.a, 1)
    c.follow(c.b, c.a)
    c.set(c.a, offset=4)
    raw("cuEventRecord", c.event, c.a)
    c.set(c.b, 2)
    assert c.outcome() == ORDERED
    (wait,) = c.order.waits
    assert (wait.step.stream, wait.last_call) == (c.b, c.order.steps[0])
    assert c.order.records == {c.a: 2}
    c.set(c.b, offset=4)
    assert len(c.order.races) == 1


def test_events_need_no_current_context_on_a_stream_that_has_one(c):
    c.set(c.a, 1)
    in_thread(c.follow, c.b, c.a)
    assert in_thread(bindings.cuEventQuery, c.event)[0].name == "CUDA_ERROR_NOT_READY"
    (status,) = in_thread(bindings.cuEventRecord, c.event, LEGACY)
    assert status.name == "CUDA_ERROR_INVALID_CONTEXT"
    c.set(c.b, 2)
    assert c.outcome() == ORDERED


def _copy_after(c, name, *ends):
    c.follow(LEGACY, c.a)
    raw(name, *ends, 4)


_LEARNING = {
    "stream": lambda c: raw("cuStreamSynchronize", c.a),
    "event": lambda c: raw("cuEventSynchronize", c.event),
    "context": lambda c: raw("cuCtxSynchronize"),
    "stream query": lambda c: c.driver.finish() or raw("cuStreamQuery", c.a),
    "event query": lambda c: c.driver.finish() or raw("cuEventQuery", c.event),
    "copy to the host": lambda c: _copy_after(c, "cuMemcpyDtoH", c.pinned, c.cell),
    "cuMemFree": lambda c: raw("cuMemFree", raw("cuMemAlloc", 1)),
    "cuMemFreeHost": lambda c: raw("cuMemFreeHost", raw("cuMemAllocHost", 1)),
}
_NOT_LEARNING = {
    "another stream": lambda c: raw("cuStreamSynchronize", c.b),
    "the legacy stream": lambda c: raw("cuStreamSynchronize", LEGACY),
    "not ready": lambda c: bindings.cuEventQuery(c.event),
    "copy on the device": lambda c: _copy_after(c, "cuMemcpyDtoD", c.cell + 4, c.cell),
}


@pytest.mark.parametrize("way", [*_LEARNING, *_NOT_LEARNING])
def test_what_the_host_has_seen_finished_precedes_all_later_work(c, way):
    c.set(c.a, 1)
    raw("cuEventRecord", c.event, c.a)
    (_LEARNING | _NOT_LEARNING)[way](c)
    c.set(c.b, 2)
    assert bool(c.order.races) == (way in _NOT_LEARNING)


def test_the_host_may_read_only_a_copy_that_it_has_seen_finished(c, driver):
    c.get(c.a)
    driver.finish()
    driver.on_host(READ, c.pinned, 4)
    assert len(c.order.races) == 1
    raw("cuStreamSynchronize", c.a)
    driver.on_host(READ, c.pinned, 4)
    assert len(c.order.races) == 1


def test_an_allocation_and_a_free_are_writes(c, driver):
    driver.resume()
    pool = raw("cuDeviceGetMemPool", 0)
    c.cell = raw("cuMemAllocFromPoolAsync", 8, pool, c.a)
    c.get(c.b)
    raw("cuMemFreeAsync", c.cell, c.a)
    whats = [(race.earlier.what, race.later.what) for race in c.order.races]
    assert whats == [("an allocation", "a copy"), ("a copy", "a free")]


def test_a_wait_for_a_value_holds_up_its_stream(c, driver):
    raw("cuStreamWaitValue32", c.a, c.cell + 4, 7, 0)
    c.set(c.a, 1)
    driver.resume()
    assert words_at(c.cell, 1) == 0
    raw("cuStreamWriteValue32", c.b, c.cell + 4, 7, 0)
    assert c.outcome() == (1, 0)
    raw("cuStreamWaitValue32", c.a, c.cell + 4, 8, 0)
    raw("cuStreamSynchronize", c.a)
    assert "waits for ever" in c.take_fault()


def test_a_destroyed_stream_finishes_its_work_and_takes_no_more(c):
    stream = raw("cuStreamCreate", 0)
    c.set(stream, 1)
    raw("cuStreamDestroy", stream)
    c.set(LEGACY, 2)
    assert c.outcome() == ORDERED
    assert bindings.cuStreamQuery(stream)[0]
    assert "released CUstream" in c.take_fault()


@pytest.mark.parametrize("edge", [None, "event", ADD, SET])
def test_a_replay_respects_only_the_edges(c, edge):
    c.fork()
    c.set(c.a, 1)
    c.set(c.b, offset=4)
    if edge == "event":
        c.follow(c.b, c.a)
    elif edge is not None:
        other = c.frontier(c.b)
        c.depend(c.b, c.frontier(c.a), edge)
        assert c.frontier(c.b) == other * (edge == ADD) + c.frontier(c.a)
    c.set(c.b, 2)
    raw("cuGraphLaunch", c.join(), c.b)
    assert c.outcome() == (RACING if edge is None else ORDERED)


def test_a_replay_is_one_piece_of_its_stream(c):
    c.fork()
    c.set(c.a, offset=4)
    c.set(c.b, 1)
    executable = c.join()
    c.set(c.a)
    raw("cuGraphLaunch", executable, c.a)
    # Two launches of one graph do not overlap.
    raw("cuGraphLaunch", executable, c.b)
    c.set(c.b, 2)
    assert c.outcome() == ORDERED
    c.set(c.a, offset=4)
    assert len(c.order.races) == 1


def test_a_dependency_given_twice_is_a_fault(c):
    c.fork()
    c.set(c.a)
    assert c.depend(c.a, c.frontier(c.a), ADD)
    assert "twice" in c.take_fault()
    c.join()


def test_a_wait_for_work_outside_breaks_a_capture(c):
    raw("cuEventRecord", c.event, c.b)
    raw("cuStreamBeginCapture", c.a, Mode(RELAXED))
    assert bindings.cuStreamWaitEvent(c.a, c.event, 0)[0] == CAPTURE_ISOLATION
    assert bindings.cuStreamEndCapture(c.a)[0] == CAPTURE_INVALIDATED
    assert "broke a capture" in c.take_fault()


def test_a_stream_that_is_not_joined_fails_the_capture(c):
    c.fork()
    c.set(c.b)
    assert bindings.cuStreamEndCapture(c.a)[0] == CAPTURE_UNJOINED


def test_a_free_in_relaxed_mode_waits_and_breaks_no_capture(c):
    spare = raw("cuMemAllocHost", 1)
    c.set(c.a, 1)
    c.fork()
    before = bindings.cuThreadExchangeStreamCaptureMode(Mode(RELAXED))[1]
    raw("cuMemFreeHost", spare)
    bindings.cuThreadExchangeStreamCaptureMode(before)
    assert words_at(c.cell, 1) == 1
    c.join()
