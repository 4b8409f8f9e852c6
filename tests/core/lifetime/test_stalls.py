"""A free beside a busy stream that `cu` has never met delays neither Ctrl-C nor a drop."""

import signal
import threading

import numpy as np
import pytest
from gpu_kernels import PTX
from releases import eventually

import cu
from cu._core.lifetime import release

FREES = {"cuMemFree", "cuMemFreeHost", "cuModuleUnload", "cuMemHostUnregister"}
LOCAL = "Current", "CaptureMode", "cuGetError", "cuInit"
"""Words of the functions that touch no context."""


class UnseenStream:
    """While it is busy, a free blocks. The main thread's calls meanwhile are `held_up`."""

    def __init__(self, driver):
        self.driver, self.held_up = driver, []
        self.idle, self.freeing = threading.Event(), threading.Event()

    def __call__(self, name, arguments):
        if not self.idle.is_set():
            if threading.current_thread() is not threading.main_thread():
                if name in FREES:
                    self.freeing.set()
                    self.idle.wait(30)
            elif name in FREES or (
                self.freeing.is_set() and not any(word in name for word in LOCAL)
            ):
                self.held_up.append(name)
        return self.driver(name, arguments)

    def interrupt(self):
        """Sends Ctrl-C soon after a free has begun."""

        def send():
            if self.freeing.wait(5) and not self.idle.wait(0.02):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        threading.Thread(target=send, daemon=True).start()


@pytest.fixture
def unseen(ctx, driver):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    driver.wire.handler = stream = UnseenStream(driver)
    yield stream
    stream.idle.set()
    signal.signal(signal.SIGINT, previous)
    assert not stream.held_up


MAKERS = {
    "device": lambda ctx: ctx.mem_alloc(8),
    "pinned": lambda ctx: ctx.mem_alloc_host(8),
    "registered": lambda ctx: ctx.mem_host_register(np.zeros(8)),
    "module": lambda ctx: ctx.module_load_data(PTX),
}
ENDINGS = {
    "close": lambda ctx, things: things[0].close(),
    "synchronize": lambda ctx, things: (things.clear(), ctx.synchronize()),
    "trim": lambda ctx, things: (things.clear(), ctx.trim()),
    "context": lambda ctx, things: ctx.close(),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kind", MAKERS)
def test_an_interrupt_ends_the_wait_for_a_free(ctx, driver, unseen, kind, ending):
    things = [MAKERS[kind](ctx)]
    value = things[0].value
    unseen.interrupt()
    with pytest.raises(KeyboardInterrupt):
        ENDINGS[ending](ctx, things)
    assert driver.is_live(value)
    unseen.idle.set()
    with cu.Ctx(0) as other:
        other.trim()
    assert eventually(lambda: not driver.is_live(value))


def test_an_interrupt_ends_the_free_of_borrowed_memory(ctx, driver, unseen):
    value = ctx.mem_alloc(8).detach()
    unseen.interrupt()
    with ctx.current(), pytest.raises(KeyboardInterrupt):
        cu.mem_free(cu.DevicePtr.from_handle(value))
    unseen.idle.set()
    assert eventually(lambda: not driver.is_live(value))


CALLS = {
    "queued": lambda ctx, stream, data: data.zero(stream=stream),
    "copy": lambda ctx, stream, data: data.copy_from(np.ones(4, "u1")),
    "wait": lambda ctx, stream, data: stream.synchronize(),
    "allocation": lambda ctx, stream, data: ctx.empty(999, "u1"),
}


@pytest.mark.parametrize("call", CALLS)
def test_an_interrupt_ends_a_call_behind_a_free_in_the_background(
    ctx, unseen, monkeypatch, call
):
    monkeypatch.setattr(release, "BOUND", 1 << 20)
    stream, data = ctx.stream_create(1), ctx.empty(4, "u1")
    data.zero(stream=stream)
    ctx.mem_alloc(2 << 20)
    assert unseen.freeing.wait(30)
    unseen.interrupt()
    with pytest.raises(KeyboardInterrupt):
        CALLS[call](ctx, stream, data)


def test_a_drop_makes_no_call_behind_a_free(ctx, driver, unseen):
    things = [ctx.event_create(), ctx.stream_create(), ctx.empty(16 << 20, "u1")]
    values, event = [thing.value for thing in things], ctx.event_create()
    ctx.mem_alloc(8)
    unseen.interrupt()
    with pytest.raises(KeyboardInterrupt):
        ctx.trim()
    things.clear()
    event.close()
    assert all(map(driver.is_live, values))
    unseen.idle.set()
    assert eventually(lambda: not any(map(driver.is_live, values)))


def test_an_interrupt_leaves_a_context_block_without_a_free(unseen):
    with pytest.raises(KeyboardInterrupt), cu.Ctx(0) as ctx:
        memory = ctx.mem_alloc(8)
        raise KeyboardInterrupt
    assert memory.closed
    assert not unseen.freeing.is_set()
