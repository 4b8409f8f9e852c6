"""Work that spans two copies of `cu`, beside PyTorch as `fake_torch` plays it.

`test_vendoring.py` runs this file in a child. Give its path to pytest to run it alone.
"""

import gc
import random
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import two_copies
from core.order import fake_torch

import cu

torch = fake_torch.install()
other = two_copies.vendored("other_cu")
third = two_copies.vendored("third_cu")
"""Makes arrays that neither of the two owns."""


@pytest.fixture
def both(standin):
    """Work is held, and afterwards no conflicting accesses may be left unordered."""
    standin.order.clear()
    host, guest = cu.Ctx(0), other.Ctx(0)
    with standin.held():
        yield host, guest, host.stream_create(cu.StreamFlags.NON_BLOCKING)
        standin.finish()
    assert not [*standin.order.races, *standin.faults, *standin.wire.crashes]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(both, seed):
    with torch.cuda.stream(torch.cuda.Stream()):
        assert two_copies.Program((cu, other), seed, words=4, torch=torch).is_right()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", two_copies.HOST_KINDS)
def test_random_programs_on_host_memory(both, kind, seed):
    assert two_copies.run_on_host_memory((cu, other), kind, seed, words=4)


class ByDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def with_no_stream(array):
    interface = array.__cuda_array_interface__ | {"stream": None}
    return SimpleNamespace(__cuda_array_interface__=interface, array=array)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("protocol", [ByDlpack, with_no_stream])
def test_an_array_whose_library_orders_nothing(both, protocol, seed):
    choose, contexts = random.Random(seed).choice, both[:2]
    array = protocol(third.Ctx(0).zeros(4, np.uint32))
    sides = [
        (ctx, ctx.stream_create(1), copy.Buffer.from_array(array))
        for ctx, copy in zip(contexts, (cu, other), strict=True)
    ]
    expected, results = 0, []
    for value in range(1, 30):
        ctx, stream, wrapped = choose(sides)
        memory, step = choose([array, wrapped]), choose(["write", "read", "fetch"])
        if step == "write":
            ctx.memset_d32_async(memory, expected := value, stream=stream)
        elif step == "read":
            results.append((ctx.empty(4, np.uint32), expected))
            ctx.memcpy_dtod_async(results[-1][0], memory, stream=stream)
        else:
            assert (wrapped.to_host() == expected).all()
    assert all((each.to_host() == value).all() for each, value in results)


def test_a_managed_buffer_is_ordered_with_its_array_in_the_other_copy(both):
    owner, user, stream = both
    theirs = user.stream_create(other.StreamFlags.NON_BLOCKING)
    managed, x = owner.empty(4, np.uint32, managed=True), user.zeros(4, np.uint32)
    array = managed.numpy()
    user.memcpy_dtoh_async(array, x, stream=theirs)
    owner.memset_d32(managed, 1)
    x.copy_from(array, stream=theirs)
    user.memset_d32_async(managed, 2, stream=user.stream_create(1))
    assert x.to_host().tolist() == [1] * 4
    x.copy_from(array, stream=theirs)
    owner.memset_d32_async(managed, 3, stream=stream)
    assert (x.to_host().tolist(), managed.to_host().tolist()) == ([2] * 4, [3] * 4)


def test_a_registration_outlasts_the_other_copys_work(both):
    owner, user, _ = both
    theirs, x = user.stream_create(1), user.zeros(4, np.uint32)
    array = np.ones(4, np.uint32)
    for _ in range(2):
        with owner.mem_host_register(array):
            x.copy_from(array, stream=theirs)
    assert x.to_host().tolist() == [1] * 4


def test_a_replay_is_ordered_with_the_hosts_use_of_the_guests_pinned_memory(both):
    host, guest, stream = both
    pinned, x = guest.pinned(4, np.uint32), host.zeros(4, np.uint32)
    source, side = guest.to_device(np.ones(4, np.uint32)), host.stream_create(1)
    with stream.capture() as batch:
        guest.memcpy_dtoh_async(pinned, source)
    host.memcpy_dtoh_async(pinned, x, stream=side)
    batch.launch()
    x.copy_from(pinned, stream=side)
    assert x.to_host().tolist() == [1] * 4


def test_a_call_with_no_stream_is_captured_or_refused(both):
    _, guest, stream = both
    x = guest.zeros(4, np.uint32)
    with stream.capture() as batch:
        x.copy_from(np.ones(4, np.uint32))
        for call in (x.to_host, lambda: guest.memset_d8(x, 1)):
            with pytest.raises(ValueError, match="cannot be captured"):
                call()
    assert x.to_host().tolist() == [0] * 4
    batch.launch()
    assert x.to_host().tolist() == [1] * 4


@pytest.mark.parametrize("flags", cu.StreamFlags.__members__.values())
def test_a_replay_is_ordered_with_the_owner_of_a_buffer(both, flags):
    host, guest, stream = both
    x, theirs = guest.zeros(4, np.uint32), guest.stream_create(1)
    with host.stream_create(flags).capture() as batch:
        host.memset_d32_async(x, 3)
    guest.memset_d32_async(x, 2, stream=theirs)
    batch.launch(stream)
    assert x.to_host(stream=theirs).tolist() == [3] * 4


def test_a_forked_capture_orders_calls_on_an_array_known_only_by_address(both):
    host, guest, stream = both
    x, event = guest.zeros(4, np.uint32), host.event_create()
    side = host.stream_create(cu.StreamFlags.NON_BLOCKING)
    with stream.capture() as batch:
        event.record(stream)
        side.wait_event(event)
        for value, each in enumerate([side, stream, side, stream]):
            host.memset_d32_async(x, value, stream=each)
    batch.launch()
    assert x.to_host().tolist() == [3] * 4


def test_the_guests_memory_lasts_as_long_as_the_graph(both, standin):
    host, guest, stream = both
    scratch, out = guest.mem_alloc(16), host.zeros(4, np.uint32)
    address = scratch._value
    with stream.capture() as batch:
        guest.memset_d32_async(scratch, 3)
        guest.memcpy_dtod_async(out, scratch)
    scratch.close()
    guest.synchronize()
    batch.launch()
    assert out.to_host().tolist() == [3] * 4
    assert standin.is_live(address)
    del batch
    gc.collect()
    for ctx in (host, guest, guest):
        ctx.synchronize()
    assert not standin.is_live(address)


def test_a_replay_bumps_a_tensors_version_and_is_refused_once_it_moves(both):
    _, guest, stream = both
    tensor = torch.full(4, 0)
    with stream.capture() as batch:
        guest.memset_d32_async(tensor, 3)
    version = tensor._version
    batch.launch()
    assert (tensor.tolist(), tensor._version > version) == ([3] * 4, True)
    tensor._storage = torch.full(4, 0)._storage
    with pytest.raises(ValueError, match="has moved"):
        batch.launch()


def test_memory_that_is_known_only_by_its_address_is_refused(both):
    host, guest, stream = both
    x, pinned = guest.zeros(4, np.uint32), host.pinned(4, np.uint32)
    memory = host.zeros(4, np.uint32)
    array = SimpleNamespace(__cuda_array_interface__=memory.__cuda_array_interface__)
    with stream.capture():
        with pytest.raises(ValueError, match=r"another copy of cu.*`src`"):
            guest.memcpy_dtod_async(x, array)
        with pytest.raises(ValueError, match=r"another copy of cu.*`src`"):
            guest.memcpy_htod_async(x, pinned)
        guest.memcpy_htod_async(x, guest.pinned(4, np.uint32))


def test_only_the_copy_that_began_a_capture_ends_it(both):
    _, _, stream = both
    stream.begin_capture()
    with pytest.raises(ValueError, match="another copy of cu began"):
        other.Stream.from_object(stream).end_capture()
    stream.end_capture()


def test_what_does_not_cross_is_named_as_the_other_copys(both):
    ours, theirs, stream = both
    x = ours.zeros(4, np.uint8)
    for call in (
        lambda: ours.enable_peer_access(theirs),
        lambda: cu.Ctx(theirs.device),
        lambda: x.zero(stream=theirs.event_create()),
        lambda: ours.stream_create(other.StreamFlags.NON_BLOCKING),
        lambda: ours.memcpy_2d(other.Memcpy2D()),
        lambda: ours.mem_prefetch_async(x, location=theirs.device),
        lambda: ours.memset_d8(theirs.mem_alloc(4), 0),
        lambda: ours.memset_d8(other.unordered(x), 0),
        lambda: ours.memcpy_htod(x, theirs.mem_host_alloc(4)),
    ):
        with pytest.raises(TypeError, match=r"`other_cu`, which is another copy of cu"):
            call()
    with pytest.raises(TypeError, match=r"must be a Ctx, not Stream$"):
        ours.enable_peer_access(stream)


def test_an_event_is_borrowed_and_a_marked_buffer_is_plain(both):
    ours, theirs, stream = both
    x, y = theirs.zeros(4, np.uint32), ours.zeros(4, np.uint32)
    side, event = theirs.stream_create(1), theirs.event_create()
    theirs.memset_d32_async(x, 1, stream=side)
    event.record(side)
    stream.wait_event(cu.Event.from_handle(event.value))
    for marked in other.readonly(x), other.unordered(x), cu.readonly(x):
        ours.memcpy_dtod_async(y, marked, stream=stream)
    assert y.to_host().tolist() == [1] * 4


def test_one_profile_serves_both_copies(both, standin, monkeypatch):
    receivers = []
    cupti = MagicMock(activity_register_callbacks=lambda _, to: receivers.append(to))
    monkeypatch.setitem(sys.modules, "cupti.cupti", cupti)
    with other.Ctx(1) as unseen:
        x = unseen.zeros(4, np.uint32)
        with cu.profile():
            with pytest.raises(RuntimeError, match="another copy"), other.profile():
                pytest.fail("the block ran")
            unseen.memset_d32_async(x, 1)
        assert (len(receivers), standin.has_pending_work) == (1, False)
    with other.profile():
        assert len(receivers) == 2


def test_both_copies_in_a_graph_of_pytorch(both):
    host, guest, _ = both
    x, y = host.zeros(4, np.uint32), guest.zeros(4, np.uint32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        host.memset_d32_async(x, 3)
        guest.memcpy_dtod_async(y, x)
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.replay()
        assert y.to_host().tolist() == [3] * 4
    graph.reset()
