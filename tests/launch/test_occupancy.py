"""Occupancy answers for the launch that a launcher would make."""

import ctypes

import pytest
from launch.launch_model import DEFAULT_SHARED, MOST_SHARED
from standin.wire import poke

import cu

LARGE = 2 * DEFAULT_SHARED
SizeOf = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)


@pytest.fixture
def function(ctx, driver, launching, monkeypatch):
    """As for the driver, nothing fits that is over the function's limit."""

    def limit(a):
        return launching._shared.get(a.func, DEFAULT_SHARED)

    def blocks(a):
        poke(a.numBlocks, int(a.dynamicSMemSize <= limit(a)), "i")

    def block_size(a):
        callback = a.blockSizeToDynamicSMemSize
        size_of = SizeOf(callback) if callback else lambda _: a.dynamicSMemSize
        fitting = [n for n in (32, 64, 128) if size_of(n) <= limit(a)]
        poke(a.blockSize, max(fitting, default=0), "i")

    def clusters(a):
        shared = driver.wire.field("CUlaunchConfig", a.config, "sharedMemBytes")
        poke(vars(a).get("numClusters") or a.clusterSize, int(shared <= limit(a)), "i")

    replies = {
        "MaxActiveBlocksPerMultiprocessor": blocks,
        "MaxActiveBlocksPerMultiprocessorWithFlags": blocks,
        "MaxPotentialBlockSize": block_size,
        "MaxPotentialBlockSizeWithFlags": block_size,
        "AvailableDynamicSMemPerBlock": lambda a: poke(a.dynamicSmemSize, limit(a)),
        "MaxActiveClusters": clusters,
        "MaxPotentialClusterSize": clusters,
    }
    for name, reply in replies.items():
        monkeypatch.setattr(driver, f"cuOccupancy{name}", reply, raising=False)
    with ctx.module_load_data(".entry idle()").get_function("idle") as function:
        yield function


@pytest.mark.parametrize(
    ("name", "arguments", "answer"),
    [
        ("max_active_blocks_per_multiprocessor", (32, LARGE), 1),
        ("max_active_blocks_per_multiprocessor", (32, MOST_SHARED + 1), 0),
        ("max_active_blocks_per_multiprocessor_with_flags", (32, LARGE), 1),
        ("max_potential_block_size", (None, LARGE), 128),
        ("max_potential_block_size", (lambda n: n * MOST_SHARED // 64,), 64),
        ("max_potential_block_size_with_flags", (None, LARGE), 128),
        ("available_dynamic_smem_per_block", (1, 32), MOST_SHARED),
        ("max_active_clusters", (cu.LaunchConfig(shared_mem_bytes=LARGE),), 1),
        ("max_potential_cluster_size", (cu.LaunchConfig(shared_mem_bytes=LARGE),), 1),
    ],
)
def test_large_shared_memory_needs_no_attribute(ctx, function, name, arguments, answer):
    found = getattr(ctx, f"occupancy_{name}")(function, *arguments)
    assert getattr(found, "block_size", found) == answer


def test_what_the_callback_raises_reaches_the_caller(ctx, function):
    with pytest.raises(ZeroDivisionError):
        function.occupancy_max_potential_block_size(lambda n: 1 // (n - 64) ** 2)
    with pytest.raises(TypeError, match="the callback's result"):
        ctx.occupancy_max_potential_block_size_with_flags(function, lambda n: None)
