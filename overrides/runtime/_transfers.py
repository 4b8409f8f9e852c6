"""The copies of a `Buffer`: on which stream they go, and by which way."""

from __future__ import annotations

import threading
from typing import Any

from cu import _driver as driver
from cu._allocator import Allocator
from cu._arrays import library_queues
from cu._captures import holders
from cu._context import Context
from cu._error import driver_error
from cu._explain import call, explain
from cu._life import Life
from cu._queue import Queue
from cu._spans import Span
from cu._staging import Staging
from cu._uses import Uses

_STAGED_FROM = 2 << 20


def finish_work(life: Life, context: Context) -> None:
    """Waits for the streams on which the memory was used, or to which it was exported."""
    if life.is_exported:
        # A library that took it earlier may since have moved to another stream.
        for queue, _ in library_queues(context):
            queue.synchronize()
    life.wait()


def queue_after_work(life: Life, context: Context) -> Queue:
    """A stream whose next work comes after all that was queued with the memory."""
    queues = life.queues
    if not (life.is_exported or life.producers or holders):
        for queue in tuple(queues) or (life.origin,):
            # Going on in its only stream saves waiting for that first.
            if queue and queue.plain and len(queues) <= 1 and queue.context is context:
                return queue
    finish_work(life, context)
    return context.attached(Allocator).queue


def copy_now(
    address: int, life: Life, context: Context, host: Any, nbytes: int, to_device: bool
) -> None:
    """Copies from or to the contiguous array `host`, and returns when that is done."""
    if not nbytes:
        return
    if driver.cuCtxGetCurrent()[1] != context.raw:
        with context:
            return copy_now(address, life, context, host, nbytes, to_device)
    if _is_for_staging(host, nbytes):
        finish_work(life, context)
        return _stage(address, life, context, host, nbytes, to_device)
    stream = queue_after_work(life, context).raw
    function = "cuMemcpyHtoDAsync" if to_device else "cuMemcpyDtoHAsync"
    try:
        if to_device:
            (status,) = driver.cuMemcpyHtoDAsync(address, host, nbytes, stream)
        else:
            (status,) = driver.cuMemcpyDtoHAsync(host, address, nbytes, stream)
        if not status:
            function = "cuStreamSynchronize"
            (status,) = driver.cuStreamSynchronize(stream)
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
            _stage(
                device.address,
                uses.lives,
                queue.context,
                host.address,
                nbytes,
                to_device,
            )
        elif nbytes and to_device:
            call("cuMemcpyHtoDAsync", device.address, host.address, nbytes, uses.stream)
        elif nbytes:
            call("cuMemcpyDtoHAsync", host.address, device.address, nbytes, uses.stream)


def _address(host: Any) -> int:
    return host if isinstance(host, int) else int(host.ctypes.data)


def _is_for_staging(host: Any, nbytes: int) -> bool:
    # Once the main thread has ended, no pool of threads takes more work.
    if nbytes < _STAGED_FROM or not threading.main_thread().is_alive():
        return False
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    is_unknown_to_cuda = driver.cuPointerGetAttribute(attribute, _address(host))[0]
    return bool(is_unknown_to_cuda)


def _stage(
    address: int,
    lives: object,
    context: Context,
    host: Any,
    nbytes: int,
    to_device: bool,
) -> None:
    staging = context.attached(Staging)
    staging.copy(
        address, _address(host), nbytes, to_device=to_device, keep=(lives, host)
    )
