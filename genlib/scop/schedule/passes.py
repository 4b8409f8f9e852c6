"""Divides a kernel's work into passes, which the points of a tile make together.

A point is one iteration of the parallel loops. Points do not depend on each other, so
they may advance side by side in any way. Each keeps the order that the schedule gives it.

An instance's coordinates are the counters of the host loops, of the parallel loops, and
of the sequential loops that the tile has entered.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby

import islpy as isl

from ..analyse.model import Action, ModelStatement
from ..analyse.sets import Dim, maps_of, union
from .kernels import ScheduledKernel

Coordinates = Mapping[ModelStatement, isl.Map]


@dataclass(frozen=True, eq=False)
class Pass:
    """Statements without a loop, or else the statements of one innermost loop."""

    coordinates: Coordinates
    has_loop: bool
    """Whether the last coordinate counts that loop, which the tile runs in chunks."""

    @cached_property
    def visited(self) -> isl.Set:
        return _visited(self.coordinates)

    @property
    def actions(self) -> list[Action]:
        return [action for each in self.coordinates for action in each.actions]

    @cached_property
    def usual_actions(self) -> dict[Action, isl.Set]:
        """The actions that are not confined to an edge, with where they run."""
        rank = self.visited.affine_hull().n_constraint()
        return {
            action: where
            for action, where in self._places.items()
            if where.affine_hull().n_constraint() == rank
        }

    @cached_property
    def usual(self) -> isl.Set:
        """The coordinates at which all the usual actions run, and no others."""
        usual = self.visited
        for action, where in self._places.items():
            is_usual = action in self.usual_actions
            usual = usual.intersect(where) if is_usual else usual.subtract(where)
        return usual.coalesce()

    @cached_property
    def _places(self) -> dict[Action, isl.Set]:
        return {
            action: action.domain.apply(coordinates)
            for statement, coordinates in self.coordinates.items()
            for action in statement.actions
        }


@dataclass(frozen=True, eq=False)
class OuterLoop:
    """A sequential loop around other loops. It is the last coordinate of `visited`."""

    visited: isl.Set
    body: tuple[Pass | OuterLoop, ...]


def divide(kernel: ScheduledKernel, tree: isl.Schedule) -> tuple[Pass | OuterLoop, ...]:
    def by_statement(relation: isl.UnionMap) -> Coordinates:
        parts = {each.get_tuple_name(Dim.in_): each for each in maps_of(relation)}
        return {
            each: parts[each.name].reset_tuple_id(Dim.in_).intersect_domain(each.domain)
            for each in kernel.statements
        }

    points = by_statement(kernel.launch.flat_range_product(kernel.thread))
    return tuple(_divide(points, by_statement(tree.get_map())))


def passes_of(parts: Sequence[Pass | OuterLoop]) -> Iterator[Pass]:
    for part in parts:
        yield from [part] if isinstance(part, Pass) else passes_of(part.body)


def _divide(coordinates: Coordinates, times: Coordinates) -> Iterator[Pass | OuterLoop]:
    groups = _in_order(coordinates, times)
    for is_flat, run in groupby(groups, key=_has_no_loop):
        if is_flat:
            yield Pass({s: own for each in run for s, own in each.items()}, False)
            continue
        for group in run:
            inner = _with_next_loop(group, times)
            if _has_no_loop(inner):
                yield Pass(inner, True)
            else:
                yield OuterLoop(_visited(inner), tuple(_divide(inner, times)))


def _in_order(coordinates: Coordinates, times: Coordinates) -> list[Coordinates]:
    """The least groups of statements, such that a point ends each before the next."""

    def precedes(one: ModelStatement, other: ModelStatement) -> bool:
        together = coordinates[one].apply_range(coordinates[other].reverse())
        return not together.is_disjoint(times[one].lex_lt_map(times[other]))

    before = {
        late: {each for each in coordinates if each is late or precedes(each, late)}
        for late in coordinates
    }
    for middle in coordinates:
        for earlier in before.values():
            if middle in earlier:
                earlier |= before[middle]
    groups: dict[frozenset[ModelStatement], dict[ModelStatement, isl.Map]] = {}
    for statement, own in coordinates.items():
        groups.setdefault(frozenset(before[statement]), {})[statement] = own
    return [groups[earlier] for earlier in sorted(groups, key=len)]


def _with_next_loop(group: Coordinates, times: Coordinates) -> Coordinates:
    """`group`, with the first dimension of time that its coordinates leave open."""
    depth = next(iter(times.values())).dim(Dim.out)
    for level in range(depth):
        counters = {
            each: times[each]
            .project_out(Dim.out, level + 1, depth - level - 1)
            .project_out(Dim.out, 0, level)
            for each in group
        }
        values = (group[each].reverse().apply_range(counters[each]) for each in group)
        if not reduce(isl.Map.union, values).is_single_valued():
            break
    return {each: group[each].flat_range_product(counters[each]) for each in group}


def _has_no_loop(group: Coordinates) -> bool:
    return all(each.is_injective() for each in group.values())


def _visited(coordinates: Coordinates) -> isl.Set:
    return union([each.range() for each in coordinates.values()]).coalesce()
