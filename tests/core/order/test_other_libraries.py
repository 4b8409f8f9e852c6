"""Order with libraries that `cu` knows only by a protocol or a number, and with PyTorch."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from core.order.bench import WORDS, in_thread, raw
from standin.things import LEGACY, PER_THREAD


class Foreign:
    """An array that speaks only the CUDA array interface."""

    def __init__(self, memory, stream):
        self.memory = memory
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": (WORDS,),
            "typestr": "<u4",
            "data": (memory.value, False),
            "stream": stream,
        }


@pytest.fixture
def theirs(bench):
    """The number of another library's stream."""
    number = bench.foreign_stream()
    yield number
    if bench.driver.is_live(number):
        bench.destroy(number)


def their_fill(bench, address, value, stream):
    with bench.ctx.current():
        raw("cuMemsetD32Async", address, value, WORDS, stream)


def address_of(bench, buffer):
    """Without taking its `value`, as a consumer that reads a capsule."""
    step = bench.fill(buffer, 0)
    bench.ctx.synchronize()
    return step.accesses[0].address


def test_an_array_is_ordered_by_its_protocol_and_held(bench, theirs):
    memory, y = bench.ctx.mem_alloc(4 * WORDS), bench.zeros()
    array = Foreign(memory, theirs)
    their_fill(bench, memory.value, 7, theirs)
    bench.mix(y, array, bench.stream())
    array = weakref.ref(array)
    gc.collect()
    assert array() is not None
    assert y.to_host().tolist() == [7] * WORDS


def test_with_no_stream_a_call_goes_to_the_arrays(bench, theirs):
    memory, y = bench.ctx.mem_alloc(4 * WORDS), bench.zeros()
    bench.fill(y, 1, bench.stream())
    assert bench.mix(y, Foreign(memory, theirs)).stream == theirs
    assert bench.fill(y, 1).stream == LEGACY


def test_the_array_interface_waits_for_pending_writes(bench):
    x = bench.zeros()
    write = bench.fill(x, 1, bench.stream())
    assert x.__cuda_array_interface__["data"][0] == write.accesses[0].address
    assert write.is_confirmed


@pytest.mark.parametrize("owner", ["cu", "another library"])
def test_an_export_orders_the_consumer_and_a_later_copy(bench, theirs, owner):
    x, stream, ours = bench.zeros(), bench.stream(), bench.stream()
    consumer = ours.value if owner == "cu" else theirs
    address = bench.fill(x, 1, stream).accesses[0].address
    capsule = x.__dlpack__(stream=consumer)
    their_fill(bench, address, 2, consumer)
    assert x.to_host().tolist() == [2] * WORDS
    del capsule


def test_a_buffer_lives_on_a_stream_that_it_was_exported_to(bench):
    x, y, (stream, consumer) = bench.zeros(), bench.zeros(), bench.streams(2)
    address, capsule = address_of(bench, x), x.__dlpack__(stream=consumer.value)
    for value in (1, 2, 3):
        their_fill(bench, address, value, consumer.value)
        bench.mix(y, x, stream)
    assert y.to_host().tolist() == [18] * WORDS
    del capsule


def test_a_consumers_stream_may_be_destroyed_after_an_export(bench, theirs):
    x, stream = bench.zeros(), bench.stream()
    bench.fill(x, 1, stream)
    capsule = x.__dlpack__(stream=theirs)
    bench.destroy(theirs)
    bench.fill(x[8:], 2, stream)
    assert x.to_host().tolist() == [1] * 8 + [2] * 8
    del capsule
    bench.fill(x, 3, stream)


def test_an_export_to_the_per_thread_stream_is_to_that_threads(bench):
    x = bench.zeros()
    address = bench.fill(x, 1, bench.stream()).accesses[0].address

    def consume():
        capsule = x.__dlpack__(stream=PER_THREAD)
        their_fill(bench, address, 2, PER_THREAD)
        return capsule

    capsule = in_thread(consume)
    assert x.to_host().tolist() == [2] * WORDS
    del capsule


def test_exported_memory_is_reused_only_once_the_context_has_caught_up(bench, theirs):
    x = bench.zeros()
    address, capsule = address_of(bench, x), x.__dlpack__(stream=-1)
    their_fill(bench, address, 1, theirs)
    del x, capsule
    for _ in range(3):
        bench.fill(bench.ctx.empty(WORDS, np.uint32), 2)


@pytest.mark.parametrize("kind", ["legacy", "blocking", "by value", "by protocol"])
@pytest.mark.parametrize("way", ["to_host", "copy_from", "memcpy_dtoh"])
def test_a_copy_with_no_stream_waits_for_work_by_bare_address(bench, kind, way):
    """As after a call of cuBLAS. `cuMemcpyDtoH` would wait for any blocking stream."""
    x, host, own = bench.zeros(), np.zeros(WORDS, np.uint32), bench.stream()
    bench.fill(x, 1, own)
    own.synchronize()
    with bench.ctx.current():
        unknown = raw("cuStreamCreate", 0)
    stream = {
        "legacy": lambda: LEGACY,
        "blocking": lambda: unknown,
        "by value": lambda: own.value,
        "by protocol": lambda: own.__cuda_stream__()[1],
    }[kind]()
    their_fill(bench, x.value, 7, stream)
    if way == "copy_from":
        x.copy_from(host)
    elif way == "to_host":
        assert x.to_host()[0] == 7
    else:
        bench.ctx.memcpy_dtoh(host, x)
        assert host[0] == 7
    bench.destroy(unknown)


def test_beside_pytorch(python, standin, toolkit):
    """In a process of its own, since `cu` never forgets a library that it has seen."""
    cases = Path(__file__).with_name("beside_pytorch.py")
    options = [str(cases), "-q", "--tb=short", "-p", "no:cacheprovider"]
    run = python(f"import pytest; raise SystemExit(pytest.main({options}))")
    assert run.returncode == 0, run.stdout + run.stderr
