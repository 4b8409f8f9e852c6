"""The memory behind `Buffer.from_pointer`, and what it is ordered with."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import cu
from cu._core.abi.codecs import ADDRESS
from cu._core.abi.pointer import Pointer
from cu._core.arguments.memory import device_span
from cu._core.interop.adapters import LIBRARIES
from cu._core.lifetime.context_state import current_context, shared_primary
from cu._core.lifetime.history import unowned_history, unowned_host_history
from cu._core.lifetime.known_ranges import resource_at
from cu._core.lifetime.resource import Resource

from .owned_views import owned_view


def pointer_to(ptr: Any, nbytes: int, owner: object) -> Pointer:
    """A pointer to at least `nbytes` at `ptr`, which keeps `owner`."""
    if isinstance(owner, Pointer) and isinstance(ptr, Integral):
        offset = int(ptr) - Pointer._check(owner, "owner")._value
        # As a view of its owner, it is ordered with the work on that.
        if owner.nbytes and 0 <= offset < owner.nbytes:
            ptr, owner = owner._alias(cu.DevicePtr, offset, owner.nbytes - offset), None
    if isinstance(owner, cu.Handle):
        # The handle alone would not stop `close` from freeing the memory.
        owner = cu.Handle._check(owner, "owner")._resource
    source: Pointer
    if isinstance(ptr, Pointer):
        source = owned_view(Pointer._check(ptr, "ptr"), owner)
    elif isinstance(ptr, int | Integral):
        source = _pointer_at(ADDRESS._check(ptr, "ptr"), nbytes, owner)
        source._resource.is_address_taken = True
        for library in LIBRARIES:
            if library.owns(type(owner)) and source._resource.payload is owner:
                _move_in(source, library, owner)
        if source._resource.payload is not owner:
            source = owned_view(source, owner)
    else:
        source = _pointer_into(ptr, owner)
    device_span(source, "ptr").require(nbytes)
    return source


def _pointer_into(array: object, owner: object) -> Pointer:
    span = device_span(array, "ptr")
    owners = span.keeper(), owner
    source = _pointer_at(span.address, span.size or 0, owners)
    source._size, source._is_readonly = span.size, not _is_writable(array)
    if span.resource.history is unowned_host_history:
        source._resource.history = unowned_host_history
    if span.home and source._resource is not span.resource:
        _move_in(source, span.home, span.array)
    return source if source._resource.payload is owners else owned_view(source, owner)


def _is_writable(array: object) -> bool:
    try:
        device_span(array, "ptr", writes=True)
    except ValueError:
        return False
    return True


def _move_in(ptr: Pointer, home: Any, array: object) -> None:
    ptr._resource.resident().wrap(home, array)


def _pointer_at(address: int, nbytes: int, owner: object) -> cu.DevicePtr:
    """Asks the driver where the memory is, and how far it goes."""
    if not nbytes:
        return cu.DevicePtr._wrap(address, Resource(payload=owner))
    names = (
        "MEMORY_TYPE",
        "DEVICE_ORDINAL",
        "IS_MANAGED",
        "RANGE_START_ADDR",
        "RANGE_SIZE",
    )
    attributes = [cu.PointerAttribute[name] for name in names]
    bare = cu.DevicePtr.from_handle(address)
    kind, device, managed, start, size = cu.pointer_get_attributes(
        attributes, bare
    ).values()
    if not kind:
        raise ValueError(f"`ptr` is {address:#x}, which is not CUDA memory")
    context = current_context()
    if context is None or context.device != device:
        context = shared_primary(device)
    # A view of this package's own memory shares its resource.
    if (resource := resource_at(address)) is None:
        resource = Resource(context, payload=owner)
        resource.history = unowned_history
    ptr = cu.DevicePtr._wrap(address, resource)
    is_on_device = kind == cu.MemoryType.DEVICE and not managed
    ptr._size = start._value + size - address if start else None
    ptr._device, ptr._is_host_visible = (
        device if is_on_device else None
    ), not is_on_device
    return ptr
