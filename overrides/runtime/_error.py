"""The base of the exceptions, and how a status becomes one."""

from __future__ import annotations

import ctypes
from typing import Any

import cu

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
    from cu._loader import process

    code = cu.Result(int(status))
    if code.name == "ERROR_NOT_INITIALIZED" and process.was_forked:
        advice = _FORK_ADVICE
    parts = [f"{function}: {_describe(code)}", advice, repr(reason) if reason else ""]
    message = "; ".join(filter(None, parts)) + (f"\n{log}" if log else "")
    error = _CLASSES.get(code, Error)(message)
    error.code, error.function, error.log, error.reason = code, function, log, reason
    return error


def _describe(code: cu.Result) -> str:
    """The driver's own words, which also cover codes newer than the header."""
    from cu._loader import library

    text, name = ctypes.c_char_p(), ctypes.c_char_p()
    library().cuGetErrorString(int(code), ctypes.byref(text))
    library().cuGetErrorName(int(code), ctypes.byref(name))
    if not (text.value and name.value):
        return f"error {code.value} ({code.name})"
    return f"{text.value.decode()} ({name.value.decode()})"
