"""The bases of the enums."""

from __future__ import annotations

import enum
from operator import index
from typing import Any, Self


class _Argument:
    @classmethod
    def _check(cls: Any, value: Any, name: str) -> Any:
        """A member or a plain integer passes; a member of another enum is a mix-up."""
        if not isinstance(value, enum.Enum) or isinstance(value, cls):
            try:
                return cls(index(value))
            except TypeError:
                pass
        raise TypeError(f"`{name}` must be a {cls.__name__}, not {value!r}")


class Enum(_Argument, enum.IntEnum):
    """An enum that admits the values which a newer driver invents."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_, member._value_ = f"UNKNOWN_{value}", int(value)
        return member

    def __reduce_ex__(self, protocol: object) -> tuple[type[Self], tuple[int]]:
        return type(self), (int(self),)


class Flag(_Argument, enum.IntFlag):
    """Flags, which keep the bits that a newer driver invents."""
