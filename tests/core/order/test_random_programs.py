"""Random programs get the results of program order, and wait for no more than they must.

A failure ends with the program's calls. `CU_ORDER_ROUNDS=20` runs 20 times as many.
"""

import os
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from core.order.bench import MOST_RANGES, PATIENCE, WORDS
from core.order.calls import FORMS, mix
from core.order.programs import Operation, Place, Program, Region

import cu

ROUNDS = int(os.environ.get("CU_ORDER_ROUNDS", "1"))
WITH_STREAM = [form for form in FORMS if form.has_stream]


@pytest.fixture
def bench(bench):
    bench.raw_mix = bench.kernels.mix.function(bench.ctx)
    yield bench
    del bench.raw_mix


def seeds(count, group=0):
    return range(group * 1_000_000, group * 1_000_000 + count * ROUNDS)


@pytest.mark.parametrize("group", range(8))
def test_results_are_those_of_program_order(bench, group):
    for seed in seeds(15, group):
        Program(bench, seed).run(60)


class Long(Program):
    """Passes the limits after which `cu` merges ranges, or stops recording events."""

    ACTIONS = (*Program.ACTIONS, ("repeat", 3), ("scatter", 3))

    def repeat(self):
        operation = self.draw(lambda form: form.is_launcher)
        place, length = self.rng.choice(self.places), len(self.log)
        for _ in range(PATIENCE + self.rng.randint(-4, 4)):
            self.perform(operation, place)
        self.log[length + 1 :] = [f"and {len(self.log) - length - 1} times more"]

    def scatter(self):
        """Reads that do not cover one another, so that none can be forgotten."""
        source, *others = self.rng.sample(self.regions, len(self.regions))
        for salt in range(4 * MOST_RANGES):
            n = self.rng.randint(1, 3)
            ends = self.draw_span(others, n), self.draw_span([source], n)
            self.perform(Operation(mix, *ends, salt), self.rng.choice(self.places))


def test_results_are_right_beyond_the_limits(bench):
    for seed in seeds(8):
        Long(bench, seed).run(60)


class Frugal(Program):
    """Checks that a wait ends at a conflicting call, or at one before the first wait."""

    ACTIONS = (("work", 1),)
    forms = WITH_STREAM

    def set_up(self):
        self.operations, self.pending, self.first_waits = {}, Counter(), {}
        self.exact_waits = 0
        super().set_up()

    def choose_places(self):
        # With no stream, a Buffer's copy may go on a stream that the program cannot see.
        return [place for place in super().choose_places() if place.stream is not None]

    def allocate(self, kind):
        super().allocate(kind)
        self.catch_up()

    def catch_up(self):
        self.log.append("synchronize")
        self.ctx.synchronize()
        self.pending.clear()

    def perform(self, operation, place):
        if max(self.pending.values(), default=0) + 2 >= MOST_RANGES:
            self.catch_up()
        self.pending.update(span.region for _, span in operation.accesses)
        order = self.bench.order
        order.waits.clear()
        super().perform(operation, place)
        step = self.bench.last_step()
        for wait in list(order.waits):
            if wait.step.thread == step.thread:
                self.judge(wait, operation)
        self.operations[step] = operation
        assert len(self.operations) < PATIENCE

    def judge(self, wait, operation):
        last = wait.last_call
        if last not in self.operations or last.is_confirmed:
            return
        first_wait = self.first_waits.setdefault(last.track, wait.step)
        if last.tick > first_wait.tick:
            assert self.operations[last].conflicts_with(operation)
            self.exact_waits += 1


@pytest.mark.parametrize("group", range(2))
def test_no_call_waits_for_a_reader_or_a_disjoint_slice(bench, group):
    programs = [Frugal(bench, seed) for seed in seeds(15, group)]
    for program in programs:
        program.run(60)
    assert sum(program.exact_waits for program in programs) > 100


class Part(Program):
    """One thread's share of a program: its own slices, and data that all only read."""

    ACTIONS = (("work", 20), ("read", 1), ("let_go", 1))

    def __init__(self, whole, seed, rows):
        super().__init__(whole.bench, seed)
        self.places, self.shared = whole.places, whole.regions
        self.regions = [
            Region(f"row{n}", "buffer", row.ptr, row, self.rng)
            for n, row in enumerate(rows)
        ]

    def sources(self):
        return [*self.regions, *self.shared]


class AtOnce(Program):
    THREADS = 4

    def act(self, length):
        table = self.ctx.zeros((2, self.THREADS, WORDS), "u4")
        parts = [
            Part(self, self.rng.random(), [table[0][n], table[1][n]])
            for n in range(self.THREADS)
        ]
        barrier = threading.Barrier(self.THREADS)

        def run(part):
            barrier.wait()
            part.act(length)

        with ThreadPoolExecutor(self.THREADS) as pool:
            list(pool.map(run, parts))
        # Each thread's reads must be remembered for the write that follows them.
        super().act(10)
        for part in parts:
            part.places = self.places
            part.check()


def test_threads_that_run_at_once_share_streams_and_allocations(bench):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for seed in seeds(10):
            AtOnce(bench, seed).run(30)
    finally:
        sys.setswitchinterval(interval)


class Careless(Program):
    """Uses only streams that `cu` does not order."""

    ACTIONS = (("work", 20), ("let_go", 2))
    forms = WITH_STREAM

    def choose_places(self):
        kinds = ["non-blocking", "non-blocking", "blocking"]
        return [self.new_place(kind, ordered=False) for kind in kinds]

    def check(self):
        self.ctx.synchronize()
        self.places = [Place("legacy", cu.Stream.LEGACY, is_default=True)]
        super().check()


class ByHand(Careless):
    """Waits by an event for each earlier call that conflicts."""

    ACTIONS = (*Careless.ACTIONS, ("renew", 2))

    def set_up(self):
        self.events = []
        super().set_up()

    def perform(self, operation, place):
        for earlier, event in self.events:
            if earlier.conflicts_with(operation):
                place.stream.wait_event(event)
        super().perform(operation, place)
        self.events.append((operation, self.ctx.event_create()))
        self.events[-1][1].record(place.stream)


def test_programs_that_are_ordered_by_hand_pass(bench):
    for seed in seeds(10):
        ByHand(bench, seed).run(30)


class Unwatched(Careless):
    def expect_order(self):
        """Leaves it to the results to show a race."""


@pytest.mark.parametrize(
    ("program", "message"), [(Careless, "does not follow"), (Unwatched, "==")]
)
def test_programs_that_nothing_orders_fail(bench, program, message):
    for seed in range(5):
        with pytest.raises(AssertionError, match=message):
            program(bench, seed).run(60)
