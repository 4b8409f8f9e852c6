"""Teaches the stand-in shareable memory. It is a file in memory, so mappings really alias."""

import ctypes
import mmap
import os
from bisect import insort

from standin.wire import poke

_MAP_FIXED = 0x10
_mmap = ctypes.CDLL(None).mmap
_mmap.restype = ctypes.c_void_p
_mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long

_MFD_CLOEXEC = 1


class ShareableModel:
    def __init__(self, model):
        self.model, self._files = model, {}

    def install(self, monkeypatch):
        for name in filter(lambda name: name.startswith("cu"), dir(self)):
            monkeypatch.setattr(self.model, name, getattr(self, name), raising=False)

    def _handle(self, output, descriptor):
        handle = self.model._make("CUmemGenericAllocationHandle").value
        self._files[handle] = descriptor
        poke(output, handle)

    def cuMemGetAllocationGranularity(self, a):
        poke(a.granularity, mmap.PAGESIZE)

    def cuMemCreate(self, a):
        # Some builds of Python lack `os.memfd_create`.
        descriptor = ctypes.CDLL(None).memfd_create(b"shareable", _MFD_CLOEXEC)
        os.ftruncate(descriptor, a.size)
        self._handle(a.handle, descriptor)

    def cuMemImportFromShareableHandle(self, a):
        self._handle(a.handle, os.dup(a.osHandle))

    def cuMemExportToShareableHandle(self, a):
        poke(a.shareableHandle, os.dup(self._files[a.handle]), "i")

    def cuMemRelease(self, a):
        self.model._end(a.handle, "cuMemRelease")
        os.close(self._files.pop(a.handle))

    def cuMemAddressReserve(self, a):
        # It is never handed back, so that no address is ever used twice.
        address = _mmap(None, a.size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        data = None, 0, False
        thing = self.model._make("CUdeviceptr", address, size=a.size, data=data)
        insort(self.model._memories, thing, key=lambda each: each.value)
        self.model._used += a.size
        poke(a.ptr, address)

    def cuMemMap(self, a):
        access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
        assert _mmap(a.ptr, a.size, access, flags, self._files[a.handle], 0) == a.ptr

    def cuMemAddressFree(self, a):
        self.model._free(a.ptr, "cuMemAddressFree")
