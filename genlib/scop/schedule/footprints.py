"""Finds the elements that a tile can keep close to it during a pass.

A footprint is laid out by the loops' counters, and not by the array's subscripts. So it is
dense whatever the subscripts are, and a counter that does not matter takes no room.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import islpy as isl

from ..analyse.model import Access, Model
from ..analyse.sets import Dim, dimension
from .passes import Pass
from .placement import GlobalArray, Placement


@dataclass(frozen=True, eq=False)
class TileFootprint:
    """Accesses of a pass that all use the same element at the same coordinates."""

    array: GlobalArray
    accesses: tuple[Access, ...]
    elements: isl.Map
    """From coordinates to the element."""
    stored: isl.Set
    """The coordinates whose element is written."""
    is_read: bool
    axes: tuple[int, ...]
    """The coordinates within a tile that select the element."""

    @property
    def is_written(self) -> bool:
        return not self.stored.is_empty()

    def contiguous_axis(self) -> int | None:
        """The one of `axes` that moves along the array's rows, if any does."""
        pairs = self.elements.apply_range(self._next_in_row()).apply_range(
            self.elements.reverse()
        )
        for axis in self.axes:
            alone = pairs
            for other in range(pairs.dim(Dim.in_)):
                if other != axis:
                    alone = alone.equate(Dim.in_, other, Dim.out, other)
            if not alone.is_empty():
                return axis
        return None

    def _next_in_row(self) -> isl.Map:
        elements = isl.Set.universe(self.elements.get_space().range())
        step = isl.Map.from_domain(elements)
        for axis in range(self.array.storage.rank):
            value = dimension(elements, axis) + int(axis in self.array.axes[-1:])
            step = step.flat_range_product(isl.Map.from_pw_aff(value))
        return step


def footprints(
    model: Model, part: Pass, points: range, placements: Mapping[Access, Placement]
) -> list[TileFootprint]:
    """Those that nothing else in the pass disturbs. `points` are the parallel axes."""
    loop = part.visited.dim(Dim.set) - 1 if part.has_loop else None
    found = _joined(list(_uses(part, points, loop, placements)))
    has_promise = any(
        model.independent_loops.intersection(each.loops) for each in part.coordinates
    )

    def can_keep(one: TileFootprint) -> bool:
        if any(each.computed_axes for each in one.accesses):
            return False
        if not one.elements.is_single_valued():
            return False
        # Under a promise, an element that is only perhaps written may be another point's.
        is_doubtful = has_promise and not all(a.is_certain for a in one.accesses)
        if one.is_written and (loop in one.axes or is_doubtful):
            return False
        return not any(_clash(one, other, loop) for other in found if other is not one)

    return [
        each if each.is_written else _narrowed(each, points)
        for each in found
        if can_keep(each) and not each.elements.is_empty()
    ]


def _uses(
    part: Pass, points: range, loop: int | None, placements: Mapping[Access, Placement]
) -> Iterator[TileFootprint]:
    """A footprint for each mention of an array. `x += y` mentions `x` once."""
    for statement, coordinates in part.coordinates.items():
        for action in statement.actions:
            mentions: dict[Access | None, list[Access]] = {}
            for each in action.accesses:
                mentions.setdefault(action.access_of(each.reference), []).append(each)
            for accesses in mentions.values():
                if not isinstance(array := placements[accesses[0]], GlobalArray):
                    continue
                touched = {
                    each: coordinates.reverse()
                    .apply_range(each.elements)
                    .reset_tuple_id(Dim.out)
                    for each in accesses
                }
                elements = touched[accesses[0]]
                stored = isl.Set.empty(elements.get_space().domain())
                for access, own in touched.items():
                    elements = elements.union(own)
                    if access in action.writes:
                        stored = stored.union(own.domain())
                axes = tuple(points)
                if loop is not None and _for_any(elements, loop).is_single_valued():
                    elements = _for_any(elements, loop)
                    stored = _for_any(isl.Map.from_domain(stored), loop).domain()
                elif loop is not None:
                    axes += (loop,)
                is_read = any(each in action.reads for each in accesses)
                yield TileFootprint(
                    array, tuple(accesses), elements, stored, is_read, axes
                )


def _joined(uses: list[TileFootprint]) -> list[TileFootprint]:
    found: list[TileFootprint] = []
    for use in uses:
        for other in [each for each in found if each.array == use.array]:
            both = use.elements.union(other.elements).coalesce()
            is_alike = use.axes == other.axes and both.is_single_valued()
            if is_alike and not use.elements.is_disjoint(other.elements):
                found.remove(other)
                use = replace(
                    use,
                    accesses=other.accesses + use.accesses,
                    elements=both,
                    stored=use.stored.union(other.stored).coalesce(),
                    is_read=use.is_read or other.is_read,
                )
        found.append(use)
    return found


def _clash(one: TileFootprint, other: TileFootprint, loop: int | None) -> bool:
    """Whether one writes what the other uses, at one point and any time in the pass."""
    if one.array.storage is not other.array.storage:
        return False
    first, second = (
        each.elements if loop is None else _for_any(each.elements, loop)
        for each in (one, other)
    )
    return (one.is_written or other.is_written) and not first.is_disjoint(second)


def _narrowed(footprint: TileFootprint, points: range) -> TileFootprint:
    """`footprint`, without the axes along which all points read the same element."""
    for axis in points:
        if (common := _for_any(footprint.elements, axis)).is_single_valued():
            axes = tuple(each for each in footprint.axes if each != axis)
            footprint = replace(footprint, elements=common, axes=axes)
    return footprint


def _for_any(elements: isl.Map, axis: int) -> isl.Map:
    without = elements.project_out(Dim.in_, axis, 1)
    return without.insert_dims(Dim.in_, axis, 1).coalesce()
