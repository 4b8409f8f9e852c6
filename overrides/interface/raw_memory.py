"""Memory whose release takes more than one call, and memsets of any 32-bit value."""

from __future__ import annotations

import struct
from functools import partial
from operator import index
from typing import Any, Literal

import cu
from cu._api import mem
from cu._core.abi.unowned import Unowned
from cu._core.arguments.accesses import Accesses, free_on
from cu._core.arguments.memory import DeviceMemory, HostMemory, host_span
from cu._core.driver import bindings as driver
from cu._core.interop.protocols import is_known_to_cuda
from cu._core.lifetime.backlog import settle
from cu._core.lifetime.history import WRITE
from cu._core.lifetime.known_ranges import READ_ONLY_REGISTRATION, registered
from cu._core.lifetime.span import finish_in_other_copies, whole
from genlib.override import replaces


class Ctx(cu.Ctx):
    @replaces("cuMemsetD32")
    def memset_d32(
        self, dst: DeviceMemory, value: cu.Float, count: cu.Int | None = None
    ) -> None:
        """Sets `count` words, by default all, to an int, signed or not, or a float."""
        if driver.cuCtxGetCurrent()[1] != self._home:
            return self._visit(cu.memset_d32, dst, _word(value), count)
        return cu.memset_d32(dst, _word(value), count)

    @replaces("cuMemsetD32Async")
    def memset_d32_async(
        self,
        dst: DeviceMemory,
        value: cu.Float,
        count: cu.Int | None = None,
        stream: cu.Stream | None = None,
    ) -> None:
        """`memset_d32`, in the order of `stream`."""
        if driver.cuCtxGetCurrent()[1] != self._home:
            return self._visit(cu.memset_d32_async, dst, _word(value), count, stream)
        return cu.memset_d32_async(dst, _word(value), count, stream)


def _word(value: Any) -> int:
    """The 32 bits that stand for `value`."""
    if type(value) is int and 0 <= value < 1 << 32:
        return value
    try:
        if not hasattr(value, "__index__"):
            return int.from_bytes(struct.pack("<f", value), "little")
    except struct.error:
        message = f"`value` must be an int or a float, not {type(value).__name__}"
        raise TypeError(message) from None
    except OverflowError:
        pass
    else:
        if -(1 << 31) <= (number := index(value)) < 1 << 32:
            return number % (1 << 32)
    raise OverflowError(f"`value` does not fit in 32 bits: {value}")


@replaces("cuMemFreeAsync")
def mem_free_async(ptr: cu.DevicePtr, stream: cu.Stream | None = None) -> None:
    """Closes `ptr`. Its memory goes back to its pool in the order of `stream`."""
    accesses = Accesses()
    resource = cu.DevicePtr._check(ptr, "ptr")._resource
    if not ptr._is_foreign and (ptr._releaser or ("",))[0] != "cuMemFree":
        raise ValueError(f"`ptr` does not own memory that a stream can free: {ptr!r}")
    if not ptr._is_foreign:
        accesses.span(whole(resource))
    with accesses.on(stream and cu.Stream._check(stream, "stream"), "cuMemFreeAsync"):
        state = accesses.stream
        if state.is_blocked() or ptr._is_foreign:
            free_on(ptr._value, state)
            resource.release = resource.release_on = None
            resource.release_waits = False
        elif state.lasting:
            # After it waits for the other streams, this stream's order alone makes the
            # free safe.
            for other in resource.streams - {state}:
                state.wait(other, other.open, "the memory to be freed was used there")
            resource.streams &= {state}
            resource.release_on = partial(free_on, ptr._value)
    del resource, accesses
    ptr.close()


@replaces("cuMemHostRegister")
def mem_host_register(
    memory: HostMemory, flags: cu.HostRegisterFlags | Literal[0] = 0
) -> cu.HostPtr:
    """Pins `memory`, and keeps it alive, until the result is closed."""
    span = host_span(memory, "memory")
    made = Unowned(cu.HostPtr, "cuMemHostUnregister", keep=[span.resource])
    is_new = not is_known_to_cuda(span.address)
    try:
        flags = _register(memory, flags)
        made.cell.value = span.address
    except cu.Error:
        raise
    except BaseException:
        # Ctrl-C may have come after the registration.
        if is_new and is_known_to_cuda(span.address):
            made.cell.value = span.address
        raise
    pinned = made.own()
    pinned._is_readonly = _is_readonly(memory)
    if flags & cu.HostRegisterFlags.READ_ONLY:
        pinned._resource.payload = READ_ONLY_REGISTRATION
        pinned._is_readonly, pinned._is_host_writable = True, not pinned._is_readonly
    registered.add(id(pinned._resource))
    resource = pinned._resource
    resource.release = partial(_unregister, resource.release, span.address, span.size)
    return pinned._sized(span.size, "host")


def _unregister(release: Any, address: int, size: Any) -> None:
    """Another copy's work holds the array, and not its registration."""
    try:
        finish_in_other_copies(address, address, address + size, WRITE)
    finally:
        release()


def _register(memory: HostMemory, flags: Any) -> Any:
    """Returns the flags that it took."""
    try:
        mem.mem_host_register(memory, flags)
    except cu.HostMemoryAlreadyRegisteredError:
        # An earlier registration may have been dropped, and be waiting for its release.
        settle()
        mem.mem_host_register(memory, flags)
    except cu.InvalidValueError:
        if flags & cu.HostRegisterFlags.READ_ONLY or not _is_readonly(memory):
            raise
        # Pages that the host cannot write need this flag, which some devices lack.
        return _register(memory, cu.HostRegisterFlags.READ_ONLY | flags)
    return flags


@replaces("cuMemHostGetDevicePointer")
def mem_host_get_device_pointer(memory: HostMemory, flags: cu.Int = 0) -> cu.DevicePtr:
    """The device's address for pinned `memory`. It is read-only if `memory` is,
    or was registered so.
    """
    ptr = mem.mem_host_get_device_pointer(memory, flags)
    is_registered_so = ptr._resource.payload is READ_ONLY_REGISTRATION
    ptr._is_readonly = is_registered_so or _is_readonly(memory)
    return ptr


def _is_readonly(memory: Any) -> bool:
    memory = memory.array if isinstance(memory, cu.Marked) else memory
    is_ours = isinstance(memory, cu.HostPtr | cu.DevicePtr)
    return memory._is_readonly if is_ours else memoryview(memory).readonly
