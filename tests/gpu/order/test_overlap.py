"""Work that does not conflict still runs at once, and the host never waits for it."""

import numpy as np
import pytest
from gpu.order import racing
from gpu.order.launches import DELAY, ONE, N, copy, fill, full, values

import cu

pytestmark = pytest.mark.gpu


@pytest.fixture
def unordered_streams(ctx):
    flags = cu.StreamFlags.NON_BLOCKING
    return [ctx.stream_create(flags, ordered=False) for _ in range(2)]


def test_a_conflict_holds_up_the_stream_and_not_the_host(ctx, gate, first, second):
    x, y = full(ctx, 7), full(ctx, 0)
    gate.hold(first, writes=x)
    copy(y, x, 0, second)
    assert gate.is_holding()
    assert not second.query()
    gate.open()
    assert values(y) == {7}


@pytest.mark.usefixtures("past_first_waits")
def test_readers_overlap(ctx, gate, first, second, third):
    x, ys = full(ctx, 0), [full(ctx, 0) for _ in range(3)]
    fill(x, 7, DELAY, first)
    for stream, y in zip((first, second, third), ys, strict=True):
        gate.hold(stream, writes=y, reads=x)
    assert gate.is_holding()


@pytest.mark.usefixtures("past_first_waits")
def test_a_copy_reads_beside_a_kernel(ctx, gate, first, second):
    x, y = full(ctx, 7), full(ctx, 0)
    y.copy_from(x, stream=second)
    ctx.synchronize()
    gate.hold(first, reads=x)
    y.copy_from(x, stream=second)
    assert values(y) == set(x.to_host(stream=second).tolist()) == {7}
    assert gate.is_holding()


@pytest.mark.parametrize("kind", ["buffer", "pinned"])
@pytest.mark.usefixtures("past_first_waits")
def test_writers_of_adjacent_slices_overlap(ctx, gate, first, second, third, kind):
    x = full(ctx, 0) if kind == "buffer" else ctx.pinned(N, np.int32)
    gate.hold(first, writes=x[:100])
    gate.hold(second, writes=x[100:101])
    gate.hold(third, writes=x[101:])
    assert gate.is_holding()


@pytest.mark.usefixtures("past_first_waits")
def test_const_pointers_in_structs_overlap(ctx, gate, first, second):
    x, ys = full(ctx, 0), [full(ctx, 0), full(ctx, 0)]
    for stream, y in zip((first, second), ys, strict=True):
        racing.hold_pair(racing.Pair(y=y, x=x), *gate.seat(), **ONE, stream=stream)
    assert gate.is_holding()


@pytest.mark.parametrize("mark", ["readonly", "unordered"])
@pytest.mark.parametrize("how", ["launcher", "struct", "raw"])
@pytest.mark.usefixtures("past_first_waits")
def test_marked_pointers_overlap(ctx, gate, first, second, mark, how):
    x = getattr(cu, mark)(full(ctx, 0))
    assert isinstance(x, cu.Buffer)
    for stream in (first, second):
        address, seat = gate.seat()
        if how == "launcher":
            racing.hold(x, None, address, seat, **ONE, stream=stream)
        elif how == "struct":
            racing.hold_pair(racing.Pair(y=x), address, seat, **ONE, stream=stream)
        else:
            launch = racing.hold.function(ctx).launch
            launch(x, None, np.uint64(address), np.int32(seat), **ONE, stream=stream)
    assert gate.is_holding()


@pytest.mark.parametrize("mark", ["readonly", "unordered"])
@pytest.mark.usefixtures("past_first_waits")
def test_marks_combine_with_strided_either_way(ctx, gate, first, second, mark):
    x, marked = ctx.pinned(N, np.int32)[::2], getattr(cu, mark)
    gate.hold(first, writes=cu.strided(marked(x)))
    gate.hold(second, writes=marked(cu.strided(x)))
    assert gate.is_holding()


@pytest.mark.usefixtures("past_first_waits")
def test_variables_order_only_their_writers(ctx, gate, first, second):
    ys = full(ctx, 0), full(ctx, 0)
    racing.setting.write(7, ctx)
    gate.hold(first)
    racing.copy_setting(ys[0], grid=1, block=N, stream=first)
    racing.post(1, **ONE, stream=first)
    racing.copy_setting(ys[1], grid=1, block=N, stream=second)
    racing.leave_variables_alone(**ONE, stream=second)
    second.synchronize()
    assert gate.is_holding()


def test_a_later_wait_covers_only_the_conflicting_call(ctx, gate, first, second):
    x, y = full(ctx, 0), full(ctx, 0)
    fill(x, 1, DELAY, first)
    copy(y, x, 0, second)
    fill(x, 2, DELAY, first)
    gate.hold(first)
    copy(y, x, 0, second)
    assert values(y) == {2}
    assert gate.is_holding()


@pytest.mark.parametrize("is_fresh", [False, True])
def test_copies_run_ahead_of_the_kernels_that_they_feed(
    ctx, gate, first, second, is_fresh
):
    host, y = ctx.pinned(N, np.int32), full(ctx, 0)
    ring = [full(ctx, 0), full(ctx, 0)]

    def upload(number):
        x = ctx.empty(N, np.int32, stream=first) if is_fresh else ring[number % 2]
        x.copy_from(host, stream=first)
        return x

    for number in range(4):
        copy(y, upload(number), DELAY, second)
    gate.hold(second, reads=upload(4))
    upload(5)
    first.synchronize()
    assert gate.is_holding()


def test_nothing_waits_by_itself_on_unordered_streams(ctx, gate, unordered_streams):
    x = full(ctx, 0)
    for stream in unordered_streams:
        gate.hold(stream, writes=x)
    assert gate.is_holding()


def test_an_unordered_stream_keeps_its_memory(ctx, unordered_streams):
    (one, other), y = unordered_streams, full(ctx, 0)
    for value in (1, 2, 3):
        x = ctx.empty(N, np.int32, stream=one)
        x.copy_from(np.full(N, value, np.int32))
        copy(y, x, DELAY, other)
        del x
        for fresh in [ctx.empty(N, np.int32, stream=one) for _ in range(8)]:
            fill(fresh, -1, 0, one)
        ctx.synchronize()
        assert values(y) == {value}


def test_arrays_overlap_on_unordered_streams(library, gate, unordered_streams):
    arrays = [library.full(0), library.full(0)]
    for stream, array in zip(unordered_streams, arrays, strict=True):
        gate.hold(stream, writes=array)
    assert gate.is_holding()


def test_arrays_overlap_where_each_stream_is_made_current(ctx, library, gate):
    arrays, streams = [library.full(0), library.full(0)], [
        library.stream() for _ in "ab"
    ]
    ctx.synchronize()
    for stream, array in zip(streams, arrays, strict=True):
        library.use(stream)
        gate.hold(writes=array)
    assert gate.is_holding()
