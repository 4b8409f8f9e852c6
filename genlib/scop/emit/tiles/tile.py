"""A place in a tiled kernel: what is known there, and what things are called."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import islpy as isl

from ...analyse.sets import (
    Dim,
    as_parameters,
    parameter,
)
from ...schedule.footprints import TileFootprint
from ...schedule.passes import passes_of
from ...schedule.plan import RegionPlan
from ...schedule.tiling import Tiling
from .. import ctext
from ..actions import element
from ..loops import CodeSite, guarded


@dataclass(frozen=True)
class Tile:
    """A place in the kernel, with the constraints on counters that hold there."""

    plan: RegionPlan
    tiling: Tiling
    known: isl.Set

    @classmethod
    def of(cls, plan: RegionPlan, tiling: Tiling) -> Tile:
        tile = cls(plan, tiling, plan.known)
        tile = tile.given(tile.named(tiling.kernel.launches))
        # isl prints only expressions whose parameters are all in the context.
        rank = max(each.visited.dim(Dim.set) for each in passes_of(tiling.parts))
        known = tile.known
        for axis in range(tiling.points.start, rank):
            for name in tile.counter(axis), tile.origin(axis):
                known = parameter(known, name).domain().intersect(known)
        return replace(tile, known=known)

    def bounds(self, visited: isl.Set) -> tuple[str, str, str]:
        """Whether any point of the tile enters the last loop, and from where to where."""
        names = [self.counter(axis) for axis in range(visited.dim(Dim.set) - 1)]
        values = self.anywhere(as_parameters(visited, names), self.tiling.points)
        entered = values.params().coalesce()
        site = CodeSite.where(self.known.intersect(entered))
        first, last = site.value(values.dim_min(0)), site.value(values.dim_max(0))
        return self.test(entered), ctext.grouped(first), ctext.grouped(last)

    def anywhere(self, where: isl.Set, axes: Iterable[int]) -> isl.Set:
        """Where `where` holds for some values of `axes` within the tile."""
        for axis in axes:
            where = where.intersect_params(self._within(axis))
            position = where.find_dim_by_name(Dim.param, self.counter(axis))
            where = where.project_out(Dim.param, position, 1)
        return where.coalesce()

    def inside(self, axes: Iterable[int]) -> Tile:
        tile = self
        for axis in axes:
            tile = tile.given(self._within(axis))
        return tile

    def given(self, facts: isl.Set) -> Tile:
        hull = self.known.intersect(facts).remove_divs().simple_hull().to_set()
        return replace(self, known=hull)

    def _within(self, axis: int) -> isl.Set:
        counter = parameter(self.known, self.counter(axis))
        origin = parameter(self.known, self.origin(axis))
        end = origin + self.tiling.extent(axis)
        return counter.ge_set(origin).intersect(counter.lt_set(end))

    @cached_property
    def site(self) -> CodeSite:
        return CodeSite.where(self.known)

    def test(self, where: isl.Set) -> str:
        return self.site.test(where.gist(self.known))

    def named(self, coordinates: isl.Set) -> isl.Set:
        """`coordinates`, as constraints on the counters."""
        names = [self.counter(axis) for axis in range(coordinates.dim(Dim.set))]
        return as_parameters(coordinates, names).params()

    def each_point(self, axes: Sequence[int], body: Iterable[str]) -> list[str]:
        """Runs `body` for each of a worker's points along `axes`."""
        tiling, lines = self.tiling, list(body)
        for axis in axes:
            position = axis - tiling.points.start
            slots, slot = tiling.slots[position], self.name(axis, "slot")
            run, offset = min(tiling.run, slots), self.name(axis, "first")
            if slots > run:
                between = run * tiling.workers[position]
                offset += f" + {slot} / {run} * {between} + {slot} % {run}"
            elif slots > 1:
                offset += f" + {slot}"
            lines = self.at({axis: offset}, lines)
            if slots > 1:
                lines = unrolled(slot, slots, lines)
        if (workers := prod(tiling.workers)) < tiling.threads:
            return ctext.block(f"if (threadIdx.x < {workers})", lines)
        return lines if self.slot_shape(axes[-1:]) else ctext.block("", lines)

    def at(self, offsets: Mapping[int, str], body: list[str]) -> list[str]:
        """`body`, after the counters that it needs, from their offsets in the tile."""
        definitions = {}
        for axis, value in offsets.items():
            offset, counter = self.offset(axis), self.counter(axis)
            if value != offset:
                definitions[offset] = f"const int {offset} = {value};"
            definitions[counter] = (
                f"const long {counter} = {self.origin(axis)} + {offset};"
            )
        return with_used(definitions, body)

    def with_element(
        self,
        footprint: TileFootprint,
        where: isl.Set,
        line: Callable[[str], str],
        *,
        is_sure: bool = False,
    ) -> list[str]:
        """The `line` for the array's element, to run at the coordinates in `where`."""
        tile, array = self.inside(footprint.axes), footprint.array
        present = tile.named(where).coalesce()
        if tile.known.is_disjoint(present):
            return []
        names = [tile.counter(axis) for axis in range(where.dim(Dim.set))]
        elements = as_parameters(footprint.elements.wrap().flatten(), names)
        site = CodeSite.where(tile.known.intersect(present))
        subscripts = [site.value(elements.dim_min(axis)) for axis in array.axes]
        text = line(element(tile.plan, array, subscripts))
        return guarded("1" if is_sure else tile.test(present), [text])

    def slot_shape(self, axes: Sequence[int]) -> list[int]:
        return list(self._slots(axes).values())

    def slot(self, axes: Sequence[int]) -> str:
        return ctext.subscripts(self.name(axis, "slot") for axis in self._slots(axes))

    def _slots(self, axes: Sequence[int]) -> dict[int, int]:
        counts = dict(zip(self.tiling.points, self.tiling.slots, strict=True))
        return {axis: counts[axis] for axis in reversed(axes) if counts[axis] > 1}

    def copy(self, footprint: TileFootprint, role: str = "") -> str:
        """The name of the footprint's registers or shared memory."""
        kept = (each for part in self.tiling.kept.values() for each in part)
        alike = [each for each in kept if each.array == footprint.array]
        role = role or ("tile" if self.tiling.is_shared(footprint) else "held")
        number = alike.index(footprint) if len(alike) > 1 else ""
        return self.plan.names.derived(footprint.array.name, f"{role}{number}")

    def counter(self, axis: int) -> str:
        depth = self.tiling.kernel.depth
        return f"h{axis}" if axis < depth else f"t{axis - depth}"

    def origin(self, axis: int) -> str:
        return f"b{axis - self.tiling.kernel.depth}"

    def offset(self, axis: int) -> str:
        return self.name(axis, "offset")

    def name(self, axis: int, role: str) -> str:
        return self.plan.names.derived(self.counter(axis), role)


def unrolled(counter: str, count: int, body: list[str], by: str = "") -> list[str]:
    head = f"for (int {counter} = 0; {counter} < {count}; {counter}++)"
    return [f"#pragma unroll {by}".strip(), *ctext.block(head, body)]


def with_used(definitions: Mapping[str, str], body: list[str]) -> list[str]:
    """`body`, after those definitions that it needs. Each may use the ones before it."""
    for name, line in reversed(list(definitions.items())):
        if re.search(rf"\b{name}\b", "\n".join(body)):
            body = [line, *body]
    return body


def digit(number: str, radices: Sequence[int], position: int) -> str:
    """A digit of `number`, counted from the least significant."""
    if radices[position] == 1:
        return "0"
    below = prod(radices[:position])
    digit = f"{number} / {below}" if below > 1 else number
    return (
        f"{digit} % {radices[position]}" if prod(radices[position + 1 :]) > 1 else digit
    )
