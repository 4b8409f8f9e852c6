"""Graphs: what the driver destroys or moves within them, and their launch."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, Self

import cu
from cu import _driver as driver
from cu._api import graph as generated
from cu._context import lock
from cu._error import driver_error
from cu._explain import explain
from cu._life import Life
from cu._parts import close_parts, move_parts
from genlib.override import replaces


class GraphNode(cu.GraphNode):
    _is_part = True


class Graph(cu.Graph):
    _is_part = True


class GraphExec(cu.GraphExec):
    @classmethod
    def _wrap(cls, value: int, life: Life) -> Self:
        self = super()._wrap(value, life)
        # One of its own, since a launch can block while its stream is full.
        self._lock = vars(life).setdefault("lock", threading.RLock())
        return self


def _values_within(node: cu.GraphNode) -> list[int]:
    """The graphs that a node holds, and all that is in them."""
    graphs = vars(node._life).get("bodies", {}).get(node._value, ())
    if generated.graph_node_get_type(node) == cu.GraphNodeType.GRAPH:
        graphs = [generated.graph_child_graph_node_get_graph(node)._value]
    return [value for graph in graphs for value in _values_of(graph, node._life)]


def _values_of(graph: int, life: Life) -> list[int]:
    nodes = generated.graph_get_nodes(cu.Graph._wrap(graph, life))
    return [graph, *(v for node in nodes for v in (node._value, *_values_within(node)))]


def _forget(life: Life, values: list[int]) -> None:
    close_parts(life, values)
    for value in values:
        vars(life).get("bodies", {}).pop(value, None)
    gone = set(values)
    for slot in list(life.kept or ()):
        if isinstance(slot, tuple) and slot[-1] in gone:
            life.keep(slot, ())


@replaces("cuGraphDestroyNode")
def graph_destroy_node(node: cu.GraphNode) -> None:
    """Removes `node` from its graph, and closes every handle of it and of its insides."""
    with lock:
        life = cu.GraphNode._check(node, "node")._life
        values = [node._value, *_values_within(node)]
        generated.graph_destroy_node(node)
        _forget(life, values)


def _child_in(params: cu.GraphNodeParams) -> cu.Graph | None:
    is_graph = (
        cu.GraphNodeParams._check(params, "node_params").type == cu.GraphNodeType.GRAPH
    )
    return params.graph.graph if is_graph else None


def _refuse_loop(parent: cu.Graph | cu.GraphNode, child: cu.Graph | None) -> None:
    """The driver crashes on a graph that is to hold itself."""
    if not isinstance(child, cu.Graph) or child.closed:
        return
    life = child._life
    is_kin = getattr(parent, "_life", None) is life
    if is_kin and parent._value in _values_of(child._value, life):
        raise ValueError("a graph cannot be a child of itself")


def _take_if_moved(params: cu.GraphNodeParams, child: cu.Graph, life: Life) -> None:
    if getattr(params.graph, "ownership", None):
        # The struct has its life, even if the handle has been closed since.
        for moved in {each for each in params._block.lives() if each.is_copied} - {
            life
        }:
            cu.Graph._disown(child._value, moved)
            move_parts(moved, life)


def _add(
    add: Any, graph: cu.Graph, nodes: Any, params: cu.GraphNodeParams, data: Any
) -> cu.GraphNode:
    with lock:
        child = _child_in(params)
        _refuse_loop(graph, child)
        node: cu.GraphNode = add(graph, nodes, params, dependency_data=data)
        if params.type == cu.GraphNodeType.CONDITIONAL:
            bodies = [body._value for body in params.conditional.graphs]
            vars(node._life).setdefault("bodies", {})[node._value] = bodies
        if child is not None:
            _take_if_moved(params, child, node._life)
        return node


def _set(set_params: Any, node: cu.GraphNode, params: cu.GraphNodeParams) -> None:
    with lock:
        child, life = _child_in(params), cu.GraphNode._check(node, "node")._life
        if child is None:
            set_params(node, params)
            return
        _refuse_loop(node, child)
        replaced = _values_within(node)
        set_params(node, params)
        _forget(life, replaced)
        _take_if_moved(params, child, life)


@replaces("cuGraphAddChildGraphNode")
def graph_add_child_graph_node(
    graph: cu.Graph, dependencies: Sequence[cu.GraphNode], child_graph: cu.Graph
) -> cu.GraphNode:
    """Adds a node that runs a copy of `child_graph`."""
    with lock:
        _refuse_loop(graph, child_graph)
        return generated.graph_add_child_graph_node(graph, dependencies, child_graph)


@replaces("cuGraphNodeSetParams")
def graph_node_set_params(node: cu.GraphNode, node_params: cu.GraphNodeParams) -> None:
    """Sets the parameters of a node. A new child graph closes the old one's handles."""
    _set(generated.graph_node_set_params, node, node_params)


@replaces("cuGraphNodeSetParams_v2")
def graph_node_set_params_v2(
    node: cu.GraphNode, node_params: cu.GraphNodeParams
) -> None:
    """`graph_node_set_params`, which also checks the context of a kernel."""
    _set(generated.graph_node_set_params_v2, node, node_params)


@replaces("cuGraphAddNode")
def graph_add_node(
    graph: cu.Graph,
    dependencies: Sequence[cu.GraphNode],
    node_params: cu.GraphNodeParams,
    *,
    dependency_data: Sequence[cu.GraphEdgeData] | None = None,
) -> cu.GraphNode:
    """Adds a node of any type. The driver's outputs appear in `node_params`."""
    # Before CUDA 13 the form with edge data has a suffix.
    add = vars(generated).get("graph_add_node_v2", generated.graph_add_node)
    return _add(add, graph, dependencies, node_params, dependency_data)


@replaces("cuGraphAddNode_v3")
def graph_add_node_v3(
    graph: cu.Graph,
    dependencies: Sequence[cu.GraphNode],
    node_params: cu.GraphNodeParams,
    *,
    dependency_data: Sequence[cu.GraphEdgeData] | None = None,
) -> cu.GraphNode:
    """`graph_add_node`, which also checks the context of a kernel."""
    add = generated.graph_add_node_v3
    return _add(add, graph, dependencies, node_params, dependency_data)


@replaces("cuGraphLaunch")
def graph_launch(graph_exec: cu.GraphExec, stream: cu.Stream | None = None) -> None:
    """Runs the graph on `stream`, by default the legacy one."""
    raw: Any = getattr(graph_exec, "_graph_exec", None)
    raw_stream: Any = getattr(stream, "_stream", None)
    if raw is None or raw_stream is None:
        return generated.graph_launch(graph_exec, stream)
    life, queue = raw.life, raw_stream.life.queue
    # Only a replay on a stream that has had the graph before has nothing to note.
    if queue not in life.queues or not queue.plain or life.producers:
        return generated.graph_launch(graph_exec, stream)
    try:
        with graph_exec._lock:
            (status,) = driver.cuGraphLaunch(raw, raw_stream)
    except Exception as cause:
        raise explain(cause, "cuGraphLaunch") from None
    if status:
        raise driver_error(status, "cuGraphLaunch")
