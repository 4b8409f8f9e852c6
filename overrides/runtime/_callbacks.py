"""Python callables as C function pointers."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any

from cu._block import Block, Referent
from cu._kinds import ADDRESS, Kind, kind_of, point
from cu._lazy import load_all
from cu._life import Life
from cu._release import this_thread

_FAILED = 999
_by_address: weakref.WeakValueDictionary[int, Life] = weakref.WeakValueDictionary()


class Pointed:
    """Marks an argument that arrives by address. The callable gets a copy."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind


class Callback(Kind):
    """A type of callback. `None` among its `parameters` is not passed on.

    What the callable raises is reported through `sys.unraisablehook`.
    """

    size = 8

    def __init__(self, *parameters: Any, result: Any = None, status: bool = False):
        self._parameters, self._result, self._is_status = parameters, result, status

    @cached_property
    def _c_type(self) -> Any:
        # Every parameter is an integer or a pointer, and so arrives in one register.
        words = [ctypes.c_uint64] * len(self._parameters)
        return ctypes.CFUNCTYPE(ctypes.c_uint64, *words)

    def wrap(self, function: Any, name: str) -> tuple[int, Life]:
        """The C function that calls `function`, and the life that it lasts for."""
        if not callable(function):
            raise TypeError(f"`{name}` must be callable, not {type(function).__name__}")
        # So that nothing is first imported on the driver's thread.
        load_all()
        thunk = self._c_type(lambda *words: self._run(function, words))
        life = Life(payload=(function, thunk))
        life.calls_back = True
        # `ctypes.cast` would tie the thunk into a cycle, and so delay its end.
        address = ctypes.c_void_p.from_buffer(thunk).value or 0
        _by_address[address] = life
        return address, life

    def _run(self, function: Callable[..., Any], words: tuple[int, ...]) -> int:
        this_thread.callbacks += 1
        try:
            pairs = zip(self._parameters, words, strict=True)
            result = function(*(_argument(*pair) for pair in pairs if pair[0]))
            if self._result is None or (self._is_status and result is None):
                return 0
            return int(kind_of(self._result)._check(result, "the callback's result"))
        except BaseException as error:
            _report(error)
            return _FAILED if self._is_status else 0
        finally:
            this_thread.callbacks -= 1

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if value is None:
            point(block, offset, Referent(0, None))
        else:
            address, life = self.wrap(value, name)
            point(block, offset, Referent(address, value, (life,)))

    def load(self, block: Block, offset: int) -> Any:
        """The callable, or None if the function is not one of Python's."""
        life = _by_address.get(ADDRESS.load(block, offset))
        return life.payload[0] if life and life.payload else None


def _argument(kind: Any, word: int) -> Any:
    if isinstance(kind, Pointed):
        return kind_of(kind.kind).read_at(word, 1)[0]
    # On a little-endian machine, a narrower value is the start of the word.
    register = ctypes.c_uint64(word)
    return kind_of(kind).read_at(ctypes.addressof(register), 1)[0]


def _report(error: BaseException) -> None:
    """Hands `error` to `sys.unraisablehook`, which only the interpreter can call."""

    def cuda_callback() -> None:
        raise error

    ctypes.CFUNCTYPE(None)(cuda_callback)()


def report_errors_of(function: Callable[[], object]) -> None:
    """Calls `function` where no caller is there to see what it raises."""
    try:
        function()
    except BaseException as error:
        _report(error)
