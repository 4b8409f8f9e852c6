"""What a context holds for a launcher module, and drops when that is collected."""

from __future__ import annotations

from functools import partial
from typing import Generic, TypeVar
from weakref import ref

from cu._core.lifetime.context_state import ContextState

_T = TypeVar("_T")


class Dependent(Generic[_T]):
    """An attachment of a context, whose key is the id of its `owner`.

    It must not refer to the owner otherwise. Its resources retire as it is dropped, so they
    outlast the queued work and the graphs that use them.
    """

    def __init__(self, owner: _T, context: ContextState) -> None:
        # This callback runs no Python code, which would swallow Ctrl-C.
        self._owner = ref(owner, partial(context.attachments.pop, id(owner)))

    @property
    def owner(self) -> _T:
        owner = self._owner()
        assert owner is not None, "only the owner gives out its attachments"
        return owner
