"""Lets reads use a copy of an array, taken at the start, where that frees a loop.

In `for (i...) for (k = i + 1...) x[i] += a[k] * x[k]`, each `x[k]` still has its value from
before the region. Only the later store to it makes the loop over `i` sequential.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count

from ..read.names import RegionNames
from ..read.syntax import Assign
from .dependences import Conflict, Flow, carrying_loops, conflicts
from .model import Access, Action, Model, ModelStatement, Storage
from .sets import dimension, union


def take_snapshots(
    model: Model, flows: Mapping[Storage, Flow], names: RegionNames
) -> Model:
    wanted = _freeing(model, list(_old_reads(model, flows)))
    serials = count(-1, -1)
    copies: list[ModelStatement] = []
    moved: dict[Access, Access] = {}
    for storage in dict.fromkeys(each.storage for each in wanted):
        reads = [each for each in wanted if each.storage is storage]
        name = names.fresh(f"{storage.name}_before")
        snapshot = replace(storage, name=name, variable=None)
        position = tuple(next(serials) for _ in range(storage.rank + 1))
        copy = ModelStatement(f"Copy{len(copies)}", position, (_copy(reads, snapshot),))
        copies.insert(0, copy)
        moved |= {each: replace(each, storage=snapshot) for each in reads}
    if not copies:
        return model

    def rewritten(statement: ModelStatement) -> ModelStatement:
        actions = (
            each.with_accesses(lambda access: moved.get(access, access))
            for each in statement.actions
        )
        return replace(statement, actions=tuple(actions))

    return replace(model, statements=(*copies, *map(rewritten, model.statements)))


def _old_reads(model: Model, flows: Mapping[Storage, Flow]) -> Iterator[Access]:
    """The reads that get only old values, and each so often that a copy costs little."""
    written = {write.storage for each in model.statements for write in each.writes}
    for statement in model.statements:
        for read in statement.reads:
            storage, relation = read.storage, statement.relation(read)
            if not (storage in written and storage.variable and storage.rank):
                continue
            own = (each for each in statement.writes if each.storage is storage)
            if (
                read.is_certain
                and not read.computed_axes
                and not relation.is_injective()
                and relation.to_union_map().is_subset(flows[storage].live_in)
                and all(each.elements.is_disjoint(read.elements) for each in own)
            ):
                yield read


def _freeing(model: Model, reads: list[Access]) -> list[Access]:
    """Those of `reads` that hold up a loop which nothing but `reads` holds up."""
    if not reads:
        return []
    statements = {each.name: each for each in model.statements}
    found = [
        each
        for storage in model.storages
        for each in conflicts(model, storage, model.statements)
    ]

    def loops(some: Iterator[Conflict]) -> set[int]:
        return carrying_loops([each.pairs for each in some], statements)

    sequential = loops(each for each in found if each.earlier not in reads)
    return [
        read
        for read in reads
        if loops(each for each in found if each.earlier is read) - sequential
    ]


def _copy(reads: list[Access], snapshot: Storage) -> Action:
    """Copies the elements that `reads` need."""
    elements = union([each.elements.range() for each in reads])
    elements = elements.reset_tuple_id().coalesce()
    index = tuple(dimension(elements, axis) for axis in range(snapshot.rank))
    source = replace(reads[0], index=index, domain=elements)
    target = replace(source, reference=replace(source.reference), storage=snapshot)
    code = Assign(target.reference, source.reference)
    return Action(code, elements, (target,), (source,), {})
