"""Runs the analysis of one region."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import islpy as isl

from . import dependences
from .extract import extract, parameter_values
from .interface import Interface
from .model import Access, Model, Store
from .names import Names
from .privatize import privatize
from .regroup import regroup
from .schedule import Schedule, schedule
from .sets import everything, parameter, within
from .storage import Home, place
from .syntax import Code


@dataclass(frozen=True)
class Plan:
    """All that is decided about a region before any text is written."""

    code: Code
    model: Model
    schedule: Schedule
    homes: Mapping[Access, Home]
    inputs: Mapping[Store, isl.UnionSet]
    """The elements whose values from before the region are read."""
    interface: Interface
    names: Names

    @cached_property
    def admitted(self) -> isl.Set:
        """The parameters' values, as far as their types and the limit tell."""
        admitted = everything(self.model.context)
        for each in self.model.parameters:
            value = parameter(admitted, each.name)
            admitted = admitted.intersect(within(value, parameter_values(each)))
        return admitted

    @cached_property
    def exact(self) -> isl.Set:
        """Of those, the ones for which the model agrees with C."""
        return self.model.valid.gist(self.admitted)

    @cached_property
    def busy(self) -> isl.Set:
        """The values for which some statement runs."""
        return self.model.instances.params().coalesce()

    @cached_property
    def known(self) -> isl.Set:
        """Something simple that holds whenever kernels are launched."""
        hull = self.busy.remove_divs().simple_hull()
        return hull.to_set().align_params(self.admitted.get_space())


def make_plan(
    name: str, code: Code, names: Names, context: isl.Context, *, reorder: bool
) -> Plan | None:
    """Nothing, if the region has no parallelism."""
    model = extract(code, context)
    flows = {store: dependences.flow(model, store) for store in model.stores}
    model = regroup(privatize(model, flows, names))
    if (order := schedule(model, reorder=reorder)) is None:
        return None
    inputs = {store: flow.unfed.range() for store, flow in flows.items()}
    interface = Interface.of(name, code, model, names)
    homes = place(model, order, names)
    return Plan(code, model, order, homes, inputs, interface, names)
