"""Writes the `__global__` function of a kernel."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import islpy as isl

from ..analyse.model import Access, Action
from ..analyse.sets import (
    Dim,
    as_parameters,
    constant,
    dimension,
    everything,
    parameter,
)
from ..analyse.updates import Update
from ..read.syntax import (
    LONG,
    Call,
    Cast,
    DeviceFunction,
    Node,
    Reference,
    Type,
    explicit,
    walk,
)
from ..schedule.interface import stride_names
from ..schedule.kernels import ScheduledKernel
from ..schedule.placement import GlobalArray, Register
from ..schedule.plan import RegionPlan
from . import ctext
from .loops import CodeSite, guarded, nest
from .statements import Printer, spell_declared


@dataclass(frozen=True)
class KernelText:
    name: str
    lines: list[str]
    parameters: "list[LaunchParameter]"
    body: list[str]
    gathers: bool
    """Whether its threads gather the updates of a reduction, so that few had best run."""


def emit_kernel(plan: RegionPlan, kernel: ScheduledKernel) -> KernelText:
    partials = _partials(plan, kernel)
    body = [
        *["if (*strayed) return;"] * plan.checks_subscripts,
        *(
            f"genlib::Partial<genlib::{update.fold}, {update.target.type.name}> {name};"
            for update, name in partials.values()
        ),
        *_threads(plan, kernel, {node: name for node, (_, name) in partials.items()}),
    ]
    mentioned = set(re.findall(r"\w+", "\n".join(body)))
    used = [each for each in _parameters(plan, kernel) if each.name in mentioned]
    name = f"{plan.interface.name}_{kernel.name}"
    head = f'extern "C" __global__ void {name}'
    signature = ctext.call(head, [each.declaration for each in used])
    lines = [_summary(kernel), *ctext.block(signature, body)]
    return KernelText(name, lines, used, body, bool(partials))


def emit_functions(plan: RegionPlan) -> list[list[str]]:
    """The device functions that the kernels call, each after those that it calls."""
    texts: dict[DeviceFunction, list[str]] = {}

    def add_callees(nodes: Sequence[Node]) -> None:
        for call in (each for each in walk(nodes) if isinstance(each, Call)):
            if (function := call.definition) and function not in texts:
                add_callees(function.body)
                parameters = [f"{p.type.name} {p.name}" for p in function.parameters]
                head = f"__device__ inline {function.type.name} {function.name}"
                body = Printer(spell_declared).statements(function.body)
                texts[function] = ctext.block(ctext.call(head, parameters), body)

    add_callees([a.code for each in plan.model.statements for a in each.actions])
    return list(texts.values())


def _partials(
    plan: RegionPlan, kernel: ScheduledKernel
) -> dict[Node, tuple[Update, str]]:
    """The updates that a thread may hold back, since nothing in the kernel needs them."""
    found: dict[Node, tuple[Update, str]] = {}
    for action in (one for each in kernel.statements for one in each.actions):
        for node, update in action.updates.items():
            access = _access_of(update.target, action)
            assert access is not None
            folds = {a.fold for a in kernel.accesses if a.storage is access.storage}
            if (
                len(folds) == 1
                and _is_shared(plan, kernel, access)
                and node not in found
            ):
                name = plan.names.derived(access.storage.name, f"partial{len(found)}")
                found[node] = update, name
    return found


def _is_shared(plan: RegionPlan, kernel: ScheduledKernel, access: Access) -> bool:
    return bool(kernel.block) and isinstance(plan.placements[access], GlobalArray)


@dataclass(frozen=True)
class LaunchParameter:
    prefix: str
    name: str
    argument: str | int
    """An expression, or the level of the host loop whose counter is passed."""

    @property
    def declaration(self) -> str:
        return f"{self.prefix} {self.name}".replace("* ", "*")


def _parameters(plan: RegionPlan, kernel: ScheduledKernel) -> Iterator[LaunchParameter]:
    for argument in plan.interface.arguments:
        variable = argument.variable
        if not (variable.rank or argument.is_written):
            kind = LONG if variable in plan.model.parameters else variable.type
            yield LaunchParameter(kind.name, variable.name, variable.name)
    yield LaunchParameter("int *", "strayed", "strayed.address()")
    for level in range(kernel.depth):
        yield LaunchParameter("long", f"h{level}", level)
    written = {write.storage for each in kernel.statements for write in each.writes}
    for placement in _placements(plan, kernel):
        if isinstance(placement, GlobalArray):
            array = plan.names.derived(placement.name, "device")
            element = (
                "" if placement.storage in written else "const "
            ) + placement.storage.type.name
            yield LaunchParameter(
                f"{element} *__restrict__", placement.name, f"{array}.origin()"
            )
            strides = stride_names(placement.name, len(placement.axes), plan.names)
            for axis, stride in enumerate(strides):
                yield LaunchParameter("long", stride, f"{array}.stride({axis})")


def _placements(
    plan: RegionPlan, kernel: ScheduledKernel
) -> list[GlobalArray | Register]:
    return list(dict.fromkeys(plan.placements[access] for access in kernel.accesses))


def _summary(kernel: ScheduledKernel) -> str:
    lines = sorted(
        one.code.place.line
        for statement in kernel.statements
        for one in statement.actions
    )
    first, last = lines[0], lines[-1]
    source = f"Line {first}" if first == last else f"Lines {first} to {last}"
    if not kernel.block:
        return f"// {source}, for one thread."
    return f"// {source}, for any grid of {len(kernel.block)}D blocks."


def _threads(
    plan: RegionPlan, kernel: ScheduledKernel, partials: Mapping[Node, str]
) -> list[str]:
    """A thread's loops over its share of the parallel iterations, with their body."""
    hosts = [f"h{level}" for level in range(kernel.depth)]
    points = [f"t{axis}" for axis in range(len(kernel.block))]
    launched = as_parameters(kernel.launches, hosts).params().intersect(plan.known)
    site, known, heads = CodeSite.where(launched), launched, []
    threads = as_parameters(kernel.space.wrap().flatten(), hosts)
    for axis, point in enumerate(points):
        first = threads.dim_min(axis).gist(launched)
        last = threads.dim_max(axis).gist(launched)
        value, letter = parameter(launched, point), "xyz"[axis]
        known = known.intersect(value.ge_set(first)).intersect(value.le_set(last))
        start = f"genlib::thread_{letter}()"
        if not first.is_equal(constant(launched, 0)):
            start = f"{start} + {ctext.grouped(site.value(first))}"
        test = f"{point} <= {ctext.grouped(site.value(last))}"
        step = f"{point} += genlib::threads_{letter}()"
        heads.append(f"for (long {point} = {start}; {test}; {step})")
    read = {access.storage for each in kernel.statements for access in each.reads}
    lines = [
        "[[maybe_unused]] " * (placement.storage not in read) + _declaration(placement)
        for placement in _placements(plan, kernel)
        if isinstance(placement, Register)
    ]
    lines += _body(plan, kernel, hosts + points, known, partials)
    for head in heads:
        # These loops mostly run once, and unrolling would cost each thread a division.
        lines = ["#pragma unroll 1", *ctext.block(head, lines)]
    return lines


def _body(
    plan: RegionPlan,
    kernel: ScheduledKernel,
    fixed: list[str],
    known: isl.Set,
    partials: Mapping[Node, str],
) -> list[str]:
    """The code of one parallel iteration. `fixed` names its counters, as parameters."""
    here = isl.Set.from_params(everything(plan.model.context))
    here = here.add_dims(Dim.set, len(fixed))
    for position, name in enumerate(fixed):
        here = here.intersect(dimension(here, position).eq_set(parameter(here, name)))
    instances = kernel.launch.flat_range_product(kernel.thread).intersect_range(here)
    tree = plan.schedule.tree.align_params(instances.get_space())
    statements = {each.name: each for each in kernel.statements}

    def leaf(name: str, site: CodeSite) -> list[str]:
        lines: list[str] = []
        statement = statements[name]
        for each in statement.actions:
            is_always = statement.domain.is_subset(each.domain)
            test = "1" if is_always else site.test(each.domain)
            lines += guarded(
                test, _ActionWriter(plan, kernel, each, site).lines(partials)
            )
        return lines

    simple = known.remove_divs().simple_hull().to_set()
    return nest(tree.intersect_domain(instances.domain()), simple, leaf)


def _declaration(register: Register) -> str:
    extents = "".join(f"[{each}]" for each in register.shape)
    return f"{register.storage.type.name} {register.name}{extents} = {'{}' if extents else 0};"


@dataclass(frozen=True)
class _ActionWriter:
    plan: RegionPlan
    kernel: ScheduledKernel
    action: Action
    site: CodeSite

    def lines(self, partials: Mapping[Node, str]) -> list[str]:
        replaced = {
            node: partial(_atomic, update, partials.get(node))
            for node, update in self.action.updates.items()
            if (access := _access_of(update.target, self.action))
            and _is_shared(self.plan, self.kernel, access)
        }
        return Printer(self._spell, replaced=replaced).statements([self.action.code])

    def _spell(self, reference: Reference, printer: Printer) -> str:
        variable, counters = reference.variable, self.action.counters
        if variable in counters:
            return _narrowed(self.site.value(counters[variable]), variable.type)
        if variable in self.plan.model.parameters:
            return _narrowed(variable.name, variable.type)
        if (access := _access_of(reference, self.action)) is None:
            return spell_declared(reference, printer)
        placement, rank = self.plan.placements[access], access.storage.rank
        if isinstance(placement, Register):
            axes = range(rank - len(placement.shape), rank)
            index = (self._subscript(access, axis, printer) for axis in axes)
            return placement.name + "".join(f"[{each}]" for each in index)
        subscripts = [self._subscript(access, axis, printer) for axis in placement.axes]
        strides = stride_names(placement.name, len(placement.axes), self.plan.names)
        return f"{placement.name}[{ctext.offset(subscripts, strides)}]"

    def _subscript(self, access: Access, axis: int, printer: Printer) -> str:
        position = axis - access.copies
        if value := access.index[axis]:
            text = self.site.value(value)
        else:
            text = printer.expression(access.reference.subscripts[position])
        if position >= 0 and (limit := access.limits[position]):
            return f"genlib::inside({text}, {self.site.value(limit)}, strayed)"
        return text


def _access_of(reference: Reference, action: Action) -> Access | None:
    """An action has one read and one write of a scalar, however often it is mentioned."""
    own = (each for each in action.accesses if each.reference is reference)
    scalar = (
        each
        for each in action.accesses
        if each.reference.variable is reference.variable and not reference.subscripts
    )
    return next(chain(own, scalar), None)


def _atomic(update: Update, gatherer: str | None, printer: Printer) -> str:
    amount = Cast(update.target.type, explicit(update.amount), is_implicit=False)
    function = f"{gatherer}.fold" if gatherer else f"genlib::{update.fold}::into"
    return f"{function}(&{printer.expression(update.target)}, {printer.expression(amount)})"


def _narrowed(value: str, kind: Type) -> str:
    """isl's integers are `long`, but the statement computes in the declared type."""
    return f"({kind.name}){ctext.grouped(value)}"
