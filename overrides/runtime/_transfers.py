"""The copies of a `Buffer`: on which stream they go, and by which way."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import cu
from cu import _driver as driver
from cu._allocator import Allocator
from cu._arrays import library_queues
from cu._captures import holders
from cu._context import Context
from cu._error import driver_error
from cu._explain import call, explain
from cu._layouts import Layout
from cu._life import Life
from cu._queue import Queue, relaxed
from cu._spans import Span
from cu._staging import Staging
from cu._uses import Uses

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BOUNCED_UP_TO = 512 << 10
_MOST_BOUNCES = 16
_STAGED_FROM = 16 << 20


class _Bounce:
    """Pinned memory for one small copy. The driver is quicker with that than with other."""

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

    def __init__(self, context: Context) -> None:
        super().__init__()

    def close(self) -> None:
        self.clear()


def finish_work(life: Life, context: Context) -> None:
    """Waits for the streams on which the memory was used, or to which it was exported."""
    if life.is_exported:
        # A library that took it earlier may since have moved to another stream.
        for queue, _ in library_queues(context):
            queue.synchronize()
    life.wait()


def queue_after_work(life: Life, context: Context) -> tuple[Queue, object]:
    """A stream whose next work comes after all that was queued with the memory, pinned."""
    queues: Any = [*life.queues] or [life.origin]
    if life.is_exported or life.producers or holders or len(queues) > 1:
        finish_work(life, context)
    elif (queue := queues[0]) is not None:
        # Going on in its only stream saves waiting for that first.
        if queue.plain and queue.context is context and (pin := queue.token):
            return queue, pin
        finish_work(life, context)
    allocator = context.attachments.get(Allocator) or context.attached(Allocator)
    return allocator.queue, allocator.queue.token


def copy_to_device(
    address: int, life: Life, context: Context, layout: Layout, source: NDArray[Any]
) -> None:
    """Returns when the copy is done."""
    try:
        bounces = context.attachments[_Bounces]
        bounce = bounces.pop() if 0 < layout.nbytes <= _BOUNCED_UP_TO else None
    except LookupError:
        bounces, bounce = _new_bounce(context, layout)
    if bounce is None:
        return _copy_large(address, life, context, in_c_order(source), True)
    if bounce.layout is not layout:
        bounce.lay_out(layout)
    bounce.array[...] = source
    _copy("cuMemcpyHtoDAsync", address, bounce.address, layout.nbytes, life, context)
    if len(bounces) < _MOST_BOUNCES:
        bounces.append(bounce)


def copy_to_host(
    address: int, life: Life, context: Context, layout: Layout, out: Any
) -> NDArray[Any]:
    try:
        bounces = context.attachments[_Bounces]
        bounce = bounces.pop() if 0 < layout.nbytes <= _BOUNCED_UP_TO else None
    except LookupError:
        bounces, bounce = _new_bounce(context, layout)
    result: NDArray[Any] = (
        layout.array_type(layout.shape, layout.dtype) if out is None else out
    )
    if bounce is None:
        _copy_large(address, life, context, as_bytes(result), False)
        return result
    if bounce.layout is not layout:
        bounce.lay_out(layout)
    _copy("cuMemcpyDtoHAsync", bounce.address, address, layout.nbytes, life, context)
    result[...] = bounce.array
    if len(bounces) < _MOST_BOUNCES:
        bounces.append(bounce)
    return result


def _new_bounce(context: Context, layout: Layout) -> tuple[Any, _Bounce | None]:
    if not 0 < layout.nbytes <= _BOUNCED_UP_TO:
        return None, None
    with context, relaxed():
        return context.attached(_Bounces), _Bounce()


def _copy_large(
    address: int, life: Life, context: Context, host: NDArray[Any], to_device: bool
) -> None:
    start, nbytes = host.ctypes.data, host.nbytes
    if _is_for_staging(start, nbytes):
        finish_work(life, context)
        staging = context.attached(Staging)
        staging.copy(address, start, nbytes, to_device=to_device, keep=(life, host))
    elif nbytes and to_device:
        _copy("cuMemcpyHtoDAsync", address, start, nbytes, life, context)
    elif nbytes:
        _copy("cuMemcpyDtoHAsync", start, address, nbytes, life, context)


def _copy(
    function: str, to: int, source: int, nbytes: int, life: Life, context: Context
) -> None:
    if driver.cuCtxGetCurrent()[1] != context.raw:
        with context:
            return _copy(function, to, source, nbytes, life, context)
    queue, _pin = queue_after_work(life, context)
    try:
        (status,) = getattr(driver, function)(to, source, nbytes, queue.raw)
        if not status:
            (status,) = driver.cuStreamSynchronize(queue.raw)
    except Exception as cause:
        raise explain(cause, function) from None
    if status:
        raise driver_error(status, function)


def copy_on(uses: Uses, device: Span, host: Span, to_device: bool) -> None:
    """Copies in the order of the stream that `uses` is aimed at."""
    nbytes, queue = host.size or 0, uses.queue
    with queue.context, uses:
        if _is_for_staging(host.address, nbytes) and not queue.capture():
            call("cuStreamSynchronize", uses.stream)
            staging, where = queue.context.attached(Staging), (
                device.address,
                host.address,
            )
            staging.copy(*where, nbytes, to_device=to_device, keep=uses.lives)
        elif nbytes and to_device:
            call("cuMemcpyHtoDAsync", device.address, host.address, nbytes, uses.stream)
        elif nbytes:
            call("cuMemcpyDtoHAsync", host.address, device.address, nbytes, uses.stream)


def _is_for_staging(host: int, nbytes: int) -> bool:
    # Once the main thread has ended, no pool of threads takes more work.
    if nbytes < _STAGED_FROM or not threading.main_thread().is_alive():
        return False
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    is_unknown_to_cuda = driver.cuPointerGetAttribute(attribute, host)[0]
    return bool(is_unknown_to_cuda)


def as_bytes(array: NDArray[Any]) -> NDArray[Any]:
    """A view for the buffer protocol, which has no format for some dtypes."""
    return array.reshape(-1).view("u1") if array.flags.c_contiguous else array


def in_c_order(array: NDArray[Any]) -> NDArray[Any]:
    return as_bytes(array if array.flags.c_contiguous else array.copy())
