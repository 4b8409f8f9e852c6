"""The two kinds of device memory whose owner needs more than a releaser."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

import cu
from cu._core.abi.handle_base import cell_of
from cu._core.arguments.reservation import Reservation
from cu._core.driver.cells import destroy
from cu._core.lifetime.span import Need


class DevicePtr(cu.DevicePtr):
    @classmethod
    def _own(
        cls, value: int, releaser: str, *arguments: object, keep: Iterable[Need] = ()
    ) -> Self:
        if releaser == "cuIpcCloseMemHandle" and (opened := cls._owner_of(value)):
            # The same handle was opened before, and work on both must be ordered as
            # one. The driver counts each opening, and the resource closes only one.
            destroy(releaser, cell_of(value))
            self = cls._wrap(value, opened)
            self._releaser = releaser, value
            return self
        self = super()._own(value, releaser, *arguments, keep=keep)
        if releaser == "cuMemAddressFree" and (free := self._resource.release):
            self._resource.release = self._resource.reservation = Reservation(free)
        return self
