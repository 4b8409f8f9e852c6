"""Writes one pass of a tile's points."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from ...analyse.model import Access, ModelStatement
from ...analyse.sets import (
    Dim,
    dimension,
    parameter,
    union_set,
)
from ...schedule.footprints import TileFootprint
from ...schedule.passes import Pass
from .. import ctext
from ..actions import ActionWriter, named_point, zeroed
from ..loops import CodeSite, guarded, nest, plain_loop
from .fetch import Fetch
from .tile import Tile, unrolled

_Leaf = Callable[[ModelStatement, CodeSite], Iterable[str]]
_BARRIER = "__syncthreads();"


@dataclass(frozen=True)
class PassWriter:
    tile: Tile
    part: Pass
    is_usual: bool = False
    """Whether the pass is known to be `Pass.usual` at all of the tile's points."""

    def lines(self) -> list[str]:
        if self.part.has_loop:
            test, first, last = self.tile.bounds(self.part.visited)
            lines = self._with_held(self._chunks(first, last))
            return ctext.block("", lines) if test == "1" else guarded(test, lines)
        if not self._held:
            return self._in_general()
        usual = replace(self, is_usual=True)
        return guarded(
            self.tile.test(self._unusual(self._points)),
            self._with_held(self._in_general()),
            usual._with_held(self.tile.each_point(self._points, self._usual_step())),
        )

    def _with_held(self, body: Iterable[str]) -> list[str]:
        """`body`, between the loads and the stores of what registers hold."""
        tile, declarations, loads, stores = self.tile, [], [], []
        for each in self._held:
            name = tile.copy(each)
            shape, held = tile.slot_shape(each.axes), name + tile.slot(each.axes)
            declarations.append(zeroed(each.array.storage.type, name, shape))
            if each.is_read:
                load = self._move(
                    each, each.elements.domain(), f"{held} = {{}};".format
                )
                loads += tile.each_point(each.axes, load)
            if each.is_written:
                store = self._move(each, each.stored, f"{{}} = {held};".format)
                stores += tile.each_point(each.axes, store)
        return [*declarations, *loads, *body, *stores]

    def _move(
        self, footprint: TileFootprint, where: isl.Set, line: Callable[[str], str]
    ) -> list[str]:
        is_sure = self.is_usual and self.part.usual.is_subset(where)
        return self.tile.with_element(footprint, where, line, is_sure=is_sure)

    def _chunks(self, first: str, last: str) -> Iterator[str]:
        """The loop. Each round fetches the next chunk's elements, while it runs one."""
        tile, chunk, origin = (
            self.tile,
            self.tile.tiling.chunk,
            self.tile.origin(self._loop),
        )
        written = {w.storage for s in tile.tiling.kernel.statements for w in s.writes}
        if any(each.array.storage in written for each in self._shared):
            yield _BARRIER
        start = tile.plan.names.derived(origin, "next")
        fetches = [Fetch(tile, each) for each in self._shared]
        body = [
            *(each.declaration() for each in fetches),
            *(line for each in fetches for line in each.load(start)),
            *ctext.block(
                f"if ({start} > {first})",
                [f"const long {origin} = {start} - {chunk};", *self._chunk()],
            ),
            _BARRIER,
            *(line for each in fetches for line in each.store()),
            _BARRIER,
        ]
        test = f"{start} - {chunk} <= {last}"
        yield "#pragma unroll 1"
        yield from ctext.block(
            f"for (long {start} = {first}; {test}; {start} += {chunk})", body
        )

    def _chunk(self) -> list[str]:
        tile, loop = self.tile, self._loop
        if not tile.slot_shape(self._points) or self.part.usual.is_empty():
            return self._in_general()
        # With the points innermost, each value is read once for all of them. Points that
        # do not exist take part, which saves the tests, and nothing of theirs is stored.
        step = tile.each_point(self._points, self._usual_step())
        offset = tile.offset(loop)
        fast = unrolled(offset, tile.tiling.chunk, tile.at({loop: offset}, step), "8")
        kernel = tile.tiling.kernel
        points = kernel.launch.flat_range_product(kernel.thread).range()
        existing = tile.named(isl.Set.from_union_set(points))
        unusual = self._unusual([*self._points, loop], existing)
        return guarded(tile.test(unusual), self._in_general(), fast)

    def _unusual(self, axes: Sequence[int], among: isl.Set | None = None) -> isl.Set:
        others = (among or self.tile.known).subtract(self.tile.named(self.part.usual))
        return self.tile.anywhere(others, axes)

    def _usual_step(self) -> list[str]:
        tile, part = self.tile, self.part
        here = named_point(tile.plan, self._counters).intersect(part.usual)
        offset = tile.offset(self._loop) if part.has_loop else ""

        def leaf(statement: ModelStatement, site: CodeSite) -> Iterator[str]:
            for each in statement.actions:
                if each in part.usual_actions:
                    yield from self._writer(site, offset).action(each)

        return self._nest(here, tile.given(tile.named(part.usual)), leaf)

    def _in_general(self) -> list[str]:
        """Each point in turn runs its own instances, within the chunk if there is one."""
        tile, part = self.tile, self.part
        here = named_point(tile.plan, self._counters[: -1 if part.has_loop else None])
        origin = parameter(part.visited, tile.origin(self._loop))
        if part.has_loop:
            counter = dimension(part.visited, self._loop)
            here = here.add_dims(Dim.set, 1).intersect(counter.ge_set(origin))
            here = here.intersect(counter.lt_set(origin + tile.tiling.chunk))

        def leaf(statement: ModelStatement, site: CodeSite) -> Iterator[str]:
            offset = ""
            if part.has_loop:
                coordinates = isl.PwMultiAff.from_map(part.coordinates[statement])
                counter = site.value(coordinates.get_pw_aff(self._loop))
                offset = f"(int)({ctext.grouped(counter)} - {tile.origin(self._loop)})"
            return self._writer(site, offset).statement(statement)

        body = self._nest(here, tile.inside(self._points), leaf)
        return tile.each_point(self._points, body)

    def _nest(self, here: isl.Set, tile: Tile, leaf: _Leaf) -> list[str]:
        """The instances whose coordinates are in `here`, in the schedule's order."""
        statements = {each.name: each for each in self.part.coordinates}
        instances = union_set(
            here.get_ctx(),
            (
                coordinates.intersect_range(here).domain().set_tuple_name(each.name)
                for each, coordinates in self.part.coordinates.items()
            ),
        ).align_params(tile.known.get_space())
        tree = tile.plan.schedule.tree.align_params(instances.get_space())
        # Unrolling lets a lone point read ahead of its arithmetic.
        copies = 1 if tile.slot_shape(self._points) else 16
        return nest(
            tree.intersect_domain(instances),
            tile.known,
            lambda name, site: list(leaf(statements[name], site)),
            lambda node: [f"#pragma unroll {copies}", plain_loop(node)],
        )

    def _writer(self, site: CodeSite, loop_offset: str) -> ActionWriter:
        tile = self.tile
        copies: dict[Access, str] = {}
        for each in self._held:
            copies |= dict.fromkeys(
                each.accesses, tile.copy(each) + tile.slot(each.axes)
            )
        for each in self._shared:
            offsets = [loop_offset, *map(tile.offset, reversed(each.axes[:-1]))]
            copies |= dict.fromkeys(
                each.accesses, tile.copy(each) + ctext.subscripts(offsets)
            )
        slot = tile.slot(self._points)
        return ActionWriter(
            tile.plan, tile.tiling.kernel, site, copies=copies, slot=slot
        )

    @property
    def _points(self) -> range:
        return self.tile.tiling.points

    @property
    def _loop(self) -> int:
        return len(self._counters) - 1

    @property
    def _counters(self) -> list[str]:
        return [
            self.tile.counter(axis) for axis in range(self.part.visited.dim(Dim.set))
        ]

    @property
    def _held(self) -> list[TileFootprint]:
        return [each for each in self._kept if not self.tile.tiling.is_shared(each)]

    @property
    def _shared(self) -> list[TileFootprint]:
        return [each for each in self._kept if self.tile.tiling.is_shared(each)]

    @property
    def _kept(self) -> Sequence[TileFootprint]:
        return self.tile.tiling.kept.get(self.part, ())
