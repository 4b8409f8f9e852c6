"""Decides where on the device each value lives, and in which order of axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import islpy as isl

from .coalescing import Sweep
from .model import Access, Model, Store
from .names import Names
from .schedule import Kernel, Schedule
from .sets import Dim, maps_of, union_map


@dataclass(frozen=True)
class Register:
    """A local variable of one kernel."""

    name: str
    store: Store


@dataclass(frozen=True)
class Array:
    """A dense block of device memory."""

    name: str
    store: Store
    axes: tuple[int, ...]
    """Of the store's axes, those that it has; the last one is contiguous."""

    @property
    def is_mirror(self) -> bool:
        """It is laid out as a variable of the host is, and takes the copies."""
        return bool(self.store.variable) and self.axes == tuple(range(self.store.rank))


Home = Register | Array


def place(model: Model, schedule: Schedule, names: Names) -> Mapping[Access, Home]:
    """The home of what each access touches."""
    sweeps = [each for kernel in schedule.kernels for each in kernel.sweeps]
    homes: dict[Access, Home] = {}
    for store in model.stores:
        accesses = [access for _, access in model.accesses() if access.store is store]
        ours = [each for each in sweeps if each.access.store is store]
        if store.variable is None:
            home = _temporary(model, schedule, store, ours)
            homes |= dict.fromkeys(accesses, home)
        elif not model.writes(store).is_empty():
            homes |= dict.fromkeys(accesses, _copy(store, ours, names))
        else:
            # Copies of what nobody writes cannot disagree, so each access may choose.
            homes |= dict.fromkeys(accesses, mirror(store))
            homes |= {each.access: _copy(store, [each], names) for each in ours}
    return homes


def mirror(store: Store) -> Array:
    return Array(store.name, store, tuple(range(store.rank)))


def _copy(store: Store, sweeps: Sequence[Sweep], names: Names) -> Array:
    """The mirror of a variable, or a transposed copy if that suits `sweeps` better."""
    plain = mirror(store)
    axes = _best_order(plain.axes, sweeps)
    if axes == plain.axes:
        return plain
    return Array(names.derived(store.name, f"along{axes[-1]}"), store, axes)


def _best_order(axes: tuple[int, ...], sweeps: Sequence[Sweep]) -> tuple[int, ...]:
    if not axes:
        return ()
    fastest = max(
        reversed(axes),
        key=lambda axis: sum(each.weight for each in sweeps if each.is_coalesced(axis)),
    )
    return (*(axis for axis in axes if axis != fastest), fastest)


def _temporary(
    model: Model, schedule: Schedule, store: Store, sweeps: Sequence[Sweep]
) -> Home:
    """The least memory in which no two cells that are live together meet."""
    cells = model.reads(store).union(model.writes(store))
    users = [each for each in schedule.kernels if _uses(each, store)]
    if len(users) == 1 and _fits_register(cells, users[0], schedule):
        return Register(store.name, store)
    times = union_map(model.context, ())
    for kernel in users:
        times = times.union(kernel.launch.apply_range(schedule.launch_times(kernel)))
    rivals = _rivals(cells, times)
    axes = list(range(store.rank))
    for axis in range(store.rank):
        others = [other for other in axes if other != axis]
        if _tell_apart(others, rivals):
            axes = others
    return Array(store.name, store, _best_order(tuple(axes), sweeps))


def _uses(kernel: Kernel, store: Store) -> bool:
    return any(a.store is store for each in kernel.statements for a in each.accesses)


def _fits_register(cells: isl.UnionMap, kernel: Kernel, schedule: Schedule) -> bool:
    """Whether each cell has one thread, which is done with it before the next."""
    owners = cells.reverse().apply_range(
        kernel.launch.flat_range_product(kernel.thread)
    )
    if not owners.is_single_valued():
        return False
    same_thread = owners.apply_range(owners.reverse())
    return _tell_apart(
        [], _rivals(cells, schedule.tree.get_map()).intersect(same_thread)
    )


def _rivals(cells: isl.UnionMap, times: isl.UnionMap) -> isl.UnionMap:
    """The pairs of cells whose spans, from first use to last, overlap."""
    uses = cells.reverse().apply_range(times).coalesce()
    not_after = uses.lex_le_union_map(uses).coalesce()
    return not_after.intersect(not_after.reverse())


def _tell_apart(axes: Sequence[int], rivals: isl.UnionMap) -> bool:
    """Whether any two different rivals differ in one of `axes`."""
    for pairs in maps_of(rivals):
        for axis in axes:
            pairs = pairs.equate(Dim.in_, axis, Dim.out, axis)
        if not pairs.is_subset(isl.Map.identity(pairs.get_space())):
            return False
    return True
