"""Short forms of the launches that most tests of order make."""

import numpy as np
from gpu.order import racing

N = 256
ONE = {"grid": 1, "block": 1}
DELAY = 20_000
"""Microseconds: long enough for work that does not wait to overtake."""
TIMINGS = list(enumerate([(DELAY, 0), (0, DELAY)] * 2, start=1))
"""Rounds of (value, (delay before a call, delay of the call)).

A slow step before the call shows whether the call waits. A slow call shows whether the
step after it waits. Both come twice, as a repeated call and a later wait may differ.
"""


def full(ctx, value, n=N):
    return ctx.to_device(np.full(n, value, np.int32))


def values(buffer):
    return set(buffer.to_host().tolist())


def nap(us, stream):
    racing.nap(us, **ONE, stream=stream)


def fill(y, value, us=0, stream=None, n=N):
    racing.fill(y, value, n, us, threads=n, stream=stream)


def add(y, amount, us=0, stream=None, n=N):
    racing.add(y, amount, n, us, threads=n, stream=stream)


def copy(y, x, us=0, stream=None, n=N):
    racing.copy(y, x, n, us, threads=n, stream=stream)
