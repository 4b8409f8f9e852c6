"""A loop of launches in each contender, given Python scalars.

The calls are spelled out, since unpacking arguments would cost each a different amount.
Whatever does not depend on the arguments is made before the loop.
"""

import ctypes
import struct
import subprocess
import tempfile
from collections.abc import Callable
from ctypes import c_float, c_int, c_void_p
from functools import cache
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cupy
from cuda import core
from cuda.bindings import driver
from floor import compiled
from kernels import timed
from numpy import float32, int32

Loop = Callable[[int], float | None]

A, N = 2.0, 3
FOUR = (c_void_p, c_void_p, c_float, c_int)
SIXTEEN = (c_void_p,) * 8 + (c_float,) * 4 + (c_int,) * 4
GAIN = {"four": A + N, "sixteen": 4 * A + 4 * N}
"""What one launch adds to `y`, where `x` holds 1."""


def checked(results: tuple[Any, ...]) -> Any:
    if results[0]:
        raise RuntimeError(results[0])
    return results[-1]


class Ours:
    def __init__(self, y: Any, x: Any, stream: Any) -> None:
        self._given = y, x, stream
        self._kernels: Any = timed

    def four(self, calls: int) -> None:
        (y, x, stream), kernel, a, n = self._given, self._kernels.four, A, N
        for _ in range(calls):
            kernel(y, x, a, n, grid=1, block=1, stream=stream)

    def sixteen(self, calls: int) -> None:
        (y, x, stream), kernel, a, n = self._given, self._kernels.sixteen, A, N
        for _ in range(calls):
            kernel(
                y, x, x, x, x, x, x, x, a, a, a, a, n, n, n, n,
                grid=1, block=1, stream=stream,
            )  # fmt: skip


class Code:
    """The kernels, as each peer loads them."""

    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(__file__).parent / "kernels" / "timed.cu"
            path = Path(folder, "timed.cubin")
            command = ["nvcc", "-cubin", "-arch=native", source, "-o", path]
            subprocess.run(command, check=True)
            self.cubin = path.read_bytes()
            module = checked(driver.cuModuleLoadData(self.cubin))
            for_core = core.ObjectCode.from_cubin(self.cubin)
            for_cupy = cupy.RawModule(path=str(path))
            self.raw = {
                name: checked(driver.cuModuleGetFunction(module, name.encode()))
                for name in GAIN
            }
            self.core = {name: for_core.get_kernel(name) for name in GAIN}
            self.cupy = {name: for_cupy.get_function(name) for name in GAIN}


loaded_code = cache(Code)


class Peer:
    """`y` and `x` are CuPy's. A peer that takes no such arrays gets their addresses."""

    def __init__(self, code: Code, y: Any, x: Any, stream: Any) -> None:
        self.code, self.y, self.x, self.stream = code, y, x, stream
        self.addresses = y.data.ptr, x.data.ptr
        self.raw_stream = driver.CUstream(stream.ptr)


class C(Peer):
    def four(self, calls: int) -> None:
        self._loop("four", FOUR, (*self.addresses, A, N), calls)

    def sixteen(self, calls: int) -> None:
        y, x = self.addresses
        self._loop("sixteen", SIXTEEN, (y, *[x] * 7, *[A] * 4, *[N] * 4), calls)

    def _loop(self, name: str, types: Any, values: Any, calls: int) -> None:
        cells = [ctype(value) for ctype, value in zip(types, values, strict=True)]
        table = (c_void_p * len(cells))(*map(ctypes.addressof, cells))
        handles = c_void_p(int(self.code.raw[name])), c_void_p(self.stream.ptr)
        checked((compiled("launch_floor.c").launch_often(*handles, table, calls),))


class Bare(Ours):
    """The least that a launcher in Python can do: it checks nothing, has its shape and
    stream ready, and only packs its arguments and calls the driver through ctypes."""

    def __init__(self, code: Code, y: Any, x: Any, stream: Any) -> None:
        super().__init__(y.data.ptr, x.data.ptr, stream)
        self._kept = y, x
        launch = ctypes.CDLL("libcuda.so.1").cuLaunchKernelEx
        config = struct.pack("<7I4x2QI4x", 1, 1, 1, 1, 1, 1, 0, stream.ptr, 0, 0)
        data = bytearray(96)
        start = ctypes.addressof(ctypes.c_char.from_buffer(data))

        def prepared(name: str, types: Any) -> tuple[Any, Any]:
            offsets = [0, *accumulate(map(ctypes.sizeof, types))][:-1]
            table = (c_void_p * len(types))(*(start + at for at in offsets))
            function = c_void_p.from_param(int(code.raw[name]))
            pack = struct.Struct("".join(each._type_ for each in types)).pack_into
            return pack, (config, function, ctypes.byref(table), None)

        pack_four, call_four = prepared("four", FOUR)
        pack_sixteen, call_sixteen = prepared("sixteen", SIXTEEN)

        def four(y, x, a, n, *, grid, block, stream):
            pack_four(data, 0, y, x, a, n)
            launch(*call_four)

        def sixteen(
            y, p, q, r, s, t, u, v, a, b, c, d, j, k, m, n, *, grid, block, stream
        ):
            pack_sixteen(data, 0, y, p, q, r, s, t, u, v, a, b, c, d, j, k, m, n)
            launch(*call_sixteen)

        self._kernels = SimpleNamespace(four=four, sixteen=sixteen)


class Bindings(Peer):
    def four(self, calls: int) -> None:
        (y, x), a, n, launch = self.addresses, A, N, driver.cuLaunchKernel
        kernel, stream = self.code.raw["four"], self.raw_stream
        for _ in range(calls):
            if launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, ((y, x, a, n), FOUR), 0)[0]:
                raise RuntimeError("the launch failed")

    def sixteen(self, calls: int) -> None:
        (y, x), a, n, launch = self.addresses, A, N, driver.cuLaunchKernel
        kernel, stream = self.code.raw["sixteen"], self.raw_stream
        for _ in range(calls):
            values = (y, x, x, x, x, x, x, x, a, a, a, a, n, n, n, n)
            if launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (values, SIXTEEN), 0)[0]:
                raise RuntimeError("the launch failed")

    def four_from_afar(self, calls: int, context: Any) -> None:
        (y, x), a, n, launch = self.addresses, A, N, driver.cuLaunchKernel
        kernel, stream = self.code.raw["four"], self.raw_stream
        push, pop = driver.cuCtxPushCurrent, driver.cuCtxPopCurrent
        for _ in range(calls):
            push(context)
            if launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, ((y, x, a, n), FOUR), 0)[0]:
                raise RuntimeError("the launch failed")
            pop()


class Unchecked(Peer):
    def four(self, calls: int) -> None:
        (y, x), a, n, launch = self.addresses, A, N, driver.cuLaunchKernel
        kernel, stream = self.code.raw["four"], self.raw_stream
        for _ in range(calls):
            launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, ((y, x, a, n), FOUR), 0)

    def sixteen(self, calls: int) -> None:
        (y, x), a, n, launch = self.addresses, A, N, driver.cuLaunchKernel
        kernel, stream = self.code.raw["sixteen"], self.raw_stream
        for _ in range(calls):
            values = (y, x, x, x, x, x, x, x, a, a, a, a, n, n, n, n)
            launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (values, SIXTEEN), 0)


class Core(Peer):
    """A Python scalar would arrive as 64 bits, so each needs a type on the way.

    It takes NumPy's scalars faster than those of ctypes.
    """

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        stream = core.Stream.from_handle(self.stream.ptr)
        self._how = core.launch, stream, core.LaunchConfig(grid=1, block=1)

    def four(self, calls: int) -> None:
        (launch, stream, config), kernel = self._how, self.code.core["four"]
        (y, x), a, n = self.addresses, A, N
        for _ in range(calls):
            launch(stream, config, kernel, y, x, float32(a), int32(n))

    def sixteen(self, calls: int) -> None:
        (launch, stream, config), kernel = self._how, self.code.core["sixteen"]
        (y, x), a, n, f, i = self.addresses, A, N, float32, int32
        for _ in range(calls):
            launch(
                stream, config, kernel, y, x, x, x, x, x, x, x,
                f(a), f(a), f(a), f(a), i(n), i(n), i(n), i(n),
            )  # fmt: skip


class CuPy(Peer):
    def four(self, calls: int) -> None:
        kernel, y, x, a, n = self.code.cupy["four"], self.y, self.x, A, N
        with self.stream:
            for _ in range(calls):
                kernel((1,), (1,), (y, x, float32(a), int32(n)))

    def sixteen(self, calls: int) -> None:
        kernel, y, x, a, n = self.code.cupy["sixteen"], self.y, self.x, A, N
        f, i = float32, int32
        with self.stream:
            for _ in range(calls):
                values = (
                    y, x, x, x, x, x, x, x,
                    f(a), f(a), f(a), f(a), i(n), i(n), i(n), i(n),
                )  # fmt: skip
                kernel((1,), (1,), values)
