"""Runs the analysis of one region."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import islpy as isl

from ..analyse import dependences
from ..analyse.extract import extract
from ..analyse.flat import find_rows
from ..analyse.indices import substitute_indices
from ..analyse.liveness import without_dead_stores
from ..analyse.model import Access, Model, ModelStatement, Storage
from ..analyse.nests import parameter_values
from ..analyse.obstacles import Note, obstacles
from ..analyse.privatize import privatize
from ..analyse.reductions import mark_reductions
from ..analyse.regroup import regroup
from ..analyse.sets import everything, parameter, within
from ..analyse.snapshots import take_snapshots
from ..analyse.updates import Update
from ..read.names import RegionNames
from ..read.syntax import Node, RegionCode, walk
from .interface import Interface
from .kernels import Schedule, ScheduledKernel, schedule
from .placement import Placement, place
from .sizes import TileSize
from .tiling import Tiling, tilings


@dataclass(frozen=True)
class RegionPlan:
    """All that is decided about a region before any text is written."""

    code: RegionCode
    model: Model
    schedule: Schedule
    placements: Mapping[Access, Placement]
    tilings: Mapping[ScheduledKernel, Tiling]
    inputs: Mapping[Storage, isl.UnionSet]
    """The elements whose values from before the region are read."""
    interface: Interface
    names: RegionNames

    @cached_property
    def checks_subscripts(self) -> bool:
        return any(any(access.limits) for _, access in self.model.accesses())

    @cached_property
    def admitted(self) -> isl.Set:
        """The parameter values that their C types and `MAX_PARAMETER` allow."""
        admitted = everything(self.model.context)
        for each in self.model.parameters:
            value = parameter(admitted, each.name)
            admitted = admitted.intersect(within(value, parameter_values(each)))
        return admitted

    @cached_property
    def exact(self) -> isl.Set:
        """The admitted values for which the model agrees with C."""
        return self.model.valid.gist(self.admitted)

    @cached_property
    def has_work(self) -> isl.Set:
        """The parameter values for which some statement runs."""
        return self.model.instances.params().coalesce()

    @cached_property
    def known(self) -> isl.Set:
        """Simple constraints on the parameters, which hold whenever a kernel runs."""
        hull = self.has_work.remove_divs().simple_hull()
        return hull.to_set().align_params(self.admitted.get_space())


def make_plan(
    name: str,
    code: RegionCode,
    names: RegionNames,
    context: isl.Context,
    *,
    reorder: bool,
    reassociate: bool,
    tile: bool,
    tile_size: TileSize | None,
    on_ordered: Callable[[], None],
) -> tuple[RegionPlan | None, list[Note]]:
    """The plan for a region, if it has any parallelism, and notes on what has none.

    `on_ordered` is called once the loops have their order, before the search for tiles.
    """
    code = find_rows(without_dead_stores(substitute_indices(code)), names)
    model = extract(code, names, context)
    flows = {storage: dependences.flow(model, storage) for storage in model.storages}
    wanted = _updates(mark_reductions(model, flows, lambda _: True).statements)
    model = mark_reductions(
        model, flows, partial(_may_reorder, reassociate=reassociate)
    )
    granted = _updates(model.statements)
    held_back = {node: wanted[node] for node in wanted if node not in granted}
    model = regroup(take_snapshots(privatize(model, flows, names), flows, names))
    if (order := schedule(model, reorder=reorder)) is None:
        summary = code.place, "no loop of this region is parallel; it stays as it is"
        return None, [
            summary,
            *obstacles(model, model.statements, "stays on the CPU", held_back),
        ]
    serial = [
        statement
        for kernel in order.kernels
        for statement in kernel.statements
        if (not kernel.block and kernel.runs_loop_of(statement))
        or held_back.keys() & walk([each.code for each in statement.actions])
    ]
    inputs = {storage: flow.live_in.range() for storage, flow in flows.items()}
    interface = Interface.of(name, code, model, names)
    placements = place(model, order, names)
    on_ordered()
    tiled = tilings(model, order, placements, tile_size) if tile else {}
    plan = RegionPlan(code, model, order, placements, tiled, inputs, interface, names)
    return plan, obstacles(model, serial, "is sequential", held_back)


def _may_reorder(update: Update, *, reassociate: bool) -> bool:
    return update.target.type.is_integer or (reassociate and not update.takes_nan)


def _updates(statements: Sequence[ModelStatement]) -> dict[Node, Update]:
    actions = (one for each in statements for one in each.actions)
    return {node: update for each in actions for node, update in each.updates.items()}
