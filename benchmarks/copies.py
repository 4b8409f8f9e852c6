"""Copies between ordinary NumPy memory and the device, each finished before the next."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import cupy
import numpy as np
import torch
from cuda import core
from cuda.bindings import driver
from floor import compiled
from harness import Contender, Row, Target

import cu

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = (4, 3000, 70 * KIB, 900 * KIB, 5 * MIB, 64 * MIB, 700 * MIB, 4 * GIB)
PEERS = ("bindings", "cuda.core", "CuPy", "PyTorch")


def rows() -> Iterator[Row]:
    with cu.Ctx(0) as ctx:
        core.Device(0).set_current()
        for size in SIZES:
            yield from _Copies(ctx, size).rows()
        yield _Copies(ctx, 3000).queued(ctx)
        lent = _Copies(ctx, 3000)
        assert lent.buffer.value
        row = next(lent.rows())
        yield replace(row, work=f"{row.work}, once its address has been taken")


def _label(size: int) -> str:
    for unit, scale in (("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if size % scale == 0:
            return f"{size // scale} {unit}"
    return f"{size} bytes"


def _checked(results: tuple[Any, ...]) -> None:
    if results[0]:
        raise RuntimeError(results[0])


class _Copies:
    """All contenders copy to and from the same device memory."""

    def __init__(self, ctx: cu.Ctx, size: int) -> None:
        self.size = size
        pattern = np.random.default_rng(size).integers(1, 256, 1_000_003, np.uint8)
        self.source = np.resize(pattern, size)
        self.out = np.ones(size, np.uint8)
        self.pinned = ctx.pinned(size, np.uint8) if 64 * MIB <= size < GIB else None
        self.buffer = ctx.empty(size, np.uint8)
        # Taking `value` for the peers would make `cu` wait for their streams too.
        self.address = self.buffer._value
        memory = cupy.cuda.UnownedMemory(self.address, size, self.buffer)
        self.array = cupy.ndarray(size, np.uint8, cupy.cuda.MemoryPointer(memory, 0))
        self.tensor = torch.from_dlpack(self.array)
        self.core = core.Buffer.from_handle(self.address, size)
        self.stream = core.Device(0).create_stream()

    def rows(self) -> Iterator[Row]:
        yield self._row("to the device", self._to_device(), 1 / 4)
        self.buffer.copy_from(self.source)
        yield self._row("to a given array", self._to_host(), 1 / 2)
        if self.size >= 64 * MIB:
            yield self._row("to a new array", self._to_new(), 1 / 2)

    def _row(self, way: str, contenders: dict[str, Contender], large: float) -> Row:
        is_large = self.size >= 64 * MIB
        peers = [name for name in PEERS if name in contenders]
        targets = [Target(large if is_large else 1.1, peers)]
        if self.size < 100 * KIB and way == "to the device":
            # cuda.core is given a handle that was made of the array beforehand.
            targets.append(Target(1.1, [name for name in peers if name != "cuda.core"]))
        return Row(
            f"copy {_label(self.size)} {way}",
            contenders,
            targets,
            calls=min(max(256 * MIB // self.size, 1), 200),
            rounds=3 if self.size > 64 * MIB else 11,
            nbytes=self.size if self.size >= MIB else 0,
        )

    def queued(self, ctx: cu.Ctx) -> Row:
        """The host's time to queue a copy from pinned memory, which it does not wait for."""
        size, buffer, array, tensor = self.size, self.buffer, self.array, self.tensor
        pinned, ours = ctx.pinned(size, np.uint8), ctx.stream_create()
        pinned[:], address = self.source, pinned.ctypes.data
        host, core_host = torch.from_numpy(pinned), core.Buffer.from_handle(
            address, size
        )
        stream, core_buffer, cupys = self.stream, self.core, cupy.cuda.Stream()
        pointer, raw = driver.CUdeviceptr(self.address), driver.CUstream(cupys.ptr)
        copies = {
            "cu": lambda: buffer.copy_from(pinned, stream=ours),
            "bindings": lambda: _checked(
                driver.cuMemcpyHtoDAsync(pointer, pinned, size, raw)
            ),
            "cuda.core": lambda: core_buffer.copy_from(core_host, stream=stream),
            "CuPy": lambda: array.set(pinned, cupys),
            "PyTorch": lambda: tensor.copy_(host, non_blocking=True),
        }

        def prepare() -> None:
            ctx.synchronize()
            buffer.zero()

        def check() -> None:
            ctx.synchronize()
            assert np.array_equal(buffer.to_host(), self.source)

        return Row(
            f"queue a copy of {_label(size)} from pinned memory",
            {k: Contender(_repeating(v), check, prepare) for k, v in copies.items()},
            [Target(1.1, PEERS)],
            calls=200,
        )

    def _in_c(self, function: Any, host: np.ndarray) -> Callable[[int], None]:
        arguments = [*map(ctypes.c_size_t, (self.address, host.ctypes.data, self.size))]
        return lambda calls: _checked((function(calls, *arguments),))

    def _to_device(self) -> dict[str, Contender]:
        source, size, stream = self.source, self.size, self.stream
        pointer, host = driver.CUdeviceptr(self.address), torch.from_numpy(source)
        core_host = core.Buffer.from_handle(source.ctypes.data, size)
        legacy, null = driver.CUstream(0), cupy.cuda.Stream.null
        buffer, array, tensor, core_buffer = (
            self.buffer,
            self.array,
            self.tensor,
            self.core,
        )

        def bindings() -> None:
            _checked(driver.cuMemcpyHtoD(pointer, source, size))
            _checked(driver.cuStreamSynchronize(legacy))

        copies = {
            "cu": lambda: buffer.copy_from(source),
            "bindings": bindings,
            "cuda.core": lambda: (
                core_buffer.copy_from(core_host, stream=stream),
                stream.sync(),
            ),
            "CuPy": lambda: (array.set(source), null.synchronize()),
            "PyTorch": lambda: tensor.copy_(host),
        }
        if (pinned := self.pinned) is not None:
            pinned[:] = source
            copies["pinned"] = lambda: buffer.copy_from(pinned)
        runs = {name: _repeating(copy) for name, copy in copies.items()}
        runs["C"] = self._in_c(compiled("memory_floor.c").to_device, source)
        expected = cupy.asarray(source)

        def check() -> None:
            assert bool((array == expected).all())

        return {name: Contender(run, check, buffer.zero) for name, run in runs.items()}

    def _to_host(self) -> dict[str, Contender]:
        out, size, stream = self.out, self.size, self.stream
        pointer, host = driver.CUdeviceptr(self.address), torch.from_numpy(out)
        core_host = core.Buffer.from_handle(out.ctypes.data, size)
        buffer, array, tensor, core_buffer = (
            self.buffer,
            self.array,
            self.tensor,
            self.core,
        )
        copies = {
            "cu": lambda: buffer.to_host(out),
            "bindings": lambda: _checked(driver.cuMemcpyDtoH(out, pointer, size)),
            "cuda.core": lambda: (
                core_buffer.copy_to(core_host, stream=stream),
                stream.sync(),
            ),
            "CuPy": lambda: array.get(out=out),
            "PyTorch": lambda: host.copy_(tensor),
        }
        runs = {name: _repeating(copy) for name, copy in copies.items()}
        runs["C"] = self._in_c(compiled("memory_floor.c").to_host, out)
        contenders = {name: self._into(run, out) for name, run in runs.items()}
        if (pinned := self.pinned) is not None:
            contenders["pinned"] = self._into(
                _repeating(lambda: buffer.to_host(pinned)), pinned
            )
        return contenders

    def _into(self, run: Callable[[int], None], out: np.ndarray) -> Contender:
        def check() -> None:
            assert np.array_equal(out, self.source)

        return Contender(run, check, lambda: out[:: 1 + self.size // 1000].fill(0))

    def _to_new(self) -> dict[str, Contender]:
        pointer, made = driver.CUdeviceptr(self.address), list[Any]()

        def bindings() -> np.ndarray:
            out = np.empty(self.size, np.uint8)
            _checked(driver.cuMemcpyDtoH(out, pointer, self.size))
            return out

        def check() -> None:
            assert np.array_equal(made[-1], self.source)

        copies = {
            "cu": self.buffer.to_host,
            "bindings": bindings,
            "CuPy": self.array.get,
            "PyTorch": lambda: self.tensor.cpu().numpy(),
        }
        return {
            name: Contender(
                _repeating(lambda f=copy: made.append(f())), check, made.clear
            )
            for name, copy in copies.items()
        }


def _repeating(action: Callable[[], object]) -> Callable[[int], None]:
    def run(calls: int) -> None:
        for _ in range(calls):
            action()

    return run
