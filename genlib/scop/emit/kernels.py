"""Writes the `__global__` function of a kernel."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from ..analyse.sets import (
    as_parameters,
    constant,
    parameter,
)
from ..analyse.updates import Update
from ..read.syntax import (
    LONG,
    Call,
    DeviceFunction,
    Node,
    walk,
)
from ..schedule.interface import stride_names
from ..schedule.kernels import ScheduledKernel
from ..schedule.placement import GlobalArray
from ..schedule.plan import RegionPlan
from ..schedule.tiling import Tiling
from . import ctext
from .actions import ActionWriter, is_shared, named_point, registers
from .loops import CodeSite, nest
from .statements import Printer, spell_declared
from .tiles.kernel import tiled_body


@dataclass(frozen=True)
class KernelText:
    name: str
    lines: list[str]
    parameters: "list[LaunchParameter]"
    body: list[str]
    gathers: bool = False
    """Whether its threads gather the updates of a reduction, so that few had best run."""
    twin: "KernelText | None" = None
    """The same kernel with tiles. `lines` holds both."""


def emit_kernel(plan: RegionPlan, kernel: ScheduledKernel) -> KernelText:
    partials = _partials(plan, kernel)
    body = [
        *(
            f"genlib::Partial<genlib::{update.fold}, {update.target.type.name}> {name};"
            for update, name in partials.values()
        ),
        *_threads(plan, kernel, {node: name for node, (_, name) in partials.items()}),
    ]
    text = _function(plan, kernel, body, None)
    if tiling := plan.tilings.get(kernel):
        twin = _function(plan, kernel, tiled_body(plan, tiling), tiling)
        return replace(text, lines=[*text.lines, "", *twin.lines], twin=twin)
    return replace(text, gathers=bool(partials))


def _function(
    plan: RegionPlan, kernel: ScheduledKernel, body: list[str], tiling: Tiling | None
) -> KernelText:
    body = ["if (*strayed) return;"] * plan.checks_subscripts + body
    mentioned = set(re.findall(r"\w+", "\n".join(body)))
    used = [
        each for each in _parameters(plan, kernel, tiling) if each.name in mentioned
    ]
    name = f"{plan.interface.name}_{kernel.name}" + "_tiled" * bool(tiling)
    bounds = _launch_bounds(tiling) if tiling else ""
    head = f'extern "C" __global__ void {bounds}{name}'
    signature = ctext.call(head, [each.declaration for each in used])
    summary = _tiled_summary(tiling) if tiling else _summary(kernel)
    return KernelText(name, [summary, *ctext.block(signature, body)], used, body)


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
            access = action.access_of(update.target)
            assert access is not None
            folds = {a.fold for a in kernel.accesses if a.storage is access.storage}
            if (
                len(folds) == 1
                and is_shared(plan, kernel, access)
                and node not in found
            ):
                name = plan.names.derived(access.storage.name, f"partial{len(found)}")
                found[node] = update, name
    return found


@dataclass(frozen=True)
class LaunchParameter:
    prefix: str
    name: str
    argument: str | int
    """An expression, or the level of the host loop whose counter is passed."""

    @property
    def declaration(self) -> str:
        return f"{self.prefix} {self.name}".replace("* ", "*")


def _parameters(
    plan: RegionPlan, kernel: ScheduledKernel, tiling: Tiling | None
) -> Iterator[LaunchParameter]:
    for argument in plan.interface.arguments:
        variable = argument.variable
        if not (variable.rank or argument.is_written):
            kind = LONG if variable in plan.model.parameters else variable.type
            yield LaunchParameter(kind.name, variable.name, variable.name)
    yield LaunchParameter("int *", "strayed", "strayed.address()")
    for level in range(kernel.depth):
        yield LaunchParameter("long", f"h{level}", level)
    written = {write.storage for each in kernel.statements for write in each.writes}
    # `__restrict__` would let nvcc move a store past the barrier before another's fetch.
    exchanged = (
        written & {each.array.storage for each in tiling.shared} if tiling else ()
    )
    for placement in dict.fromkeys(plan.placements[each] for each in kernel.accesses):
        if isinstance(placement, GlobalArray):
            array = plan.names.derived(placement.name, "device")
            element = (
                "" if placement.storage in written else "const "
            ) + placement.storage.type.name
            pointer = "*" if placement.storage in exchanged else "*__restrict__"
            yield LaunchParameter(
                f"{element} {pointer}", placement.name, f"{array}.origin()"
            )
            strides = stride_names(placement.name, len(placement.axes), plan.names)
            for axis, stride in enumerate(strides):
                yield LaunchParameter("long", stride, f"{array}.stride({axis})")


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


def _launch_bounds(tiling: Tiling) -> str:
    # Left to aim for many blocks, ptxas saves registers by not reading ahead in a chain.
    return f"__launch_bounds__({tiling.threads}{', 2' * tiling.is_chain}) "


def _tiled_summary(tiling: Tiling) -> str:
    sides = " x ".join(map(str, tiling.sides or (1,)))
    grid = "any grid of blocks" if tiling.sides else "one block"
    return f"// The same in tiles of {sides}, for {grid} of {tiling.threads} threads."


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
    lines = [
        *registers(plan, kernel),
        *_body(plan, kernel, hosts + points, known, partials),
    ]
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
    here = named_point(plan, fixed)
    instances = kernel.launch.flat_range_product(kernel.thread).intersect_range(here)
    tree = plan.schedule.tree.align_params(instances.get_space())
    statements = {each.name: each for each in kernel.statements}

    def leaf(name: str, site: CodeSite) -> list[str]:
        writer = ActionWriter(plan, kernel, site, partials)
        return list(writer.statement(statements[name]))

    simple = known.remove_divs().simple_hull().to_set()
    return nest(tree.intersect_domain(instances.domain()), simple, leaf)
