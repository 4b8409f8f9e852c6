"""What the stand-in driver must know for launchers: limits, variables and nodes."""

import ctypes
import math
from types import SimpleNamespace

from standin.wire import peek, poke

INVALID_VALUE, INVALID_CONTEXT, NOT_FOUND = 1, 201, 500
DEFAULT_SHARED, MOST_SHARED = 48 << 10, 232448
MAX_THREADS, MAX_DYNAMIC_SHARED = 0, 8
BEST_BLOCK = 768


class LaunchModel:
    """Each method whose name is the driver's goes in front of the model's own."""

    def __init__(self, model):
        self.model, self.wire = model, model.wire
        self.attributes = []
        """Those of the last launch: an id, and the first three words of its value."""
        self.variables = {}
        """By symbol: the size."""
        self.takes_the_streams_context = True
        self._shared, self._globals, self._nodes = {}, {}, {}
        self._last_node = ctypes.c_uint64()

    def install(self, monkeypatch):
        for name in dir(self):
            if name.startswith("cu"):
                monkeypatch.setattr(
                    self.model, name, getattr(self, name), raising=False
                )

    def _shape(self, record, address):
        names = [f"{of}Dim{axis}" for of in ("grid", "block") for axis in "XYZ"]
        names.append("sharedMemBytes")
        return {name: self.wire.field(record, address, name) for name in names}

    def cuLaunchKernelEx(self, a):
        record = "CUlaunchConfig"
        shape = self._shape(record, a.config)
        stream, attrs, count = (
            self.wire.field(record, a.config, name)
            for name in ("hStream", "attrs", "numAttrs")
        )
        self.attributes = [
            (peek(at, "i"), tuple(peek(at + 8 + 4 * n, "I") for n in range(3)))
            for at in range(attrs, attrs + 72 * count, 72)
        ]
        *sizes, shared = shape.values()
        if 0 in sizes or math.prod(sizes[3:]) > 1024 or max(sizes[1:3]) > 65535:
            return INVALID_VALUE
        if shared > self._shared.get(a.f, DEFAULT_SHARED):
            return INVALID_VALUE
        call = SimpleNamespace(
            f=a.f, kernelParams=a.kernelParams, hStream=stream, **shape
        )
        # A real driver takes the context from any stream but a default one.
        stack = self.model._thread.stack
        is_from_stream = stream > 2 and self.takes_the_streams_context
        if is_from_stream:
            stack.append(self.model._lane(stream).context)
        elif not self.model.current:
            return INVALID_CONTEXT
        try:
            self.model.cuLaunchKernel(call)
        finally:
            if is_from_stream:
                stack.pop()
        if capture := self.model._lane(stream).capture:
            self._last_node.value = 0x9000 + len(self._nodes)
            self._nodes[self._last_node.value] = len(capture.graph.data) - 1
        return 0

    def cuStreamGetCaptureInfo(self, a):
        type(self.model).cuStreamGetCaptureInfo(self.model, a)
        poke(a.dependencies_out, ctypes.addressof(self._last_node))
        poke(a.numDependencies_out, int(bool(self._last_node.value)))

    cuStreamGetCaptureInfo_v2 = cuStreamGetCaptureInfo_v3 = cuStreamGetCaptureInfo

    def cuGraphExecKernelNodeSetParams(self, a):
        record = "CUDA_KERNEL_NODE_PARAMS"
        function = self.wire.field(record, a.nodeParams, "func")
        table = self.wire.field(record, a.nodeParams, "kernelParams")
        module, name, sizes = self.model.things[function].data
        values = [ctypes.string_at(peek(table + 8 * n), s) for n, s in enumerate(sizes)]
        words = (int.from_bytes(each, "little") for each in values if len(each) == 8)
        works, index = self.model.things[a.hGraphExec].data, self._nodes[a.hNode]
        needs, body = [module, *map(self.model.memory_at, words)], self.model.kernels[
            name
        ]
        works[index] = type(works[index])(
            works[index].what, needs, lambda: body(*values)
        )

    def cuFuncGetAttribute(self, a):
        shared = self._shared.get(a.hfunc, DEFAULT_SHARED)
        known = {MAX_THREADS: 1024, MAX_DYNAMIC_SHARED: shared}
        poke(a.pi, known.get(a.attrib, 0), "i")

    def cuFuncSetAttribute(self, a):
        if a.attrib != MAX_DYNAMIC_SHARED or a.value > MOST_SHARED:
            return INVALID_VALUE
        self._shared[a.hfunc] = a.value
        return 0

    def cuOccupancyMaxPotentialBlockSize(self, a):
        poke(a.minGridSize, 264, "i")
        poke(a.blockSize, BEST_BLOCK, "i")

    def cuModuleGetGlobal(self, a):
        name = ctypes.string_at(a.name).decode()
        if name not in self.variables:
            return NOT_FOUND
        if (a.hmod, name) not in self._globals:
            self.model._allocate(a.dptr, self.variables[name])
            self._globals[a.hmod, name] = peek(a.dptr)
        poke(a.dptr, self._globals[a.hmod, name])
        poke(a.bytes, self.variables[name])
        return 0

    def cuModuleUnload(self, a):
        self.model._end(a.hmod, "cuModuleUnload")
        for key in [key for key in self._globals if key[0] == a.hmod]:
            self.model._end(self._globals.pop(key), "cuModuleUnload")
