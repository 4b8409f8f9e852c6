"""A shareable `Buffer` is one allocation in each process, on a GPU."""

import pickle

import numpy as np
import pytest

import cu

pytestmark = pytest.mark.gpu

WORDS = 1 << 25


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_buffer_that_comes_back_follows_the_work_on_it(ctx, is_dropped):
    first, second = (ctx.stream_create(cu.StreamFlags.NON_BLOCKING) for _ in range(2))
    x = ctx.zeros(WORDS, np.uint32, shareable=True)
    message = pickle.dumps(x[-2:])
    for value in range(200):
        ctx.memset_d32_async(x, value, stream=first)
    if is_dropped:
        del x
    assert pickle.loads(message).to_host(stream=second).tolist() == [199] * 2


@pytest.mark.parametrize(
    ("call", "printed"),
    [
        (f"views_as_arguments({WORDS})", "[1, 1, 2, 2]\n"),
        ("sender_that_ends()", "[0, 1, 2, 3]\nTrue\n"),
    ],
)
def test_between_processes(python, call, printed):
    done = python(f"from memory import sharing_processes as each; each.{call}")
    assert done.stdout == printed, done.stderr
