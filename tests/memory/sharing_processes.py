"""Programs that pass a shareable `Buffer` between processes, on either driver."""

import multiprocessing
import os

import numpy as np

import cu

if os.environ.get("SHARING_ON_STANDIN"):
    import pytest
    from memory.shareable_model import ShareableModel
    from standin.install import install

    ShareableModel(install()).install(pytest.MonkeyPatch())

spawn = multiprocessing.get_context("spawn")


def _fill(whole, part):
    ctx = cu.Ctx(0)
    for value, view in (1, whole), (2, part):
        stream = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
        ctx.memset_d32_async(view, value, stream=stream)
    ctx.synchronize()


def views_as_arguments(words):
    x = cu.Ctx(0).zeros(words, np.uint32, shareable=True)
    child = spawn.Process(target=_fill, args=(x, x[-2:]))
    child.start()
    child.join()
    print(x[-4:].to_host().tolist())


def _send(queue, has_arrived):
    queue.put(cu.Ctx(0).to_device(np.arange(4), shareable=True))
    if has_arrived:
        has_arrived.wait(60)


def sender_that_ends():
    queue = spawn.Queue()
    for has_arrived in spawn.Event(), None:
        child = spawn.Process(target=_send, args=(queue, has_arrived))
        child.start()
        if has_arrived:
            x = queue.get(timeout=60)
            has_arrived.set()
        child.join()
    print(x.to_host().tolist())
    try:
        queue.get(timeout=60)
    except RuntimeError as error:
        print("the process that sent it has ended" in str(error))
