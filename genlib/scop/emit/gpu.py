"""Writes the host function that runs a region on the GPU."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import islpy as isl

from ..analyse.model import Storage
from ..analyse.nests import parameter_values
from ..analyse.sets import Dim, as_parameters, dimension, parameter
from ..read.syntax import LONG, ProgramVariable
from ..schedule.interface import RegionArgument
from ..schedule.kernels import ScheduledKernel
from ..schedule.placement import GlobalArray, mirror
from ..schedule.plan import RegionPlan
from . import ctext
from .estimate import estimate
from .kernels import KernelText
from .loops import CodeSite, guarded, nest
from .steps import LoopingKernel
from .twins import launch_shape, uses_tiles

_MOST_PARTS = 4
_TOO_SMALL = "the GPU would not pay"


def emit_gpu(
    plan: RegionPlan,
    kernels: Mapping[ScheduledKernel, KernelText],
    looping: LoopingKernel | None,
    *,
    force_gpu: bool,
) -> list[str]:
    """The function returns false, with nothing changed, to run the original loops."""
    writer = _HostCodeWriter(plan, kernels, looping)
    steps = [
        writer.preconditions(),
        iter(()) if force_gpu else writer.weigh_work(),
        writer.boxes(),
        iter(()) if force_gpu else writer.weigh_copies(),
        writer.allocations(),
        writer.copies_in(),
        writer.launches(),
        writer.copies_out(),
        writer.counters(plan.known),
    ]
    body = [line for step in map(list, steps) if step for line in (*step, "")]
    parameters = [
        text
        for each in plan.interface.arguments
        for text in each.parameters(_passed_as(plan, each))
    ]
    head = ctext.call(f"genlib_bool {plan.interface.name}", parameters)
    return ctext.block(head, [*_values(plan), *body, "return true;"])


def _passed_as(plan: RegionPlan, argument: RegionArgument) -> str:
    """The parameter's name. That of the variable is kept for the value that isl uses."""
    variable = argument.variable
    if variable.rank or argument.is_written:
        return variable.name
    if argument.by_address:
        return plan.names.derived(variable.name, "address")
    if variable in plan.model.parameters:
        return plan.names.derived(variable.name, "given")
    return variable.name


def _values(plan: RegionPlan) -> Iterator[str]:
    for argument in plan.interface.arguments:
        variable, passed = argument.variable, _passed_as(plan, argument)
        if passed != variable.name:
            kind = LONG if variable in plan.model.parameters else variable.type
            value = "*" * argument.by_address + passed
            yield f"[[maybe_unused]] const {kind.name} {variable.name} = {value};"


class _HostCodeWriter:
    def __init__(
        self,
        plan: RegionPlan,
        kernels: Mapping[ScheduledKernel, KernelText],
        looping: LoopingKernel | None,
    ) -> None:
        self._plan = plan
        self._looping = looping
        self._kernels = {
            kernel.name: (kernel, text) for kernel, text in kernels.items()
        }
        self._site = CodeSite.where(plan.known)
        self._arguments = {each.variable: each for each in plan.interface.arguments}
        self._mirrored = [
            storage for storage in plan.model.storages if storage.variable
        ]

    def preconditions(self) -> Iterator[str]:
        plan, place = self._plan, ctext.short_place(self._plan.code.place)
        yield f"genlib::Region region({place});"
        for each in plan.model.parameters:
            values = parameter_values(each)
            if values != each.type.values and each.constant is None:
                test = f"{each.name} < {values.start} || {each.name} >= {values.stop}"
                yield from _decline(test, "a size is too large")
        site = CodeSite.where(plan.admitted)
        yield from _decline_unless(site.test(plan.exact), "a bound is not as analyzed")
        # Even then the original loops may test an array, which may be on the GPU.
        if (test := site.test(plan.has_work)) != "1":
            idle = plan.admitted.subtract(plan.has_work)
            yield from ctext.branches(
                f"!({test})", [*self.counters(idle), "return true;"], []
            )

    def boxes(self) -> Iterator[str]:
        """The boxes around the elements that go in and out."""
        for (storage, role), elements in self._copies.items():
            name = self._plan.names.derived(storage.name, role)
            box = self._box(elements, range(storage.rank))
            yield f"[[maybe_unused]] const genlib::Box {name} = {box};"

    def weigh_work(self) -> Iterator[str]:
        yield "genlib::Cost cost;"
        yield from estimate(self._plan)
        yield from _decline("!region.is_forced() && !cost.may_pay()", _TOO_SMALL)

    def weigh_copies(self) -> Iterator[str]:
        for storage, role in self._copies:
            box = self._plan.names.derived(storage.name, role)
            # To find the changes, the host passes over the elements too.
            size = (
                "2 * " * (storage in self._perhaps_written)
                + f"sizeof({storage.type.name})"
            )
            yield f"cost.copy({size}, {box});"
        yield from _decline("!region.is_forced() && !cost.pays()", _TOO_SMALL)

    def allocations(self) -> Iterator[str]:
        for array in self._arrays:
            box = self._box(self._touched(array.storage), array.axes)
            if array.is_mirror and array.storage.variable:
                yield from self._mirror(array, array.storage.variable, box)
            else:
                head = f"genlib::Array<{array.storage.type.name}> {self._name(array)}"
                yield from ctext.call(head, ["region", box], ";")
        mirrored = {storage.variable for storage in self._mirrored}
        for variable, argument in self._arguments.items():
            if variable.may_alias and not variable.rank and variable not in mirrored:
                yield f"region.claim({_passed_as(self._plan, argument)});"
        if self._plan.checks_subscripts:
            yield "genlib::Flag strayed(region);"
        yield from ctext.branches("!region.start()", ["return false;"], [])

    def _mirror(
        self, array: GlobalArray, variable: ProgramVariable, box: str
    ) -> Iterator[str]:
        storage, name = array.storage, self._name(array)
        argument = self._arguments[variable]
        strides = f"{{{', '.join(argument.all_strides) or 1}}}"
        is_unsure = storage in self._perhaps_touched
        flags = (
            str(bool(each)).lower() for each in (self._transposed(storage), is_unsure)
        )
        names = map(ctext.string, (variable.spelling, variable.owner))
        traits = f"genlib::Traits{{{', '.join([*names, *flags])}}}"
        head = f"genlib::Mirror<{argument.element}> {name}"
        yield from ctext.call(head, ["region", array.name, strides, box, traits], ";")
        if variable.has_narrow_subscripts:
            yield f"{name}.check_unsigned_positions();"
        inward = self._copies.get((storage, "in"))
        if inward is not None and (is_unsure or not _is_box(inward)):
            yield f"{name}.check_readable({self._plan.names.derived(storage.name, 'in')});"

    def copies_in(self) -> Iterator[str]:
        """Even an array that is only written gets its call, for when it is on the GPU."""
        for storage in self._mirrored:
            source, box = self._name(mirror(storage)), "genlib::Box()"
            if (storage, "in") in self._copies:
                box = self._plan.names.derived(storage.name, "in")
            is_kept = storage in self._perhaps_written
            yield f"{source}.{'copy_in_and_keep' if is_kept else 'copy_in'}({box});"
            for copy in self._transposed(storage):
                yield f"{source}.transpose_to({self._name(copy)}, {copy.axes[-1]});"

    def launches(self) -> Iterator[str]:
        order = self._plan.schedule.host_order()
        checks = self._plan.checks_subscripts
        yield from ["strayed.clear();"] * checks
        if self._looping:
            yield from self._looping.queue()
        yield from nest(order, self._plan.known, self._launch)
        if self._looping:
            yield self._looping.flush()
        yield 'region.wait("a kernel");'
        if checks:
            yield from _decline(
                "strayed.is_set()",
                "a subscript left its array",
                "decline<std::out_of_range>",
            )

    def copies_out(self) -> Iterator[str]:
        for storage in self._mirrored:
            if (elements := self._copies.get((storage, "out"))) is None:
                continue
            target = self._name(mirror(storage))
            box = self._plan.names.derived(storage.name, "out")
            for copy in self._transposed(storage):
                yield f"{target}.transpose_from({self._name(copy)}, {copy.axes[-1]});"
            if storage in self._perhaps_written:
                yield f"{target}.copy_out_changes({box});"
            elif _is_box(elements):
                yield f"{target}.copy_out({box});"
            else:
                yield from self._scatter(storage, elements, box)
        yield 'region.wait("a copy");'

    def counters(self, known: isl.Set) -> Iterator[str]:
        site = CodeSite.where(known)
        for counter, value in self._plan.model.final_counters.items():
            is_set = value.domain().params()
            if known.is_disjoint(is_set):
                continue
            last = CodeSite.where(known.intersect(is_set)).value(value)
            assignment = (
                f"*{counter.name} = ({counter.type.name}){ctext.grouped(last)};"
            )
            yield from guarded(site.test(is_set), [assignment])

    def _launch(self, name: str, site: CodeSite) -> list[str]:
        kernel, text = self._kernels[name]
        tiles = kernel.tiles
        grid = [
            site.value(tiles.dim_max(axis) + 1) for axis in range(len(kernel.block))
        ]
        counters = [
            site.value(dimension(tiles.domain(), level))
            for level in range(kernel.depth)
        ]
        shape = [
            f"genlib::{'small_' * text.gathers}grid({', '.join(grid)})",
            f"dim3({', '.join(map(str, kernel.block))})",
        ]
        launch = _launch(text, shape, counters)
        if self._looping:
            launch = self._looping.offer(text, shape, counters, launch)
        if not text.twin:
            return launch
        tiling = self._plan.tilings[kernel]
        tiled = _launch(text.twin, launch_shape(tiling, site), counters)
        if self._looping:
            tiled.insert(0, self._looping.interrupt())
        return guarded(uses_tiles(tiling, site), tiled, launch)

    def _scatter(self, storage: Storage, elements: isl.Set, box: str) -> list[str]:
        """Copies back only the written elements: another thread may own the rest."""
        assert storage.variable is not None
        strides = self._arguments[storage.variable].all_strides
        *row, first = starts = [f"t{axis}" for axis in range(storage.rank)]
        piece = as_parameters(elements, row)
        start, column = parameter(piece, first), dimension(piece, 0)
        piece = piece.intersect(column.ge_set(start))
        piece = piece.intersect(column.lt_set(start + parameter(piece, "genlib_count")))

        def leaf(_: str, site: CodeSite) -> list[str]:
            last = site.value(column)
            target = ctext.offset([*row, last], strides)
            return [f"{storage.name}[{target}] = staged[{last} - {first}];"]

        order = piece.identity().set_tuple_name(Dim.in_, "element").to_union_map()
        body = [
            *(
                f"const long {each} = genlib_index[{n}];"
                for n, each in enumerate(starts)
            ),
            *nest(order, self._plan.known, leaf),
        ]
        values = f"const {storage.type.name} *staged"
        store = f"[&](const long *genlib_index, long genlib_count, {values})"
        head = f"{self._name(mirror(storage))}.copy_out_some({box}, {store}"
        return [*ctext.block(head, body)[:-1], "});"]

    def _box(self, elements: isl.Set | None, axes: Sequence[int]) -> str:
        """The bounding box of `elements`. A scalar is a box of one element."""
        if elements is None:
            return "genlib::Box()"
        # isl's bounds of a union would have a case for each order of its parts' bounds.
        parts = [
            self._convex_box(each.to_set(), axes) for each in elements.get_basic_sets()
        ]
        first, *others = dict.fromkeys(parts)
        return f"genlib::hull({{{', '.join([first, *others])}}})" if others else first

    def _convex_box(self, elements: isl.Set, axes: Sequence[int]) -> str:
        present = elements.params().coalesce()
        site = CodeSite.where(self._plan.known.intersect(present))
        ranges = [
            f"{{{site.value(elements.dim_min(n))}, {site.value(elements.dim_max(n))}}}"
            for n in axes
        ]
        box = f"genlib::Box{{{', '.join(ranges) or '{0, 0}'}}}"
        if self._plan.has_work.is_subset(present):
            return box
        return f"{self._site.test(present)} ? {box} : genlib::Box()"

    def _touched(self, storage: Storage) -> isl.Set | None:
        model = self._plan.model
        return self._elements(model.reads(storage).union(model.writes(storage)).range())

    def _elements(self, elements: isl.UnionSet) -> isl.Set | None:
        if elements.is_empty():
            return None
        return isl.Set.from_union_set(elements).reset_tuple_id().coalesce()

    @cached_property
    def _copies(self) -> dict[tuple[Storage, str], isl.Set]:
        copies = {}
        for storage in self._mirrored:
            inward = self._plan.inputs[storage]
            outward = self._plan.model.writes(storage).range()
            if storage in self._perhaps_written:
                inward = outward = inward.union(outward)
            for role, moved in ("in", inward), ("out", outward):
                if (elements := self._elements(moved)) is not None:
                    copies[storage, role] = elements
        return copies

    @cached_property
    def _perhaps_written(self) -> set[Storage]:
        """The arrays of which only a run can tell the written elements."""
        writes = (
            write for each in self._plan.model.statements for write in each.writes
        )
        return {write.storage for write in writes if not write.is_certain}

    @cached_property
    def _perhaps_touched(self) -> set[Storage]:
        """The arrays of which only a run can tell the elements that are used."""
        accesses = (access for _, access in self._plan.model.accesses())
        return {access.storage for access in accesses if not access.is_certain}

    @cached_property
    def _arrays(self) -> list[GlobalArray]:
        placements = [*map(mirror, self._mirrored), *self._plan.placements.values()]
        return [
            placement
            for placement in dict.fromkeys(placements)
            if isinstance(placement, GlobalArray)
        ]

    def _transposed(self, storage: Storage) -> list[GlobalArray]:
        return [a for a in self._arrays if a.storage is storage and not a.is_mirror]

    def _name(self, array: GlobalArray) -> str:
        return self._plan.names.derived(array.name, "device")


def _launch(text: KernelText, shape: list[str], counters: list[str]) -> list[str]:
    arguments = [
        each.argument if isinstance(each.argument, str) else counters[each.argument]
        for each in text.parameters
    ]
    return ctext.call("region.launch", [text.name, *shape, *arguments], ";")


def _is_box(elements: isl.Set) -> bool:
    """False too for an array's set of many parts, whose bounds would take long to find."""
    if elements.dim(Dim.set) and elements.n_basic_set() > _MOST_PARTS:
        return False
    space = elements.get_space()
    box = isl.Set.universe(space).intersect_params(elements.params())
    for axis in range(elements.dim(Dim.set)):
        index = dimension(elements, axis)
        box = box.intersect(index.ge_set(elements.dim_min(axis).insert_domain(space)))
        box = box.intersect(index.le_set(elements.dim_max(axis).insert_domain(space)))
    return bool(box.is_subset(elements))


def _decline(test: str, reason: str, way: str = "decline") -> list[str]:
    return ctext.branches(test, [f"return region.{way}({ctext.string(reason)});"], [])


def _decline_unless(test: str, reason: str) -> list[str]:
    return [] if test == "1" else _decline(f"!({test})", reason)
