"""A kernel may change the table of a `T **`, and each launch still gets its list."""

import ctypes
import struct

import pytest
from core.order.bench import raw
from launch.arguments.arrays import address_in
from launch.arguments.races import held_without_races
from launch.arguments.test_reached_memory import ONE, cells, new_stream, words
from standin.clocks import READ, WRITE

import cu

PLACES = {
    "turn": lambda out, rows: (address_in(out), address_in(rows)),
    "turn_field": lambda turn: (address_in(turn), address_in(turn, 8)),
    "turn_inner": lambda out, lists: (address_in(out), words(lists, 2)[1]),
}
"""By kernel: the addresses of its result, and of the table that it changes."""


@pytest.fixture(autouse=True)
def busy(natural, ctx, driver, monkeypatch):
    for name, places in PLACES.items():

        def run(*arguments, places=places):
            out, table = places(*arguments)
            first, second = struct.unpack("2Q", ctypes.string_at(table, 16))
            ctypes.memmove(out, first, 4)
            ctypes.memmove(table, struct.pack("2Q", second, first), 16)

        def footprint(*arguments, places=places):
            out, table = places(*arguments)
            return [(WRITE, out, 4), (READ, table, 16), (WRITE, table, 16)]

        monkeypatch.setitem(driver.kernels, name, run)
        monkeypatch.setitem(driver.footprints, name, footprint)
    with held_without_races(driver):
        yield


def arguments_of(natural, name, out, rows):
    """By the names of the kernel's parameters."""
    if name == "turn_field":
        return {"t": natural.Turn(out=out, rows=rows)}
    return {"out": out} | (
        {"rows": rows} if name == "turn" else {"lists": [None, rows]}
    )


def results(run, out):
    return [(run(), out.to_host()[0])[1] for _ in range(3)]


@pytest.mark.parametrize("concurrent", [False, True])
@pytest.mark.parametrize("name", PLACES)
def test_launches_replays_and_updates_agree(natural, ctx, name, concurrent):
    kernel, stream = getattr(natural, name), new_stream(ctx)
    out, *rows = cells(ctx, 0, 1, 2)
    arguments = arguments_of(natural, name, out, rows)
    assert results(lambda: kernel(**arguments, **ONE), out) == [1] * 3
    with stream.capture(concurrent=concurrent) as batch:
        kernel(**arguments, **ONE)
    assert results(batch.launch, out) == [1] * 3
    for first in 3, 5:
        batch.update(0, **arguments_of(natural, name, out, cells(ctx, first, 4, 4)))
        assert results(lambda: batch.launch(new_stream(ctx)), out) == [first] * 3
    with batch.graph.instantiate() as again:
        assert results(lambda: again.launch(stream), out) == [1] * 3


def test_an_update_gives_a_list_where_addresses_were_captured(natural, ctx):
    out, *rows = cells(ctx, 0, 1, 2)
    with new_stream(ctx).capture() as batch:
        natural.turn(out, ctx.zeros(2, "u8"), **ONE)
    batch.update(0, rows=rows)
    assert results(batch.launch, out) == [1] * 3


def test_launches_on_any_streams_neither_share_a_table_nor_wait(natural, ctx, driver):
    rows, outs = cells(ctx, 1, 2), cells(ctx, *[0] * 30)
    with ctx.current():
        number = raw("cuStreamCreate", 1)
    with cu.Stream.from_handle(number) as theirs:
        streams = [new_stream(ctx), new_stream(ctx), theirs]
        driver.order.clear()
        for n, out in enumerate(outs):
            natural.turn(out, rows, **ONE, stream=streams[n % 3])
        kernels = [step for step in driver.order.steps if "turn" in step.what]
        assert not any(step.is_confirmed for step in kernels)
        # The first wait for a stream may be for work that does not conflict.
        assert not any(map(kernels[-2].follows, kernels[3::3]))
        assert [out.to_host()[0] for out in outs] == [1] * 30
    with ctx.current():
        raw("cuStreamDestroy", number)


@pytest.mark.parametrize("name", ["turn", "turn_field"])
def test_the_host_waits_for_no_copy_after_the_first_launch(natural, ctx, driver, name):
    out, *rows = cells(ctx, 0, 1, 2)
    arguments, stream = arguments_of(natural, name, out, rows), new_stream(ctx)
    for _ in range(5):
        getattr(natural, name)(**arguments, **ONE, stream=stream)
        assert not any(step.is_confirmed for step in list(driver.order.steps)[-2:])


def test_a_raw_launch_cannot_change_the_table_that_others_share(natural, ctx):
    out, *rows = cells(ctx, 0, 1, 2)
    turn = natural.Turn(out=out, rows=rows)
    natural.turn_field.function(ctx).launch(turn, **ONE)
    natural.turn_field(turn, **ONE)
    assert out.to_host()[0] == 1
