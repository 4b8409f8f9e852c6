"""Maps memory into reserved address ranges, and unmaps it when that is safe."""

from __future__ import annotations

import gc

import cu
from cu import _header as header
from cu._api import va
from cu._core.abi.codecs import UINT64
from cu._core.arguments.memory import device_span
from cu._core.arguments.reservation import Reservation
from cu._core.interop.protocols import pointer_attribute
from cu._core.lifetime.backlog import settle
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import whole


def map_range(
    ptr: cu.DevicePtr,
    size: cu.Int | None,
    offset: cu.Int,
    handle: cu.MemGenericAllocationHandle,
    flags: cu.Int = 0,
) -> None:
    ptr, reservation = _as_range(ptr)
    size = _size_of(ptr, size)
    if reservation is None:
        return va.mem_map(ptr, size, offset, handle, flags)
    start = ptr._value
    was_mapped = any(first <= start < end for first, end in reservation.mapped)
    try:
        va.mem_map(ptr, size, offset, handle, flags)
        reservation.note_mapped(start, start + size)
    except BaseException:
        # Ctrl-C may have come after the mapping, which would keep the memory for good.
        mapped = header.CU_POINTER_ATTRIBUTE_MAPPED
        if not was_mapped and pointer_attribute(mapped, start):
            reservation.note_mapped(start, start + size)
        raise
    # A multicast object lives on in its mappings, and needs what is bound to it.
    ptr._resource.keep(("mapping", start), [handle._resource])


def map_into(
    ptr: cu.DevicePtr, size: int, offset: int, handle: cu.MemGenericAllocationHandle
) -> None:
    """Maps all of a new reservation, until its release."""
    ptr, reservation = _as_range(ptr)
    assert reservation
    map_range(ptr, size, offset, handle)
    reservation.is_fixed, ptr._resource.reservation = True, None


def unmap(ptr: cu.DevicePtr, size: cu.Int | None) -> None:
    ptr, reservation = _as_range(ptr)
    size = _size_of(ptr, size)
    resource, start = ptr._resource, ptr._value
    resource.wait()
    if reservation is None:
        return va.mem_unmap(ptr, size)
    end = start + size
    _require_unneeded(resource, reservation, start, end)
    # An array that was exported may have left work on its library's stream.
    whole(resource).finish()
    va.mem_unmap(ptr, size)
    for address in reservation.note_unmapped(start, end):
        resource.keep(("mapping", address), ())


def _as_range(ptr: cu.DevicePtr) -> tuple[cu.DevicePtr, Reservation | None]:
    """`ptr` as plain bytes, and its reservation. That of a borrowed one is unknown."""
    release = cu.DevicePtr._check(ptr, "ptr")._resource.release
    plain = ptr._alias(cu.DevicePtr, 0, ptr._size)
    return plain, release if isinstance(release, Reservation) else None


def _size_of(ptr: cu.DevicePtr, size: cu.Int | None) -> int:
    if size is None:
        return device_span(ptr, "ptr").count("size")
    return UINT64._check(size, "size")


def _require_unneeded(
    resource: Resource, reservation: Reservation, start: int, end: int
) -> None:
    """Refuses a range whose later uses could not be checked."""
    if reservation.is_fixed:
        raise ValueError("`ptr` is of a shareable Buffer, which stays mapped")
    if _user_of(resource, reservation, start, end):
        # It may be garbage, or closed and waiting for its release.
        gc.collect()
        settle(resource.context)
    if user := _user_of(resource, reservation, start, end):
        raise ValueError(
            f"{user} still uses the memory at `ptr`; close or delete that, and "
            "whatever was made from it, before mem_unmap"
        )


def _user_of(resource: Resource, reservation: Reservation, start: int, end: int) -> str:
    if resource.residence and resource.residence.has_views():
        exported = resource.known_range
        # Another library's graph takes the address, and its range is not known.
        is_unknown = exported is None or resource.is_address_taken
        if is_unknown or (exported and exported[0] < end and start < exported[1]):
            return "an exported array or another library's graph"
    return reservation.holder_of(start, end)
