"""A kernel in a context: the shapes in which it can be launched, and why not others."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from operator import mul
from typing import Any, NamedTuple, TypeAlias

import cu
from cu import _header as header
from cu._core import np
from cu._core.abi.codecs import UINT32, UINT64, sequence
from cu._core.arguments.accesses import Accesses
from cu._core.driver import bindings as driver
from cu._core.driver import direct
from cu._core.driver.errors import Error
from cu._core.driver.explain import call
from cu._core.driver.status import driver_error
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.stream_state import relaxed
from cu._core.memo import remember

__all__ = ["Dimensions", "Float", "Int"]

Int: TypeAlias = int | np.AnyInteger
Float: TypeAlias = float | np.AnyFloat | np.AnyInteger
Dimensions: TypeAlias = Int | Sequence[Int]
"""x, or up to three of x, y and z."""

_Triple: TypeAlias = tuple[int, ...]

_FUNCTION = "cuLaunchKernelEx"
_CONFIG = struct.Struct(header.LAYOUTS["CUlaunchConfig"])
"""`CUlaunchConfig`, which is filled too often to go through its class."""
_WARP = 32
_PORTABLE_CLUSTER = 8
_REFUSALS = {
    header.CUDA_ERROR_INVALID_VALUE,
    header.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES,
    header.CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
    header.CUDA_ERROR_INVALID_CLUSTER_SIZE,
}


class LaunchShape(NamedTuple):
    """The shape of a launch as the caller gave it."""

    grid: Any
    block: Any
    shared: Any
    cluster: Any
    cooperative: Any
    threads: Any


class Geometry(NamedTuple):
    grid: _Triple
    block: _Triple
    shared: int
    cluster: _Triple | None
    cooperative: bool

    def config(self, stream: int) -> bytes:
        """A `CUlaunchConfig`, which ctypes passes by address."""
        grid, block, shared, cluster, cooperative = self
        _, address, count = _attributes(cluster, cooperative)
        return _CONFIG.pack(*grid, *block, shared, stream, address, count)


@cache
def _attributes(cluster: _Triple | None, cooperative: bool) -> tuple[Any, int, int]:
    """An array, with its address and length. It is kept, for configs to point to."""
    attributes = [cu.LaunchAttribute(cooperative=1)] if cooperative else []
    if cluster:
        x, y, z = cluster
        size = cu.LaunchAttributeValueClusterDim(x=x, y=y, z=z)
        attributes.append(cu.LaunchAttribute(cluster_dim=size))
    array = ctypes.create_string_buffer(b"".join(map(bytes, attributes)))
    return array, ctypes.addressof(array) if attributes else 0, len(attributes)


class Target:
    """It keeps nothing alive: whoever launches it holds the function's resource."""

    def __init__(self, context: ContextState, function: int, name: str) -> None:
        self.context, self.function, self.name = context, function, name
        self._shared_limit = 0
        self._known: dict[object, tuple[Geometry | None, bytes]] = {}
        self._best_blocks: dict[int, int] = {}

    def geometry(self, request: LaunchShape) -> Geometry | None:
        """Checks `request` and prepares for it. A launch of no blocks gives None."""
        grid, block, shared, cluster, cooperative, threads = request
        shared = UINT32._check(shared, "shared")
        cluster = None if cluster is None else _triple(cluster, "cluster")
        if shared > self._shared_limit:
            self._allow_shared(shared)
        if threads is not None and grid is None:
            grid, block = self._cover(threads, block, shared, cluster)
        elif threads is None and grid is not None and block is not None:
            grid, block = _triple(grid, "grid"), _triple(block, "block")
        else:
            raise TypeError("give `grid` and `block`, or `threads` in place of `grid`")
        if 0 in grid:
            return None
        return Geometry(grid, block, shared, cluster, bool(cooperative))

    def launch(
        self, request: LaunchShape, accesses: Accesses, table: int
    ) -> Geometry | None:
        """Launches where `accesses` is aimed. `table` has a pointer to each argument."""
        if driver.cuCtxGetCurrent()[1] != self.context.raw:
            with self.context:
                return self.launch(request, accesses, table)
        key = (accesses.stream.value, *request)
        try:
            geometry, config = self._known[key]
        except (KeyError, TypeError):
            geometry, config = None, b""
        if not geometry:
            geometry = self.geometry(request)
            config = geometry.config(key[0]) if geometry else b""
            remember(self._known, key, (geometry, config))
        if geometry:
            with accesses:
                parameters = table
                if status := direct.cuLaunchKernelEx(
                    config, self.function, parameters, None
                ):
                    raise self.failure(status, geometry)
        return geometry

    def failure(self, status: int, geometry: Geometry) -> Error:
        reason = None
        if status in _REFUSALS:
            with self.context:
                reason = next(self._broken_limits(geometry), None)
        advice = f"{self.name}: {reason}" if reason else f"in the launch of {self.name}"
        return driver_error(status, _FUNCTION, advice=advice)

    def _cover(
        self, threads: Any, block: Any, shared: int, cluster: _Triple | None
    ) -> tuple[_Triple, _Triple]:
        wanted = _triple(threads, "threads", UINT64)
        if block is not None:
            block = _triple(block, "block")
            if 0 in block:
                raise ValueError(f"`block` must not be empty, but is {block}")
        else:
            block = _divide(self._best_block(shared), wanted)
        grid = _rounded_up(wanted, block)
        cluster = cluster or self._required_cluster
        if 0 not in cluster:
            grid = tuple(map(mul, _rounded_up(grid, cluster), cluster))
        if max(grid) >> 32:
            raise OverflowError(f"`threads` is too large for any grid: {threads}")
        return grid, block

    def _best_block(self, shared: int) -> int:
        if shared not in self._best_blocks:
            function = cu.Function.from_handle(self.function)
            with self.context:
                best = cu.occupancy_max_potential_block_size(function, None, shared)
            # Where no block fits, the launch fails and says why.
            self._best_blocks[shared] = best.block_size or _WARP
        return self._best_blocks[shared]

    def _allow_shared(self, shared: int) -> None:
        """Opts in to more dynamic shared memory than a kernel gets by default."""
        attribute = cu.FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
        with self.context, relaxed():
            limit = self._of_function(attribute)
            # All at once, so that no thread can lower the limit that another needs.
            if limit < shared <= self._most_shared:
                limit = self._most_shared
                call("cuFuncSetAttribute", self.function, attribute, limit)
        self._shared_limit = limit

    @cached_property
    def _most_shared(self) -> int:
        total = self._of_device(cu.DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        return total - self._of_function(cu.FunctionAttribute.SHARED_SIZE_BYTES)

    @cached_property
    def _required_cluster(self) -> _Triple:
        """The kernel's `__cluster_dims__`, or zeros."""
        with self.context:
            return tuple(
                self._of_function(cu.FunctionAttribute[f"REQUIRED_CLUSTER_{side}"])
                for side in ("WIDTH", "HEIGHT", "DEPTH")
            )

    def _of_function(self, attribute: cu.FunctionAttribute) -> int:
        return int(call("cuFuncGetAttribute", attribute, self.function))

    def _of_device(self, attribute: cu.DeviceAttribute) -> int:
        return int(call("cuDeviceGetAttribute", attribute, self.context.device))

    def _broken_limits(self, geometry: Geometry) -> Iterator[str]:
        grid, block, shared, _, cooperative = geometry
        threads = math.prod(block)
        if not threads:
            yield f"block {block} has no threads"
        allowed = self._of_function(cu.FunctionAttribute.MAX_THREADS_PER_BLOCK)
        if threads > allowed:
            why = self._why_so_few_threads(allowed)
            yield f"block {block} has {threads} threads; this kernel allows {allowed}{why}"
        for what, sizes in (("block", block), ("grid", grid)):
            for axis, size in zip("XYZ", sizes, strict=True):
                most = self._of_device(
                    cu.DeviceAttribute[f"MAX_{what.upper()}_DIM_{axis}"]
                )
                if size > most:
                    yield f"{what} {sizes} is {size} in {axis.lower()}; the device allows {most}"
        if shared > self._most_shared:
            static = self._of_function(cu.FunctionAttribute.SHARED_SIZE_BYTES)
            beside = f" beside the kernel's own {static}" if static else ""
            most = self._most_shared
            yield f"`shared` is {shared} bytes; the device allows {most}{beside}"
        yield from self._broken_cluster_limits(geometry)
        if cooperative:
            occupancy = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
            most = call(occupancy, self.function, threads, shared)
            most *= self._of_device(cu.DeviceAttribute.MULTIPROCESSOR_COUNT)
            if math.prod(grid) > most:
                yield f"grid {grid} is cooperative, but only {most} such blocks run at once"

    def _why_so_few_threads(self, allowed: int) -> str:
        if allowed == self._of_device(cu.DeviceAttribute.MAX_THREADS_PER_BLOCK):
            return ""
        each = self._of_function(cu.FunctionAttribute.NUM_REGS)
        total = self._of_device(cu.DeviceAttribute.MAX_REGISTERS_PER_BLOCK)
        # Registers are dealt out in eights, to four warps at a time.
        if -(-each // 8) * 8 * (allowed + 4 * _WARP) > total:
            return f", since each takes {each} of a block's {total} registers"
        return ", by its __launch_bounds__"

    def _broken_cluster_limits(self, geometry: Geometry) -> Iterator[str]:
        required = self._required_cluster
        grid, cluster = geometry.grid, geometry.cluster or required
        if not (geometry.cluster or any(required)):
            return
        if not self._of_device(cu.DeviceAttribute.CLUSTER_LAUNCH):
            yield "this device has no clusters"
        if any(required) and cluster != required:
            yield f"cluster {cluster} is not the kernel's __cluster_dims__ {required}"
        if 0 in cluster or any(n % size for n, size in zip(grid, cluster, strict=True)):
            yield f"grid {grid} is not a multiple of cluster {cluster}"
        if math.prod(cluster) > _PORTABLE_CLUSTER:
            yield (
                f"cluster {cluster} has over {_PORTABLE_CLUSTER} blocks, which needs the "
                "function's NON_PORTABLE_CLUSTER_SIZE_ALLOWED and a device that can"
            )


def _triple(value: Any, name: str, codec: Any = UINT32) -> _Triple:
    is_one = type(value) is int or not hasattr(value, "__len__")
    if is_one or getattr(value, "ndim", 1) == 0:
        return codec._check(value, name), 1, 1
    sizes = [codec._check(size, name) for size in sequence(value, name)]
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"`{name}` must have one to three sizes, not {len(sizes)}")
    return (*sizes, 1, 1)[:3]


def _rounded_up(total: _Triple, part: _Triple) -> _Triple:
    """How many of `part` it takes to cover `total`, along each axis."""
    return -(-total[0] // part[0]), -(-total[1] // part[1]), -(-total[2] // part[2])


def _divide(size: int, wanted: _Triple) -> _Triple:
    """A block of at most `size` threads, with whole warps along x."""
    width = -(-wanted[0] // _WARP) * _WARP or _WARP
    x = min(width, size if wanted[1:] == (1, 1) else min(_WARP, size))
    y = min(wanted[1] or 1, size // x)
    return x, y, min(wanted[2] or 1, size // (x * y))
