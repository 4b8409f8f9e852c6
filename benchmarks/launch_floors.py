"""The least that Python could take for the forms of launch that cost `cu` the most.

Each makes only the calls into PyTorch and the driver that its form needs, with all their
arguments ready, and does nothing with the answers.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_void_p
from itertools import cycle
from typing import Any

import cupy
import torch
from harness import Contender
from launch_loops import A, Bare, N, loaded_code
from launch_setup import cupy_arrays, each, tensors

_driver = ctypes.CDLL("libcuda.so.1")
_record, _wait = _driver.cuEventRecord, _driver.cuStreamWaitEvent


class _Lane:
    """A stream, with an event and a bare launch of its own."""

    def __init__(self, y: Any, x: Any) -> None:
        self._kept = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Event(False, True)
        self.stream, self.event = (c_void_p(each.ptr) for each in self._kept)
        bare = Bare(loaded_code(), y, x, self._kept[0])._kernels.four
        to, source = y.data.ptr, x.data.ptr
        self.launch = lambda: bare(to, source, A, N, grid=1, block=1, stream=None)


def _asking_pytorch() -> Callable[[], None]:
    y, x = tensors()
    current = torch._C._cuda_getCurrentRawStream
    bump = torch.autograd.graph.increment_version

    def ask() -> None:
        for t in (y, x):
            _ = t.data_ptr(), t.dtype, t.is_contiguous(), t.is_neg(), t.get_device()
        current(0)
        bump(y)

    return ask


def on_tensors(*, is_elsewhere: bool = False) -> Contender:
    """`is_elsewhere` adds the wait for PyTorch's stream, and its wait in turn."""
    y, x = cupy_arrays()
    lane, home, ask = _Lane(y, x), _Lane(y, x), _asking_pytorch()
    is_capturing, status = _driver.cuStreamIsCapturing, ctypes.byref(ctypes.c_int())

    def at_home() -> None:
        ask()
        is_capturing(home.stream, status)
        lane.launch()

    def elsewhere() -> None:
        _record(home.event, home.stream)
        _wait(lane.stream, home.event, 0)
        at_home()
        _record(lane.event, lane.stream)
        _wait(home.stream, lane.event, 0)

    return each(elsewhere if is_elsewhere else at_home, y)


def changing_stream() -> Contender:
    y, x = cupy_arrays()
    a, b = _Lane(y, x), _Lane(y, x)
    turns = cycle([(a, b), (b, a)])

    def launch() -> None:
        lane, other = next(turns)
        _wait(lane.stream, other.event, 0)
        lane.launch()
        _record(lane.event, lane.stream)

    return each(launch, y)
