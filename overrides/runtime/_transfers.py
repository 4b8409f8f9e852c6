"""The copies of a `Buffer`: on which stream they go, and by which way."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import cu
from cu import _driver as driver
from cu import _ready as ready
from cu._allocator import Allocator
from cu._arrays import is_known_to_cuda, library_queues, life_behind
from cu._captures import holders
from cu._context import Context
from cu._error import driver_error
from cu._layouts import Layout
from cu._life import Life
from cu._queue import Queue, relaxed, wait_for_stream
from cu._ready import checked, data_of, word
from cu._staging import Staging
from cu._uses import using

if TYPE_CHECKING:
    from numpy.typing import NDArray

_AS_BYTES_UP_TO = 4 << 10
"""Copying so little is quicker than asking an array for its order and address."""
_BOUNCED_UP_TO = 1 << 20
_MOST_BOUNCES = 16
_STAGED_FROM = 16 << 20


class _Bounce:
    """Pinned memory for one small copy to the host, which the driver fills sooner."""

    def __init__(self) -> None:
        self.memory = cu.mem_host_alloc(_BOUNCED_UP_TO)
        self.address = word(self.memory._value)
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


def run_to_end(
    function: Any, life: Life, context: Context, to: Any, source: Any, layout: Layout
) -> None:
    """Does a copy or a memset after all that was queued with `life`, and waits for it."""
    queues = life.queues
    queue = tuple(queues)[-1] if queues else life.origin
    is_tangled = life.is_exported or life.producers or holders or len(queues) > 1
    # Going on in its only stream saves waiting for that first. A token keeps a stream.
    token = queue and queue.plain and queue.context is context and queue.token
    if is_tangled or not (queue and token):
        if is_tangled or queue:
            finish_work(life, context)
        allocator = context.attachments.get(Allocator) or context.attached(Allocator)
        queue = allocator.queue
        if not (token := queue.token):
            raise ValueError("the context is closed")
    if queue is not context.legacy or _is_current(context):
        if not (status := function(to, source, layout.word, queue.word)):
            return wait_for_stream(queue)
        if _is_current(context):
            raise driver_error(status, function.__name__)
    with context:
        return run_to_end(function, life, context, to, source, layout)


def _is_current(context: Context) -> bool:
    """Drivers take the context from any stream but a default one. So a copy on such a
    stream asks this only once it has failed."""
    is_current: bool = driver.cuCtxGetCurrent()[1] == context.raw
    return is_current


def copy_to_device(
    address: int, life: Life, context: Context, layout: Layout, source: NDArray[Any]
) -> None:
    """Returns when the copy is done."""
    if source.base is not None and (kept := life_behind(source)):
        kept.wait()
    if 0 < layout.nbytes <= _AS_BYTES_UP_TO:
        # A masked array's own method would fill the gaps.
        data: Any = layout.array_type.tobytes(source)
    else:
        source = source if source.flags.c_contiguous else source.copy()
        if not layout.nbytes or _stage(address, life, context, source, True):
            return None
        data = data_of(source)
    return run_to_end(
        ready.cuMemcpyHtoDAsync, life, context, word(address), data, layout
    )


def copy_to_host(
    address: int, life: Life, context: Context, layout: Layout, out: NDArray[Any]
) -> None:
    if out.base is not None and (kept := life_behind(out)):
        kept.wait()
    nbytes, copy = layout.nbytes, ready.cuMemcpyDtoHAsync
    if 0 < nbytes <= _BOUNCED_UP_TO:
        try:
            bounces = context.attachments[_Bounces]
            bounce = bounces.pop()
        except LookupError:
            with context, relaxed():
                bounces, bounce = context.attached(_Bounces), _Bounce()
        if bounce.layout is not layout:
            bounce.lay_out(layout)
        run_to_end(copy, life, context, bounce.address, word(address), layout)
        out[...] = bounce.array
        if len(bounces) < _MOST_BOUNCES:
            bounces.append(bounce)
    elif nbytes and not _stage(address, life, context, out, False):
        run_to_end(copy, life, context, data_of(out), word(address), layout)


def copy_on(
    queue: Queue,
    address: int,
    life: Life,
    layout: Layout,
    host: NDArray[Any],
    to_device: bool,
) -> None:
    """Copies to or from a contiguous array, in the order of `queue`."""
    nbytes, context = layout.nbytes, queue.context
    if to_device:
        function, to, source = ready.cuMemcpyHtoDAsync, word(address), data_of(host)
    else:
        function, to, source = ready.cuMemcpyDtoHAsync, data_of(host), word(address)
    # Pinned memory has a life already, which saves making and retiring one each time.
    kept = life_behind(host)
    is_known = kept and kept.is_known_on(queue) and life.is_known_on(queue)
    if is_known and nbytes and (queue is not context.legacy or _is_current(context)):
        if not (status := function(to, source, layout.word, queue.word)):
            return None
        if _is_current(context):
            raise driver_error(status, function.__name__)
    if not _is_current(context):
        with context:
            return copy_on(queue, address, life, layout, host, to_device)
    with using(queue, life, kept or Life(payload=host)):
        if nbytes and not _stage(address, life, context, host, to_device, queue):
            checked(function, to, source, layout.word, queue.word)


def _stage(
    address: int,
    life: Life,
    context: Context,
    host: NDArray[Any],
    to_device: bool,
    queue: Queue | None = None,
) -> bool:
    """Makes a large copy in several threads, or tells that the driver must make it."""
    if host.nbytes < _STAGED_FROM or (queue and queue.capture()):
        return False
    # By then other threads have stopped for good, perhaps in the middle of a copy.
    if sys.is_finalizing() or is_known_to_cuda(host.ctypes.data):
        return False
    if queue:
        wait_for_stream(queue)
    else:
        finish_work(life, context)
    try:
        context.attached(Staging).copy(address, host, life, to_device=to_device)
    except cu.InvalidValueError:
        # The driver refuses a chunk that reaches out of a registered part of the array.
        return False
    return True


def as_bytes(array: NDArray[Any]) -> NDArray[Any]:
    """A view for the buffer protocol, which has no format for some dtypes."""
    return array.reshape(-1).view("u1") if array.flags.c_contiguous else array
