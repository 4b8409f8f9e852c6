"""Writes the statements of a kernel, with each array where the plan has placed it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import islpy as isl

from ..analyse.model import Access, Action, ModelStatement
from ..analyse.sets import Dim, dimension, everything, parameter
from ..analyse.updates import Update
from ..read.syntax import Cast, Node, Reference, Type, explicit
from ..schedule.interface import stride_names
from ..schedule.kernels import ScheduledKernel
from ..schedule.placement import GlobalArray, Register
from ..schedule.plan import RegionPlan
from . import ctext
from .loops import CodeSite, guarded
from .statements import Printer, spell_declared


@dataclass(frozen=True)
class ActionWriter:
    plan: RegionPlan
    kernel: ScheduledKernel
    site: CodeSite
    partials: Mapping[Node, str] = field(default_factory=dict)
    """For an update that the thread holds back, the object that gathers it."""
    copies: Mapping[Access, str] = field(default_factory=dict)
    """The text to use for accesses whose elements a tile keeps."""
    slot: str = ""
    """If a thread has several points, the subscripts that select this one's registers."""

    def statement(self, statement: ModelStatement) -> Iterator[str]:
        for each in statement.actions:
            is_always = statement.domain.is_subset(each.domain)
            test = "1" if is_always else self.site.test(each.domain)
            yield from guarded(test, self.action(each))

    def action(self, action: Action) -> list[str]:
        replaced: dict[Node, Callable[[Printer], str]] = {
            node: partial(_atomic, update, self.partials.get(node))
            for node, update in action.updates.items()
            if (access := action.access_of(update.target))
            and is_shared(self.plan, self.kernel, access)
        }
        printer = Printer(partial(self._spell, action), replaced=replaced)
        return printer.statements([action.code])

    def _spell(self, action: Action, reference: Reference, printer: Printer) -> str:
        variable = reference.variable
        if variable in action.counters:
            return _narrowed(self.site.value(action.counters[variable]), variable.type)
        if variable in self.plan.model.parameters:
            return _narrowed(variable.name, variable.type)
        if (access := action.access_of(reference)) is None:
            return spell_declared(reference, printer)
        if access in self.copies:
            return self.copies[access]
        placement, rank = self.plan.placements[access], access.storage.rank
        if isinstance(placement, Register):
            axes = range(rank - len(placement.shape), rank)
            index = (self._subscript(access, axis, printer) for axis in axes)
            return placement.name + self.slot + ctext.subscripts(index)
        subscripts = [self._subscript(access, axis, printer) for axis in placement.axes]
        return element(self.plan, placement, subscripts)

    def _subscript(self, access: Access, axis: int, printer: Printer) -> str:
        position = axis - access.copies
        if value := access.index[axis]:
            text = self.site.value(value)
        else:
            text = printer.expression(access.reference.subscripts[position])
        if position >= 0 and (limit := access.limits[position]):
            return f"genlib::inside({text}, {self.site.value(limit)}, strayed)"
        return text


def element(plan: RegionPlan, array: GlobalArray, subscripts: Sequence[str]) -> str:
    strides = stride_names(array.name, len(array.axes), plan.names)
    return f"{array.name}[{ctext.offset(subscripts, strides)}]"


def is_shared(plan: RegionPlan, kernel: ScheduledKernel, access: Access) -> bool:
    """Whether other threads can reach the element too."""
    return bool(kernel.block) and isinstance(plan.placements[access], GlobalArray)


def registers(
    plan: RegionPlan, kernel: ScheduledKernel, slots: Sequence[int] = ()
) -> Iterator[str]:
    """Declares the kernel's local variables, with `slots` as their first extents."""
    read = {access.storage for each in kernel.statements for access in each.reads}
    for each in dict.fromkeys(plan.placements[access] for access in kernel.accesses):
        if isinstance(each, Register):
            line = zeroed(each.storage.type, each.name, [*slots, *each.shape])
            yield "[[maybe_unused]] " * (each.storage not in read) + line


def zeroed(kind: Type, name: str, shape: Sequence[int]) -> str:
    return f"{kind.name} {name}{ctext.subscripts(shape)} = {'{}' if shape else 0};"


def named_point(plan: RegionPlan, names: Sequence[str]) -> isl.Set:
    """The one point whose coordinates are the parameters with these names."""
    here = isl.Set.from_params(everything(plan.model.context))
    here = here.add_dims(Dim.set, len(names))
    for position, name in enumerate(names):
        here = here.intersect(dimension(here, position).eq_set(parameter(here, name)))
    return here


def _atomic(update: Update, gatherer: str | None, printer: Printer) -> str:
    amount = Cast(update.target.type, explicit(update.amount), is_implicit=False)
    function = f"{gatherer}.fold" if gatherer else f"genlib::{update.fold}::into"
    return f"{function}(&{printer.expression(update.target)}, {printer.expression(amount)})"


def _narrowed(value: str, kind: Type) -> str:
    """isl's integers are `long`, but the statement computes in the declared type."""
    return f"({kind.name}){ctext.grouped(value)}"
