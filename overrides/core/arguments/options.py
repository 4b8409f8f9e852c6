"""Options for the JIT compiler, the linker and libraries, with the logs."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any

from cu import _enums as enums

from ..abi.block import array_type
from ..abi.codecs import INT32, UINT64
from ..abi.texts import characters
from ..lifetime.resource import Resource

__all__ = ["JitOptions"]

_LOG_BYTES = 1 << 16


class Options:
    """Two parallel arrays: the options, and their values as `void *`."""

    keys: Any
    values: Any

    def __init__(
        self, key: Any, values: Any, name: str, own: Mapping[Any, int] = {}
    ) -> None:
        numbers = own if values is None else {**_numbers(key, values, name), **own}
        self._options = list(numbers)
        self.length = len(numbers)
        self.keys = self.values = None
        if numbers:
            self.keys = array_type(INT32.ctype, self.length)()
            self.values = array_type(UINT64.ctype, self.length)()
            self.keys[:], self.values[:] = self._options, list(numbers.values())

    def resource(self) -> Resource:
        """Keeps the arrays alive, since the driver may write to them after the call."""
        return Resource(payload=self)

    @property
    def log(self) -> str:
        return ""


def _numbers(key: Any, values: Any, name: str) -> dict[Any, int]:
    if not isinstance(values, Mapping):
        raise TypeError(f"`{name}` must be a mapping, not {type(values).__name__}")
    numbers = {}
    for given, value in values.items():
        option = key._check(given, name)
        INT32._check(option, name)
        if value.__class__ is not int or not 0 <= value < 1 << 64:
            value = UINT64._check(value, f"{name}[{given!r}]")
        if objection := _objection_to(option._name_):
            raise ValueError(f"`{name}`: {objection}")
        numbers[option] = value
    return numbers


@cache
def _objection_to(option: str) -> str:
    if re.search("_BUFFER|WALL_TIME", option):
        return f"read {option} from a JitOptions"
    # These options take pointers, and the driver would dereference any number given.
    if re.search("_NAMES|_ADDRESSES|_SYMBOL_COUNT|_TABLE", option):
        return f"{option} needs C pointers: unsupported"
    return ""


class JitOptions:
    """Options for compiling and linking, and afterwards what the driver said.

    A plain mapping will do unless you want the logs of a success: errors carry theirs.
    """

    def __init__(self, options: Mapping[enums.JitOption, int] | None = None) -> None:
        self.options = dict(options or {})
        self._last: JitCall | None = None

    @property
    def info_log(self) -> str:
        return _text(self._last.info) if self._last else ""

    @property
    def error_log(self) -> str:
        return self._last.log if self._last else ""

    @property
    def wall_time(self) -> float:
        """Milliseconds spent in the compiler and the linker."""
        bits = self._last.output(enums.JitOption.WALL_TIME) if self._last else 0
        return float(struct.unpack_from("f", bits.to_bytes(8, "little"))[0])

    def __getitem__(self, option: enums.JitOption) -> int:
        """The value of `option` as the driver left it."""
        return self._last.output(option) if self._last else self.options[option]


class JitCall(Options):
    """The caller's options, with buffers for the logs."""

    def __init__(self, given: Any, name: str) -> None:
        options = given.options if isinstance(given, JitOptions) else given
        self.info = characters(_LOG_BYTES)
        self.errors = characters(_LOG_BYTES)
        own = {
            enums.JitOption.WALL_TIME: 0,
            enums.JitOption.INFO_LOG_BUFFER: ctypes.addressof(self.info),
            enums.JitOption.INFO_LOG_BUFFER_SIZE_BYTES: _LOG_BYTES - 1,
            enums.JitOption.ERROR_LOG_BUFFER: ctypes.addressof(self.errors),
            enums.JitOption.ERROR_LOG_BUFFER_SIZE_BYTES: _LOG_BYTES - 1,
        }
        super().__init__(enums.JitOption, options, name, own)
        if isinstance(given, JitOptions):
            given._last = self

    def output(self, option: enums.JitOption) -> int:
        return int(dict(zip(self._options, self.values, strict=True))[option])

    @property
    def log(self) -> str:
        return _text(self.errors)


def log_of(resource: Resource) -> str:
    """The error log of the options that a resource, such as a link, was made with."""
    payloads = (kept.payload for kept in resource.needs())
    return "".join(each.log for each in payloads if isinstance(each, Options))


def _text(log: ctypes.Array[ctypes.c_char]) -> str:
    return log.value.decode(errors="replace").strip()
