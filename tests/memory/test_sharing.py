"""A shareable `Buffer` is one allocation in each process, however it got there."""

import gc
import os
import pickle
from contextlib import suppress

import numpy as np
import pytest
from memory.shareable_model import ShareableModel
from releases import eventually

import cu


def open_files():
    gc.collect()
    names = []
    for number in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            names.append(os.readlink(f"/proc/self/fd/{number}"))
    return [name for name in names if "memfd:shareable" in name]


@pytest.fixture
def streams(ctx, driver, monkeypatch):
    ShareableModel(driver).install(monkeypatch)
    driver.order.clear()
    yield [ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2)]
    assert not list(driver.order.races)

    def is_all_closed():
        ctx.synchronize()
        return not open_files()

    assert eventually(is_all_closed, tries=50)


def shareable(ctx):
    return ctx.zeros(4, np.uint32, shareable=True)


def back_to_its_owner(x):
    return x, pickle.loads(pickle.dumps(x[2:]))


def in_two_messages(x):
    messages = pickle.dumps(x), pickle.dumps(x[2:])
    x.close()
    return map(pickle.loads, messages)


def in_one_message(x):
    message = pickle.dumps((x, x[2:]))
    x.close()
    return pickle.loads(message)


@pytest.mark.parametrize("send", [back_to_its_owner, in_two_messages, in_one_message])
def test_handles_to_one_allocation_are_ordered(ctx, driver, streams, send):
    whole, part = send(shareable(ctx))
    with driver.held():
        ctx.memset_d32_async(whole, 1, stream=streams[0])
        assert part.to_host(stream=streams[1]).tolist() == [1, 1]
        ctx.memset_d32_async(part, 2, stream=streams[1])
        assert whole.to_host(stream=streams[0]).tolist() == [1, 1, 2, 2]
    whole.close()
    assert part.to_host().tolist() == [2, 2]


@pytest.mark.parametrize("in_cycle", [False, True])
def test_a_new_mapping_follows_the_work_on_a_dropped_one(
    ctx, driver, streams, in_cycle
):
    x = shareable(ctx)
    message = pickle.dumps(x)
    with driver.held():
        ctx.memset_d32_async(x, 1, stream=streams[0])
        x.cycle = x if in_cycle else None
        del x
        gc.collect()
        assert pickle.loads(message).to_host(stream=streams[1]).tolist() == [1] * 4


def test_allocations_stay_apart(ctx, streams):
    x, y = pickle.loads(pickle.dumps((shareable(ctx), shareable(ctx))))
    ctx.memset_d32(x, 1)
    assert (x.to_host().tolist(), y.to_host().tolist()) == ([1] * 4, [0] * 4)


@pytest.mark.parametrize(
    ("call", "printed"),
    [
        ("views_as_arguments(4)", "[1, 1, 2, 2]\n"),
        ("sender_that_ends()", "[0, 1, 2, 3]\nTrue\n"),
    ],
)
def test_between_processes(python, standin, call, printed):
    program = f"from memory import sharing_processes as each; each.{call}"
    done = python(program, SHARING_ON_STANDIN="1")
    assert (done.stdout, done.stderr) == (printed, "")
