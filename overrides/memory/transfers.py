"""The copies of a `Buffer`: on which stream they go, and by which way."""

from __future__ import annotations

import sys
from typing import Any

import cu
from cu._core import np
from cu._core.arguments.accesses import using
from cu._core.driver import bindings as driver
from cu._core.driver import direct
from cu._core.driver.direct import checked, data_of
from cu._core.driver.status import driver_error
from cu._core.interop.arrays import is_known_to_cuda, library_streams, resource_behind
from cu._core.lifetime.capture_owners import capture_owners
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import StreamState, relaxed, wait_for_stream

from .layouts import Layout
from .pool import Pool
from .staging import Staging

_AS_BYTES_UP_TO = 4 << 10
"""Copying so little is quicker than asking an array for its order and address."""
_BOUNCED_UP_TO = 1 << 20
_MOST_BOUNCES = 16
_STAGED_FROM = 16 << 20


class _Bounce:
    """Pinned memory for one small copy to the host, which the driver fills sooner."""

    def __init__(self) -> None:
        self.memory = cu.mem_host_alloc(_BOUNCED_UP_TO)
        self.address = self.memory._value
        self.layout: Layout | None = None
        self.array: Any = None

    def lay_out(self, layout: Layout) -> None:
        self.array = layout.array_type(
            layout.shape, layout.dtype, self.memory._host_bytes()
        )
        self.layout = layout


class _Bounces(list[_Bounce]):
    """Those that no thread is using."""

    def __init__(self, context: ContextState) -> None:
        super().__init__()

    def close(self) -> None:
        self.clear()


def finish_work(resource: Resource, context: ContextState) -> None:
    """Waits for the streams on which the memory was used, or to which it was exported."""
    if resource.is_exported:
        # A library that took it earlier may since have moved to another stream.
        for state, _ in library_streams(context):
            state.synchronize()
    resource.wait()


def run_to_end(
    function: Any,
    resource: Resource,
    context: ContextState,
    to: Any,
    source: Any,
    layout: Layout,
) -> None:
    """Does a copy or a memset after all that was queued with `resource`, and waits for it."""
    states = resource.streams
    state = tuple(states)[-1] if states else resource.origin
    is_tangled = (
        resource.is_exported or resource.producers or capture_owners or len(states) > 1
    )
    # Going on in its only stream saves waiting for that first. A token keeps a stream.
    token = state and state.plain and state.context is context and state.token
    if is_tangled or not (state and token):
        if is_tangled or state:
            finish_work(resource, context)
        pool = context.attachments.get(Pool) or context.attached(Pool)
        state = pool.stream
        if not (token := state.token):
            raise ValueError("the context is closed")
    if state is not context.legacy or _is_current(context):
        if not (status := function(to, source, layout.nbytes, state.value)):
            return wait_for_stream(state)
        if _is_current(context):
            raise driver_error(status, function.__name__)
    with context:
        return run_to_end(function, resource, context, to, source, layout)


def _is_current(context: ContextState) -> bool:
    """Drivers take the context from any stream but a default one. So a copy on such a
    stream asks this only once it has failed."""
    is_current: bool = driver.cuCtxGetCurrent()[1] == context.raw
    return is_current


def copy_to_device(
    address: int,
    resource: Resource,
    context: ContextState,
    layout: Layout,
    source: np.NDArray[Any],
) -> None:
    """Returns when the copy is done."""
    if source.base is not None and (kept := resource_behind(source)):
        kept.wait()
    if 0 < layout.nbytes <= _AS_BYTES_UP_TO:
        # A masked array's own method would fill the gaps.
        data: Any = layout.array_type.tobytes(source)
    else:
        source = source if source.flags.c_contiguous else source.copy()
        if not layout.nbytes or _stage(address, resource, context, source, True):
            return None
        data = data_of(source)
    return run_to_end(
        direct.cuMemcpyHtoDAsync, resource, context, address, data, layout
    )


def copy_to_host(
    address: int,
    resource: Resource,
    context: ContextState,
    layout: Layout,
    out: np.NDArray[Any],
) -> None:
    if out.base is not None and (kept := resource_behind(out)):
        kept.wait()
    nbytes, copy = layout.nbytes, direct.cuMemcpyDtoHAsync
    if 0 < nbytes <= _BOUNCED_UP_TO:
        try:
            bounces = context.attachments[_Bounces]
            bounce = bounces.pop()
        except LookupError:
            with context, relaxed():
                bounces, bounce = context.attached(_Bounces), _Bounce()
        if bounce.layout is not layout:
            bounce.lay_out(layout)
        run_to_end(copy, resource, context, bounce.address, address, layout)
        out[...] = bounce.array
        if len(bounces) < _MOST_BOUNCES:
            bounces.append(bounce)
    elif nbytes and not _stage(address, resource, context, out, False):
        run_to_end(copy, resource, context, data_of(out), address, layout)


def copy_on(
    state: StreamState,
    address: int,
    resource: Resource,
    layout: Layout,
    host: np.NDArray[Any],
    to_device: bool,
) -> None:
    """Copies to or from a contiguous array, in the order of `state`."""
    nbytes, context = layout.nbytes, state.context
    if to_device:
        function, to, source = direct.cuMemcpyHtoDAsync, address, data_of(host)
    else:
        function, to, source = direct.cuMemcpyDtoHAsync, data_of(host), address
    # Pinned memory has a resource already, which saves making and retiring one each time.
    kept = resource_behind(host)
    is_known = kept and kept.is_known_on(state) and resource.is_known_on(state)
    if is_known and nbytes and (state is not context.legacy or _is_current(context)):
        if not (status := function(to, source, layout.nbytes, state.value)):
            return None
        if _is_current(context):
            raise driver_error(status, function.__name__)
    if not _is_current(context):
        with context:
            return copy_on(state, address, resource, layout, host, to_device)
    with using(state, resource, kept or Resource(payload=host)):
        if nbytes and not _stage(address, resource, context, host, to_device, state):
            checked(function, to, source, layout.nbytes, state.value)


def _stage(
    address: int,
    resource: Resource,
    context: ContextState,
    host: np.NDArray[Any],
    to_device: bool,
    state: StreamState | None = None,
) -> bool:
    """Makes a large copy in several threads, or tells that the driver must make it."""
    if host.nbytes < _STAGED_FROM or (state and state.capture()):
        return False
    # By then other threads have stopped for good, perhaps in the middle of a copy.
    if sys.is_finalizing() or is_known_to_cuda(host.ctypes.data):
        return False
    if state:
        wait_for_stream(state)
    else:
        finish_work(resource, context)
    try:
        context.attached(Staging).copy(address, host, resource, to_device=to_device)
    except cu.InvalidValueError:
        # The driver refuses a chunk that reaches out of a registered part of the array.
        return False
    return True


def as_bytes(array: np.NDArray[Any]) -> np.NDArray[Any]:
    """A view for the buffer protocol, which has no format for some dtypes."""
    return array.reshape(-1).view("u1") if array.flags.c_contiguous else array
