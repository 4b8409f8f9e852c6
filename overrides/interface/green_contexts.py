"""A green context is destroyed as any other is: once nothing is left in it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self
from weakref import ref

import cu
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import context_of, lock
from cu._core.lifetime.resource import Resource, hold_context
from cu._core.lifetime.span import Need
from genlib.override import replaces


class GreenCtx(cu.GreenCtx):
    _destroyer: ref[Resource]

    @classmethod
    def _own(
        cls, value: int, releaser: str, *arguments: object, keep: Iterable[Need] = ()
    ) -> Self:
        self = super()._own(value, releaser, *arguments, keep=keep)
        resource = self._resource
        with lock:
            number = int(call("cuCtxFromGreenCtx", value))
            _hold, context = hold_context(number), context_of(number)
            # The handle only holds the context open, as a `Ctx` does.
            opening = cu.Ctx.__new__(cu.Ctx)._open(context, "close")._resource
            destroyer = Resource(resource.context)
            context.release = lambda: destroyer
            destroyer.release, resource.release = resource.release, None
        resource.keep("opening", [opening])
        self._destroyer = ref(destroyer)
        return self

    def detach(self) -> int:
        if self._check(self, "self")._releaser and (destroyer := self._destroyer()):
            destroyer.release = None
        return super().detach()


@replaces("cuCtxFromGreenCtx")
def ctx_from_green_ctx(green_ctx: cu.GreenCtx) -> cu.Ctx:
    """The `Ctx` that runs work on the resources of `green_ctx`, and keeps it alive."""
    raw = cu.GreenCtx._check(green_ctx, "green_ctx")._green_ctx
    with lock:
        context = context_of(int(call("cuCtxFromGreenCtx", raw)))
        # Of a borrowed one there is nothing to destroy.
        context.release = context.release or (lambda: raw)
        return cu.Ctx.__new__(cu.Ctx)._open(context, "close")
