"""The base of the exceptions, and how a status becomes one."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import Any

import cu
from cu._lazy import load

__all__ = ["Error", "InstallationError", "UnavailableError"]

_CLASSES: dict[int, type[Error]] = {}
_FORK_ADVICE = (
    "CUDA cannot be used after fork(); start worker processes with the `spawn` "
    'method, as in multiprocessing.get_context("spawn")'
)


class Error(Exception):
    """A call of the CUDA driver failed."""

    code: cu.Result = cu.Result(999)
    function: str = ""
    """The C function that failed."""
    log: str = ""
    """What the JIT compiler or linker said, where one ran."""
    reason: Any = None
    """The struct in which the function explains a failure, where it has one."""

    def __init_subclass__(cls, code: int | None = None) -> None:
        if code is not None and cls.__module__ != f"{__package__}._errors":
            # The header's classes have the first claim on a code.
            load("_errors")
        if cls.__module__.startswith(f"{__package__}."):
            cls.__module__ = str(__package__)
        if code is not None:
            cls.code = cu.Result(code)
            _CLASSES.setdefault(code, cls)


class InstallationError(Error):
    """The driver or the bindings are missing, or do not fit this package."""

    code = cu.Result(3)


class UnavailableError(Error):
    """The installed driver or bindings lack the function."""

    code = cu.Result(801)


def driver_error(
    status: int, function: str, *, advice: str = "", log: str = "", reason: Any = None
) -> Error:
    """The exception for a `status` other than success."""
    # That fills `_CLASSES`, unless the interpreter is too far gone to import.
    with suppress(ImportError):
        load("_errors")
    code = cu.Result(int(status))
    if code.name == "ERROR_NOT_INITIALIZED" and load("_loader").process.was_forked:
        advice = _FORK_ADVICE
    parts = [f"{function}: {_describe(code)}", advice, repr(reason) if reason else ""]
    message = "; ".join(filter(None, parts)) + (f"\n{log}" if log else "")
    error = _CLASSES.get(code, Error)(message)
    error.code, error.function, error.log, error.reason = code, function, log, reason
    return error


def _describe(code: cu.Result) -> str:
    """The driver's own words, which also cover codes newer than the header."""
    # An import statement would fail in a finalizer at shutdown.
    library = load("_loader").library
    text, name = ctypes.c_char_p(), ctypes.c_char_p()
    library().cuGetErrorString(int(code), ctypes.byref(text))
    library().cuGetErrorName(int(code), ctypes.byref(name))
    if not (text.value and name.value):
        return f"error {code.value} ({code.name})"
    return f"{text.value.decode()} ({name.value.decode()})"
