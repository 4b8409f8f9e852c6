"""The bases of the generated enums."""

from __future__ import annotations

import enum
from operator import index
from typing import Any, ClassVar, Self

from .type_names import other_copys_type


class _Members(dict[int, Any]):
    """An enum's members by value, at a tenth of the cost of calling the class."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __missing__(self, value: int) -> Any:
        return self.setdefault(int(value), self._cls(int(value)))


class _CheckedEnum:
    _of: ClassVar[_Members]

    def __init_subclass__(cls) -> None:
        cls._of = _Members(cls)

    @classmethod
    def _check(cls: Any, value: Any, name: str) -> Any:
        """Accepts a member or a plain integer, and refuses a member of another enum."""
        if value.__class__ is cls:
            return value
        is_other = isinstance(type(value), enum.EnumType)
        if is_other or not hasattr(value, "__index__"):
            given = other_copys_type(value) or repr(value)
            raise TypeError(f"`{name}` must be a {cls.__name__}, not {given}")
        # Flags can be 64 bits wide. The parameter's own codec checks the exact width.
        is_flag = issubclass(cls, enum.Flag)
        if index(value) not in (
            range(1 << 64) if is_flag else range(-(1 << 31), 1 << 32)
        ):
            raise OverflowError(
                f"`{name}` is out of range for a {cls.__name__}: {value}"
            )
        return cls._of[index(value)]


class Enum(_CheckedEnum, enum.IntEnum):
    """An enum that also accepts values added by a newer driver."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_, member._value_ = f"UNKNOWN_{value}", int(value)
        return member

    def __reduce_ex__(self, protocol: object) -> tuple[type[Self], tuple[int]]:
        return type(self), (int(self),)


class Flag(_CheckedEnum, enum.IntFlag):
    """Flags that also keep bits added by a newer driver."""
