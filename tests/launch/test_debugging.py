"""`CU_DEBUG=1` and the log of waits, on the stand-in."""

import inspect
import logging
import re
import traceback
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
from gpu_kernels import PTX, Kernels

import cu
from cu._core import debug
from cu._core.driver.faults import Faults
from cu._core.order import watching

SHAPE = {"grid": 1, "block": 8}


@pytest.fixture
def debugging(monkeypatch, kernels, driver):
    monkeypatch.setattr(debug, "IS_ON", True)
    monkeypatch.setattr(watching, "_PATIENCE", 0)
    driver.is_held = True


@pytest.fixture
def y(debugging, ctx):
    return ctx.zeros(8, np.float32)


@pytest.fixture
def streams(kernels, ctx):
    return [ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2)]


@pytest.fixture
def fault_in(driver, ctx, monkeypatch):
    """Makes a kernel fault when it runs, and expects the error."""

    @contextmanager
    def expect(name):
        def fault(*_):
            driver.sticky = cu.Result.ERROR_ILLEGAL_ADDRESS

        monkeypatch.setitem(driver.kernels, name, fault)
        try:
            with pytest.raises(cu.IllegalAddressError) as caught:
                yield caught
        finally:
            # A faulty kernel that ran later would fail every other test.
            driver.finish()
            driver.sticky, Faults.raised, ctx._context().has_faulted = 0, 0, False

    return expect


def without_addresses(error):
    return re.sub(r"0x[0-9a-f]{9,}(?=>)", "*", str(error))


@pytest.mark.parametrize(("value", "is_on"), [("1", True), ("0", False)])
def test_the_variable_turns_it_on_and_logging_is_not_imported(python, value, is_on):
    program = "import sys, cu; print(cu._core.debug.IS_ON, 'logging' in sys.modules)"
    assert python(program, CU_DEBUG=value).stdout == f"{is_on} False\n"


def test_a_fault_is_raised_by_its_launch_with_the_arguments(kernels, y, fault_in):
    with fault_in("saxpy") as caught:
        kernels.saxpy(y[2:], None, 2.5, 9, **SHAPE, shared=16)
    assert without_addresses(caught.value).startswith(
        "saxpy(y=<6 float32 at *>, x=0, a=2.5, n=9, grid=(1, 1, 1), "
        "block=(8, 1, 1), shared=16): "
    )
    assert "ERROR_ILLEGAL_ADDRESS" in str(caught.value)
    lines = [frame.line for frame in traceback.extract_tb(caught.tb)]
    assert any(line.startswith("kernels.saxpy(y[2:]") for line in lines)


def test_every_kind_of_argument_is_shown(kernels, y, ctx, fault_in):
    out, particle = ctx.empty(1, "f8"), kernels.Particle(mass=2)
    texture = cu.TexObject.from_handle(7)
    for name, arguments, shown in [
        ("narrow", (y, 1.5, 2.5, True, 5, 7, -3), "h=1.5, b=2.5, flag=True, mode=<Mode.NEG"),
        ("weigh", (out, particle, (1, 2, 3)), "p=Particle(mass=2.0), shift=(1.0, 2.0, 3.0)"),
        ("gather", (y, kernels.View(data=y, stride=2)), f"{y.value:#x}"),
        ("wide", (y, ctx.mem_alloc(5)), "anything=<5 bytes at "),
        ("sample", (y, texture), "texture="),
    ]:  # fmt: skip
        with fault_in(name) as caught:
            getattr(kernels, name)(*arguments, **SHAPE)
        assert shown in str(caught.value)


def test_raw_launches_and_replays_are_waited_for_too(
    kernels, y, ctx, streams, fault_in
):
    increase = ctx.module_load_data(PTX).get_function("increase")
    with fault_in("increase") as caught:
        increase.launch(y, np.int32(1), np.uint32(300), **SHAPE)
    assert without_addresses(caught.value).startswith(
        "launch(<8 float32 at *>, 0x00000001, 0x0000012c, grid="
    )
    with fault_in("increase") as caught:
        Kernels(ctx).increase(y, 1, 8)
    assert str(caught.value).startswith("cuLaunchKernel(kernel_params[0]=<8 float32")
    with fault_in("saxpy") as caught:
        with streams[0].capture() as batch:
            ctx.memset_d32_async(y, 0, stream=streams[0])
            kernels.saxpy(y, None, 1.0, 8, **SHAPE)
        batch.update(0, a=3.0)
        batch.launch()
    assert without_addresses(caught.value).startswith(
        "cuGraphLaunch(<8 float32 at *>): "
    )
    assert re.search(r"0: saxpy\(y=<8 float32.* a=3\.0", caught.value.__notes__[0])


@pytest.mark.parametrize("is_replay", [False, True])
def test_a_fault_that_comes_before_the_wait_names_its_launch_too(
    kernels, y, streams, driver, fault_in, is_replay
):
    """The unordered launch makes the stream record an event after each later call, and
    recording that event is what reports the fault."""
    stream, driver.is_held = streams[0], False
    kernels.saxpy(cu.unordered(y), None, 1.0, 8, **SHAPE, stream=stream)
    with fault_in("saxpy") as caught:
        with stream.capture() if is_replay else nullcontext() as batch:
            kernels.saxpy(y, None, 1.0, 8, **SHAPE, stream=stream)
        batch.launch()
    assert caught.value.function == "cuEventRecord"
    assert str(caught.value).startswith("cuGraphLaunch(<" if is_replay else "saxpy(y=")


def test_a_launch_is_not_blamed_for_earlier_work(kernels, y, fault_in, monkeypatch):
    with fault_in("bounded") as caught:
        with monkeypatch.context() as unwatched:
            unwatched.setattr(debug, "IS_ON", False)
            kernels.bounded(y.ptr, **SHAPE)
        kernels.saxpy(y, None, 1.0, 8, **SHAPE)
    assert str(caught.value).startswith("work queued before saxpy(y=")


def test_a_launch_that_waits_for_a_later_call_does_not_hang(
    kernels, y, ctx, streams, driver, fault_in, monkeypatch
):
    one, other = streams
    flag = ctx.zeros(1, np.uint32)
    one.wait_value32(flag, 1)
    with fault_in("saxpy") as caught:
        with driver.stuck():
            kernels.saxpy(y, None, 1.0, 8, **SHAPE, stream=one)
        other.write_value32(flag, 1)
        monkeypatch.setattr(watching, "_PATIENCE", 60)
        kernels.bounded(y.ptr, **SHAPE, stream=other)
    assert re.search(r"saxpy\(y=.* left running", caught.value.__notes__[0])


@pytest.mark.parametrize("is_ordered", [True, False])
def test_nor_does_one_that_may_poll(kernels, y, ctx, driver, is_ordered):
    stream = ctx.stream_create(ordered=is_ordered)
    ctx.synchronize()
    with driver.stuck():
        memory = cu.unordered(y) if is_ordered else y
        kernels.saxpy(memory, None, 1.0, 8, **SHAPE, stream=stream)
        assert driver.has_pending_work


def test_ctrl_c_names_the_launch_that_hangs(kernels, y, driver, monkeypatch):
    def interrupt(stream):
        if driver.has_pending_work:
            raise KeyboardInterrupt

    y.to_host()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as caught:
        patch.setattr("cu._core.lifetime.timeline.await_stream", interrupt)
        kernels.saxpy(y, None, 1.0, 8, **SHAPE)
    assert "while waiting for saxpy(y=" in caught.value.__notes__[0]


@pytest.mark.parametrize("nbytes", [4000, (4 << 20) + 1])
def test_a_buffer_is_an_allocation_of_exactly_its_size(debugging, ctx, driver, nbytes):
    seen = []
    for _ in range(3):
        buffer = ctx.empty(nbytes, np.uint8)
        seen.append(driver.things[buffer.value])
        del buffer
    assert [thing.size for thing in seen] == [nbytes] * 3
    assert len(set(map(id, seen))) == 3
    ctx.synchronize()
    assert not any(thing.is_live for thing in seen)


def test_a_clean_program_makes_no_call_that_fails(kernels, y, ctx, streams, driver):
    """compute-sanitizer would report each as an error."""
    failed = []

    def answer(name, arguments):
        if (status := driver(name, arguments)) not in (
            None,
            0,
            cu.Result.ERROR_NOT_READY,
        ):
            failed.append((name, status))
        return status

    driver.wire.handler = answer
    with ctx.current():
        x = ctx.to_device(np.ones(8, np.float32))
        for stream in (None, *streams):
            kernels.saxpy(y, x, 1.0, 8, threads=8, stream=stream)
        y.to_host()
    ctx.close()
    assert failed == []


@pytest.fixture
def waits(caplog, driver):
    caplog.set_level(logging.DEBUG, "cu.waits")
    with driver.held(), driver.stuck():
        yield caplog


def test_a_wait_is_logged_with_its_line_and_argument(kernels, ctx, streams, waits):
    one, other = streams
    x, y, z = (ctx.empty(8, np.float32) for _ in range(3))
    kernels.saxpy(x, None, 1.0, 8, **SHAPE, stream=one)
    kernels.saxpy(x, None, 1.0, 8, **SHAPE, stream=other)
    (first,) = waits.messages
    assert first.endswith("`y` is written here and its allocation is in use there")
    kernels.saxpy(x, z, 1.0, 8, **SHAPE, stream=one)
    waits.clear()
    kernels.saxpy(y, z, 1.0, 8, **SHAPE, stream=other)
    assert waits.messages == []
    kernels.saxpy(y, x, 1.0, 8, **SHAPE, stream=other)
    line = inspect.currentframe().f_lineno - 1
    assert waits.messages == [
        f"{__file__}:{line}: saxpy(): stream {other.value:#x} waits for stream "
        f"{one.value:#x}, since `x` is read here and written there"
    ]
    assert (waits.records[0].pathname, waits.records[0].lineno) == (__file__, line)


def test_there_is_one_record_for_each_wait(kernels, ctx, streams, waits, driver):
    random, before = np.random.default_rng(0), driver.calls["cuStreamWaitEvent"]
    pool = ctx.empty((3, 8), np.float32)
    for i, j, k in random.integers(3, size=(30, 3)).tolist():
        stream = [None, *streams][k]
        kernels.saxpy(pool[i], pool[j], 1.0, 8, **SHAPE, stream=stream)
    assert len(waits.messages) == driver.calls["cuStreamWaitEvent"] - before > 10
    assert all(re.search("since `[xy]` is", message) for message in waits.messages)


def test_so_is_an_edge_between_the_streams_of_a_capture(kernels, ctx, streams, waits):
    one, other = streams
    x, fork = ctx.empty(8, np.float32), ctx.event_create()
    with one.capture():
        fork.record(one)
        other.wait_event(fork)
        kernels.saxpy(None, x, 1.0, 0, **SHAPE, stream=other)
        kernels.saxpy(x, None, 1.0, 8, **SHAPE, stream=one)
    (message,) = waits.messages
    assert message.endswith("`y` is written here and read there, in a capture")
