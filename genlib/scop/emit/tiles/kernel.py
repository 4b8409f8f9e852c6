"""Writes the loops of a tiled kernel that lie around its passes."""

from collections.abc import Iterator, Sequence

from ...analyse.sets import (
    Dim,
    as_parameters,
    constant,
    parameter,
)
from ...schedule.passes import OuterLoop, Pass
from ...schedule.plan import RegionPlan
from ...schedule.tiling import Tiling
from .. import ctext
from ..actions import registers
from ..loops import guarded
from .passes import PassWriter
from .tile import Tile, digit, with_used


def tiled_body(plan: RegionPlan, tiling: Tiling) -> list[str]:
    tile, heads = Tile.of(plan, tiling), []
    launch = tile.site
    hosts = [tile.counter(level) for level in range(tiling.kernel.depth)]
    space = as_parameters(tiling.kernel.space.wrap().flatten(), hosts)
    for position, axis in enumerate(tiling.points):
        first = space.dim_min(position).gist(tile.known)
        last = space.dim_max(position).gist(tile.known)
        origin, letter = tile.origin(axis), "xyz"[position]
        value, side = parameter(tile.known, origin), tiling.extent(axis)
        tile = tile.given(value.ge_set(first).intersect(value.le_set(last)))
        start = f"{side}L * blockIdx.{letter}"
        if not first.is_equal(constant(tile.known, 0)):
            start += f" + {ctext.grouped(launch.value(first))}"
        test = f"{origin} <= {ctext.grouped(launch.value(last))}"
        step = f"{origin} += {side}L * gridDim.{letter}"
        heads.append(f"for (long {origin} = {start}; {test}; {step})")
    slots = tile.slot_shape(tiling.points)
    lines = [*registers(plan, tiling.kernel, slots), *_parts(tile, tiling.parts)]
    for head in heads:
        lines = ["#pragma unroll 1", *ctext.block(head, lines)]
    return [*_shared_arrays(tile), *with_used(_first_offsets(tile), lines)]


def _parts(tile: Tile, parts: Sequence[Pass | OuterLoop]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, OuterLoop):
            yield from _outer_loop(tile, part)
        else:
            yield from PassWriter(tile, part).lines()


def _outer_loop(tile: Tile, loop: OuterLoop) -> list[str]:
    counter = tile.counter(loop.visited.dim(Dim.set) - 1)
    test, first, last = tile.bounds(loop.visited)
    head = f"for (long {counter} = {first}; {counter} <= {last}; {counter}++)"
    return guarded(test, ctext.block(head, _parts(tile, loop.body)))


def _shared_arrays(tile: Tile) -> Iterator[str]:
    for each in tile.tiling.shared:
        declarator = tile.copy(each) + ctext.subscripts(tile.tiling.shape(each))
        yield f"__shared__ __align__(16) {each.array.storage.type.name} {declarator};"


def _first_offsets(tile: Tile) -> dict[str, str]:
    """Where in the tile a thread's first point is."""
    tiling, found = tile.tiling, {}
    for position, axis in enumerate(tiling.points):
        worker = digit("threadIdx.x", tiling.workers, position)
        run = min(tiling.run, tiling.slots[position])
        name = tile.name(axis, "first")
        found[name] = f"const int {name} = {worker}{f' * {run}' * (run > 1)};"
    return found
