"""Takes needless edges out of a captured graph, and adds those that updates call for."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import cu
from cu._core.lifetime.context_state import lock
from cu._core.order.captures import CapturedCall

from .conflicts import RangeAccess
from .edges import Edge, add_edges, allocates, remove_edges
from .schedule import Step, schedule
from .steps import Steps, accesses_of

_MOST_CHECKED = 32
"""For more changed calls, scheduling the graph anew is quicker than checking each."""


def make_concurrent(
    graph: cu.Graph, calls: Sequence[CapturedCall], known: set[CapturedCall]
) -> None:
    """Leaves only the edges that conflicts and unknown nodes need, in a new `graph`.

    `known` has the launches whose spans are all that they touch.
    """
    steps = Steps(graph, {call: accesses_of(call, call.spans) for call in calls})
    steps.loosen(known)
    if any(allocates(step.node) for step in steps if not step.is_movable):
        warnings.warn(
            "this Batch keeps each stream's order, since the driver takes no edge "
            "out of a graph that allocates or frees; allocate with Ctx.empty()",
            RuntimeWarning,
            stacklevel=6,
        )
        for step in steps:
            step.is_movable = False
    old, new = [set(step.parents) for step in steps], schedule(steps)[0]
    remove_edges(graph, _difference(steps, old, new))
    add_edges(graph, _difference(steps, new, old))


class GraphOrder:
    """The order of a graph's calls, once it has been given the `missing` edges."""

    def __init__(
        self, graph: cu.Graph, accesses: dict[CapturedCall, set[RangeAccess]]
    ) -> None:
        with lock:
            steps = Steps(graph, accesses)
        new, self._lanes = schedule(steps)
        self.missing = _difference(steps, new, [set(step.parents) for step in steps])
        self._accesses, self._numbers = accesses, steps.of_call
        self._users: dict[RangeAccess, set[int]] = defaultdict(set)
        """The steps that make each access."""
        for call in accesses:
            self._enter(call)

    def admits(self, changes: Mapping[CapturedCall, set[RangeAccess]]) -> bool:
        """Notes the new accesses of some calls, and tells whether no edge is missing.

        After False, it is of no further use.
        """
        if len(changes) > _MOST_CHECKED:
            return False
        added = {call: new - self._accesses[call] for call, new in changes.items()}
        for call, accesses in changes.items():
            self._leave(call)
            self._accesses[call] = accesses
            self._enter(call)
        return all(
            self._lanes.are_ordered(number, other)
            for call, accesses in added.items()
            for other in self._conflicting(accesses)
            for number in self._numbers[call]
        )

    def _conflicting(self, accesses: Iterable[RangeAccess]) -> set[int]:
        return {
            number
            for access in accesses
            for other, numbers in self._users.items()
            if access.conflicts_with(other)
            for number in numbers
        }

    def _enter(self, call: CapturedCall) -> None:
        for access in self._accesses[call]:
            self._users[access].update(self._numbers[call])

    def _leave(self, call: CapturedCall) -> None:
        for access in self._accesses[call]:
            self._users[access].difference_update(self._numbers[call])
            if not self._users[access]:
                del self._users[access]


def _difference(
    steps: Sequence[Step], parents: Sequence[set[int]], others: Sequence[set[int]]
) -> list[Edge]:
    """The edges that `parents` has and `others` lacks. Both have a set for each step."""
    return [
        (steps[parent].node, step.node)
        for step, ours, theirs in zip(steps, parents, others, strict=True)
        for parent in ours - theirs
    ]
