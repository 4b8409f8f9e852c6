"""Ways to hold a stream up, which show what waits and what overlaps without a clock.

Each gives up after two seconds, so that no failure can hang the GPU.
"""

import threading
import time
from contextlib import contextmanager

import numpy as np
from gpu.order import racing
from gpu.order.launches import ONE

import cu

PATIENCE = 2.0
_IS_OPEN, _GAVE_UP, _SEATS = range(3)


class Gate:
    """Kernels start, and then stop at the gate until the host opens it."""

    def __init__(self, ctx):
        self._flags = ctx.pinned(64, np.int32)
        self._flags[:] = 0
        self._taken = 0

    def seat(self):
        """The last arguments of one more kernel that stops here."""
        self._taken += 1
        return self._flags.ctypes.data, self._taken - 1

    def hold(self, stream=None, *, writes=None, reads=None):
        racing.hold(writes, reads, *self.seat(), **ONE, stream=stream)

    def is_holding(self):
        """Whether all the kernels run at once, and nothing has waited for one to end."""
        seats = self._flags[_SEATS : _SEATS + self._taken]
        deadline = time.monotonic() + 2 * PATIENCE
        while not (seats.all() or self._flags[_GAVE_UP]):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        return not self._flags[_GAVE_UP]

    def open(self):
        self._flags[_IS_OPEN] = 1

    def close(self):
        """Makes it ready for a replay of the kernels, which must have ended."""
        self._flags[:] = 0


@contextmanager
def rescued_flag(ctx):
    """A flag for `wait_value32`, which cannot give up: so the host sets it in the end."""
    cell = ctx.mem_host_alloc(4, cu.HostAllocFlags.DEVICEMAP)
    host, rescues = cell.numpy(np.int32), []
    host[0] = 0

    def rescue():
        rescues.append(True)
        host[0] = 1

    timer = threading.Timer(PATIENCE, rescue)
    timer.start()
    try:
        yield ctx.mem_host_get_device_pointer(cell)
    finally:
        timer.cancel()
        timer.join()
        host[0] = 1
        ctx.synchronize()
    assert not rescues, "the stream's wait was never signalled"
