"""A region as sets of statement instances, and the elements that they access.

A statement inside n loops has a domain of n dimensions, each of which grows as its
loop runs. Sets and functions here have no tuple names until they join a union.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import islpy as isl

from ..read.syntax import Loop, Node, ProgramVariable, Reference, Type
from .sets import Dim, constant, dimension, graph, union, union_map, union_set
from .updates import Update


@dataclass(frozen=True, eq=False)
class Storage:
    """An array, or a scalar that the region writes."""

    name: str
    type: Type
    rank: int
    variable: ProgramVariable | None
    """The host variable that this mirrors, or None for a temporary on the device."""


@dataclass(frozen=True, eq=False)
class Access:
    reference: Reference
    storage: Storage
    index: tuple[isl.PwAff | None, ...]
    """An entry for each axis of `storage`: None where the kernel must compute it.

    The reference's subscripts come last. The axes before them select a private copy.
    """
    domain: isl.Set
    """The instances that may make this access."""
    reach: isl.Map | None = None
    """From instances to the subscripts that they may use, if `index` does not tell."""
    limits: tuple[isl.PwAff | None, ...] = ()
    """For each subscript, the extent that the kernel must check it against, if any."""
    is_certain: bool = True
    """Whether the instances do touch all of `elements`."""
    fold: str = ""
    """For part of a reduction, its operation. Such accesses may come in any order."""

    @property
    def copies(self) -> int:
        """How many axes select a private copy."""
        return len(self.index) - len(self.reference.subscripts)

    @cached_property
    def subscripts(self) -> isl.Map:
        if self.reach is None:
            return graph(self.domain, self.index[self.copies :])
        return self.reach.intersect_domain(self.domain)

    @cached_property
    def elements(self) -> isl.Map:
        copy = graph(self.domain, self.index[: self.copies])
        elements = copy.flat_range_product(self.subscripts)
        return elements.set_tuple_name(Dim.out, self.storage.name)

    @property
    def computed_axes(self) -> set[int]:
        """The axes whose subscripts the kernel evaluates or checks."""
        checked = (n for n, limit in enumerate(self.limits, self.copies) if limit)
        return {*checked, *(n for n, each in enumerate(self.index) if each is None)}


@dataclass(frozen=True, eq=False)
class Action:
    """An assignment, or a branch or loop that the model does not look into."""

    code: Node
    domain: isl.Set
    writes: tuple[Access, ...]
    reads: tuple[Access, ...]
    counters: Mapping[ProgramVariable, isl.PwAff]
    obstacle: str = ""
    """For a loop, why it is one action."""
    updates: Mapping[Node, Update] = field(default_factory=dict)
    """The statements in `code` that are part of a reduction."""

    @property
    def accesses(self) -> tuple[Access, ...]:
        return self.writes + self.reads

    def access_of(self, reference: Reference) -> Access | None:
        """A scalar has one read and one write, however often it is mentioned."""
        own = (each for each in self.accesses if each.reference is reference)
        scalar = (
            each
            for each in self.accesses
            if each.reference.variable is reference.variable
            and not reference.subscripts
        )
        return next(chain(own, scalar), None)

    def with_accesses(self, change: Callable[[Access], Access]) -> Action:
        writes, reads = (tuple(map(change, each)) for each in (self.writes, self.reads))
        return replace(self, writes=writes, reads=reads)


@dataclass(frozen=True, eq=False)
class ModelStatement:
    """Actions that the scheduler moves as a unit, and that keep their order."""

    name: str
    position: tuple[int, ...]
    """Serial numbers in the text: of each enclosing loop, then of this statement."""
    actions: tuple[Action, ...]

    @property
    def loops(self) -> tuple[int, ...]:
        return self.position[:-1]

    @cached_property
    def domain(self) -> isl.Set:
        return union([each.domain for each in self.actions]).coalesce()

    @property
    def instances(self) -> isl.Set:
        return self.domain.set_tuple_name(self.name)

    @property
    def reads(self) -> list[Access]:
        return [read for each in self.actions for read in each.reads]

    @property
    def writes(self) -> list[Access]:
        return [write for each in self.actions for write in each.writes]

    @property
    def accesses(self) -> list[Access]:
        return self.writes + self.reads

    def relation(self, access: Access) -> isl.Map:
        """Maps this statement's instances to the elements that `access` touches."""
        return access.elements.set_tuple_name(Dim.in_, self.name)


@dataclass(frozen=True)
class Model:
    statements: tuple[ModelStatement, ...]
    parameters: tuple[ProgramVariable, ...]
    """The integers on which the sets depend, each under its `name`."""
    valid: isl.Set
    """The parameter values for which the model agrees with C."""
    final_counters: Mapping[ProgramVariable, isl.PwAff]
    """The last value of each counter used outside the region, where a loop sets it."""
    loops: Mapping[int, Loop]
    """By serial number."""

    @cached_property
    def independent_loops(self) -> set[int]:
        return {serial for serial, loop in self.loops.items() if loop.is_independent}

    @property
    def context(self) -> isl.Context:
        return self.valid.get_ctx()

    @cached_property
    def storages(self) -> list[Storage]:
        return list(dict.fromkeys(access.storage for _, access in self.accesses()))

    @cached_property
    def instances(self) -> isl.UnionSet:
        return union_set(self.context, (each.instances for each in self.statements))

    @cached_property
    def order(self) -> isl.UnionMap:
        """From instances to times, whose lexicographic order is that of C."""
        return union_map(self.context, self.times.values())

    @cached_property
    def times(self) -> dict[ModelStatement, isl.Map]:
        depth = max((len(each.loops) for each in self.statements), default=0)
        return {
            each: graph(
                each.domain, time_of(each.domain, each.position, depth)
            ).set_tuple_name(Dim.in_, each.name)
            for each in self.statements
        }

    def accesses(self) -> Iterator[tuple[ModelStatement, Access]]:
        return ((each, one) for each in self.statements for one in each.accesses)

    def reads(self, *storages: Storage) -> isl.UnionMap:
        pairs = ((each, one) for each in self.statements for one in each.reads)
        return self._relation(pairs, storages)

    def writes(self, *storages: Storage) -> isl.UnionMap:
        pairs = ((each, one) for each in self.statements for one in each.writes)
        return self._relation(pairs, storages)

    def _relation(
        self,
        pairs: Iterable[tuple[ModelStatement, Access]],
        storages: Sequence[Storage],
    ) -> isl.UnionMap:
        chosen = (s.relation(a) for s, a in pairs if a.storage in storages)
        return union_map(self.context, chosen).coalesce()


def shared_loops(statements: Sequence[ModelStatement]) -> tuple[int, ...]:
    """The loops that are around all of `statements`."""
    levels = zip(*(each.loops for each in statements), strict=False)
    return tuple(loops[0] for loops in levels if len(set(loops)) == 1)


def time_of(domain: isl.Set, position: Sequence[int], depth: int) -> list[isl.PwAff]:
    """Serial numbers alternating with loop dimensions, padded to `2 * depth + 1`."""
    time = [constant(domain, position[0])]
    for level, serial in enumerate(position[1:]):
        time += [dimension(domain, level), constant(domain, serial)]
    return time + [constant(domain, 0)] * (2 * depth + 1 - len(time))
