"""Launch attributes on a GPU, above all programmatic dependent launch."""

import numpy as np
import pytest

import cu

pytestmark = pytest.mark.gpu

SOURCE = """
// Lets its dependent start at once, and writes late.
__global__ void produce(int *out, int value) {
    asm volatile("griddepcontrol.launch_dependents;");
    for (long long start = clock64(); clock64() - start < 20000000;) {}
    *out = value;
}

__global__ void consume(int *seen, const int *early, const int *late) {
    seen[0] = *(const volatile int *)early;
    asm volatile("griddepcontrol.wait;" ::: "memory");
    seen[1] = *(const volatile int *)late;
}
"""
ONE, PDL = {"grid": 1, "block": 1}, {"pdl": True}


@pytest.fixture
def pair(ctx, load_once):
    if ctx.device.get_attribute(cu.DeviceAttribute.COMPUTE_CAPABILITY_MAJOR) < 9:
        pytest.skip("needs compute capability 9.0")
    module, scratch = load_once(source=SOURCE), ctx.zeros(2, np.int32)
    # Loading on first use would keep the kernels from overlapping.
    module.produce(scratch, 0, **ONE)
    module.consume(scratch, scratch, scratch, **ONE)
    ctx.synchronize()
    return module


@pytest.fixture
def arrays(ctx):
    return [ctx.zeros(2, np.int32) for _ in range(3)]


@pytest.mark.parametrize(("attributes", "early"), [(None, 5), (PDL, 0)])
def test_a_dependent_kernel_starts_early_and_still_gets_the_result(
    pair, arrays, side, attributes, early
):
    seen, x, _ = arrays
    pair.produce(x, 5, **ONE, stream=side)
    pair.consume(seen, x, x, **ONE, stream=side, attributes=attributes)
    assert seen.to_host().tolist() == [early, 5]


def test_so_it_does_in_a_batch_after_an_update(pair, arrays, side):
    seen, x, other = arrays
    with side.capture() as batch:
        pair.produce(x, 5, **ONE)
        pair.consume(seen, x, x, **ONE, attributes=PDL)
    batch.launch()
    assert seen.to_host().tolist() == [0, 5]
    batch.update(pair.produce, value=6)
    batch.update(pair.consume, seen=other)
    batch.launch()
    assert other.to_host().tolist() == [5, 6]


@pytest.mark.parametrize("is_captured", [False, True])
def test_it_never_overlaps_a_conflicting_kernel_of_another_stream(
    pair, arrays, ctx, side, is_captured
):
    seen, x, y = arrays
    other, fork = ctx.stream_create(cu.StreamFlags.NON_BLOCKING), ctx.event_create()

    def queue():
        fork.record(side)
        other.wait_event(fork)
        pair.produce(y, 3, **ONE, stream=other)
        pair.produce(x, 5, **ONE, stream=side)
        pair.consume(seen, y, x, **ONE, stream=side, attributes=PDL)

    if is_captured:
        with side.capture() as batch:
            queue()
        batch.launch()
    else:
        queue()
    assert seen.to_host().tolist() == [3, 5]


def test_a_captured_node_has_its_attributes(pair, arrays, side):
    _, x, y = arrays
    window = cu.AccessPolicyWindow(base_ptr=y, num_bytes=8, hit_ratio=1)
    with side.capture() as batch:
        pair.produce(
            x, 5, **ONE, attributes={"priority": -1, "access_policy_window": window}
        )
    (node,) = batch.graph.get_nodes()
    names = cu.LaunchAttributeId
    assert cu.graph_kernel_node_get_attribute(node, names.PRIORITY) == -1
    assert (
        cu.graph_kernel_node_get_attribute(node, names.ACCESS_POLICY_WINDOW).num_bytes
        == 8
    )


def test_a_programmatic_event_becomes_a_programmatic_edge(pair, arrays, ctx, side):
    """Outside a graph, the driver promises no early start."""
    seen, x, _ = arrays
    other = ctx.stream_create(cu.StreamFlags.NON_BLOCKING)
    event, shared = ctx.event_create(cu.EventFlags.DISABLE_TIMING), cu.unordered(x)
    with side.capture() as batch:
        pair.produce(shared, 5, **ONE, attributes={"programmatic_event": event})
        other.wait_event(event)
        pair.consume(seen, shared, shared, **ONE, stream=other)
        (done := ctx.event_create()).record(other)
        side.wait_event(done)
    batch.launch()
    assert seen.to_host().tolist() == [0, 5]
