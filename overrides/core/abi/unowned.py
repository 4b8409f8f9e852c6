"""Releases a new object that Ctrl-C has kept from getting its handle."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_uint64
from typing import Generic, TypeVar

from ..lifetime.context_stack import StackEntries
from ..lifetime.context_state import ContextState, current_context
from ..lifetime.finalizers import Finalized
from ..lifetime.resource import Resource
from ..lifetime.span import Need
from .handle_base import Handle, release_of, unowned_cells
from .releasers import plan_release

_H = TypeVar("_H", bound=Handle)


class Unowned(Finalized, Generic[_H]):
    """The driver writes a new object to `cell`, and `own` makes its handle."""

    OBJECT = object()
    """Stands for the new object, among the arguments of a releaser that takes several."""

    cell = c_uint64()
    _context: ContextState | None = None

    def __init__(
        self,
        cls: type[_H],
        releaser: str,
        *arguments: object,
        keep: Sequence[Need] = (),
    ) -> None:
        self._cls, self._releaser, self._arguments = cls, releaser, arguments
        self.needs = keep
        """What must outlive the object, such as a callback."""
        self.cell = c_uint64()
        if context := None if cls._is_context else current_context():
            self._context = context
            context.unowned[id(self)] = self.cell

    def own(self) -> _H:
        cell, value = self.cell, self.cell.value
        arguments = self._filled() if self._arguments else ()
        try:
            unowned_cells[value] = cell
            handle = self._cls._own(value, self._releaser, *arguments, keep=self.needs)
            cell.value = 0
        finally:
            unowned_cells.pop(value, None)
        return handle

    def _filled(self) -> list[object]:
        arguments = self._arguments or [self.OBJECT]
        return [self.cell.value if each is self.OBJECT else each for each in arguments]

    def retire(self) -> None:
        context = self._context
        if cell := self.cell:
            if self._releaser == "cuCtxDestroy":
                StackEntries(cell.value).retire()
            resource = Resource(context)
            resource.keep(None, self.needs)
            plan_release(resource, self._releaser)
            call = self._releaser, *self._filled()
            resource.release, cell.value = release_of(self._cls, cell.value, call), 0
        if context:
            context.unowned.pop(id(self), None)
