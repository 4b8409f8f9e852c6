"""Writes the copy of a footprint to shared memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from ...schedule.footprints import TileFootprint
from .. import ctext
from ..actions import zeroed
from .tile import Tile, digit, unrolled, with_used


@dataclass(frozen=True)
class Fetch:
    """All threads move a footprint to shared memory, by way of their registers."""

    tile: Tile
    footprint: TileFootprint

    def declaration(self) -> str:
        return zeroed(self.footprint.array.storage.type, self._name, [self._rounds])

    def load(self, start: str) -> list[str]:
        """Reads the elements of the chunk that begins at `start`."""
        footprint, origin = self.footprint, self.tile.origin(self.footprint.axes[-1])
        load = self.tile.with_element(
            footprint,
            footprint.elements.domain(),
            lambda element: f"{self._name}[{self._round}] = {element};",
        )
        return self._each_element(load, {origin: f"const long {origin} = {start};"})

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
        offsets = {axis: digit(number, extents, n) for n, axis in enumerate(axes)}
        lines = with_used(definitions, self.tile.at(offsets, body))
        if self._count < tiling.threads:
            lines = ctext.block(f"if ({number} < {self._count})", lines)
        value = f"threadIdx.x + {tiling.threads} * {self._round}"
        lines = with_used({number: f"const unsigned {number} = {value};"}, lines)
        return unrolled(self._round, self._rounds, lines)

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
