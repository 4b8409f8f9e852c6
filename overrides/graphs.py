"""Graph nodes that can be destroyed, user objects, and the launch of a graph."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import cu
from cu import _driver as driver
from cu._api import graph as generated
from cu._callbacks import report_errors_of
from cu._error import driver_error
from cu._explain import call, explain
from cu._fences import UserObjectFence
from cu._kinds import UINT32
from cu._life import Life
from cu._release import drain
from genlib.override import replaces


class GraphNode(cu.GraphNode):
    @classmethod
    def _wrap(cls, value: int, life: Life) -> Self:
        self = super()._wrap(value, life)
        _note_part(self)
        return self


class Graph(cu.Graph):
    @classmethod
    def _wrap(cls, value: int, life: Life) -> Self:
        self = super()._wrap(value, life)
        _note_part(self)
        return self


def _note_part(part: cu.Handle) -> None:
    """Lists a node or an inner graph, so that destroying it can close every handle."""
    parts = vars(part._life).setdefault("parts", {})
    others = parts.get(part._value)
    living = [each for each in others if each()] if others else []
    parts[part._value] = [*living, weakref.ref(part)]


def _values_within(node: cu.GraphNode) -> list[int]:
    """The node, and the nodes and graphs that go with it."""
    graphs: Sequence[cu.Graph] = vars(node._life).get("bodies", {}).pop(node._value, ())
    if generated.graph_node_get_type(node) == cu.GraphNodeType.GRAPH:
        graphs = [generated.graph_child_graph_node_get_graph(node)]
    values = [node._value, *(graph._value for graph in graphs)]
    for graph in graphs:
        for inner in generated.graph_get_nodes(graph):
            values += _values_within(inner)
    return values


@replaces("cuGraphDestroyNode")
def graph_destroy_node(node: cu.GraphNode) -> None:
    """Removes `node` from its graph, and closes every handle of it."""
    life, values = cu.GraphNode._check(node, "node")._life, _values_within(node)
    generated.graph_destroy_node(node)
    for value in values:
        for reference in vars(life)["parts"].pop(value, ()):
            if handle := reference():
                handle.close()
    for slot in list(life.kept or ()):
        if isinstance(slot, tuple) and slot[-1] in values:
            life.keep(slot, ())


def _added(node: cu.GraphNode, params: cu.GraphNodeParams) -> cu.GraphNode:
    if params.type == cu.GraphNodeType.CONDITIONAL:
        values = [body._value for body in params.conditional.graphs]
        # Lent with no life, since the graph's own must not refer to itself.
        bodies = [cu.Graph.from_handle(value) for value in values]
        vars(node._life).setdefault("bodies", {})[node._value] = bodies
    elif params.type == cu.GraphNodeType.GRAPH and getattr(
        params.graph, "ownership", None
    ):
        # The child was moved into the parent, which now destroys it.
        child = params.graph.graph
        if child is not None and child._releaser:
            child.detach()
    return node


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
    add = getattr(generated, "graph_add_node_v2", generated.graph_add_node)
    node = add(graph, dependencies, node_params, dependency_data=dependency_data)
    return _added(node, node_params)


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
    node = add(graph, dependencies, node_params, dependency_data=dependency_data)
    return _added(node, node_params)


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
        (status,) = driver.cuGraphLaunch(raw, raw_stream)
    except Exception as cause:
        raise explain(cause, "cuGraphLaunch") from None
    if status:
        raise driver_error(status, "cuGraphLaunch")


@replaces("cuUserObjectCreate")
def user_object_create(destroy: Callable[[], object]) -> cu.UserObject:
    """An object that graphs can retain. The handle owns one reference.

    `destroy` runs soon after the last reference goes, and may call CUDA.
    """
    if not callable(destroy):
        raise TypeError(f"`destroy` must be callable, not {type(destroy).__name__}")
    fence = UserObjectFence()
    Life(release=partial(report_errors_of, destroy)).fences = [fence]
    value = int(fence.user_object)
    return cu.UserObject._own(value, "cuUserObjectRelease", value, 1)


def _extra(user_object: cu.UserObject, change: int) -> int:
    """Changes how many references this handle has beyond its own, and returns that."""
    known = vars(cu.UserObject._check(user_object, "user_object")._life)
    known["extra"] = extra = max(known.get("extra", 0) + change, 0)
    return int(extra)


@replaces("cuUserObjectRetain")
def user_object_retain(user_object: cu.UserObject, count: int = 1) -> None:
    """Adds `count` references, which `user_object_release` must give back."""
    raw = cu.UserObject._check(user_object, "user_object")._user_object
    count = UINT32._check(count, "count")
    call("cuUserObjectRetain", raw, count)
    _extra(user_object, count)


def _give_up(user_object: cu.UserObject, count: int) -> bool:
    """Takes `count` references off the books. Tells if the handle's own is among them."""
    extra, count = _extra(user_object, 0), UINT32._check(count, "count")
    if count > extra + 1 and not user_object._is_foreign:
        raise ValueError(
            f"`count` is {count}, but the handle has {extra + 1} references"
        )
    _extra(user_object, -count)
    return count > extra and not user_object._is_foreign


@replaces("cuUserObjectRelease")
def user_object_release(user_object: cu.UserObject, count: int = 1) -> None:
    """Gives back `count` references. With the last of them, the handle is closed."""
    value = user_object.detach() if _give_up(user_object, count) else user_object._value
    call("cuUserObjectRelease", value, int(count))
    drain()


@replaces("cuGraphRetainUserObject")
def graph_retain_user_object(
    graph: cu.Graph, user_object: cu.UserObject, count: int = 1, *, move: bool = False
) -> None:
    """Gives `graph` references: new ones, or with `move` those of the handle."""
    cu.Graph._check(graph, "graph")
    is_last = move and _give_up(user_object, count)
    generated.graph_retain_user_object(graph, user_object, count, int(move))  # type: ignore[arg-type]
    if is_last:
        user_object.detach()
