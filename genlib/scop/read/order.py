"""Refuses an expression whose value depends on an order that C leaves open.

In `next(&s) + s` or `f(next(&s), next(&s))`, a call changes what another operand uses, and
compilers differ in which they evaluate first. `next(&s) * 2` has one meaning.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from clang import cindex

from .objects import Objects
from .refusals import refuse
from .syntax import ProgramVariable


@dataclass
class Operands:
    """What the operands of one operator or call do, as far as they have been read."""

    used: set[ProgramVariable] = field(default_factory=set)
    changed: dict[ProgramVariable, cindex.Cursor] = field(default_factory=dict)
    """With the call that changes each."""


class EvaluationOrder:
    def __init__(self, objects: Objects) -> None:
        self._mentions = objects.mentions
        self._changes: list[tuple[ProgramVariable, cindex.Cursor]] = []

    def record(self, call: cindex.Cursor, changed: Iterable[ProgramVariable]) -> None:
        in_order = sorted(changed, key=lambda each: each.name)
        self._changes += [(each, call) for each in in_order]

    @contextmanager
    def operand(self, siblings: Operands) -> Iterator[None]:
        """Around the reading of one of the operands that `siblings` gathers."""
        first_mention, first_change = len(self._mentions), len(self._changes)
        yield
        uses = set(self._mentions[first_mention:])
        changes = dict(self._changes[first_change:])
        for calls, others in (siblings.changed, uses), (changes, siblings.used):
            for variable, call in calls.items():
                if variable in others:
                    raise refuse(
                        call,
                        f"this call changes `{variable.spelling}`, and C leaves open "
                        f"when, though the statement uses it elsewhere; put the "
                        f"call's result in a variable first",
                    )
        siblings.used |= uses
        siblings.changed |= changes
