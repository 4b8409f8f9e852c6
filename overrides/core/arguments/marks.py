"""`readonly` and the other marks: what a caller knows of an argument, and `cu` cannot."""

from __future__ import annotations

from typing import Any, TypeVar, overload

from ..abi.pointer import Pointer
from ..lifetime.history import READ, UNORDERED
from ..lifetime.span import REINTERPRETED, STRIDED

__all__ = ["Marked", "Strided", "readonly", "reinterpret", "strided", "unordered"]

_P = TypeVar("_P", bound=Pointer)
_NAMES = {
    READ: "readonly",
    UNORDERED: "unordered",
    STRIDED: "strided",
    REINTERPRETED: "reinterpreted",
}


class Marked:
    """An array with what `readonly`, `unordered`, `strided` or `reinterpret` said of it."""

    __slots__ = ("array", "marks")

    def __init__(self, array: Any, marks: int = 0) -> None:
        is_marked = isinstance(array, Marked)
        self.array: Any = array.array if is_marked else array
        self.marks: int = marks | array.marks if is_marked else marks

    def __repr__(self) -> str:
        names = [name for bit, name in _NAMES.items() if self.marks & bit]
        return f"<{' '.join(names)} {type(self.array).__name__}>"


class Strided(Marked):
    """An array whose strides the kernel knows."""

    __slots__ = ()

    def __init__(self, array: Any) -> None:
        super().__init__(array, STRIDED)


def strided(array: object) -> Strided:
    """Lets a launch take `array` though it is not contiguous. All other checks stay.

    The kernel gets the address of the first element.
    """
    return Strided(array)


@overload
def readonly(array: _P) -> _P: ...  # type: ignore[overload-overlap]
@overload
def readonly(array: object) -> Marked: ...
def readonly(array: object) -> object:
    """Promises that a kernel only reads `array`, though its pointer is not `const`.

    Of a `Buffer` or a pointer this gives a view.
    """
    return array._marked(READ) if isinstance(array, Pointer) else Marked(array, READ)


@overload
def unordered(array: _P) -> _P: ...  # type: ignore[overload-overlap]
@overload
def unordered(array: object) -> Marked: ...
def unordered(array: object) -> object:
    """Lets a call run at once with others that take the same memory as `unordered`.

    It still follows, and is followed by, ordinary calls. Of a `Buffer` or a pointer this
    gives a view.
    """
    if isinstance(array, Pointer):
        return array._marked(UNORDERED)
    return Marked(array, UNORDERED)


def reinterpret(array: object) -> Marked:
    """Lets a kernel or a raw copy take `array` whatever its dtype. All other checks stay."""
    return Marked(array, REINTERPRETED)
