"""Says why loops are sequential, in notes that name the dependence."""

from collections.abc import Mapping, Sequence

from ...support.diagnostics import Place
from ..read.syntax import Node, walk
from .dependences import Conflict, carried_by, conflicts
from .model import Model, ModelStatement
from .updates import Update

Note = tuple[Place, str]

_MAX_NOTES = 5


def obstacles(
    model: Model,
    statements: Sequence[ModelStatement],
    outcome: str,
    held_back: Mapping[Node, Update],
) -> list[Note]:
    """A note for the innermost sequential loop of each of `statements`.

    `held_back` are the updates that only floating point keeps in order.
    """
    reasons: dict[Place, str] = {}
    seen: set[tuple[int, ...]] = set()
    for statement in statements:
        for action in statement.actions:
            if action.obstacle:
                reasons[action.code.place] = (
                    f"{action.obstacle}; only a `for` with affine bounds can be parallel"
                )
        for depth in range(len(statement.loops), 0, -1):
            if len(reasons) >= _MAX_NOTES or (loops := statement.loops[:depth]) in seen:
                break
            seen.add(loops)
            if conflict := _carried(model, loops, held_back):
                reasons[model.loops[loops[-1]].place] = _describe(conflict, held_back)
                break
    return [
        (place, f"this loop {outcome}: {why}") for place, why in sorted(reasons.items())
    ]


def _carried(
    model: Model, loops: tuple[int, ...], held_back: Mapping[Node, Update]
) -> Conflict | None:
    """A dependence between iterations of the last of `loops`; one of values if any."""
    inside = [each for each in model.statements if each.loops[: len(loops)] == loops]
    found = None
    # `--reassociate` is of no use to a loop until these are rewritten.
    first = {each.target.variable for each in held_back.values() if each.takes_nan}
    for storage in sorted(model.storages, key=lambda each: each.variable not in first):
        for conflict in conflicts(model, storage, inside):
            is_wanted = conflict.is_flow or not found
            if is_wanted and not carried_by(conflict.pairs, len(loops) - 1).is_empty():
                found = conflict
            if found and found.is_flow:
                return found
    return found


def _describe(conflict: Conflict, held_back: Mapping[Node, Update]) -> str:
    earlier, later = conflict.earlier, conflict.later
    variable = later.reference.variable
    what = f"{'an element of ' * bool(variable.rank)}`{variable.spelling}`"
    is_exact = earlier.is_certain and later.is_certain
    verb = "write" if later in conflict.sink.writes else "read"
    text = (
        f"line {later.reference.place.line} {f'{verb}s' if is_exact else f'may {verb}'} "
        f"{what}, which line {earlier.reference.place.line} "
        f"{'wrote' if earlier in conflict.source.writes else 'read'} in an earlier iteration"
    )
    code = [action.code for action in conflict.sink.actions]
    inside = set(walk(code))
    updates = [
        update
        for node, update in held_back.items()
        if node in inside and update.target.variable is variable
    ]
    for update in (each for each in updates if each.takes_nan):
        function = "fmax" if update.fold.endswith("Max") else "fmin"
        return (
            f"{text}; this `?:` takes a NaN, so the order matters; write it with "
            f"`{function}`, which `--reassociate` lets take the values in any order"
        )
    if updates:
        return f"{text}; `--reassociate` lets it take the values in any order"
    if not is_exact:
        return f"{text}; if that cannot be, put `#pragma pencil independent` before it"
    return text
