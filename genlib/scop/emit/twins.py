"""Writes the host's choice between a kernel and its tiled twin, and the twin's grid."""

import islpy as isl

from ..schedule.kernels import ScheduledKernel
from ..schedule.tiling import Tiling
from . import ctext
from .loops import CodeSite


def sides(kernel: ScheduledKernel) -> list[isl.PwAff]:
    """The number of points along each parallel loop, for each launch."""
    space = kernel.space
    return [
        space.dim_max(axis).sub(space.dim_min(axis)) + 1
        for axis in range(len(kernel.block))
    ]


def uses_tiles(tiling: Tiling, site: CodeSite) -> str:
    """A test, as from `CodeSite.test`, of whether the launch at `site` is the twin's."""
    if (demands := tiling.demands) is None:
        return "1"
    tests = [site.test(demands.launches)]
    if lengths := [site.value(each) for each in sides(tiling.kernel)]:
        if demands.least_side:
            tests.append(f"imin({lengths[0]}, {lengths[1]}) >= {demands.least_side}")
        points = " * ".join(["1.0", *map(ctext.grouped, lengths)])
        if demands.least_points:
            tests.append(f"{points} >= {demands.least_points}")
        if demands.most_points:
            tests.append(f"{points} <= {demands.most_points}")
    if "0" in tests:
        return "0"
    needed = (f"({each})" if "||" in each else each for each in tests if each != "1")
    return " && ".join(needed) or "1"


def launch_shape(tiling: Tiling, site: CodeSite) -> list[str]:
    """The twin's grid and block."""
    tiles = (
        site.value(length.scale_down_val(side).ceil())
        for length, side in zip(sides(tiling.kernel), tiling.sides, strict=True)
    )
    return [f"genlib::grid({', '.join(tiles)})", f"dim3({tiling.threads})"]
