"""Puts in a row the calls into a library that may keep state, such as a workspace."""

from __future__ import annotations

from functools import partial

from cu._core.driver.interrupts import RLock
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import EVERYTHING, WRITE
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import Intent, Span

from ..dependents import Dependent
from ..green import code_context

_START, _END = EVERYTHING
_STATE = Intent("the state of the host functions", WRITE)


class Turns:
    def __init__(self) -> None:
        self.lock = RLock()
        """Held during a call, or the work of two threads' calls would interleave."""

    def span(self, context: ContextState) -> Span:
        """What each call writes, so that its work follows that of the call before."""
        if id(self) not in context.attachments:
            context = code_context(context)
        state = context.attached(partial(_State, self), key=id(self))
        return Span(_STATE, _START, _END - _START, state.resource)


class _State(Dependent[Turns]):
    """Stands for all that the functions keep in one context and its green ones."""

    def __init__(self, turns: Turns, context: ContextState) -> None:
        super().__init__(turns, context)
        self.resource = Resource(context)

    def close(self) -> None:
        pass
