"""Handles into a graph are closed, or follow, when the driver destroys or moves it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cu

pytestmark = pytest.mark.gpu


def graph_of_one(ctx):
    graph = ctx.graph_create()
    return graph, graph.add_empty_node()


def as_child(graph, **more):
    return cu.GraphNodeParams(graph=cu.ChildGraphNodeParams(graph=graph, **more))


def test_replacing_a_child_closes_the_handles_into_the_old_one(ctx):
    parent = ctx.graph_create()
    node = parent.add_child_graph_node([], graph_of_one(ctx)[0])
    old = node.child_graph_node_get_graph()
    (inner,) = old.get_nodes()
    node.set_params(as_child(graph_of_one(ctx)[0]))
    assert (old.closed, inner.closed, node.closed) == (True, True, False)
    with pytest.raises(ValueError, match="child of itself"):
        parent.add_child_graph_node([], parent)


def test_the_nodes_of_a_moved_child_keep_its_parent(ctx):
    parent, (child, inner) = ctx.graph_create(), graph_of_one(ctx)
    parent.add_node([], as_child(child, ownership=cu.GraphChildGraphNodeOwnership.MOVE))
    child.close()
    parent.close()
    assert inner.get_type() == cu.GraphNodeType.EMPTY


def test_the_body_of_a_destroyed_condition_is_closed(ctx):
    graph = ctx.graph_create()
    handle = graph.conditional_handle_create(ctx)
    condition = cu.ConditionalNodeParams(handle=handle, size=1, ctx=ctx)
    params = cu.GraphNodeParams(conditional=condition)
    graph.add_node([], params).destroy()
    assert params.conditional.graphs[0].closed


@pytest.mark.parametrize("is_given", [False, True])
def test_a_failed_capture_closes_its_graph_and_nodes(ctx, work, side, is_given):
    data, (given, earlier) = ctx.zeros(8, np.int32), graph_of_one(ctx)
    side.begin_capture_to_graph(given) if is_given else side.begin_capture()
    work.increase(data, 1, 8, side)
    info = side.get_capture_info()
    with pytest.raises(cu.StreamCaptureUnsupportedError):
        side.synchronize()
    with pytest.raises(cu.StreamCaptureInvalidatedError):
        side.end_capture()
    assert (info.graph.closed, info.dependencies[0].closed) == (True, True)
    assert (given.closed, earlier.closed) == (is_given, is_given)


def test_nodes_seen_during_a_capture_keep_its_graph(ctx, work, side):
    side.begin_capture()
    work.increase(ctx.zeros(8, np.int32), 1, 8, side)
    (node,) = side.get_capture_info().dependencies
    side.end_capture().close()
    assert node.get_type() == cu.GraphNodeType.KERNEL


def test_a_struct_read_from_a_node_knows_the_size_of_host_memory(ctx):
    copy = cu.Memcpy3D(
        src_device=ctx.zeros(4096, np.uint8),
        dst_host=np.zeros(64, np.uint8),
        width_in_bytes=64,
        height=1,
        depth=1,
    )
    node = ctx.graph_create().add_memcpy_node([], copy, ctx)
    again = node.memcpy_node_get_params()
    again.width_in_bytes = 4096
    with pytest.raises(ValueError, match="has 64 bytes"):
        node.memcpy_node_set_params(again)


def test_threads_can_share_a_graph(ctx):
    graph = ctx.graph_create()

    def churn(_):
        for _ in range(200):
            graph.add_empty_node()
            graph.add_empty_node().destroy()
        return any(graph.clone().instantiate().closed for _ in range(30))

    with ThreadPoolExecutor(8) as pool:
        assert not any(pool.map(churn, range(8)))
    assert len(graph.get_nodes()) == 1600
