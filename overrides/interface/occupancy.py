"""The occupancy functions, which are methods of their kernel as well as of `Ctx`.

A launch opts in to large dynamic shared memory by itself. So these do too, since the driver
would otherwise answer that no block fits.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

import cu
from cu._api import occupancy as generated
from cu._core.abi.codecs import UINT64
from cu._core.lifetime.context_state import current_context
from cu._launch.shared_memory import allow_shared
from genlib.override import replaces

_T = TypeVar("_T")


class Function(cu.Function):
    def occupancy_max_active_blocks_per_multiprocessor(
        self, block_size: cu.Int, dynamic_smem_size: cu.Int = 0
    ) -> int:
        """How many blocks of `block_size` threads fit on one multiprocessor at once."""
        query = cu.occupancy_max_active_blocks_per_multiprocessor
        return self._visit(query, self, block_size, dynamic_smem_size)

    def occupancy_max_potential_block_size(
        self,
        block_size_to_dynamic_smem_size: Callable[[int], int] | None = None,
        dynamic_smem_size: cu.Int = 0,
        block_size_limit: cu.Int = 0,
    ) -> cu.OccupancyMaxPotentialBlockSizeResult:
        """The smallest grid that fills the device, and the block size that fills it best."""
        limits = block_size_to_dynamic_smem_size, dynamic_smem_size, block_size_limit
        return self._visit(cu.occupancy_max_potential_block_size, self, *limits)

    def occupancy_available_dynamic_smem_per_block(
        self, num_blocks: cu.Int, block_size: cu.Int
    ) -> int:
        """The bytes of dynamic shared memory with which `num_blocks` still fit at once."""
        query = cu.occupancy_available_dynamic_smem_per_block
        return self._visit(query, self, num_blocks, block_size)

    def occupancy_max_potential_cluster_size(self, config: cu.LaunchConfig) -> int:
        """The most blocks that a cluster of this launch can have."""
        return self._visit(cu.occupancy_max_potential_cluster_size, self, config)

    def occupancy_max_active_clusters(self, config: cu.LaunchConfig) -> int:
        """How many clusters of this launch fit on the device at once."""
        return self._visit(cu.occupancy_max_active_clusters, self, config)


def _opt_in(function: cu.Function, shared: cu.Int | None) -> None:
    """None stands for any size."""
    value = cu.Function._check(function, "function")._value
    nbytes = None if shared is None else UINT64._check(shared, "dynamic_smem_size")
    if nbytes != 0 and (context := current_context()):
        # What is wrong with the function is for the query to report.
        with suppress(cu.Error):
            allow_shared(value, context.device, nbytes)


def _suggest(
    query: Callable[..., _T], function: cu.Function, size_of: Any, shared: cu.Int
) -> _T:
    """Calls `query`, and raises what `size_of` did: no exception can cross the driver."""
    _opt_in(function, shared if size_of is None else None)
    if not callable(size_of):
        return query(function, size_of, shared)
    errors: list[BaseException] = []

    def guarded(threads: int) -> int:
        try:
            if not errors:
                return int(UINT64._check(size_of(threads), "the callback's result"))
        except BaseException as error:
            errors.append(error)
        return 0

    result = query(function, guarded, shared)
    if errors:
        raise errors.pop()
    return result


@replaces("cuOccupancyMaxActiveBlocksPerMultiprocessor")
def occupancy_max_active_blocks_per_multiprocessor(
    function: cu.Function, block_size: cu.Int, dynamic_smem_size: cu.Int = 0
) -> int:
    """How many blocks of `block_size` threads fit on one multiprocessor at once.

    Like a launcher, it raises the kernel's limit on dynamic shared memory if need be.
    """
    _opt_in(function, dynamic_smem_size)
    query = generated.occupancy_max_active_blocks_per_multiprocessor
    return query(function, block_size, dynamic_smem_size)


@replaces("cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def occupancy_max_active_blocks_per_multiprocessor_with_flags(
    function: cu.Function,
    block_size: cu.Int,
    dynamic_smem_size: cu.Int = 0,
    flags: cu.OccupancyFlags | Literal[0] = 0,
) -> int:
    """`occupancy_max_active_blocks_per_multiprocessor`, with flags."""
    _opt_in(function, dynamic_smem_size)
    query = generated.occupancy_max_active_blocks_per_multiprocessor_with_flags
    return query(function, block_size, dynamic_smem_size, flags)


@replaces("cuOccupancyMaxPotentialBlockSize")
def occupancy_max_potential_block_size(
    function: cu.Function,
    block_size_to_dynamic_smem_size: Callable[[int], int] | None = None,
    dynamic_smem_size: cu.Int = 0,
    block_size_limit: cu.Int = 0,
) -> cu.OccupancyMaxPotentialBlockSizeResult:
    """The smallest grid that fills the device, and the block size that fills it best.

    The callable gives the bytes of dynamic shared memory for a block size. What it raises
    is raised here. Like a launcher, this raises the kernel's limit on that memory.
    """
    query = partial(
        generated.occupancy_max_potential_block_size, block_size_limit=block_size_limit
    )
    return _suggest(query, function, block_size_to_dynamic_smem_size, dynamic_smem_size)


@replaces("cuOccupancyMaxPotentialBlockSizeWithFlags")
def occupancy_max_potential_block_size_with_flags(
    function: cu.Function,
    block_size_to_dynamic_smem_size: Callable[[int], int] | None = None,
    dynamic_smem_size: cu.Int = 0,
    block_size_limit: cu.Int = 0,
    flags: cu.OccupancyFlags | Literal[0] = 0,
) -> cu.OccupancyMaxPotentialBlockSizeWithFlagsResult:
    """`occupancy_max_potential_block_size`, with flags."""
    query = partial(
        generated.occupancy_max_potential_block_size_with_flags,
        block_size_limit=block_size_limit,
        flags=flags,
    )
    return _suggest(query, function, block_size_to_dynamic_smem_size, dynamic_smem_size)


@replaces("cuOccupancyAvailableDynamicSMemPerBlock")
def occupancy_available_dynamic_smem_per_block(
    function: cu.Function, num_blocks: cu.Int, block_size: cu.Int
) -> int:
    """The bytes of dynamic shared memory with which `num_blocks` still fit at once.

    It first raises the kernel's limit on that memory to what the device allows.
    """
    _opt_in(function, None)
    query = generated.occupancy_available_dynamic_smem_per_block
    return query(function, num_blocks, block_size)


@replaces("cuOccupancyMaxPotentialClusterSize")
def occupancy_max_potential_cluster_size(
    function: cu.Function, config: cu.LaunchConfig
) -> int:
    """The most blocks that a cluster of this launch can have."""
    _opt_in(function, cu.LaunchConfig._check(config, "config").shared_mem_bytes)
    return generated.occupancy_max_potential_cluster_size(function, config)


@replaces("cuOccupancyMaxActiveClusters")
def occupancy_max_active_clusters(
    function: cu.Function, config: cu.LaunchConfig
) -> int:
    """How many clusters of this launch fit on the device at once."""
    _opt_in(function, cu.LaunchConfig._check(config, "config").shared_mem_bytes)
    return generated.occupancy_max_active_clusters(function, config)
