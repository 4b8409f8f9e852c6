"""A small model of the driver, which notes every misuse in `faults`.

Work is run when it is queued, unless the model is `held`: then it waits in its stream
until someone synchronizes, as on a busy GPU.
"""

import ctypes
import itertools
import re
import threading
from collections import Counter, deque
from contextlib import contextmanager
from dataclasses import dataclass, field

from genlib.header.declarations import Shape

from .wire import letter, peek, poke

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, INVALID_HANDLE = 1, 2, 201, 400
INVALID_DEVICE, NOT_FOUND, NOT_READY = 101, 500, 600
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_IMPLICIT = 900, 901, 906
GLOBAL, THREAD_LOCAL, RELAXED = range(3)
DEVICES = 2

_MAKES = re.compile(r"Create|Load|Import|Instantiate|Clone$|Register|RetainAlloc|Open")
_ENDS = re.compile(r"Destroy(?!Node)|Unload|Unregister|Deregister|cuMemRelease")
_NEEDS_CONTEXT = re.compile(
    r"cuMem(Alloc|Free|cpy|set|Host)|cuModuleLoad|cu(Stream|Event|Array)Create|cuLaunch"
)
_UNSAFE_IN_CAPTURE = re.compile(
    r"cuMem(Alloc|Free|HostAlloc)|Synchronize|Query$|cuModule(Load|Unload)|cuArrayDestroy"
)


class Refused(Exception):
    pass


@dataclass(eq=False)
class Thing:
    """An object of the driver."""

    kind: str
    value: int
    context: int | None
    is_live: bool = True
    size: int = 0
    data: object = None


@dataclass(eq=False)
class Work:
    what: str
    needs: list
    run: object = None
    after: "Work | None" = None
    lane: "Lane | None" = None
    is_done: bool = False


@dataclass(eq=False)
class Lane:
    """The work of a stream."""

    context: int
    is_blocking: bool = True
    pending: deque = field(default_factory=deque)
    capture: "Capture | None" = None


@dataclass(eq=False)
class Capture:
    id: int
    graph: Thing
    mode: int
    thread: int
    is_valid: bool = True


class _Thread(threading.local):
    def __init__(self):
        self.stack, self.mode, self.in_callback = [], GLOBAL, False


class Model:
    def __init__(self, wire):
        self.wire = wire
        self.faults, self.calls = [], Counter()
        self.things, self.lanes, self.captures = {}, {}, []
        self.primaries, self.retains, self.peers = {}, Counter(), set()
        self.is_held, self.capacity, self.sticky = False, 1 << 30, 0
        self.launches = deque(maxlen=64)
        """The latest kernels to be queued: (name, grid, block, shared, stream, arguments)."""
        self.kernels = {}
        """By name: a Python function that does a kernel's work on its arguments' bytes."""
        self.signatures = {}
        """By name: the sizes of a kernel's parameters, where no PTX tells them."""
        self._numbers = itertools.count(0x10000, 0x10)
        self._thread, self._lock = _Thread(), threading.RLock()

    # What tests ask.

    def live(self, kind=None):
        things = list(self.things.values())
        return [t for t in things if t.is_live and kind in (None, t.kind)]

    def is_live(self, value):
        return value in self.things and self.things[value].is_live

    @contextmanager
    def held(self):
        self.is_held = True
        try:
            yield
        finally:
            self.resume()

    def resume(self):
        with self._lock:
            self.is_held = False
            for lane in list(self.lanes.values()):
                self._finish(lane)

    @property
    def current(self):
        return self._thread.stack[-1] if self._thread.stack else 0

    # The way in.

    def __call__(self, name, a):
        with self._lock:
            self.calls[name] += 1
            try:
                self._check(name, a)
                return (getattr(self, name, None) or self._by_rule(name))(a)
            except Refused as refused:
                return refused.args[0]

    def _fault(self, text, status=INVALID_VALUE):
        self.faults.append(text)
        return Refused(status)

    def _check(self, name, a):
        if name.startswith("cuGetError"):
            return
        if self._thread.in_callback:
            raise self._fault(f"{name} inside a callback")
        for parameter in self.wire.header.functions[name].parameters:
            thing = self.things.get(getattr(a, parameter.name))
            if thing and thing.kind == parameter.type.label and not thing.is_live:
                raise self._fault(f"{name} on a released {thing.kind}", INVALID_HANDLE)
        if _NEEDS_CONTEXT.match(name) and not self.is_live(self.current):
            raise Refused(INVALID_CONTEXT)
        if _UNSAFE_IN_CAPTURE.search(name) and self._thread.mode != RELAXED:
            lane = self._lane(a.hStream) if hasattr(a, "hStream") else None
            for capture in self.captures if not (lane and lane.capture) else ():
                is_ours = capture.thread == threading.get_ident()
                if capture.mode == GLOBAL or (capture.mode == THREAD_LOCAL and is_ours):
                    raise self._break(capture, name)
        if self.sticky and re.search("Synchronize|Query|Launch|cuMem", name):
            raise Refused(self.sticky)

    def _break(self, capture, name):
        capture.is_valid = False
        return self._fault(f"{name} broke a capture", CAPTURE_UNSUPPORTED)

    def _by_rule(self, name):
        """What no method models: makes and ends handles, and fills the other outputs."""

        def handle(a):
            for parameter in self.wire.header.functions[name].parameters:
                ctype, value = parameter.type, getattr(a, parameter.name)
                if _ENDS.search(name) and value in self.things:
                    self._end(value, name)
                elif ctype.shape is Shape.POINTER and not ctype.typedefs:
                    self._fill(name, ctype.inner, value)

        return handle

    def _fill(self, name, ctype, address):
        is_handle = ctype.label.startswith("CU") and ctype.size == 8 and ctype.typedefs
        if ctype.const or ctype.shape in (Shape.RECORD, Shape.VOID):
            return
        if is_handle:
            made = _MAKES.search(name) and "Conditional" not in name
            poke(
                address, self._make(ctype.label).value if made else next(self._numbers)
            )
        elif ctype.shape is Shape.POINTER:
            poke(address, ctypes.addressof(_TEXT))
        elif ctype.shape is Shape.ENUM:
            poke(address, min(self.wire.header.enums[ctype.name].members.values()), "i")
        else:
            poke(address, 0, letter(ctype))

    def _make(self, kind, value=None, **details):
        has_context = kind not in (
            "CUgraph",
            "CUmemoryPool",
            "CUlibrary",
            "CUuserObject",
        )
        context = (self.current or None) if has_context else None
        thing = Thing(kind, value or next(self._numbers), context, **details)
        self.things[thing.value] = thing
        return thing

    def _end(self, value, name):
        thing = self.things.get(value)
        if thing is None or not thing.is_live:
            raise self._fault(f"{name} released {value:#x} twice, or it was never made")
        if (
            thing.context
            and thing.kind != "CUdeviceptr"
            and self.current != thing.context
        ):
            self.faults.append(f"{name} under the wrong context")
        thing.is_live = False
        return thing

    # Devices and contexts.

    def cuGetErrorString(self, a):
        return INVALID_VALUE

    cuGetErrorName = cuGetErrorString

    def cuDriverGetVersion(self, a):
        poke(a.driverVersion, self.wire.header.version, "i")

    def cuDeviceGetCount(self, a):
        poke(a.count, DEVICES, "i")

    def cuDeviceGet(self, a):
        poke(a.device, a.ordinal, "i")
        return 0 if 0 <= a.ordinal < DEVICES else INVALID_DEVICE

    def cuDeviceGetName(self, a):
        poke(a.name, b"Stand-in GPU\0")

    def cuDeviceTotalMem(self, a):
        poke(a.bytes, self.capacity)

    def cuDeviceGetAttribute(self, a):
        limits = {1: 1024, 2: 1024, 3: 1024, 4: 64, 5: 2**31 - 1, 6: 65535, 7: 65535}
        others = {8: 49152, 10: 32, 12: 65536, 16: 132, 75: 9, 76: 0, 97: 232448}
        poke(a.pi, (limits | others).get(a.attrib, 1), "i")

    def cuDevicePrimaryCtxRetain(self, a):
        if a.dev not in self.primaries:
            self.primaries[a.dev] = self._context(a.dev)
        self.retains[a.dev] += 1
        poke(a.pctx, self.primaries[a.dev])

    def cuDevicePrimaryCtxRelease(self, a):
        if not self.retains[a.dev]:
            raise self._fault("the primary context was released too often")
        self.retains[a.dev] -= 1
        if not self.retains[a.dev]:
            self._end_context(self.primaries.pop(a.dev))

    def cuDevicePrimaryCtxGetState(self, a):
        poke(a.flags, 0, "I")
        poke(a.active, a.dev in self.primaries, "i")

    def _context(self, device):
        thing = self._make("CUcontext", data=device)
        thing.context = None
        self.lanes[thing.value] = Lane(thing.value)
        return thing.value

    def _end_context(self, value):
        self._finish(self.lanes.pop(value))
        self._end(value, "the end of a context")
        if children := [t.kind for t in self.live() if t.context == value]:
            self.faults.append(f"a context went before its {children}")

    def cuCtxCreate(self, a):
        self._thread.stack.append(self._context(a.dev))
        poke(a.pctx, self.current)

    def cuCtxDestroy(self, a):
        self._end_context(a.ctx)
        if self.current == a.ctx:
            self._thread.stack.pop()

    def cuCtxPushCurrent(self, a):
        self._thread.stack.append(a.ctx)

    def cuCtxPopCurrent(self, a):
        if not self._thread.stack:
            raise self._fault("popped an empty stack of contexts", INVALID_CONTEXT)
        poke(a.pctx, self._thread.stack.pop())

    def cuCtxSetCurrent(self, a):
        self._thread.stack[-1:] = [a.ctx] if a.ctx else []

    def cuCtxGetCurrent(self, a):
        poke(a.pctx, self.current)

    def cuCtxGetDevice(self, a):
        if not self.current:
            return INVALID_CONTEXT
        poke(a.device, self.things[self.current].data, "i")

    def cuCtxSynchronize(self, a):
        for lane in list(self.lanes.values()):
            if lane.context == self.current:
                self._touch(lane, "cuCtxSynchronize")
                self._finish(lane)

    def cuCtxEnablePeerAccess(self, a):
        self.peers.add(
            (self.things[self.current].data, self.things[a.peerContext].data, False)
        )

    def cuMemPoolSetAccess(self, a):
        device = self.wire.field("CUmemAccessDesc", a.map, "location.id")
        self.peers.add((device, self.things[a.pool].data, True))

    # Memory.

    def _allocate(self, output, size, kind="CUdeviceptr", pool=None):
        if size + sum(t.size for t in self.live("CUdeviceptr")) > self.capacity:
            raise Refused(OUT_OF_MEMORY)
        # It is never handed back, so that no address is ever used twice.
        memory = (ctypes.c_char * (size + 256))()
        address = -(-ctypes.addressof(memory) // 256) * 256
        device = self.things[pool or self.current].data
        thing = self._make(kind, address, size=size, data=(memory, device, bool(pool)))
        poke(output, address)
        return thing

    def memory_at(self, address):
        things = reversed(list(self.things.values()))
        return next((t for t in things if 0 <= address - t.value < t.size), None)

    def cuMemAlloc(self, a):
        self._allocate(a.dptr, a.bytesize)

    cuMemAllocManaged = cuMemAlloc

    def cuMemAllocHost(self, a):
        self._allocate(a.pp, a.bytesize, "pinned")

    cuMemHostAlloc = cuMemAllocHost

    def cuMemAllocAsync(self, a):
        self._allocate(a.dptr, a.bytesize, pool=getattr(a, "pool", None)).context = None

    cuMemAllocFromPoolAsync = cuMemAllocAsync

    def cuMemPoolCreate(self, a):
        device = self.wire.field("CUmemPoolProps", a.poolProps, "location.id")
        poke(a.pool, self._make("CUmemoryPool", data=device).value)

    def cuDeviceGetMemPool(self, a):
        pool = Thing("a device's pool", next(self._numbers), None, False, data=a.dev)
        self.things[pool.value] = pool
        poke(a.pool, pool.value)

    def cuMemFree(self, a):
        self._end(a.dptr, "cuMemFree")

    def cuMemFreeHost(self, a):
        self._end(a.p, "cuMemFreeHost")

    def cuMemFreeAsync(self, a):
        self._queue(
            a.hStream, "a free", [], lambda: self._end(a.dptr, "cuMemFreeAsync")
        )

    def cuMemGetInfo(self, a):
        poke(a.free, self.capacity - sum(t.size for t in self.live("CUdeviceptr")))
        poke(a.total, self.capacity)

    def _attribute(self, attribute, address, output):
        thing = self.memory_at(address)
        if thing is None:
            return INVALID_VALUE
        _, device, is_pooled = thing.data
        here = self.things[self.current].data if self.current else device
        can_reach = here == device or (here, device, is_pooled) in self.peers
        kind = 1 if thing.kind == "pinned" else 2
        words = {2: kind, 8: 0, 9: device, 16: 3 * can_reach}
        if attribute in words:
            poke(output, words[attribute], "i")
        else:
            poke(output, {11: thing.value, 12: thing.size}.get(attribute, 0))

    def cuPointerGetAttribute(self, a):
        return self._attribute(a.attribute, a.ptr, a.data)

    def cuPointerGetAttributes(self, a):
        for i in range(a.numAttributes):
            self._attribute(
                peek(a.attributes + 4 * i, "i"), a.ptr, peek(a.data + 8 * i)
            )

    def _copy(self, a):
        dst, src, size, *stream = vars(a).values()
        needs = list(filter(None, map(self.memory_at, (dst, src))))
        for address in (dst, src):
            thing = self.memory_at(address)
            if thing and address + size > thing.value + thing.size:
                raise self._fault("a copy ran past the end")
        work = self._queue(
            next(iter(stream), 1),
            "a copy",
            needs,
            lambda: ctypes.memmove(dst, src, size),
        )
        is_within_host = all(thing.kind == "pinned" for thing in needs)
        if (not stream or is_within_host) and work.lane:
            self._finish(work.lane)

    cuMemcpy = cuMemcpyHtoD = cuMemcpyDtoH = cuMemcpyDtoD = _copy
    cuMemcpyAsync = cuMemcpyHtoDAsync = cuMemcpyDtoHAsync = cuMemcpyDtoDAsync = _copy

    def _set(self, a):
        dst, value, count, *stream = vars(a).values()
        data = value.to_bytes({"uc": 1, "us": 2, "ui": 4}[list(vars(a))[1]], "little")
        needs = [self.memory_at(dst)]
        self._queue(
            next(iter(stream), 1), "a memset", needs, lambda: poke(dst, data * count)
        )

    cuMemsetD8 = cuMemsetD16 = cuMemsetD32 = _set
    cuMemsetD8Async = cuMemsetD16Async = cuMemsetD32Async = _set

    # Streams and events.

    def _lane(self, stream):
        if stream <= 2 and not self.current:
            raise Refused(INVALID_CONTEXT)
        return self.lanes[stream if stream > 2 else self.current]

    def _blockers(self, lane):
        """The captures that work on `lane` would break, if it is a legacy stream."""
        is_legacy = self.lanes.get(lane.context) is lane
        others = (each for each in self.lanes.values() if each.context == lane.context)
        return [o.capture for o in others if is_legacy and o.capture and o.is_blocking]

    def _touch(self, lane, name):
        for capture in filter(None, [lane.capture, *self._blockers(lane)]):
            raise self._break(capture, name)

    def _queue(self, stream, what, needs, run=None, after=None):
        lane, work = self._lane(stream), Work(what, needs, run, after)
        if lane.capture:
            lane.capture.graph.data.append(work)
            return work
        self._touch(lane, what)
        work.lane = lane
        lane.pending.append(work)
        if not self.is_held:
            self._finish(lane)
        return work

    def _finish(self, lane, until=None):
        while lane.pending and not (until and until.is_done):
            work = lane.pending.popleft()
            if work.after and not work.after.is_done:
                self._finish(work.after.lane, work.after)
            self._run(work)
            work.is_done = True

    def _run(self, work):
        if dead := [thing.kind for thing in work.needs if thing and not thing.is_live]:
            self.faults.append(f"{work.what} ran after its {dead} was released")
        elif work.run:
            work.run()

    def cuStreamCreate(self, a):
        stream, flags = self._make("CUstream").value, list(vars(a).values())[1]
        self.lanes[stream] = Lane(self.current, is_blocking=not flags)
        poke(a.phStream, stream)

    cuStreamCreateWithPriority = cuStreamCreate

    def cuStreamDestroy(self, a):
        self._end(a.hStream, "cuStreamDestroy")
        if not self.lanes[a.hStream].pending:
            del self.lanes[a.hStream]

    def cuStreamGetCtx(self, a):
        poke(a.pctx, self._lane(a.hStream).context)

    def cuStreamQuery(self, a):
        self._touch(self._lane(a.hStream), "cuStreamQuery")
        return NOT_READY if self._lane(a.hStream).pending else 0

    def cuStreamSynchronize(self, a):
        self._touch(self._lane(a.hStream), "cuStreamSynchronize")
        self._finish(self._lane(a.hStream))

    def cuEventRecord(self, a):
        event, lane = self.things[a.hEvent], self._lane(a.hStream)
        if event.context != lane.context:
            raise self._fault("an event of another context", INVALID_HANDLE)
        event.data = lane.capture or self._queue(a.hStream, "an event", [])

    cuEventRecordWithFlags = cuEventRecord

    def cuStreamWaitEvent(self, a):
        recorded, lane = self.things[a.hEvent].data, self._lane(a.hStream)
        if isinstance(recorded, Capture):
            lane.capture = recorded
        elif lane.capture and recorded:
            raise self._break(lane.capture, "a wait for work outside")
        else:
            self._queue(a.hStream, "a wait", [], after=recorded)

    def _recorded(self, event, name):
        recorded = self.things[event].data
        if isinstance(recorded, Capture):
            raise self._break(recorded, name)
        return recorded

    def cuEventQuery(self, a):
        work = self._recorded(a.hEvent, "cuEventQuery")
        return NOT_READY if work and not work.is_done else 0

    def cuEventSynchronize(self, a):
        if work := self._recorded(a.hEvent, "cuEventSynchronize"):
            self._finish(work.lane, work)

    def _call_back(self, function, *arguments):
        prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))
        self._thread.in_callback = True
        try:
            prototype(function)(*arguments)
        finally:
            self._thread.in_callback = False

    def cuLaunchHostFunc(self, a):
        self._queue(
            a.hStream, "a callback", [], lambda: self._call_back(a.fn, a.userData)
        )

    def cuStreamAddCallback(self, a):
        arguments = (a.callback, a.hStream, 0, a.userData)
        self._queue(a.hStream, "a callback", [], lambda: self._call_back(*arguments))

    # Capture and graphs.

    def cuThreadExchangeStreamCaptureMode(self, a):
        old, self._thread.mode = self._thread.mode, peek(a.mode, "i")
        poke(a.mode, old, "i")

    def cuStreamBeginCapture(self, a):
        graph = self._make("CUgraph", data=[])
        capture = Capture(next(self._numbers), graph, a.mode, threading.get_ident())
        self._lane(a.hStream).capture = capture
        self.captures.append(capture)

    def cuStreamEndCapture(self, a):
        capture = self._lane(a.hStream).capture
        if capture is None:
            return 401
        self.captures.remove(capture)
        for lane in self.lanes.values():
            lane.capture = None if lane.capture is capture else lane.capture
        capture.graph.is_live = capture.is_valid
        poke(a.phGraph, capture.graph.value if capture.is_valid else 0)
        return 0 if capture.is_valid else CAPTURE_INVALIDATED

    def cuStreamIsCapturing(self, a):
        lane = self._lane(a.hStream)
        poke(a.captureStatus, (lane.capture and 2 - lane.capture.is_valid) or 0, "i")
        return CAPTURE_IMPLICIT if self._blockers(lane) else 0

    def cuStreamGetCaptureInfo(self, a):
        capture = self._lane(a.hStream).capture
        poke(a.captureStatus_out, (capture and 2 - capture.is_valid) or 0, "i")
        if capture and capture.is_valid:
            poke(a.id_out, capture.id)
            poke(a.graph_out, capture.graph.value)

    cuStreamGetCaptureInfo_v3 = cuStreamGetCaptureInfo

    def cuGraphCreate(self, a):
        poke(a.phGraph, self._make("CUgraph", data=[]).value)

    def cuGraphInstantiate(self, a):
        work = list(self.things[a.hGraph].data)
        poke(a.phGraphExec, self._make("CUgraphExec", data=work).value)

    def cuGraphLaunch(self, a):
        for work in self.things[a.hGraphExec].data:
            self._queue(a.hStream, work.what, work.needs, work.run)

    def cuUserObjectCreate(self, a):
        made = self._make("CUuserObject", data=(a.destroy, a.ptr))
        poke(a.object_out, made.value)

    def cuUserObjectRelease(self, a):
        self._call_back(*self._end(a.object, "cuUserObjectRelease").data)

    def cuGraphRetainUserObject(self, a):
        self.things[a.graph].data.append(Work("a user object", [self.things[a.object]]))

    def cuGraphDestroy(self, a):
        for work in self._end(a.hGraph, "cuGraphDestroy").data or ():
            if work.what == "a user object":
                self._call_back(*self._end(work.needs[0].value, "its graph").data)

    # Modules and launches.

    def cuModuleLoadData(self, a):
        image = ctypes.string_at(a.image).decode(errors="replace")
        entries = re.findall(r"\.entry\s+(\w+)\s*\((.*?)\)", image, re.DOTALL)
        sizes = {
            name: [
                int(bits) // 8 * int(count or 1)
                for bits, count in re.findall(
                    r"\.[usfb](\d+)\b[^,\[]*(?:\[(\d+))?", text
                )
            ]
            for name, text in entries
        }
        poke(a.module, self._make("CUmodule", data=sizes).value)

    cuModuleLoadDataEx = cuModuleLoadData

    def cuModuleGetFunction(self, a):
        module, name = self.things[a.hmod], ctypes.string_at(a.name).decode()
        sizes = (self.signatures | module.data).get(name)
        if sizes is None:
            return NOT_FOUND
        function = Thing(
            "function", next(self._numbers), None, False, data=(module, name, sizes)
        )
        self.things[function.value] = function
        poke(a.hfunc, function.value)

    def cuFuncGetParamInfo(self, a):
        sizes = self.things[a.func].data[2]
        if a.paramIndex >= len(sizes):
            return INVALID_VALUE
        poke(a.paramOffset, sum(sizes[: a.paramIndex]))
        poke(a.paramSize, sizes[a.paramIndex])

    def cuLaunchKernel(self, a):
        module, name, sizes = self.things[a.f].data
        if module.context != self.current:
            raise self._fault(
                f"{name} launched under the wrong context", INVALID_HANDLE
            )
        table = (peek(a.kernelParams + 8 * i) for i in range(len(sizes)))
        arguments = list(map(ctypes.string_at, table, sizes))
        words = (int.from_bytes(each, "little") for each in arguments if len(each) == 8)
        grid, block = (a.gridDimX, a.gridDimY, a.gridDimZ), (
            a.blockDimX,
            a.blockDimY,
            a.blockDimZ,
        )
        self.launches.append(
            (name, grid, block, a.sharedMemBytes, a.hStream, arguments)
        )
        body = self.kernels.get(name)
        needs = [module, *map(self.memory_at, words)]
        self._queue(
            a.hStream, f"the kernel {name}", needs, body and (lambda: body(*arguments))
        )

    cuLaunchCooperativeKernel = cuLaunchKernel


_TEXT = ctypes.create_string_buffer(b"stand-in")
