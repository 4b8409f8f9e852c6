"""A small model of the driver, which notes every misuse in `faults`.

Work is run when it is queued, unless the model is `held`: then it waits in its stream
until someone synchronizes or keeps asking, as on a busy GPU. Either way, `order` tells what
the driver would have promised about it.
"""

import ctypes
import gc
import itertools
import mmap
import re
import threading
import traceback
from bisect import bisect, insort
from collections import Counter, deque
from contextlib import contextmanager
from functools import partial
from operator import attrgetter

from genlib.header.declarations import Shape

from .clocks import WRITE, Order
from .copies import Copies, teach_permutations
from .graphs import Graphs
from .streams import Streams
from .things import (
    ALREADY_REGISTERED,
    GLOBAL,
    INVALID_CONTEXT,
    INVALID_DEVICE,
    INVALID_HANDLE,
    INVALID_VALUE,
    LEGACY,
    NOT_FOUND,
    NOT_REGISTERED,
    OUT_OF_MEMORY,
    RELAXED,
    THREAD_LOCAL,
    Call,
    Refused,
    Thing,
)
from .wire import letter, peek, poke

DEVICES = 2

_MAKES = re.compile(r"Create|Load|Import|Instantiate|Clone$|Register|RetainAlloc|Open")
_ENDS = re.compile(r"Destroy(?!Node)|Unload|Unregister|Deregister|cuMemRelease")
_NEEDS_CONTEXT = re.compile(
    r"cuMem(Alloc|Free|cpy|set|Host)|cuModuleLoad|cu(Stream|Event|Array)Create|cuLaunch"
)
_UNSAFE_IN_CAPTURE = re.compile(
    r"cuMem(Alloc|Free|HostAlloc)|Synchronize|Query$|cuModule(Load|Unload)|cuArrayDestroy"
)
_ONLY_ASKS = re.compile(r"Query|Current|CaptureMode|IsCapturing")
_ADDRESS = attrgetter("value")
_private_pages = partial(mmap.mmap, -1, flags=mmap.MAP_PRIVATE)


def _is_reaper():
    """The thread of `cu` that polls in the background never counts as waiting."""
    frames = traceback.walk_stack(None)
    return any(frame.f_code.co_name == "_reap" for frame, _ in frames)


class _Thread(threading.local):
    def __init__(self):
        self.stack, self.mode, self.in_callback = [], GLOBAL, False
        self.questions, self.repeats = Counter(), 0
        self.lanes = {}
        """By context: the lane of the per-thread stream."""


class Model(Streams, Graphs, Copies):
    def __init__(self, wire):
        Streams.__init__(self)
        Graphs.__init__(self)
        self.wire = wire
        self.faults, self.calls = [], Counter()
        self.things, self.order = {}, Order(self.memory_at)
        self.primaries, self.retains, self.peers = {}, Counter(), set()
        self.is_held, self.capacity, self.sticky = False, 1 << 30, 0
        self._is_stuck = False
        self.launches = deque(maxlen=64)
        """The latest kernels to be queued: (name, grid, block, shared, stream, arguments)."""
        self.kernels = {}
        """By name: a Python function that does a kernel's work on its arguments' bytes."""
        self.footprints = {}
        """By name: a function of the same bytes that gives the kernel's accesses, each as a
        kind of `clocks`, an address and a size."""
        self.signatures = {}
        """By name: the sizes of a kernel's parameters, where no PTX tells them."""
        self._memories, self._used = [], 0
        """All allocations, by address, and the bytes of the live ones on the devices."""
        self._numbers = itertools.count(0x10000, 0x10)
        self._thread, self._lock = _Thread(), threading.RLock()
        teach_permutations(self)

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

    @contextmanager
    def stuck(self):
        """Held work stays so even for a thread that keeps asking about it."""
        self._is_stuck = True
        try:
            yield
        finally:
            self._is_stuck = False

    @property
    def has_pending_work(self):
        return bool(self._pending)

    def resume(self):
        with self._alone():
            self.is_held = False
            self._go_on()

    def finish(self, stream=None):
        """Runs what `stream` has queued, by default all, and does not tell the host.

        Work that waits for a value which nothing will write is a fault.
        """
        with self._alone():
            self._finish([w for w in self._pending if stream in (None, w.step.stream)])

    def on_host(self, kind, address, size):
        """Tells `order` that the host reads or writes memory now."""
        with self._alone():
            accesses = self.order.accesses([(kind, address, size)])
            self.order.add_on_host("the program", accesses)

    @property
    def current(self):
        return self._thread.stack[-1] if self._thread.stack else 0

    # The way in.

    @contextmanager
    def _alone(self):
        """Keeps out other threads, and the finalizers that a collection would run."""
        with self._lock:
            was_enabled = gc.isenabled()
            gc.disable()
            try:
                yield
            finally:
                if was_enabled:
                    gc.enable()

    def __call__(self, name, a):
        with self._alone():
            self.calls[name] += 1
            self._count_repeats(name, a)
            try:
                self._check(name, a)
                return (getattr(self, name, None) or self._by_rule(name))(a)
            except Refused as refused:
                return refused.args[0]

    def _count_repeats(self, name, a):
        """Counts how often the thread has asked the same, while it did nothing but ask."""
        thread = self._thread
        if name.endswith("Query") and not _is_reaper():
            thread.questions[key := (name, *vars(a).values())] += 1
            thread.repeats = thread.questions[key]
        elif not _ONLY_ASKS.search(name):
            thread.questions.clear()
            thread.repeats = 0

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
        if self.sticky and re.search(
            "Synchronize|Query|Launch|cuMem|IsCapturing|EventRecord|WaitEvent", name
        ):
            raise Refused(self.sticky)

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
            "reservation",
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
        self._used -= thing.size * (thing.kind == "CUdeviceptr")
        if thing.size and isinstance(memory := thing.data[0], mmap.mmap):
            memory.madvise(mmap.MADV_DONTNEED)
        return thing

    # Devices and contexts.

    def cuGetErrorString(self, a):
        return INVALID_VALUE

    cuGetErrorName = cuGetErrorString

    def cuDriverGetVersion(self, a):
        poke(a.driverVersion, self.wire.version, "i")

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
        self.lanes[thing.value] = self._new_lane(LEGACY, thing.value)
        return thing.value

    def _end_context(self, value):
        self._await(self._all_of(value))
        del self.lanes[value]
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

    def cuCtxGetId(self, a):
        poke(a.ctxId, a.ctx or self.current)

    def cuCtxGetDevice(self, a):
        if not self.current:
            return INVALID_CONTEXT
        poke(a.device, self.things[self.current].data, "i")

    def cuCtxEnablePeerAccess(self, a):
        self.peers.add(
            (self.things[self.current].data, self.things[a.peerContext].data, False)
        )

    def cuMemPoolSetAccess(self, a):
        device = self.wire.field("CUmemAccessDesc", a.map, "location.id")
        self.peers.add((device, self.things[a.pool].data, True))

    # Memory.

    def _allocate(self, output, size, kind="CUdeviceptr", pool=None):
        if size + self._used > self.capacity:
            raise Refused(OUT_OF_MEMORY)
        # No address is ever used twice. Only the pages of large blocks are handed back.
        is_large = size >= 1 << 20
        memory = (_private_pages if is_large else bytearray)(size + 256)
        address = -(-ctypes.addressof(ctypes.c_char.from_buffer(memory)) // 256) * 256
        device = self.things[pool or self.current].data
        thing = self._make(kind, address, size=size, data=(memory, device, bool(pool)))
        insort(self._memories, thing, key=_ADDRESS)
        self._used += size * (kind == "CUdeviceptr")
        poke(output, address)
        return thing

    def memory_at(self, address):
        index = bisect(self._memories, address, key=_ADDRESS)
        thing = self._memories[index - 1] if index else None
        return thing if thing and address < thing.value + thing.size else None

    def _whole(self, address):
        """The access that an allocation or a release counts as."""
        thing = self.things.get(address)
        return self.order.accesses([(WRITE, address, thing.size if thing else 0)])

    def cuMemAlloc(self, a):
        self._allocate(a.dptr, a.bytesize)

    cuMemAllocManaged = cuMemAlloc

    def cuMemAllocHost(self, a):
        self._allocate(a.pp, a.bytesize, "pinned")

    cuMemHostAlloc = cuMemAllocHost

    def cuMemAllocAsync(self, a):
        thing = self._allocate(a.dptr, a.bytesize, pool=getattr(a, "pool", None))
        thing.context = None
        self._queue(a.hStream, Call("an allocation", accesses=self._whole(thing.value)))

    cuMemAllocFromPoolAsync = cuMemAllocAsync

    def cuMemPoolCreate(self, a):
        device = self.wire.field("CUmemPoolProps", a.poolProps, "location.id")
        poke(a.pool, self._make("CUmemoryPool", data=device).value)

    def cuDeviceGetMemPool(self, a):
        pool = Thing("a device's pool", next(self._numbers), None, False, data=a.dev)
        self.things[pool.value] = pool
        poke(a.pool, pool.value)

    def _free(self, address, name):
        # It ends before the wait, so that work which still needs it is a fault.
        thing = self._end(address, name)
        if thing.context:
            self._await(self._all_of(thing.context))
        # The driver does not wait before it frees memory of a stream-ordered pool.
        self.order.add_on_host("a free", self._whole(address))

    def cuMemFree(self, a):
        self._free(a.dptr, "cuMemFree")

    def cuMemFreeHost(self, a):
        self._free(a.p, "cuMemFreeHost")

    def cuMemFreeAsync(self, a):
        run = partial(self._end, a.dptr, "cuMemFreeAsync")
        self._queue(a.hStream, Call("a free", [], run, self._whole(a.dptr)))

    def cuMemAddressReserve(self, a):
        poke(a.ptr, self._make("reservation", next(self._numbers) << 32).value)

    def cuMemAddressFree(self, a):
        self._end(a.ptr, "cuMemAddressFree")

    def cuMemHostRegister(self, a):
        end = a.p + a.bytesize
        if any(a.p < t.value + t.size and t.value < end for t in self._memories):
            raise Refused(ALREADY_REGISTERED)
        data = None, self.things[self.current].data, False
        thing = self._make("registered", a.p, size=a.bytesize, data=data)
        insort(self._memories, thing, key=_ADDRESS)

    def cuMemHostUnregister(self, a):
        thing = self.memory_at(a.p)
        if thing is None or thing.kind != "registered":
            raise self._fault("memory was not registered", NOT_REGISTERED)
        self.order.add_on_host("the end of a registration", self._whole(a.p))
        self._memories.remove(self._end(a.p, "cuMemHostUnregister"))

    def cuMemHostGetDevicePointer(self, a):
        poke(a.pdptr, a.p)
        return 0 if self.memory_at(a.p) else INVALID_VALUE

    def cuMemGetAddressRange(self, a):
        if (thing := self.memory_at(a.dptr)) is None:
            raise Refused(NOT_FOUND)
        poke(a.pbase, thing.value)
        poke(a.psize, thing.size)

    def cuMemGetInfo(self, a):
        poke(a.free, self.capacity - self._used)
        poke(a.total, self.capacity)

    def _attribute(self, attribute, address, output):
        thing = self.memory_at(address)
        if thing is None:
            return INVALID_VALUE
        _, device, is_pooled = thing.data
        here = self.things[self.current].data if self.current else device
        can_reach = here == device or (here, device, is_pooled) in self.peers
        kind = 2 if thing.kind == "CUdeviceptr" else 1
        words = {2: kind, 8: 0, 9: device, 16: 3 * can_reach}
        if attribute in words:
            poke(output, words[attribute], "i")
        else:
            addresses = {3: address, 4: address * (kind == 1), 11: thing.value}
            poke(output, (addresses | {12: thing.size}).get(attribute, 0))

    def cuPointerGetAttribute(self, a):
        return self._attribute(a.attribute, a.ptr, a.data)

    def cuPointerGetAttributes(self, a):
        for i in range(a.numAttributes):
            self._attribute(
                peek(a.attributes + 4 * i, "i"), a.ptr, peek(a.data + 8 * i)
            )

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

    def cuModuleLoadDataEx(self, a):
        return self.cuModuleLoadData(a)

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

    def _kernel_call(self, function, table):
        """The call of `function`, and its arguments, whose addresses are at `table`."""
        module, name, sizes = self.things[function].data
        arguments = [
            ctypes.string_at(peek(table + 8 * n), size) for n, size in enumerate(sizes)
        ]
        body, footprint = self.kernels.get(name), self.footprints.get(name)
        accesses = self.order.accesses(footprint(*arguments) if footprint else ())
        words = [int.from_bytes(each, "little") for each in arguments if len(each) == 8]
        addresses = [*words, *(access.address for access in accesses)]
        needs = [module, *map(self.memory_at, addresses)]
        run = body and partial(body, *arguments)
        return Call(f"the kernel {name}", needs, run, accesses), arguments

    def cuLaunchKernel(self, a):
        module, name, _ = self.things[a.f].data
        if module.context != self.current:
            raise self._fault(
                f"{name} launched under the wrong context", INVALID_HANDLE
            )
        call, arguments = self._kernel_call(a.f, a.kernelParams)
        grid = a.gridDimX, a.gridDimY, a.gridDimZ
        block = a.blockDimX, a.blockDimY, a.blockDimZ
        self.launches.append(
            (name, grid, block, a.sharedMemBytes, a.hStream, arguments)
        )
        self._queue(a.hStream, call)

    cuLaunchCooperativeKernel = cuLaunchKernel


_TEXT = ctypes.create_string_buffer(b"stand-in")
