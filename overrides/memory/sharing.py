"""Device memory that other processes can map.

It is passed as a file descriptor, so the OS keeps it until the last process closes it.
With the older IPC handles, the exporting process would have to outlive the others.

Work is ordered by resource and address. So a process maps an allocation only once, however
often it receives that, and knows it again by a random *key*.
"""

from __future__ import annotations

import os
from ctypes import addressof, c_int
from functools import partial
from typing import Any
from weakref import ref

import cu
from cu._core.driver import direct
from cu._core.driver.interrupts import RLock
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import whole

from .reservations import map_into

_allocations: dict[bytes, ref[SharedAllocation]] = {}
"""By key: those that this process has mapped, until their mapping is released."""
_receiving = RLock()
_DESCRIPTOR: Any = cu.MemAllocationHandleType.POSIX_FILE_DESCRIPTOR


class SharedAllocation(Resource):
    """Owns a file descriptor from the moment that it is written to `cell`.

    A pickle holds it once, however many of its views are in there.
    """

    address: int
    memory: ref[Resource]
    """The resource of its mapping, which keeps this one."""

    def __init__(self, key: bytes, size: int, device: int, number: int = -1) -> None:
        self.key, self.size, self.device, self.cell = key, size, device, c_int(number)
        super().__init__(release=partial(_close, self.cell))

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd

        # Processes may number the devices differently.
        uuid = cu.Device.from_handle(self.device).get_uuid()
        return _receive, (DupFd(self.cell.value), self.key, self.size, uuid)

    def map(self, handle: cu.MemGenericAllocationHandle) -> cu.DevicePtr:
        ptr, size = cu.mem_address_reserve(self.size), self.size
        ptr._resource.keep("descriptor", [self])
        ptr._resource.payload = self
        map_into(ptr, size, 0, handle)
        location, flags = cu.MemLocation(id=self.device), cu.MemAccessFlags.READWRITE
        cu.mem_set_access(ptr, size, [cu.MemAccessDesc(location=location, flags=flags)])
        ptr._device = self.device
        self.address, self.memory = ptr._value, ref(ptr._resource)
        _allocations[self.key] = ref(self, partial(_allocations.pop, self.key))
        return ptr

    def pointer(self) -> cu.DevicePtr | None:
        """To its mapping. If that was dropped: None, once the work there is done."""
        memory = self.memory()
        if memory and not memory.serial:
            ptr = cu.DevicePtr._wrap(self.address, memory)
            ptr._size, ptr._device = self.size, self.device
            return ptr
        if memory:
            whole(memory).finish()
        else:
            # It was in a cycle of garbage, which leaves no way to its history.
            for context in {stream.context for stream in self.busy_streams()}:
                context.wait_for_all()
        return None


def _close(cell: c_int) -> None:
    number, cell.value = cell.value, -1
    if number >= 0:
        os.close(number)


def allocate_shareable(nbytes: int, device: int) -> cu.DevicePtr:
    properties = cu.MemAllocationProp(
        type=cu.MemAllocationType.PINNED,
        requested_handle_types=_DESCRIPTOR,
        location=cu.MemLocation(id=device),
    )
    minimum = cu.MemAllocationGranularityFlags.MINIMUM
    granule = cu.mem_get_allocation_granularity(properties, minimum)
    size = -(-max(nbytes, 1) // granule) * granule
    with cu.mem_create(size, properties) as handle:
        shared = SharedAllocation(os.urandom(16), size, device)
        export, kind = direct.cuMemExportToShareableHandle, _DESCRIPTOR
        direct.checked(export, addressof(shared.cell), handle._value, int(kind), 0)
        return shared.map(handle)


def allocation_of(resource: Resource) -> SharedAllocation:
    """It is unpickled as a `Ctx` and a pointer to all of the same memory."""
    if not isinstance(resource.payload, SharedAllocation):
        raise TypeError(
            "only a Buffer made with shareable=True can go to another process"
        )
    return resource.payload


def _receive(
    descriptor: Any, key: bytes, size: int, uuid: cu.Uuid
) -> tuple[cu.Ctx, cu.DevicePtr]:
    devices = map(cu.device_get, range(cu.device_get_count()))
    device = next((each for each in devices if each.get_uuid() == uuid), None)
    if device is None:
        raise ValueError("the shared Buffer is on a GPU that this process cannot see")
    ctx = cu.Ctx(device)
    # The sender keeps a descriptor open until it is fetched, even if it is not needed.
    shared = SharedAllocation(key, size, device._value, _fetch(descriptor))
    with _receiving:
        reference = _allocations.get(key)
        if (known := reference and reference()) and (ptr := known.pointer()):
            return ctx, ptr
        if shared.cell.value < 0:
            raise RuntimeError(
                "the shared Buffer cannot be received: the process that sent it has "
                "ended, or this pickle was loaded before. A sender must run until the "
                "Buffer has been taken from the queue or pipe"
            )
        number = shared.cell.value
        with (
            ctx.current(),
            cu.mem_import_from_shareable_handle(number, _DESCRIPTOR) as handle,
        ):
            return ctx, shared.map(handle)


def _fetch(descriptor: Any) -> int:
    """Its number here, or -1. Unless it came with a new process, the sender is asked."""
    try:
        number: int = descriptor.detach()
    except (FileNotFoundError, ConnectionError, EOFError):
        return -1
    return number
