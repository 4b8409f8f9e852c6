"""Python callables as C function pointers."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

from cu import _header as header

from ..lifetime.release import this_thread
from ..lifetime.resource import Resource
from ..lifetime.span import BLOCKS
from .block import Block, Referent
from .codecs import ADDRESS, Codec, codec_of, point

_by_address: weakref.WeakValueDictionary[int, Resource] = weakref.WeakValueDictionary()


class Pointed:
    """Marks an argument that arrives by address. The callable gets a copy."""

    def __init__(self, codec: Any) -> None:
        self.codec = codec


class Callback(Codec):
    """A C callback type. A parameter whose codec is None is not passed to the callable.

    The callable's exceptions are reported through `sys.unraisablehook`.
    """

    size = 8

    def __init__(self, *parameters: Any, result: Any = None, status: bool = False):
        self._parameters, self._result, self._is_status = parameters, result, status

    @cached_property
    def _c_type(self) -> Any:
        # Every parameter is an integer or a pointer, and so arrives in one register.
        words = [ctypes.c_uint64] * len(self._parameters)
        return ctypes.CFUNCTYPE(ctypes.c_uint64, *words)

    def wrap(self, function: Any, name: str) -> tuple[int, Resource]:
        """The address of a C thunk for `function`, and the resource that owns the thunk."""
        if not callable(function):
            raise TypeError(f"`{name}` must be callable, not {type(function).__name__}")
        thunk = self._c_type(lambda *words: self._run(function, words))
        resource = Resource(payload=(function, thunk))
        resource.calls_back = True
        resource.set_reach(None, [BLOCKS])
        # `ctypes.cast` would put the thunk in a reference cycle, and so delay its release.
        address = ctypes.c_void_p.from_buffer(thunk).value or 0
        _by_address[address] = resource
        return address, resource

    def _run(self, function: Callable[..., Any], words: tuple[int, ...]) -> int:
        this_thread.callbacks += 1
        try:
            pairs = zip(self._parameters, words, strict=True)
            result = function(*(_argument(*pair) for pair in pairs if pair[0]))
            if self._result is None or (self._is_status and result is None):
                return 0
            return int(codec_of(self._result)._check(result, "the callback's result"))
        except BaseException as error:
            _report(error)
            return header.CUDA_ERROR_UNKNOWN if self._is_status else 0
        finally:
            this_thread.callbacks -= 1

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if value is None:
            point(block, offset, Referent(0, None))
        else:
            address, resource = self.wrap(value, name)
            point(block, offset, Referent(address, value, (resource,)))

    def load(self, block: Block, offset: int) -> Any:
        """The callable, or None if the pointer does not lead to a wrapped Python callable."""
        resource = _by_address.get(ADDRESS.load(block, offset))
        return resource.payload[0] if resource and resource.payload else None


def _argument(codec: Any, word: int) -> Any:
    if isinstance(codec, Pointed):
        return codec_of(codec.codec).read_at(word, 1)[0]
    # On a little-endian machine, a narrower value is the start of the word.
    register = ctypes.c_uint64(word)
    return codec_of(codec).read_at(ctypes.addressof(register), 1)[0]


def _report(error: BaseException) -> None:
    """Hands `error` to `sys.unraisablehook`, which only the interpreter can call."""

    def cuda_callback() -> None:
        raise error

    ctypes.CFUNCTYPE(None)(cuda_callback)()


def report_errors_of(function: Callable[[], object]) -> None:
    """Calls `function`, and reports its exception through `sys.unraisablehook`."""
    try:
        function()
    except BaseException as error:
        _report(error)
