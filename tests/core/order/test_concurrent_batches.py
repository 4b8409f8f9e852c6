"""`capture(concurrent=True)` keeps the edges that program order needs, and no others."""

import ctypes
import re
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from core.order import calls
from core.order.bench import ONE, WORDS, raw
from core.order.programs import Place, Program, Recording
from core.order.test_random_programs import bench, seeds
from standin.wire import poke

import cu
from cu._core.order.calls import begin, end

__all__ = ["bench"]


def edges_of(batch, driver):
    """Pairs of the nodes' numbers, in the order of their capture."""
    parents = driver.things[batch.graph._value].data.parents
    numbers = {node: n for n, node in enumerate(parents)}
    return {(numbers[p], numbers[node]) for node in parents for p in parents[node]}


@pytest.fixture
def edges(driver):
    return lambda batch: edges_of(batch, driver)


def concurrent(bench):
    return bench.stream().capture(concurrent=True)


def test_fields_that_are_stepped_in_turn_become_branches(bench, edges):
    fields = [(bench.zeros(), bench.zeros()) for _ in range(3)]
    with concurrent(bench) as batch:
        for value, (now, _) in enumerate(fields):
            bench.fill(now, value)
        for now, following in fields:
            bench.mix(following, now)
    assert edges(batch) == {(0, 3), (1, 4), (2, 5)}
    batch.launch()
    assert [following.to_host()[0] for _, following in fields] == [0, 1, 2]


def test_a_capture_is_a_chain_unless_asked(bench, edges):
    arrays = [bench.zeros() for _ in range(3)]
    with bench.stream().capture() as batch:
        for each in arrays:
            bench.fill(each, 1)
    assert edges(batch) == {(0, 1), (1, 2)}


def test_an_empty_capture_replays(bench, edges):
    with concurrent(bench) as batch:
        bench.kernels.fill(bench.zeros(0), 0, 0, grid=0, block=1)
    batch.launch()
    assert edges(batch) == set()


def test_copies_through_ordinary_host_memory_are_ordered(bench, edges):
    x, y, z, host = bench.zeros(), bench.zeros(), bench.zeros(), np.zeros(32, "u4")
    with concurrent(bench) as batch:
        bench.ctx.memcpy_dtoh_async(host[:WORDS], x)
        y.copy_from(host[:WORDS])
        z.copy_from(host[WORDS:])
    assert edges(batch) == {(0, 1)}


def test_memory_is_the_same_under_any_handle(bench, edges):
    x = bench.zeros()
    alias = cu.DevicePtr.from_handle(x.value + 32, 32)
    with concurrent(bench) as batch:
        bench.fill(x[:8], 1)
        bench.fill(x[8:], 2)
        bench.fill(alias, 3)
    assert edges(batch) == {(1, 2)}


def test_temporaries_do_not_share_memory(bench, edges):
    results = [bench.zeros() for _ in range(3)]
    with concurrent(bench) as batch:
        for value, result in enumerate(results):
            temporary = bench.zeros()
            bench.add(temporary, value)
            bench.mix(result, temporary)
            temporary.close()
    assert edges(batch) == {(n, n + 1) for n in (0, 1, 3, 4, 6, 7)}
    batch.launch()
    assert [result.to_host()[0] for result in results] == [0, 1, 2]


def test_a_graph_that_allocates_stays_a_chain_and_says_so(bench, edges):
    x, y = bench.zeros(), bench.zeros()
    with (
        pytest.warns(RuntimeWarning, match="allocates") as caught,
        concurrent(bench) as batch,
    ):
        bench.fill(x, 1)
        bench.fill(y, 1)
        bench.ctx.mem_alloc_async(64)
    assert edges(batch) == {(0, 1), (1, 2)}
    assert caught[0].filename == __file__


# What is not known stays ordered with everything.


def a_callback(bench, stream, x):
    stream.launch_host_func(lambda: None)


def another_librarys_memset(bench, stream, x):
    raw("cuMemsetD8Async", x.value, 0, 4, stream.value)


def a_raw_launch(bench, stream, x):
    bench.raw_mix.launch(x[:1], x[1:], np.uint32(1), np.uint32(0), **ONE)


def a_signal(bench, stream, x):
    stream.write_value32(x, 1)


def an_event_for_outside(bench, stream, x):
    bench.ctx.event_create().record_with_flags(stream, cu.EventRecordFlags.EXTERNAL)


def a_function_that_queues(count):
    def call(bench, stream, x):
        state, spans = stream._resource.stream, []
        bench.kernels.fill._signature.parameters[0].convert(x, spans)
        pending = begin(state, spans)
        for _ in range(count):
            another_librarys_memset(bench, stream, x)
        end(state, spans, pending)

    return call


@pytest.mark.parametrize(
    ("unknown", "count"),
    [
        *((each, 1) for each in (a_callback, another_librarys_memset, a_raw_launch)),
        *((each, 1) for each in (a_signal, an_event_for_outside)),
        *((a_function_that_queues(count), count) for count in (1, 3)),
    ],
)
def test_unknown_work_divides_a_batch(bench, edges, unknown, count):
    stream, (x, *others) = bench.stream(), (bench.zeros() for _ in range(5))
    with bench.ctx.current(), stream.capture(concurrent=True) as batch:
        for each in others[:2]:
            bench.fill(each, 1)
        unknown(bench, stream, x)
        for each in others[2:]:
            bench.fill(each, 1)
    last = 1 + count
    inner = {(n, n + 1) for n in range(2, last)}
    assert edges(batch) == {(0, 2), (1, 2), *inner, (last, last + 1), (last, last + 2)}


def test_unknown_work_may_come_first_and_last(bench, edges):
    stream, (x, y, z) = bench.stream(), (bench.zeros() for _ in "xyz")
    with bench.ctx.current(), stream.capture(concurrent=True) as batch:
        another_librarys_memset(bench, stream, z)
        bench.fill(x, 1)
        bench.fill(y, 1)
        another_librarys_memset(bench, stream, z)
    assert edges(batch) == {(0, 1), (0, 2), (1, 3), (2, 3)}


@pytest.fixture
def tables(load_once, launching):
    launching.variables.update(chosen=8, total=8, factor=4)
    return load_once(Path(__file__).with_name("tables.cu"), archs="compute_80")


TABLES = "pointers rows integers anything textures indirect follow_variable choose"
PLAIN = "points indices direct count scale"


@pytest.mark.parametrize("name", [*TABLES.split(), *PLAIN.split()])
def test_a_table_of_addresses_may_lead_anywhere(bench, edges, tables, name):
    x, y, memory = bench.zeros(), bench.zeros(), bench.zeros().ptr
    struct = getattr(tables, name.title(), None)
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        getattr(tables, name)(struct(rows=[memory] * 2) if struct else memory, **ONE)
        bench.fill(y, 1)
    assert edges(batch) == ({(0, 1), (1, 2)} if name in TABLES.split() else set())


def test_a_list_of_arrays_is_known_until_an_update_replaces_it(bench, edges, tables):
    x, y, z = bench.zeros(), bench.zeros(), bench.zeros()
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        bench.fill(y, 1)
        tables.pointers([x.view(dtype=np.float32)], **ONE)
        bench.fill(z, 1)
    batch.launch()
    assert edges(batch) == {(0, 2)}
    batch.update(tables.pointers, given=bench.ctx.zeros(1, np.uint64))
    batch.launch()
    assert edges(batch) == {(0, 2), (1, 2), (2, 3)}


@pytest.mark.parametrize("is_update", [False, True])
def test_a_struct_of_bare_addresses_may_lead_anywhere(bench, edges, tables, is_update):
    x, y = bench.zeros(), bench.zeros()
    bare = np.array(([0, x.value],), tables.Direct.dtype)
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        tables.direct(tables.Direct() if is_update else bare, **ONE)
        bench.fill(y, 1)
    if is_update:
        batch.update(tables.direct, given=bare)
    batch.launch()
    assert edges(batch) == {(0, 1), (1, 2)}


def test_a_kernel_that_sets_a_condition_keeps_its_place(bench, edges, tables):
    x, y = bench.zeros(), bench.zeros()
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        tables.decide(1, **ONE)
        bench.fill(y, 1)
    assert edges(batch) == {(0, 1), (1, 2)}


def test_variables_order_the_kernels_that_reach_them(bench, edges, tables):
    with concurrent(bench) as batch:
        tables.factor.write(2.0, bench.ctx)
        for kernel in (tables.scale, tables.count, tables.scale, tables.count):
            kernel(bench.ctx.empty(1, np.float32), **ONE)
    assert edges(batch) == {(0, 1), (0, 3), (2, 4)}


def test_a_programmatic_edge_stays_as_it_is(bench, edges, driver):
    stream, arrays = bench.stream(), [bench.zeros() for _ in range(6)]
    with stream.capture(concurrent=True) as batch:
        for each in arrays:
            bench.fill(each, 1)
        parents = driver.captures[0].graph.data.parents
        primary, secondary = list(parents)[2:4]
        parents[secondary][primary] = programmatic = 0x10001
    assert edges(batch) == {(0, 2), (1, 2), (2, 3), (3, 4), (3, 5)}
    assert parents[secondary] == {primary: programmatic}


def test_a_drawing_names_the_launchers(bench, driver, tables, monkeypatch):
    symbol = ctypes.create_string_buffer(b"_ZN6fields5clearEPf")

    def draw(a):
        text = (
            f'"node_0"[label="0\\n{symbol.value.decode()}"]; "node_1"[label="_Z1fv"];'
        )
        Path(ctypes.string_at(a.path).decode()).write_text(text)

    def get_name(a):
        assert driver.things[a.hfunc].data[1] == symbol.value.decode()
        poke(a.name, ctypes.addressof(symbol))

    monkeypatch.setattr(driver, "cuGraphDebugDotPrint", draw, raising=False)
    monkeypatch.setattr(driver, "cuFuncGetName", get_name, raising=False)
    with concurrent(bench) as batch:
        tables.fields_clear(None, **ONE)
    assert re.findall('label="(.*?)"', batch.graph.to_dot()) == [
        r"0\nfields_clear",
        "_Z1fv",
    ]


# Forks.


@contextmanager
def forked(bench, origin, side):
    event = bench.ctx.event_create()
    with origin.capture(concurrent=True) as batch:
        event.record(origin)
        side.wait_event(event)
        yield batch
        event.record(side)
        origin.wait_event(event)


def test_the_programs_own_event_orders_all_on_both_sides(bench, driver):
    (a, b), event = bench.streams(2), bench.ctx.event_create()
    arrays = [bench.zeros() for _ in range(6)]
    with forked(bench, a, b) as batch:
        for each in arrays[:3]:
            bench.fill(each, 1, a)
        event.record(a)
        b.wait_event(event)
        for each in arrays[3:]:
            bench.fill(each, 1, b)
    batch.launch()
    steps = bench.steps("fill")
    assert all(later.follows(each) for each in steps[:3] for later in steps[3:])
    assert not (steps[1].follows(steps[0]) or steps[5].follows(steps[4]))


def test_forked_streams_get_only_the_edges_of_conflicts(bench, edges):
    (a, b), (x, y, z) = bench.streams(2), (bench.zeros() for _ in "xyz")
    with forked(bench, a, b) as batch:
        bench.fill(x, 1, a)
        bench.fill(y, 2, a)
        bench.mix(z, y, b)
        bench.look(x, b)
    assert edges(batch) == {(1, 2), (0, 3)}


def test_a_free_follows_the_work_of_another_branch(bench, edges):
    (a, b), x = bench.streams(2), bench.zeros()
    with pytest.warns(RuntimeWarning), forked(bench, a, b) as batch:
        temporary = bench.ctx.mem_alloc_async(4 * WORDS, a)
        bench.fill(temporary, 3, a)
        bench.mix(x, temporary, b)
        with bench.ctx.current():
            cu.mem_free_async(temporary, a)
    assert {(0, 1), (1, 2), (2, 3)} <= edges(batch)
    batch.launch()
    assert x.to_host()[0] == 3


@pytest.mark.parametrize("is_ordered", [True, False])
def test_branches_that_talk_through_a_flag_stay_apart(bench, edges, is_ordered):
    flag, a, b = bench.zeros(1), bench.stream(), bench.stream(ordered=is_ordered)
    shared = cu.unordered(flag) if is_ordered else flag
    with forked(bench, a, b) as batch:
        bench.launch("spin", shared, 1, stream=a)
        a_callback(bench, b, None)
        bench.launch("add", shared, 1, 1, stream=b)
    assert edges(batch) == {(1, 2)}
    batch.launch()
    assert flag.to_host() == 1


# Updates.


def test_an_update_adds_the_edge_that_it_needs_and_keeps_earlier_updates(bench, edges):
    x, y, z, w = (bench.zeros() for _ in range(4))
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        bench.mix(y, z)
        bench.fill(z[:1], 0)
    batch.update(0, out=w, salt=5)
    batch.launch()
    batch.update(1, source=w)
    batch.launch()
    assert edges(batch) == {(0, 1), (1, 2)}
    assert (x.to_host()[0], y.to_host()[0]) == (0, 5)


def test_updates_that_leave_no_conflict_keep_the_executable(bench, edges, driver):
    x, y, z, w = (bench.zeros() for _ in range(4))
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        bench.fill(y, 2)
        bench.mix(z, x)
    batch.launch()
    before = driver.calls["cuGraphInstantiate"]
    for first, second in ((y, x), (x, y), (w, x)):
        batch.update(0, out=first)
        batch.update(1, out=second)
        batch.update(2, source=first)
        batch.launch()
    assert driver.calls["cuGraphInstantiate"] == before
    assert (edges(batch), z.to_host()[0]) == ({(0, 2)}, 40)


def test_a_new_executable_keeps_and_follows_the_memory_of_updates(bench):
    x, y, z, other = bench.zeros(), bench.zeros(), bench.zeros(), bench.stream()
    with concurrent(bench) as batch:
        bench.fill(x[:8], 1)
        bench.mix(y, z)
    fresh = bench.zeros()
    batch.update(1, source=fresh)
    batch.update(0, out=fresh[:8])
    bench.fill(fresh, 7, other)
    fresh.close()
    bench.fill(bench.zeros(), 9, other)
    batch.launch()
    assert y.to_host().tolist() == [1] * 8 + [7] * 8


@pytest.mark.parametrize("is_held_elsewhere", [False, True])
def test_an_update_orders_a_graph_that_can_have_one_executable(
    bench, is_held_elsewhere
):
    x, y, (a, b) = bench.zeros(), bench.zeros(), bench.streams(2)
    with pytest.warns(RuntimeWarning), forked(bench, a, b) as batch:
        bench.ctx.mem_alloc_async(64, a)
        bench.fill(x, 1, a)
        bench.fill(y, 2, b)
    batch.launch()
    # Another thread may be holding the old executable's resource, to release it.
    _held = batch._exec._resource if is_held_elsewhere else None
    batch.update(1, out=x)
    batch.launch()
    assert x.to_host()[0] == 2


def test_an_update_may_name_a_family(bench, edges, tables):
    x, y = bench.zeros(), bench.zeros()
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        tables.overloaded(y, **ONE)
    batch.update(tables.overloaded, given=x)
    batch.launch()
    assert edges(batch) == {(0, 1)}


def test_a_replay_that_was_cut_short_leaves_no_race(bench, driver, monkeypatch):
    x, y = bench.zeros(), bench.zeros()
    with concurrent(bench) as batch:
        bench.fill(x, 1)
        bench.fill(y, 2)
    batch.update(1, out=x)
    for name in ("cuGraphAddDependencies", "cuGraphInstantiate"):
        with monkeypatch.context() as patch, pytest.raises(cu.InvalidValueError):
            for form in {name, f"{name}_v2"} & set(dir(driver)):
                patch.setattr(driver, form, lambda _: 1)
            batch.launch()
    batch.launch()
    assert x.to_host()[0] == 2


# Random programs.


class Concurrent(Program):
    """Forks, threads, releases and updates, checked for races and against NumPy."""

    ACTIONS = (*Program.ACTIONS[1:], ("work", 8), ("capture", 3), ("update", 12))
    is_concurrent, most_captured = True, 16


def test_random_programs_have_no_race(bench):
    for seed in seeds(8):
        Concurrent(bench, seed).run(40)


class Sequence(Program):
    """One plain sequence, whose graph is compared with the one that the rules give."""

    RAW = calls.raw_mix, calls.launch_kernel

    def act(self, length):
        place = self.places[0]
        with place.stream.capture(concurrent=self.is_concurrent) as batch:
            operations = [self.draw(lambda f: f.can_be_captured) for _ in range(length)]
            for operation in operations:
                self.call(operation, Place("no stream", None))
        self.edges = edges_of(batch, self.driver)
        self.needed = self.needed_edges(operations)
        self._replay(Recording(batch, operations), place)
        self.driver.finish()
        self.ctx.synchronize()
        self.bytes = [self.bytes_of(region) for region in self.regions]

    def bytes_of(self, region):
        found = np.empty(WORDS, np.uint32)
        self.ctx.memcpy_dtoh(found, region.handle)
        return found.tobytes()

    def needed_edges(self, operations):
        ancestors, edges = defaultdict(set), set()
        for later, operation in enumerate(operations):
            for earlier, other in reversed(list(enumerate(operations[:later]))):
                is_unknown = operation.form in self.RAW or other.form in self.RAW
                is_needed = is_unknown or operation.conflicts_with(other)
                if is_needed and earlier not in ancestors[later]:
                    edges.add((earlier, later))
                    ancestors[later] |= {earlier, *ancestors[earlier]}
        return edges


def test_random_sequences_get_just_the_needed_edges_and_the_same_bytes(bench):
    for seed in seeds(8):
        plain, spread = Sequence(bench, seed), Sequence(bench, seed)
        spread.is_concurrent = True
        plain.run(30)
        spread.run(30)
        assert spread.edges == spread.needed != plain.edges
        assert spread.bytes == plain.bytes
