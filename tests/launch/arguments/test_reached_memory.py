"""Memory behind views, lists and arrays of structs is checked, ordered and kept."""

import ctypes
import struct

import numpy as np
import pytest
from launch.arguments.arrays import address_in
from launch.arguments.races import held_without_races
from releases import eventually, is_kept
from standin.clocks import READ, WRITE

import cu

ONE = {"grid": 1, "block": 1}


def words(pointer, count):
    return struct.unpack(f"{count}Q", ctypes.string_at(address_in(pointer), 8 * count))


def count_in(data):
    return struct.unpack("i", data)[0]


def gather_moves(out, rows, n):
    sources = words(rows, count_in(n))
    return [(address_in(out) + 4 * i, row) for i, row in enumerate(sources)]


def each_moves(groups, n):
    pointers = words(groups, 2 * count_in(n))
    return list(zip(pointers[::2], pointers[1::2], strict=True))


MOVES = {
    "copy": lambda y, x: [(address_in(y), address_in(x))],
    "work": lambda job: [(address_in(job, 16), address_in(job))],
    "gather": gather_moves,
    "gather_rows": lambda out, rows: [(address_in(out), words(rows, 2)[1])],
    "each": each_moves,
}
"""By kernel: the destination and source of each float that it copies."""


@pytest.fixture
def busy(natural, ctx, driver, monkeypatch):
    """Kernels wait in their streams, and none may race with another."""
    for name, moves in MOVES.items():

        def run(*arguments, moves=moves):
            for to, source in moves(*arguments):
                ctypes.memmove(to, source, 4)

        def footprint(*arguments, moves=moves):
            pairs = moves(*arguments)
            return [(WRITE, to, 4) for to, _ in pairs] + [
                (READ, s, 4) for _, s in pairs
            ]

        monkeypatch.setitem(driver.kernels, name, run)
        monkeypatch.setitem(driver.footprints, name, footprint)
    with held_without_races(driver):
        yield


KINDS = "span", "field", "list", "list in a field", "structs", "raw"


@pytest.fixture
def move(natural, ctx, busy):
    """Copies one float by way of each kind of argument."""

    def move(kind, y, x, stream):
        match kind:
            case "span":
                natural.copy(y, x, **ONE, stream=stream)
            case "field":
                job = natural.Job(in_=x, out=y.view((1, 1)))
                natural.work(job, **ONE, stream=stream)
            case "list":
                natural.gather(y, [x], 1, **ONE, stream=stream)
            case "list in a field":
                natural.gather_rows(
                    y, natural.Rows(rows=(None, x)), **ONE, stream=stream
                )
            case "structs":
                groups = ctx.to_device([natural.Group(out=y, in_=x)])
                natural.each(groups, 1, **ONE, stream=stream)
            case "raw":
                groups = ctx.to_device([natural.Group(out=y, in_=x)])
                function = natural.each.function(ctx)
                function.launch(groups, np.int32(1), **ONE, stream=stream)

    return move


def cells(ctx, *values):
    return [ctx.to_device(np.float32([value])) for value in values]


def new_stream(ctx):
    return ctx.stream_create(cu.StreamFlags.NON_BLOCKING)


def test_a_chain_over_streams_runs_in_order(ctx, move):
    for kind in KINDS:
        a, b, c, d = cells(ctx, 1, 2, 3, 4)
        streams = [new_stream(ctx) for _ in range(3)]
        for (y, x), stream in zip([(b, a), (c, b), (b, d)], streams, strict=True):
            move(kind, y, x, stream)
        assert [each.to_host()[0] for each in (b, c)] == [4, 1], kind


def test_readers_do_not_wait_for_each_other(ctx, move, driver):
    for kind in KINDS:
        x, y, z = cells(ctx, 1, 2, 3)
        first, second = new_stream(ctx), new_stream(ctx)
        # The first wait for a stream may be for work that does not conflict.
        for stream in first, second, first:
            move(kind, y, z, stream)
        ctx.synchronize()
        driver.order.clear()
        move(kind, y, x, first)
        move(kind, z, x, second)
        earlier, later = (step for step in driver.order.steps if "kernel" in step.what)
        assert not later.follows(earlier), kind


def test_memory_is_kept_until_the_kernel_has_run(ctx, move, driver):
    for kind in KINDS:
        (y,), x, stream = cells(ctx, 0), ctx.mem_alloc(4), new_stream(ctx)
        value = x.value
        move(kind, y, x, stream)
        del x
        with driver.stuck():
            cu._core.lifetime.release.poll()
            assert driver.is_live(value), kind
        stream.synchronize()
        assert eventually(lambda value=value: not is_kept(driver, value)), kind


def test_lists_wait_for_no_kernel_and_each_has_its_own_table(
    natural, ctx, busy, driver
):
    out, stream = ctx.zeros(20, "f4"), new_stream(ctx)
    rows = cells(ctx, *range(20))
    driver.order.clear()
    for n, row in enumerate(rows):
        natural.gather(out[n:], [row], 1, **ONE, stream=stream)
    kernels = [step for step in driver.order.steps if "gather" in step.what]
    assert [step.is_confirmed for step in kernels] == [False] * 20
    assert out.to_host().tolist() == list(range(20))


def test_a_table_is_uploaded_only_for_new_addresses(natural, ctx, busy, driver):
    out, rows = ctx.zeros(2, "f4"), cells(ctx, 1, 2)

    def uploads(launcher, *arguments):
        driver.order.clear()
        for stream in new_stream(ctx), new_stream(ctx):
            launcher(*arguments, 2, **ONE, stream=stream)
        return sum("copy" in step.what for step in driver.order.steps)

    assert uploads(natural.gather, out, rows) == 1
    assert uploads(natural.gather, out, rows[::-1]) == 1
    assert out.to_host().tolist() == [2, 1]
    ctx.trim()
    assert uploads(natural.gather, out, rows) == 1


def test_a_captured_list_is_replayed_and_updated(natural, ctx, busy):
    out, stream, other = ctx.zeros(2, "f4"), new_stream(ctx), new_stream(ctx)
    a, b, c = cells(ctx, 1, 2, 3)
    with stream.capture() as batch:
        natural.gather(out, [a, b], 2, **ONE)
    del a
    for _ in range(3):
        natural.gather(out, cells(ctx, 8, 9), 2, **ONE, stream=other)
    natural.copy(b, c, **ONE, stream=other)
    batch.launch()
    assert out.to_host().tolist() == [1, 3]
    batch.update(natural.gather, rows=[*cells(ctx, 5), c])
    natural.copy(c, *cells(ctx, 6), **ONE, stream=other)
    batch.launch()
    assert out.to_host().tolist() == [5, 6]


def test_a_captured_view_is_updated(natural, ctx, busy):
    y, a, b, c = cells(ctx, 0, 1, 2, 3)
    with new_stream(ctx).capture() as batch:
        natural.copy(y, a, **ONE)
    batch.update(natural.copy, x=b)
    natural.copy(b, c, **ONE, stream=new_stream(ctx))
    batch.launch()
    assert y.to_host()[0] == 3


def test_marks_on_a_list_apply_to_each_array(natural, ctx):
    parameter, spans = natural.scatter._signature.parameters[0], []
    parameter.convert(cu.readonly(cu.reinterpret([ctx.empty(1, "i4")] * 2)), spans)
    assert [span.intent.writes for span in spans] == [False] * 3


def test_a_wrong_item_is_named(natural, ctx, sent):
    x, closed = cells(ctx, 1, 2)
    closed.close()
    with pytest.raises(
        TypeError, match=r"`rows\[1\]` is `const float \*`, but got .* int32"
    ):
        sent(natural.gather, x, [x, ctx.empty(1, "i4")], 2)
    with pytest.raises(ValueError, match=r"`rows\[0\]`: the Buffer is closed"):
        sent(natural.gather, x, [closed], 1)
    with pytest.raises(TypeError, match=r"`array\[1\]` must be a Group, not Body"):
        ctx.to_device([natural.Group(), natural.Body()])
    with pytest.raises(TypeError, match=r"`dtype` must be Body\.dtype"):
        ctx.to_device([natural.Body()], "f4")


def test_an_array_of_addresses_and_an_empty_list_pass(natural, ctx, sent):
    table = ctx.zeros(2, "u8")
    assert address_in(sent(natural.scatter, table, 1, 0)[0]) == table.value
    assert sent(natural.scatter, [], 1, 0)[0] == bytes(8)


def test_a_list_of_structs_becomes_records(natural, ctx):
    bodies = ctx.to_device([natural.Body(mass=n / 2, id=n) for n in range(3)])
    assert bodies.dtype == natural.Body.dtype
    assert bodies.to_host().tolist() == [(0, 0), (0.5, 1), (1, 2)]
