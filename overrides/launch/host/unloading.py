"""Unloads a library of host functions, which runs its destructors and frees its device code."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

from cu._core.abi.releasers import plan_release
from cu._core.driver import bindings as driver
from cu._core.driver.explain import call
from cu._core.driver.interrupts import once
from cu._core.lifetime.context_state import ContextState, all_contexts
from cu._core.lifetime.resource import Resource


class _Visit(NamedTuple):
    """A context in which the library may have allocated."""

    context: ContextState
    is_primary: bool
    """The library's CUDA runtime retains such a context, so only a reset ends it."""
    number: int
    """The driver's ID, which it never gives to another context."""

    def has_ended(self) -> bool:
        context = self.context
        if not self.is_primary:
            return (
                context not in all_contexts() or _number_of(context.raw) != self.number
            )
        _, _, is_active = driver.cuDevicePrimaryCtxGetState(context.device)
        if not is_active:
            return True
        raw = call("cuDevicePrimaryCtxRetain", context.device)
        try:
            return _number_of(raw) != self.number
        finally:
            call("cuDevicePrimaryCtxRelease", context.device)


class Unloader:
    """The release of a library's resource, so it must not refer to the library."""

    def __init__(self) -> None:
        self.visits: dict[int, _Visit] = {}
        """By the context's handle. Only a library that keeps state notes them."""

    def visit(self, context: ContextState) -> None:
        visit = _Visit(context, context.is_primary, _number_of(context.raw))
        self.visits.setdefault(context.value, visit)

    def plan(self, resource: Resource, library: ctypes.CDLL, keeps_state: bool) -> None:
        self._close = once(ctypes.CDLL(None).dlclose, ctypes.c_void_p(library._handle))
        plan_release(resource, "dlclose")
        resource.release = self._unload
        # A destructor may use the program's `thread_local` objects.
        resource.has_destructors = resource.is_thread_bound = keeps_state

    def _unload(self) -> None:
        visits = list(self.visits.values())
        if not visits:
            self._close()
        # A destructor would free an address of an ended context, which others may now have.
        # After a fault it would fail, and Thrust's then end the process.
        elif not any(each.has_ended() or each.context.status() for each in visits):
            with visits[0].context:
                self._close()


def _number_of(context: object) -> int:
    return int(call("cuCtxGetId", context))
