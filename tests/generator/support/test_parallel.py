"""Work goes to other processes."""

import os
import time

import pytest

from genlib.support.parallel import spread

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core")


def test_workers_begin_before_their_results_are_asked_for(tmp_path):
    paths = [tmp_path / str(number) for number in range(50)]
    with spread(os.mkdir, paths) as results:
        deadline = time.monotonic() + 60
        while not all(path.exists() for path in paths):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert len(list(results)) == 50


def test_results_keep_their_order_and_the_first_error_comes_out():
    with spread(int, [*"0123456789" * 5, "first", "second"]) as results:
        assert [next(results) for _ in range(50)] == [*range(10)] * 5
        with pytest.raises(ValueError, match="first"):
            next(results)
