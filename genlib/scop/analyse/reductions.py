"""Lets the updates of a variable run in any order, where a statement needs that.

Such updates take atomic operations. So a sum stays in order if its statement has another
loop to run in parallel, as the inner loop of a matrix product does.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import islpy as isl

from ..read.syntax import Node, ProgramVariable, Reference, walk
from .dependences import Flow, carried_by, carrying_loops, ends
from .model import Access, Action, Model, ModelStatement, Storage
from .sets import maps_of
from .updates import Update, updates_in

_FEW_ITERATIONS = 32


def mark_reductions(
    model: Model, flows: Mapping[Storage, Flow], is_allowed: Callable[[Update], bool]
) -> Model:
    """Each statement must still be one action."""
    statements = {each.name: each for each in model.statements}
    updates = {
        each.name: _folds_of(each.actions[0], is_allowed) for each in model.statements
    }
    sequential: set[int] = set()
    folding: dict[tuple[str, str], set[int]] = defaultdict(set)
    for storage, flow in flows.items():
        # The pragma's promise is about arrays alone.
        waived = model.independent_loops if storage.rank else set()
        for pair in maps_of(flow.pairs):
            loops = carrying_loops([pair], statements) - waived
            first, second = (_folds(updates[n]).get(storage.name) for n in ends(pair))
            if first and first == second:
                for name in ends(pair):
                    folding[name, storage.name] |= loops
            else:
                sequential |= loops

    def chosen(each: ModelStatement) -> ModelStatement:
        needed, blocked = {}, set(sequential)
        for node, update in updates[each.name].items():
            loops = folding[each.name, update.target.variable.name]
            if loops.intersection(each.loops) - sequential:
                needed[node] = update
                blocked |= loops
        others = (level for level, loop in enumerate(each.loops) if loop not in blocked)
        if needed and all(_is_short(each, level) for level in others):
            return replace(each, actions=(_marked(each.actions[0], needed),))
        return each

    return replace(model, statements=tuple(map(chosen, model.statements)))


def _folds_of(
    action: Action, is_allowed: Callable[[Update], bool]
) -> dict[Node, Update]:
    """The action's updates of the variables that it uses in no other way."""
    groups: dict[ProgramVariable, dict[Node, Update]] = defaultdict(dict)
    stored = {each.reference.variable for each in action.writes}
    # A store that is certain to happen, and to a known element, counts as no read.
    stored &= {each.reference.variable for each in action.reads}
    for node, update in updates_in(action.code).items():
        if update.target.variable in stored and is_allowed(update):
            groups[update.target.variable][node] = update
    references = [each for each in walk([action.code]) if isinstance(each, Reference)]
    found: dict[Node, Update] = {}
    for variable, group in groups.items():
        accounted = {each for update in group.values() for each in update.mentions}
        if len({update.fold for update in group.values()}) == 1 and all(
            each in accounted for each in references if each.variable is variable
        ):
            found |= group
    return found


def _marked(action: Action, updates: Mapping[Node, Update]) -> Action:
    def mark(access: Access) -> Access:
        return replace(access, fold=_folds(updates).get(access.storage.name, ""))

    return replace(action.with_accesses(mark), updates=updates)


def _folds(updates: Mapping[Node, Update]) -> dict[str, str]:
    """The operation for each storage, by its name."""
    return {each.target.variable.name: each.fold for each in updates.values()}


def _is_short(statement: ModelStatement, level: int) -> bool:
    """Whether the loop at `level` never has many iterations."""
    pairs = isl.Map.from_domain_and_range(statement.domain, statement.domain)
    longest = carried_by(pairs, level).deltas().dim_max_val(level)
    return bool(longest.is_nan() or longest.lt(_FEW_ITERATIONS))
