"""What the calls of a `Batch` touch, as updates change their arguments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import cu
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import NULL, Span
from cu._core.order.captures import CapturedCall

from .signature import Signature


class Footprint:
    _graph: cu.Graph
    _executable: Resource

    def __init__(self) -> None:
        self.calls: Sequence[CapturedCall] = ()
        self._is_forked = False
        self._is_complete = False
        """Whether the graph has no memory but that of the calls."""
        self._updates: dict[CapturedCall, dict[str, list[Span]]] = defaultdict(dict)

    def attach(self, graph: cu.Graph, executable: Resource) -> None:
        """Notes the graph of the calls, once that has been instantiated."""
        self._graph, self._executable = graph, executable
        self._is_forked = len({call.stream for call in self.calls}) > 1
        self._is_complete = len(graph._resource.reach or ()) == 1

    def require_order(self, call: CapturedCall, spans: Sequence[Span]) -> None:
        """Refuses memory for `call` that conflicts with that of a parallel branch."""
        if not (self._is_forked and call.stream.is_ordered):
            return
        for other in self.calls:
            if other.stream is call.stream or not other.stream.is_ordered:
                continue
            for theirs in self._spans_of(other):
                for span in spans:
                    if span.conflicts_with(theirs) and self._is_parallel(call, other):
                        raise ValueError(
                            f"`{span.intent.name}` would race with `{theirs.intent.name}` "
                            "of a call on a parallel branch; capture again"
                        )

    def replace(
        self, call: CapturedCall, signature: Signature, new: Mapping[str, list[Span]]
    ) -> None:
        """Makes replays keep and follow the `new` memory of some parameters."""
        updates = self._updates[call]
        first_replaced = [
            n for n in new if n in signature.pointers and n not in updates
        ]
        for name, spans in new.items():
            updates[name] = spans
            self._executable.keep((call, name), spans)
        for name in first_replaced:
            call.spans[signature.pointers[name]] = NULL
        if first_replaced and self._is_complete:
            remaining = {span for each in self.calls for span in each.spans}
            self._executable.set_reach(None, remaining)

    def _spans_of(self, call: CapturedCall) -> Iterator[Span]:
        yield from call.spans
        for spans in self._updates.get(call, {}).values():
            yield from spans

    def _is_parallel(self, one: CapturedCall, other: CapturedCall) -> bool:
        return not (self._leads_to(one, other) or self._leads_to(other, one))

    def _leads_to(self, start: CapturedCall, goal: CapturedCall) -> bool:
        frontier, seen = set(start.nodes), set[int]()
        while frontier and frontier.isdisjoint(goal.nodes):
            seen |= frontier
            frontier = {n for node in frontier for n in self._children[node]} - seen
        return bool(frontier)

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children = defaultdict(list)
        parents, their_children, *_ = self._graph.get_edges()
        for parent, child in zip(parents, their_children, strict=True):
            children[parent._value].append(child._value)
        return children
