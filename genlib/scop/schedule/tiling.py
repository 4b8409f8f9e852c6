"""Decides whether a kernel gets a tiled twin, and the shape of its tiles.

Three kinds of kernel gain from tiles::

    product     two or more parallel loops, around a loop whose reads the points share.
                A thread takes several points, and so uses each value that it reads often.
    chain       at most one parallel loop, around a loop. The few points would wait for
                memory, so a whole block fetches for them, a chunk ahead.
    sweep       two or more parallel loops around none, launched repeatedly. A thread
                loads for several points before it stores for any.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import islpy as isl

from ..analyse.model import Access, Model
from ..analyse.sets import Dim, union
from ..read.syntax import Call, DeviceFunction, Expression, Loop, Node, Operation, walk
from .footprints import TileFootprint, footprints
from .kernels import Schedule, ScheduledKernel
from .passes import OuterLoop, Pass, divide, passes_of
from .placement import Placement, Register
from .sizes import TileSize

_THREADS = 256
_SHARED_BYTES = 48 * 1024
_WIDEST_LOAD = 16
_MOST_ACCESSES = 64
_HELD_BYTES = 192
"""What a thread may keep for its points throughout a loop, and still not spill."""
_PRODUCT_SIDES = (128, 64), (64, 64), (64, 32), (32, 32)
_LONG_LOOP = 32


@dataclass(frozen=True)
class Demands:
    """What a launch must have for the tiles to pay."""

    launches: isl.Set
    least_side: int = 0
    least_points: int = 0
    most_points: int | None = None


@dataclass(frozen=True)
class Tiling:
    kernel: ScheduledKernel
    parts: tuple[Pass | OuterLoop, ...]
    kept: Mapping[Pass, Sequence[TileFootprint]]
    """In shared memory if the pass's loop selects the element, and else in registers."""
    sides: tuple[int, ...]
    """The points of a tile along each parallel loop, x first."""
    workers: tuple[int, ...]
    """The threads that share them. A block's other threads only fetch."""
    chunk: int
    """The iterations of a loop for which shared memory holds the elements."""
    demands: Demands | None
    """None if every launch is to use the tiles."""

    @property
    def points(self) -> range:
        """The coordinates that count the parallel loops."""
        return range(self.kernel.depth, self.kernel.depth + len(self.sides))

    @property
    def slots(self) -> tuple[int, ...]:
        """A worker's points along each parallel loop."""
        return tuple(a // b for a, b in zip(self.sides, self.workers, strict=True))

    @property
    def is_chain(self) -> bool:
        return len(self.sides) < 2

    @property
    def threads(self) -> int:
        if not self.is_chain:
            return prod(self.workers)
        return max(prod(self.workers), min(_THREADS, prod(self.sides) * self.chunk))

    @cached_property
    def shared(self) -> list[TileFootprint]:
        kept = (each for footprints in self.kept.values() for each in footprints)
        return [each for each in kept if self.is_shared(each)]

    @cached_property
    def run(self) -> int:
        """How many of a worker's points are neighbours, so that one load serves them."""
        sizes = (each.array.storage.type.size for each in self.shared)
        return min(max(self.slots, default=1), _WIDEST_LOAD // max(sizes, default=4))

    def is_shared(self, footprint: TileFootprint) -> bool:
        return any(axis not in self.points for axis in footprint.axes)

    def extent(self, axis: int) -> int:
        return (
            self.sides[axis - self.points.start] if axis in self.points else self.chunk
        )

    def shape(self, footprint: TileFootprint) -> list[int]:
        """The extents of a footprint in shared memory, with x last."""
        *outer, last = [self.extent(axis) for axis in reversed(footprint.axes)]
        # Threads that fetch along another axis would all store into one bank.
        is_turned = footprint.contiguous_axis() not in (None, footprint.axes[0])
        return [*outer, last + self.run * is_turned]

    def shared_bytes(self) -> int:
        return sum(
            prod(self.shape(each)) * each.array.storage.type.size + _WIDEST_LOAD
            for each in self.shared
        )


def tilings(
    model: Model,
    schedule: Schedule,
    placements: Mapping[Access, Placement],
    size: TileSize | None,
) -> dict[ScheduledKernel, Tiling]:
    """`size` overrides the choice of sizes, and of the launches that use tiles."""
    found = {}
    for kernel in filter(_is_plain, schedule.kernels):
        tiler = _Tiler(model, kernel, divide(kernel, schedule.tree), placements, size)
        if tiling := tiler.choose():
            found[kernel] = tiling
    return found


def _is_plain(kernel: ScheduledKernel) -> bool:
    """Whether the kernel is short, and has no atomic update or check that ends a thread."""
    accesses = kernel.accesses
    return len(accesses) <= _MOST_ACCESSES and not any(
        each.fold or any(each.limits) for each in accesses
    )


@dataclass(frozen=True)
class _Tiler:
    model: Model
    kernel: ScheduledKernel
    parts: tuple[Pass | OuterLoop, ...]
    placements: Mapping[Access, Placement]
    size: TileSize | None

    def choose(self) -> Tiling | None:
        if not all(
            map(self._is_dense, (each.visited for each in passes_of(self.parts)))
        ):
            return None
        if len(self._points) < 2:
            return self._chain() if self._loops else None
        return self._product() if self._loops else self._sweep()

    def _chain(self) -> Tiling | None:
        kept = self._kept(self._loops)
        size = self.size or TileSize(16, 1, 256 if self._points else 1024)
        sides = (size.x,)[: len(self._points)]
        # Few threads of a block compute, so many points are better off without tiles.
        # That comes later if each has elements of its own, which it would wait for.
        has_own = any(len(one.axes) > 1 for each in kept.values() for one in each)
        demands = Demands(self._long_launches(), most_points=8192 if has_own else 4096)
        return self._fitted(kept, sides, sides, size.chunk, demands)

    def _product(self) -> Tiling | None:
        kept = self._kept(self._loops)
        if not all(self._is_harmless(each, kept[each]) for each in self._loops):
            return None
        plane, points = set(self._points[:2]), set(self._points)
        own = [[x for x in each if plane <= set(x.axes)] for each in kept.values()]
        if any(not set(one.axes) <= points for each in own for one in each):
            return None
        state = max(map(self._bytes_per_point, own))
        fitting = (
            s for s in _PRODUCT_SIDES if prod(s) * state <= _THREADS * _HELD_BYTES
        )
        if (choice := next(fitting, None)) is None:
            return None
        size = self.size or TileSize(*choice, 16)
        sides = (size.x, size.y, 1)[: len(self._points)]
        workers = tuple(min(16, max(each // 2, 1)) for each in sides)
        demands = Demands(self._long_launches(), least_side=32)
        return self._fitted(kept, sides, workers, size.chunk, demands)

    def _sweep(self) -> Tiling | None:
        (only,) = self.parts
        assert isinstance(only, Pass)
        kept = self._kept([only]) if self.kernel.depth else None
        if not kept or not self._is_harmless(only, kept[only]):
            return None
        stored = (each for each in kept[only] if each.is_written)
        if any(each.contiguous_axis() != self._points[0] for each in stored):
            return None
        if 4 * self._bytes_per_point(kept[only]) > 2 * _HELD_BYTES:
            return None
        size = self.size or TileSize(64, 16, 1)
        sides = (size.x, size.y, 1)[: len(self._points)]
        workers = (min(size.x, 64), min(max(size.y // 4, 1), 16), 1)[: len(sides)]
        demands = Demands(self.kernel.launches, least_side=16, least_points=1 << 18)
        return self._tiling(kept, sides, workers, 1, demands)

    def _bytes_per_point(self, held: Sequence[TileFootprint]) -> int:
        placed: list[Placement] = [*self._registers, *(each.array for each in held)]
        return sum(max(each.storage.type.size, 4) for each in placed)

    def _fitted(
        self,
        kept: Mapping[Pass, Sequence[TileFootprint]],
        sides: tuple[int, ...],
        workers: tuple[int, ...],
        chunk: int,
        demands: Demands,
    ) -> Tiling | None:
        """The tiling with the longest chunk, up to `chunk`, that shared memory holds."""
        tiling = self._tiling(kept, sides, workers, chunk, demands)
        while tiling.shared_bytes() > _SHARED_BYTES:
            if tiling.chunk == 1:
                return None
            tiling = replace(tiling, chunk=tiling.chunk // 2)
        return tiling if tiling.shared else None

    def _tiling(
        self,
        kept: Mapping[Pass, Sequence[TileFootprint]],
        sides: tuple[int, ...],
        workers: tuple[int, ...],
        chunk: int,
        demands: Demands,
    ) -> Tiling:
        unless_forced = None if self.size else demands
        return Tiling(
            self.kernel, self.parts, kept, sides, workers, chunk, unless_forced
        )

    @property
    def _points(self) -> range:
        return range(self.kernel.depth, self.kernel.depth + len(self.kernel.block))

    @property
    def _loops(self) -> list[Pass]:
        return [each for each in passes_of(self.parts) if each.has_loop]

    @property
    def _registers(self) -> set[Register]:
        placed = (self.placements[each] for each in self.kernel.accesses)
        return {each for each in placed if isinstance(each, Register)}

    def _kept(self, passes: Sequence[Pass]) -> dict[Pass, list[TileFootprint]]:
        return {
            each: footprints(self.model, each, self._points, self.placements)
            for each in passes
        }

    def _is_harmless(self, part: Pass, kept: Sequence[TileFootprint]) -> bool:
        """Whether a point that does not exist could make the pass too, on zeros."""
        close = {access for each in kept for access in each.accesses}
        return (
            not any(each.shape for each in self._registers)
            and _cannot_fail([each.code for each in part.actions])
            and all(
                access in close or isinstance(self.placements[access], Register)
                for action in part.actions
                for access in action.accesses
            )
        )

    def _is_dense(self, visited: isl.Set) -> bool:
        """Whether there are no strides, and neighbours have nearly the same loops."""
        for piece in visited.compute_divs().get_basic_sets():
            if piece.dim(Dim.div):
                return False
            for bound in piece.get_constraints():
                slopes = [
                    abs(bound.get_coefficient_val(Dim.set, axis).to_python())
                    for axis in range(self._points.start, visited.dim(Dim.set))
                ]
                across, along = slopes[: len(self._points)], slopes[len(self._points) :]
                if any(along) and max(across, default=0) > 2 * max(along):
                    return False
        return True

    def _long_launches(self) -> isl.Set:
        """The launches in which some point has a long innermost loop."""
        found = []
        for part in self._loops:
            visited, depth = part.visited, self.kernel.depth
            last = visited.dim(Dim.set) - 1
            later = isl.MultiAff.identity_on_domain_space(visited.get_space())
            later = later.set_at(last, later.get_at(last) + (_LONG_LOOP - 1))
            starts = visited.intersect(visited.preimage_multi_aff(later))
            found.append(starts.project_out(Dim.set, depth, last + 1 - depth))
        return union(found).remove_divs().coalesce()


def _cannot_fail(code: Sequence[Node | Expression]) -> bool:
    """Whether the code ends, and divides no integers, whatever values it is given."""
    for item in walk(code):
        match item:
            case Loop():
                return False
            case Operation(operator="/" | "%") if item.type.is_integer:
                return False
            case Call(definition=DeviceFunction()):
                return False
    return True
