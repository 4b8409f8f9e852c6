"""PyTorch and CuPy behind one interface. Arrays hold int32."""

import numpy as np
import pytest
from gpu.order.launches import N

_CYCLES_PER_US = 1800
_PAUSE = """
extern "C" __global__ void idle_for(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}
"""


class Library:
    def warm_up(self):
        """A kernel's first launch can wait for all others, and so hide a race."""
        y, x = self.full(0), self.full(1)
        self.pause(1)
        for start in range(4):  # Each alignment may have a kernel of its own.
            part = y[start:]
            part += 1
            part += x[start:]
        self.read(y)

    def values(self, array):
        return set(self.read(array).tolist())

    def switch(self, stream):
        """Makes `stream` current, with the wait that the library's own work needs."""
        stream.wait_event(self.record())
        self.use(stream)


class PyTorch(Library):
    name = "torch"

    def __init__(self):
        self.module = pytest.importorskip("torch")
        self.default = self.module.cuda.default_stream()

    def stream(self):
        """A new non-blocking stream."""
        return self.module.cuda.Stream()

    def streams(self):
        return {"default": self.default, "side": self.stream(), "other": self.stream()}

    def use(self, stream):
        self.module.cuda.set_stream(stream)

    def record(self):
        return self.module.cuda.current_stream().record_event()

    def pause(self, us):
        self.module.cuda._sleep(us * _CYCLES_PER_US)

    def full(self, value, n=N):
        return self.module.full((n,), value, dtype=self.module.int32, device="cuda")

    def from_dlpack(self, buffer):
        return self.module.from_dlpack(buffer)

    def from_interface(self, buffer):
        return self.module.as_tensor(buffer, device="cuda")

    def address(self, array):
        return array.data_ptr()

    def read(self, array):
        return array.cpu().numpy()

    def allocated(self):
        return self.module.cuda.memory_allocated()


class CuPy(Library):
    name = "cupy"

    def __init__(self):
        self.module = pytest.importorskip("cupy")
        self.default = self.module.cuda.Stream.null
        self._pause = self.module.RawKernel(_PAUSE, "idle_for")

    def stream(self):
        """A new non-blocking stream."""
        return self.module.cuda.Stream(non_blocking=True)

    def streams(self):
        blocking = self.module.cuda.Stream()
        return {"default": self.default, "side": self.stream(), "blocking": blocking}

    def use(self, stream):
        stream.use()

    def record(self):
        return self.module.cuda.get_current_stream().record()

    def pause(self, us):
        self._pause((1,), (1,), (np.int64(us * _CYCLES_PER_US),))

    def full(self, value, n=N):
        return self.module.full(n, value, np.int32)

    def from_dlpack(self, buffer):
        return self.module.from_dlpack(buffer)

    def from_interface(self, buffer):
        return self.module.asarray(buffer)

    def address(self, array):
        return array.data.ptr

    def read(self, array):
        return array.get()

    def allocated(self):
        return self.module.get_default_memory_pool().used_bytes()
