"""The shared library that a module embeds for its host functions, and the way into it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from typing import Any

from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.errors import InstallationError
from cu._core.driver.interrupts import RLock
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import Span, spans_of

from ..loading import inflated
from .failures import exception_for
from .unloading import Unloader

_MFD_CLOEXEC = 1


class CallRecord(ctypes.Structure):
    """That of genlib/kernels/host/guard.cpp, and a stored format."""

    _fields_ = (
        ("context", ctypes.c_uint64),
        ("stream", ctypes.c_uint64),
        ("push_context", ctypes.c_void_p),
        ("pop_context", ctypes.c_void_p),
        ("function", ctypes.c_void_p),
        ("arguments", ctypes.c_char_p),
        ("result", ctypes.c_void_p),
        ("returns_error", ctypes.c_uint64),
        ("code", ctypes.c_uint64),
        ("message", ctypes.c_char * 4096),
    )

    def exception(self, failure: int, function: str, advice: str = "") -> Exception:
        message = "; ".join(
            filter(None, [self.message.decode(errors="replace"), advice])
        )
        return exception_for(failure, self.code, message, function)


class HostLibrary:
    """It is loaded on first use. Unless it `stays`, it goes with its `resource`."""

    def __init__(
        self, name: str, needs: Sequence[str], keeps_state: bool, stays: bool
    ) -> None:
        self.name, self._needs = name, needs
        self._keeps_state, self._stays = keeps_state, stays
        self.resource, self._unloader = Resource(), Unloader()
        self.resource.is_opaque = True
        (self._span,) = spans_of([self.resource])
        self.encoded: dict[str, str] = {}
        """By the CPU's architecture: the library, deflated and in base64."""
        self._loaded: ctypes.CDLL | None = None
        self._lock = RLock()

    def used_in(self, context: ContextState) -> Span:
        """What keeps the library for the work of a call that is made in `context`."""
        if self._keeps_state and context.value not in self._unloader.visits:
            self._unloader.visit(context)
        return self._span

    def new_call(self, symbol: str, context: ContextState) -> tuple[Any, CallRecord]:
        """The function that makes a call, and a `CallRecord` of the export `symbol`."""
        with self._lock:
            if self._loaded is None:
                # The constructors of global objects may use CUDA.
                with context, relaxed():
                    self._loaded = self._load()
                if not self._stays:
                    self._unloader.plan(self.resource, self._loaded, self._keeps_state)
        functions = (
            direct.cuCtxPushCurrent,
            direct.cuCtxPopCurrent,
            self._loaded[symbol],
        )
        addresses = (ctypes.cast(each, ctypes.c_void_p) for each in functions)
        return self._loaded["genlib_call"], CallRecord(0, 0, *addresses)

    def call_once(self, symbol: str, context: ContextState, address: int) -> None:
        """Calls one of genlib's own exports: it takes an address, and may fail."""
        enter, call = self.new_call(symbol, context)
        argument, result = ctypes.c_uint64(address), ctypes.c_int()
        call.arguments = bytes(ctypes.c_uint64(ctypes.addressof(argument)))
        call.context, call.result = context.value, ctypes.addressof(result)
        call.returns_error = True
        if failure := enter(ctypes.byref(call)):
            raise call.exception(failure, self.name, f"while loading {self.name}")

    def _load(self) -> ctypes.CDLL:
        machine = os.uname().machine
        if machine not in self.encoded:
            raise InstallationError(
                f"the host functions of {self.name} are built for "
                f"{', '.join(self.encoded)}; generate the module again on {machine}"
            )
        for name in self._needs:
            self._load_nvidia_library(name)
        # Some builds of Python lack `os.memfd_create`.
        libc = ctypes.CDLL(None, use_errno=True)
        number = libc.memfd_create(b"host functions", _MFD_CLOEXEC)
        if number < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with open(number, "wb") as file:
            file.write(inflated(self.encoded[machine]))
            file.flush()
            path = _unique_path(number)
            try:
                return ctypes.CDLL(path)
            except OSError as cause:
                reason = str(cause).replace(path, self.name)
                raise InstallationError(
                    f"the host functions of {self.name} cannot be loaded: {reason}. "
                    "Install what is missing, or generate the module again on this system"
                ) from None

    def _load_nvidia_library(self, name: str) -> None:
        """Once it is loaded, the loader knows it by its name, wherever it was found."""
        from cuda import pathfinder

        try:
            pathfinder.load_nvidia_dynamic_lib(name)
        except pathfinder.DynamicLibNotFoundError:
            raise InstallationError(
                f"the host functions of {self.name} need the library {name}; install "
                "NVIDIA's wheel of it, or set CUDA_HOME to a toolkit"
            ) from None


def _unique_path(descriptor: int) -> str:
    """The loader knows a library by its path, and a descriptor's number is used again.

    So the path also spells the file's inode, in steps that lead nowhere.
    """
    steps = "".join(
        "./" if bit == "1" else "//" for bit in f"{os.fstat(descriptor).st_ino:b}"
    )
    return f"/proc/self/fd/{steps}{descriptor}"
