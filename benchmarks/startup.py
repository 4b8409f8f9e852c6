"""Importing a package and making a first call, in a fresh interpreter.

The driver is initialized before the clock starts: that takes far longer than any
import, is the same for all, and varies by more than they differ.
"""

import subprocess
import sys
from collections.abc import Iterator

from harness import Contender, Row, Target

_PROGRAM = """
import ctypes, time
ctypes.CDLL("libcuda.so.1").cuInit(0)
start = time.perf_counter()
{}
print(count, time.perf_counter() - start)
"""
_FIRST_CALLS = {
    "cu": "import cu; count = cu.device_get_count()",
    "bindings": "from cuda.bindings import driver; driver.cuInit(0); "
    "count = driver.cuDeviceGetCount()[1]",
    "cuda.core": "from cuda import core; count = core.Device(0).device_id + 1",
    "CuPy": "import cupy; count = cupy.cuda.runtime.getDeviceCount()",
}


def rows() -> Iterator[Row]:
    yield Row(
        "import and a first call",
        {name: _contender(code) for name, code in _FIRST_CALLS.items()},
        [Target(1.0, ["bindings"], plus=0.030), Target(1 / 3, ["cuda.core", "CuPy"])],
        calls=1,
        rounds=5,
    )


def _contender(code: str) -> Contender:
    counts = list[int]()

    def run(calls: int) -> float:
        command = [sys.executable, "-c", _PROGRAM.format(code)]
        count, seconds = subprocess.check_output(command, text=True).split()
        counts.append(int(count))
        return float(seconds)

    def check() -> None:
        assert counts.pop() >= 1

    return Contender(run, check)
