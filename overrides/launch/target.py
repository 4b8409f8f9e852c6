"""A kernel in one context, and the driver's form of a launch's shape."""

from __future__ import annotations

import struct
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, TypeAlias
from weakref import ref

import cu
from cu import _header as header
from cu._api.occupancy import occupancy_max_potential_block_size
from cu._core.abi.codecs import UINT32, UINT64
from cu._core.abi.number_types import Int, Ints
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource_types import CodeResource, DeviceVariable
from cu._core.lifetime.stream_state import StreamState

from .attributes import AttributeArray
from .dimensions import NO_SHAPE, Triple, checked_triple
from .shared_memory import allow_shared, most_shared

__all__ = ["Dimensions"]

Dimensions: TypeAlias = Int | Ints
"""x, or up to three of x, y and z."""

CONFIG = struct.Struct(header.LAYOUTS["CUlaunchConfig"])
"""The struct is filled too often to go through its class."""
WARP = 32


class Target:
    def __init__(
        self,
        context: ContextState,
        function: int,
        name: str,
        module: CodeResource,
        variables: list[DeviceVariable],
    ) -> None:
        self.context, self.function, self.name = context, function, name
        self.module: Callable[[], CodeResource | None] = ref(module)
        """Gives None once the code is closed. A target keeps nothing alive."""
        self.variables = variables
        """Those of its module that the kernel reaches."""
        self.reaches_table = False
        """Whether any of them may hold addresses."""
        self._shared_limit = 0
        self._best_blocks: dict[int, int] = {}

    def run_in(self, context: ContextState) -> Target:
        """The same kernel in a `context` that shares its code, as a green one does."""
        if context is self.context:
            return self
        target = copy(self)
        target.context, target._best_blocks = context, {}
        # Closing the code replaces `self.module`, so that is looked up each time.
        target.module = lambda: self.module()
        return target

    def config(
        self,
        stream: StreamState,
        grid: Any,
        block: Any,
        shared: Any,
        threads: Any,
        attributes: AttributeArray,
    ) -> bytes | None:
        """Checks a shape, and gives its `CUlaunchConfig`; None for a grid of no blocks."""
        if shared and UINT32._check(shared, "shared") > self._shared_limit:
            with self.context as context:
                self._shared_limit = allow_shared(self.function, context.device, shared)
        if threads is None and grid is not None and block is not None:
            x, y, z = (grid, 1, 1) if type(grid) is int else _triple(grid, "grid")
            i, j, k = (block, 1, 1) if type(block) is int else _triple(block, "block")
        elif threads is not None and grid is None:
            x, y, z, i, j, k = self._cover(threads, block, shared, attributes.cluster)
        else:
            raise TypeError(NO_SHAPE)
        try:
            config = CONFIG.pack(
                x,
                y,
                z,
                i,
                j,
                k,
                shared,
                stream.value,
                attributes.address,
                attributes.count,
            )
            return config if x and y and z else None
        except struct.error as error:
            refusal = error
        # The ranges were left for `struct` to check.
        if threads is not None and (x | y | z) >> 32:
            raise OverflowError(f"`threads` is too large for any grid: {threads}")
        for name, size in ("grid", (x, y, z)), ("block", (i, j, k)), ("shared", shared):
            checked_triple(size, name)
        raise refusal

    def _cover(
        self, threads: Any, block: Any, shared: int, cluster: Triple | None
    ) -> tuple[int, ...]:
        """A grid and a block with at least so many `threads` along each axis."""
        x, y, z = _triple(threads, "threads", UINT64)
        if x | y | z < 0:
            checked_triple(threads, "threads", UINT64)
        if block is None:
            size = self._best_blocks.get(shared) or self._best_block(shared)
            i, j, k = _divide(size, x, y, z)
        else:
            i, j, k = _triple(block, "block")
            if not (i and j and k):
                raise ValueError(f"`block` must not be empty, but is {(i, j, k)}")
            if i | j | k < 0:
                checked_triple(block, "block")
        x, y, z = -(-x // i), -(-y // j), -(-z // k)
        p, q, r = cluster or self.required_cluster
        if p and q and r:
            x, y, z = x + -x % p, y + -y % q, z + -z % r
        return x, y, z, i, j, k

    def _best_block(self, shared: int) -> int:
        function = cu.Function.from_handle(self.function)
        with self.context:
            best = occupancy_max_potential_block_size(function, None, shared)
        # Where no block fits, the launch fails and says why.
        self._best_blocks[shared] = best.block_size or WARP
        return self._best_blocks[shared]

    @cached_property
    def most_shared(self) -> int:
        return most_shared(self.function, self.context.device)

    @cached_property
    def required_cluster(self) -> Triple:
        """The kernel's `__cluster_dims__`, or zeros."""
        with self.context:
            return tuple(
                self.of_function(cu.FunctionAttribute[f"REQUIRED_CLUSTER_{side}"])
                for side in ("WIDTH", "HEIGHT", "DEPTH")
            )

    def of_function(self, attribute: cu.FunctionAttribute) -> int:
        return int(call("cuFuncGetAttribute", attribute, self.function))

    def of_device(self, attribute: cu.DeviceAttribute) -> int:
        return int(call("cuDeviceGetAttribute", attribute, self.context.device))


def _triple(value: Any, name: str, codec: Any = UINT32) -> Triple:
    """Three integers. Those that were plain to begin with may be out of range."""
    if type(value) is int:
        return value, 1, 1
    if type(value) is tuple and 0 < len(value) <= 3:
        x, y, z = sizes = (*value, 1, 1)[:3]
        if type(x) is type(y) is type(z) is int:
            return sizes
    return checked_triple(value, name, codec)


def _divide(size: int, x: int, y: int, z: int) -> Triple:
    """A block of at most `size` threads for so many in all, with whole warps along x."""
    width = x + -x % WARP or WARP
    if y == z == 1:
        return width if width < size else size, 1, 1
    width = min(WARP, size)
    height = min(y or 1, size // width)
    return width, height, min(z or 1, size // (width * height))
