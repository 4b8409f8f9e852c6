"""Times one call on the GPU, without the time that the host takes to queue its work.

A kernel first holds the whole context up, while the host queues an event, the call's work
and another event. The GPU then runs through these with no pause.
"""

from __future__ import annotations

from collections.abc import Callable
from ctypes import c_uint64
from typing import NamedTuple

import cu
from cu._api.module import module_load_data
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.stream_state import StreamState

from .gates import gate_for

_PTX = """
.version 6.3
.target sm_52
.address_size 64

.visible .entry cu_bench_hold(.param .u64 nanoseconds)
{
    .reg .pred %early;
    .reg .u64 %now, %end;
    ld.param.u64 %end, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %end, %end, %now;
again:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %early, %now, %end;
    @%early bra again;
    ret;
}

// Each thread reads one sector. Writes would leave the timed work to write them back.
.visible .entry cu_bench_evict(.param .u64 sectors)
{
    .reg .u32 %i, %block, %width, %thread, %value;
    .reg .u64 %at;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %i, %block, %width, %thread;
    ld.param.u64 %at, [sectors];
    mad.wide.u32 %at, %i, 32, %at;
    ld.volatile.global.u32 %value, [%at];
    ret;
}
"""
_SECTOR, _BLOCK = 32, 256
_CACHES_TO_READ = 4
"""The cache does not always evict its oldest line, so its size once is not enough."""


class Lap(NamedTuple):
    seconds: float
    is_late: bool
    """Whether the GPU began before the host had queued everything."""


class _StopwatchCode:
    def __init__(self, context: ContextState) -> None:
        module = module_load_data(_PTX)
        self.hold = module.get_function("cu_bench_hold")
        self.evict = module.get_function("cu_bench_evict")
        self.close = module.close


class Stopwatch:
    """Times the work of the whole context of `stream`, which need not be current."""

    def __init__(self, stream: StreamState, *, cold: bool) -> None:
        self._context = stream.context
        self._code = self._context.attached(_StopwatchCode)
        with self._context:
            self._ctx = cu.Ctx.from_handle(self._context.value)
            self._stream = cu.Stream.from_handle(stream.value)
            self._start, self._end = cu.event_create(), cu.event_create()
            self._gate = gate_for(stream)
        self._filler = self._make_filler() if cold else None

    def _make_filler(self) -> cu.Buffer:
        cache = self._ctx.device.get_attribute(cu.DeviceAttribute.L2_CACHE_SIZE)
        blocks = _CACHES_TO_READ * cache // (_BLOCK * _SECTOR) + 1
        return self._ctx.zeros((blocks, _BLOCK * _SECTOR), "uint8")

    def wait(self) -> None:
        """Blocks until the context is idle."""
        self._ctx.synchronize()

    def lap(self, function: Callable[[], object], hold: float) -> Lap:
        """Times `function`, which has `hold` seconds to queue its work."""
        stream, start, end = self._stream, self._start, self._end
        self.wait()
        with self._context:
            if (filler := self._filler) is not None:
                blocks = len(filler)
                self._code.evict.launch(
                    filler, grid=blocks, block=_BLOCK, stream=stream
                )
            nanoseconds = c_uint64(round(hold * 1e9))
            self._code.hold.launch(nanoseconds, grid=1, block=1, stream=stream)
            start.record(stream)
            self._gate.hold(start)
        function()
        with self._context:
            # Only an event that a stream records is sure to have a time.
            was_held = self._gate.gather()
            end.record(stream)
        is_late = start.query() or not was_held
        end.synchronize()
        return Lap(cu.event_elapsed_time(start, end) / 1e3, is_late)
