"""Importing a package and doing a little with it, in a fresh interpreter.

The driver is initialized before the clock starts, and for the round trip the primary
context is retained too. Both take far longer than any import, are the same for all,
and vary by more than they differ.
"""

import os
import subprocess
import sys
from collections.abc import Iterator

from harness import Contender, Row, Target

# The first of the exit handlers to be registered is the last to run.
_PROGRAM = """
import atexit, ctypes, time
atexit.register(lambda: print(int(is_right), time.perf_counter() - start))
libcuda = ctypes.CDLL("libcuda.so.1")
libcuda.cuInit(0)
{setup}
start = time.perf_counter()
{work}
"""
_FIRST_CALLS = {
    "cu": "import cu; is_right = cu.device_get_count() >= 1",
    "bindings": "from cuda.bindings import driver; driver.cuInit(0); "
    "is_right = driver.cuDeviceGetCount()[1] >= 1",
    "cuda.core": "from cuda import core; is_right = core.Device(0).device_id == 0",
    "CuPy": "import cupy; is_right = cupy.cuda.runtime.getDeviceCount() >= 1",
}
_WITH_A_CONTEXT = """
import numpy as np
libcuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
sent = np.arange(1, 1001, dtype=np.float32)
"""
_ROUND_TRIPS = {
    "cu": """
import cu
with cu.Ctx(0) as ctx:
    back = ctx.to_device(sent).to_host()
""",
    "bindings": """
from cuda.bindings import driver
def checked(status, result=None):
    if status:
        raise RuntimeError(status)
    return result
checked(*driver.cuInit(0))
checked(*driver.cuCtxSetCurrent(checked(*driver.cuDevicePrimaryCtxRetain(0))))
memory, back = checked(*driver.cuMemAlloc(sent.nbytes)), np.empty_like(sent)
checked(*driver.cuMemcpyHtoD(memory, sent, sent.nbytes))
checked(*driver.cuMemcpyDtoH(back, memory, sent.nbytes))
checked(*driver.cuMemFree(memory))
checked(*driver.cuDevicePrimaryCtxRelease(0))
""",
    "cuda.core": """
from cuda import core
device = core.Device(0)
device.set_current()
stream, back = device.default_stream, np.empty_like(sent)
memory = device.allocate(sent.nbytes, stream=stream)
memory.copy_from(core.Buffer.from_handle(sent.ctypes.data, sent.nbytes), stream=stream)
memory.copy_to(core.Buffer.from_handle(back.ctypes.data, back.nbytes), stream=stream)
stream.sync()
memory.close()
""",
    "CuPy": """
import cupy
back = cupy.asarray(sent).get()
""",
}
_CHECK = "is_right = (back == sent).all()"
_TARGETS = [Target(1 / 1.6, ["cuda.core"])]


def rows() -> Iterator[Row]:
    yield Row(
        "import and a first call",
        {name: _contender("", work) for name, work in _FIRST_CALLS.items()},
        _TARGETS,
        calls=1,
        rounds=5,
    )
    yield Row(
        "import, a context, 4 KB to the device and back, and exit",
        {
            name: _contender(_WITH_A_CONTEXT, work + _CHECK)
            for name, work in _ROUND_TRIPS.items()
        },
        calls=1,
        rounds=5,
    )


def _contender(setup: str, work: str) -> Contender:
    command = [sys.executable, "-c", _PROGRAM.format(setup=setup, work=work)]
    # Each package gets compiled bytecode, as it does once installed.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    verdicts = list[str]()

    def run(calls: int) -> float:
        printed = subprocess.check_output(command, env=environment, text=True)
        verdict, seconds = printed.split()
        verdicts.append(verdict)
        return float(seconds)

    def check() -> None:
        assert verdicts.pop() == "1"

    return Contender(run, check)
