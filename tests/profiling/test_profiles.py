"""What a profile prints and saves."""

import csv
import json

import pytest
from core.order.bench import raw

import cu
from cu._core.lifetime.other_copies import context_synchronizers

NAME = 'void f<1, "2">(int, float)'


@pytest.fixture
def profile():
    profile = cu.Profile()
    profile.activities = [
        cu.Activity(NAME, "kernel", 0, 1500, 0, 7, (2, 1, 1), (32, 4, 1), 16, 0),
        cu.Activity("memset", "memset", 2000, 500, 0, 8, bytes=64),
        cu.Activity(NAME, "kernel", 3000, 2000, 0, 7, (2, 1, 1), (32, 4, 1), 16, 0),
    ]
    return profile


def test_totals_are_by_name_and_longest_first(profile):
    _, first, second = str(profile).splitlines()
    assert first.split(None, 4) == ["0.004", "87.5%", "2", "1.8", NAME]
    assert second.endswith("memset")


def test_a_name_stays_one_cell_of_the_csv(profile, tmp_path):
    profile.save(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        rows = [
            (row["name"], row["block"], row["bytes"]) for row in csv.DictReader(file)
        ]
    assert rows[:2] == [(NAME, "32x4x1", ""), ("memset", "", "64")]


def test_a_trace_is_in_microseconds_with_a_track_for_each_stream(profile, tmp_path):
    profile.save(tmp_path / "a.json")
    events = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    spans = [(e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
    assert spans == [(7, 0, 1.5), (8, 2, 0.5), (7, 3, 2)]


def test_the_last_wait_passes_over_a_context_that_its_owner_destroyed(ctx, driver):
    number = cu.ctx_create(ctx.device).detach()
    theirs = cu.Ctx.from_handle(number)
    raw("cuCtxDestroy", number)
    data = ctx.zeros(4, "uint8")
    with driver.held():
        ctx.memset_d8_async(data, 1, stream=(stream := ctx.stream_create()))
        for synchronize in context_synchronizers:
            synchronize()
        assert stream.query()
    theirs.close()
    driver.faults.clear()


def test_a_path_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    with (
        pytest.raises(ValueError, match="`path`"),
        cu.profile(tmp_path / "no" / "a.csv"),
    ):
        pytest.fail("the block ran")
