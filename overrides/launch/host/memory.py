"""The arguments of a host function that the CPU itself reads or writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cu._core import np
from cu._core.arguments.marks import Marked
from cu._core.arguments.memory import READERS, HostMemory, host_span
from cu._core.interop.dtypes import dtype_name
from cu._core.lifetime.span import Intent, Span
from cu._memory.copies.host_arrays import is_on_host

from ..parameters.pointer_lists import PointerList
from ..parameters.pointers import ArrayCodec, TypedPointer
from ..parameters.signature import PointerParameter

__all__ = ["OnHost", "on_host"]


class OnHost:
    """An array that was given to `on_host`."""

    __slots__ = ("array",)

    def __init__(self, array: HostMemory | Sequence[object]) -> None:
        self.array = array


def on_host(array: HostMemory | Sequence[object]) -> OnHost:
    """Says that a host function's pointer or span is to host memory, which C++ cannot tell.

    The call waits for the work that conflicts with `array`, and is done with it on return.
    Given a list, it says so of each array in it that is not on the device.
    """
    return OnHost(array)


class HostSpan(Span):
    """Memory that the CPU touches during the call."""

    __slots__ = ()


class _Allowed(OnHost):
    """Only this class has a reader, so that a kernel refuses an `OnHost`."""

    __slots__ = ()


def _read(value: _Allowed, intent: Intent) -> Span:
    array: Any = value.array
    if isinstance(array, Marked):
        array, intent = array.array, intent.marked(array.marks)
    found = host_span(array, intent.name, intent.writes)
    span = HostSpan(
        intent, found.address, found.size, found.resource, None, found.dtype
    )
    span.end = found.end
    if not getattr(array, "_is_host_visible", False):
        span.array = np.asarray(memoryview(array))
        span.dtype = dtype_name(span.array.dtype)
    return span


READERS[_Allowed] = _read


def _allowed(value: Any) -> Any:
    return _Allowed(value.array) if type(value) is OnHost else value


def _allowed_in_lists(value: Any, is_in_on_host: bool = False) -> Any:
    """The same for a list's items, at any depth."""
    if type(value) is OnHost:
        if not isinstance(Marked(value.array).array, list | tuple):
            return _allowed(value)
        return _allowed_in_lists(value.array, True)
    if isinstance(value, Marked):
        return Marked(_allowed_in_lists(value.array, is_in_on_host), value.marks)
    if isinstance(value, list | tuple):
        return [_allowed_in_lists(item, is_in_on_host) for item in value]
    return _Allowed(value) if is_in_on_host and _is_host_memory(value) else value


def _is_host_memory(value: Any) -> bool:
    if getattr(value, "_is_host_visible", False) or is_on_host(value):
        return True
    try:
        memoryview(value)
    except (TypeError, ValueError, BufferError):
        return False
    return True


class HostPointerParameter(PointerParameter):
    """A pointer or a view, which takes what a kernel's does, or an array from `on_host`."""

    def __init__(self, name: str, codec: ArrayCodec) -> None:
        super().__init__(name, codec)
        check = self.span
        allowed = _allowed_in_lists if isinstance(codec, PointerList) else _allowed

        def span(value: Any, intent: Intent) -> Span:
            return check(allowed(value), intent)

        self.span = span

    def finish(self, value: Any, span: Span, spans: list[Span]) -> Any:
        return super().finish(
            value.array if type(value) is OnHost else value, span, spans
        )


class ReferenceParameter(PointerParameter):
    """A reference that is not `const`, which takes host memory for one value."""

    span_expression = "s{n} := span{n}(a{n}, i{n})"

    def __init__(self, name: str, codec: TypedPointer, size: int) -> None:
        super().__init__(name, codec)
        check = self.span

        def span(value: Any, intent: Intent) -> Span:
            found = check(
                _Allowed(value.array if type(value) is OnHost else value), intent
            )
            found.require(size)
            return found

        self.span = span
