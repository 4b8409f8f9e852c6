"""Random programs give the results of their steps in sequence, whatever their streams."""

import traceback
from bisect import bisect_left
from functools import partial

import pytest
from gpu.order.programs import STEPS, Program

pytestmark = pytest.mark.gpu

SEEDS = range(12)
MIXES = [
    "buffers",
    "buffers graphs",
    "torch",
    "cupy",
    "torch views",
    "cupy views",
    "torch graphs",
    "torch cupy views graphs",
]
"""From the plain to the full, so that the mixes that fail tell where a fault lies."""


@pytest.fixture(params=MIXES)
def program(request, ctx):
    features = request.param.split()
    names = [name for name in ("torch", "cupy") if name in features]
    libraries = {name: request.getfixturevalue(name) for name in names}
    return partial(Program, ctx, libraries=libraries, features=features)


def test_programs_equal_their_model(program):
    wrong = {}
    for seed in SEEDS:
        each = program(seed)
        try:
            each.run()
        except Exception:
            report = f"{_ending(each, 12)}\n{traceback.format_exc()}"
            pytest.fail(f"seed {seed} raised:\n{report}", pytrace=False)
        if each.errors:
            wrong[seed] = each
    if wrong:
        seed, failed = next(iter(wrong.items()))
        report = _ending(_shortened(partial(program, seed), failed), 40)
        pytest.fail(f"seeds {list(wrong)} are wrong. Seed {seed}:\n{report}", False)


def test_the_same_programs_fail_without_ordering(program):
    seeds = SEEDS[:4]
    wrong = [seed for seed in seeds if program(seed, ordered=False).run().errors]
    assert len(wrong) >= len(seeds) / 2


def _shortened(make, failed):
    """About the shortest start of the program that fails, and so ends with the race."""
    failures = [failed]

    def fails(steps):
        if (each := make().run(steps)).errors:
            failures.append(each)
        return bool(each.errors)

    bisect_left(range(STEPS), True, key=fails)
    return failures[-1]


def _ending(program, count):
    lines = [f"{number:4} {line}" for number, line in enumerate(program.log, start=1)]
    return "\n".join(lines[-count:] + program.errors[:3])
