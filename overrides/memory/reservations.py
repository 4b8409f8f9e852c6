"""Reserved address ranges, whose mappings must be undone before they are freed."""

from __future__ import annotations

from collections.abc import Callable
from operator import index

import cu
from cu._api import va
from cu._core.driver.explain import call


class _UnmapThenFree:
    """The release of a reservation that has had mappings."""

    def __init__(self, free: Callable[[], object]) -> None:
        self._free = free
        self.sizes: dict[int, int] = {}
        """The size of each mapping, by its address."""

    def __call__(self) -> None:
        for address, size in self.sizes.items():
            call("cuMemUnmap", address, size)
        self._free()


def _mappings(ptr: cu.DevicePtr) -> dict[int, int]:
    resource = cu.DevicePtr._check(ptr, "ptr")._resource
    if resource.release is None:
        # The owner of a borrowed reservation undoes its mappings.
        return {}
    if not isinstance(resource.release, _UnmapThenFree):
        resource.release = _UnmapThenFree(resource.release)
    return resource.release.sizes


def map_into(
    ptr: cu.DevicePtr,
    size: int,
    offset: int,
    handle: cu.MemGenericAllocationHandle,
    flags: int = 0,
) -> None:
    mappings = _mappings(ptr)
    va.mem_map(ptr, size, offset, handle, flags)
    mappings[ptr._value] = index(size)


def unmap(ptr: cu.DevicePtr, size: int) -> None:
    mappings = _mappings(ptr)
    ptr._resource.wait()
    va.mem_unmap(ptr, size)
    for address in [each for each in mappings if 0 <= each - ptr._value < size]:
        del mappings[address]
