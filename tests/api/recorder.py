"""A driver that takes any number for a handle, and notes what it is asked.

The model knows only the objects that it made, which rules out made-up arguments.
"""

import ctypes
import itertools
import re
import threading

from standin.wire import letter, peek, poke

from genlib.header.declarations import Shape

from .samples import KERNEL_PARAMETER_SIZES
from .surface import DRIVER, HEADER, handle_class

COUNT = 3
"""How many there are of whatever is counted."""
HOME = 0x6000_0000_0000
"""The context that is current."""
DEVICE = 77
"""Its device, which is none of the model's."""

_INVALID_VALUE = 1
_numbers = itertools.count(HOME + 0x1000, 0x1000)


class Recorder:
    def __init__(self):
        self.destructors = []
        self.devices = {}
        """By primary context: its device."""
        self.replies = {}
        """By function: what answers it in place of the default."""
        self.calls, self._stacks = [], {}

    @property
    def stack(self):
        """The current thread's contexts."""
        return self._stacks.setdefault(threading.get_ident(), [HOME])

    def __call__(self, name, a):
        self.calls.append((name, a))
        if name == "cuUserObjectCreate":
            self.destructors.append((a.destroy, a.ptr))
        reply = self.replies.get(name)
        status = reply(a) if reply else self.by_default(name, a)
        if name == "cuDevicePrimaryCtxRetain":
            self.devices[peek(a.pctx)] = a.dev
        return status

    def calls_of(self, name):
        return [a for called, a in self.calls if called == name]

    def destroy_user_objects(self):
        while self.destructors:
            function, data = self.destructors.pop()
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function)(data)

    def by_default(self, name, a):
        if method := getattr(self, name, None):
            return method(a)
        is_count = re.search(r"Get\w*Count$", name)
        for parameter in HEADER.functions[name].parameters:
            ctype, address = parameter.type, getattr(a, parameter.name)
            if ctype.shape is not Shape.POINTER or ctype.typedefs or ctype.inner.const:
                continue
            if handle_class(ctype.inner) and ctype.inner.size == 8:
                poke(address, next(_numbers))
            elif ctype.inner.shape in (Shape.INTEGER, Shape.ENUM):
                poke(address, COUNT if is_count else 0, letter(ctype.inner))
        return 0

    def cuGetErrorString(self, a):
        return _INVALID_VALUE

    cuGetErrorName = cuGetErrorString

    def cuDriverGetVersion(self, a):
        poke(a.driverVersion, DRIVER.version, "i")

    def cuCtxPushCurrent(self, a):
        self.stack.append(a.ctx)

    def cuCtxPopCurrent(self, a):
        poke(a.pctx, self.stack.pop())

    def cuCtxGetCurrent(self, a):
        poke(a.pctx, self.stack[-1] if self.stack else 0)

    def cuCtxGetDevice(self, a):
        poke(a.device, self.devices.get(self.stack[-1], DEVICE), "i")

    def cuMemGetAddressRange(self, a):
        poke(a.pbase, a.dptr)
        poke(a.psize, 4096)

    def cuStreamGetCtx(self, a):
        poke(a.pctx, HOME)

    def cuThreadExchangeStreamCaptureMode(self, a):
        poke(a.mode, peek(a.mode, "i"), "i")

    def cuFuncGetParamInfo(self, a):
        if a.paramIndex >= len(KERNEL_PARAMETER_SIZES):
            return _INVALID_VALUE
        poke(a.paramOffset, sum(KERNEL_PARAMETER_SIZES[: a.paramIndex]))
        poke(a.paramSize, KERNEL_PARAMETER_SIZES[a.paramIndex])

    cuKernelGetParamInfo = cuFuncGetParamInfo
