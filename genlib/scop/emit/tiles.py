"""Writes the body of a kernel in which a block works on a tile of points together.

`t0`, `t1` and so on count the parallel loops, and then the sequential ones. `b0` is where
the tile starts along `t0`, and likewise for a chunk of a sequential loop. Every thread of
a block takes the same way through the loops that hold barriers.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

import islpy as isl

from ..analyse.model import ModelStatement
from ..analyse.sets import Dim, as_parameters, constant, dimension, parameter, union_set
from ..schedule.footprints import Footprint
from ..schedule.passes import OuterLoop, Pass, passes_of
from ..schedule.plan import RegionPlan
from ..schedule.tiling import Tiling
from . import ctext
from .actions import ActionWriter, element, named_point, registers, zeroed
from .loops import CodeSite, guarded, nest, plain_loop

_Leaf = Callable[[ModelStatement, CodeSite], Iterable[str]]
_Move = Callable[[isl.Set, str], list[str]]
_BARRIER = "__syncthreads();"


def tiled_body(plan: RegionPlan, tiling: Tiling) -> list[str]:
    return _Tile.of(plan, tiling).kernel()


@dataclass(frozen=True)
class _Tile:
    """A place in the kernel, with the constraints on counters that hold there."""

    plan: RegionPlan
    tiling: Tiling
    known: isl.Set

    @classmethod
    def of(cls, plan: RegionPlan, tiling: Tiling) -> "_Tile":
        tile = cls(plan, tiling, plan.known)
        tile = tile.given(tile.named(tiling.kernel.launches))
        # isl prints only expressions whose parameters are all in the context.
        rank = max(each.visited.dim(Dim.set) for each in passes_of(tiling.parts))
        known = tile.known
        for axis in range(tiling.points.start, rank):
            for name in tile.counter(axis), tile.origin(axis):
                known = parameter(known, name).domain().intersect(known)
        return replace(tile, known=known)

    def kernel(self) -> list[str]:
        tiling, tile, heads = self.tiling, self, []
        hosts = [self.counter(level) for level in range(tiling.kernel.depth)]
        space = as_parameters(tiling.kernel.space.wrap().flatten(), hosts)
        for position, axis in enumerate(tiling.points):
            first = space.dim_min(position).gist(self.known)
            last = space.dim_max(position).gist(self.known)
            origin, letter = self.origin(axis), "xyz"[position]
            value, side = parameter(self.known, origin), tiling.extent(axis)
            tile = tile.given(value.ge_set(first).intersect(value.le_set(last)))
            start = f"{side}L * blockIdx.{letter}"
            if not first.is_equal(constant(self.known, 0)):
                start += f" + {ctext.grouped(self.site.value(first))}"
            test = f"{origin} <= {ctext.grouped(self.site.value(last))}"
            step = f"{origin} += {side}L * gridDim.{letter}"
            heads.append(f"for (long {origin} = {start}; {test}; {step})")
        slots = self.slot_shape(tiling.points)
        lines = [*registers(self.plan, tiling.kernel, slots), *tile.parts(tiling.parts)]
        for head in heads:
            lines = ["#pragma unroll 1", *ctext.block(head, lines)]
        return [*self._shared_arrays(), *_with_used(self._first_offsets(), lines)]

    def parts(self, parts: Sequence[Pass | OuterLoop]) -> Iterator[str]:
        for part in parts:
            if isinstance(part, OuterLoop):
                yield from self._outer_loop(part)
            else:
                yield from _PassWriter(self, part).lines()

    def _outer_loop(self, loop: OuterLoop) -> list[str]:
        counter = self.counter(loop.visited.dim(Dim.set) - 1)
        test, first, last = self.bounds(loop.visited)
        head = f"for (long {counter} = {first}; {counter} <= {last}; {counter}++)"
        return guarded(test, ctext.block(head, self.parts(loop.body)))

    def _shared_arrays(self) -> Iterator[str]:
        for each in self.tiling.shared:
            declarator = self.copy(each) + ctext.subscripts(self.tiling.shape(each))
            yield f"__shared__ __align__(16) {each.array.storage.type.name} {declarator};"

    def _first_offsets(self) -> dict[str, str]:
        """Where in the tile a thread's first point is."""
        tiling, found = self.tiling, {}
        for position, axis in enumerate(tiling.points):
            worker = _digit("threadIdx.x", tiling.workers, position)
            run = min(tiling.run, tiling.slots[position])
            name = self._name(axis, "first")
            found[name] = f"const int {name} = {_times(worker, run)};"
        return found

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

    def inside(self, axes: Iterable[int]) -> "_Tile":
        tile = self
        for axis in axes:
            tile = tile.given(self._within(axis))
        return tile

    def given(self, facts: isl.Set) -> "_Tile":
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
            slots, slot = tiling.slots[position], self._name(axis, "slot")
            run, offset = min(tiling.run, slots), self._name(axis, "first")
            if slots > run:
                between = run * tiling.workers[position]
                offset += f" + {slot} / {run} * {between} + {slot} % {run}"
            elif slots > 1:
                offset += f" + {slot}"
            lines = self.at({axis: offset}, lines)
            if slots > 1:
                lines = _unrolled(slot, slots, lines)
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
        return _with_used(definitions, body)

    def slot_shape(self, axes: Sequence[int]) -> list[int]:
        return list(self._slots(axes).values())

    def slot(self, axes: Sequence[int]) -> str:
        return ctext.subscripts(self._name(axis, "slot") for axis in self._slots(axes))

    def _slots(self, axes: Sequence[int]) -> dict[int, int]:
        counts = dict(zip(self.tiling.points, self.tiling.slots, strict=True))
        return {axis: counts[axis] for axis in reversed(axes) if counts[axis] > 1}

    def copy(self, footprint: Footprint, role: str = "") -> str:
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
        return self._name(axis, "offset")

    def _name(self, axis: int, role: str) -> str:
        return self.plan.names.derived(self.counter(axis), role)


@dataclass(frozen=True)
class _PassWriter:
    tile: _Tile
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
                load = self._move(each, each.elements.domain(), f"{held} = @;")
                loads += tile.each_point(each.axes, load)
            if each.is_written:
                store = self._move(each, each.stored, f"@ = {held};")
                stores += tile.each_point(each.axes, store)
        return [*declarations, *loads, *body, *stores]

    def _move(self, footprint: Footprint, where: isl.Set, assignment: str) -> list[str]:
        """Makes `assignment` at `where`, with the array's element in place of its `@`."""
        tile, array = self.tile.inside(footprint.axes), footprint.array
        present = tile.named(where).coalesce()
        if tile.known.is_disjoint(present):
            return []
        names = [tile.counter(axis) for axis in range(where.dim(Dim.set))]
        elements = as_parameters(footprint.elements.wrap().flatten(), names)
        site = CodeSite.where(tile.known.intersect(present))
        subscripts = [site.value(elements.dim_min(axis)) for axis in array.axes]
        line = assignment.replace("@", element(tile.plan, array, subscripts))
        is_certain = self.is_usual and self.part.usual.is_subset(where)
        return guarded("1" if is_certain else tile.test(present), [line])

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
        fetches = [_Fetch(tile, each) for each in self._shared]
        body = [
            *(each.declaration() for each in fetches),
            *(
                line
                for each in fetches
                for line in each.load(start, partial(self._move, each.footprint))
            ),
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
        fast = _unrolled(offset, tile.tiling.chunk, tile.at({loop: offset}, step), "8")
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

    def _nest(self, here: isl.Set, tile: _Tile, leaf: _Leaf) -> list[str]:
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
        copies = 1 if tile.slot_shape(self._points) else 8
        return nest(
            tree.intersect_domain(instances),
            tile.known,
            lambda name, site: list(leaf(statements[name], site)),
            lambda node: [f"#pragma unroll {copies}", plain_loop(node)],
        )

    def _writer(self, site: CodeSite, loop_offset: str) -> ActionWriter:
        tile, copies = self.tile, {}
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
    def _held(self) -> list[Footprint]:
        return [each for each in self._kept if not self.tile.tiling.is_shared(each)]

    @property
    def _shared(self) -> list[Footprint]:
        return [each for each in self._kept if self.tile.tiling.is_shared(each)]

    @property
    def _kept(self) -> Sequence[Footprint]:
        return self.tile.tiling.kept.get(self.part, ())


@dataclass(frozen=True)
class _Fetch:
    """All threads move a footprint to shared memory, by way of their registers."""

    tile: _Tile
    footprint: Footprint

    def declaration(self) -> str:
        return zeroed(self.footprint.array.storage.type, self._name, [self._rounds])

    def load(self, start: str, move: _Move) -> list[str]:
        origin = self.tile.origin(self.footprint.axes[-1])
        load = move(
            self.footprint.elements.domain(), f"{self._name}[{self._round}] = @;"
        )
        definition = {origin: f"const long {origin} = {start};"}
        return self._each_element(load, definition)

    def store(self) -> list[str]:
        index = ctext.subscripts(map(self.tile.offset, reversed(self.footprint.axes)))
        copy = self.tile.copy(self.footprint)
        return self._each_element([f"{copy}{index} = {self._name}[{self._round}];"], {})

    def _each_element(
        self, body: list[str], definitions: Mapping[str, str]
    ) -> list[str]:
        """Neighbouring threads take neighbours in the array, where there are any."""
        tiling, fastest = self.tile.tiling, self.footprint.contiguous_axis()
        axes = sorted(self.footprint.axes, key=lambda axis: axis != fastest)
        extents = [tiling.extent(axis) for axis in axes]
        number = self.tile.plan.names.derived("fetch", "number")
        offsets = {axis: _digit(number, extents, n) for n, axis in enumerate(axes)}
        lines = _with_used(definitions, self.tile.at(offsets, body))
        if self._count < tiling.threads:
            lines = ctext.block(f"if ({number} < {self._count})", lines)
        value = f"threadIdx.x + {tiling.threads} * {self._round}"
        lines = _with_used({number: f"const unsigned {number} = {value};"}, lines)
        return _unrolled(self._round, self._rounds, lines)

    @property
    def _name(self) -> str:
        return self.tile.copy(self.footprint, "next")

    @property
    def _round(self) -> str:
        return self.tile.plan.names.derived("fetch", "round")

    @property
    def _count(self) -> int:
        return prod(map(self.tile.tiling.extent, self.footprint.axes))

    @property
    def _rounds(self) -> int:
        return max(self._count // self.tile.tiling.threads, 1)


def _unrolled(counter: str, count: int, body: list[str], by: str = "") -> list[str]:
    head = f"for (int {counter} = 0; {counter} < {count}; {counter}++)"
    return [f"#pragma unroll {by}".strip(), *ctext.block(head, body)]


def _with_used(definitions: Mapping[str, str], body: list[str]) -> list[str]:
    """`body`, after those definitions that it needs. Each may use the ones before it."""
    for name, line in reversed(list(definitions.items())):
        if re.search(rf"\b{name}\b", "\n".join(body)):
            body = [line, *body]
    return body


def _digit(number: str, radices: Sequence[int], position: int) -> str:
    """A digit of `number`, counted from the least significant."""
    if radices[position] == 1:
        return "0"
    below = prod(radices[:position])
    digit = f"{number} / {below}" if below > 1 else number
    return (
        f"{digit} % {radices[position]}" if prod(radices[position + 1 :]) > 1 else digit
    )


def _times(text: str, factor: int) -> str:
    return f"{text} * {factor}" if factor > 1 else text
