"""The bases of the enums."""

from __future__ import annotations

import enum
import sys
from functools import cache, partial, reduce
from operator import index, or_
from typing import Any, ClassVar, Self

from cu._lazy import Draft

_KNOWS_ENUM = (3, 11, 4) <= sys.version_info < (3, 15)
"""Whether this Python's `enum` keeps the records that `_EnumType` writes."""


class _Members(dict[int, Any]):
    """An enum's members by value, at a tenth of the cost of calling the class."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def __missing__(self, value: int) -> Any:
        return self.setdefault(int(value), self._cls(int(value)))


class _EnumType(enum.EnumType):
    """Builds the same classes as `enum` does, in a quarter of the time.

    `enum` asks of each class what its bases mean, and of each member whether it is a
    tuple, a descriptor or hashable. Here the answers are always the same. A program
    uses few of the header's enums, so each of those is built only when it is needed.
    """

    @classmethod
    def __prepare__(cls, *arguments: Any, **keywords: Any) -> Any:
        return {}

    def __new__(cls, name: str, bases: Any, body: Any, **keywords: Any) -> Any:
        build = partial(cls._build, name, bases, body, **keywords)
        is_generated = body.get("__module__") == f"{__package__}._enums"
        return Draft(build) if is_generated else build()

    @classmethod
    def _build(cls, name: str, bases: Any, body: Any, **keywords: Any) -> Any:
        values = {key: body[key] for key in body if not key.startswith("__")}
        # No attribute of the bases begins with a capital.
        is_plain = all(key[0].isupper() for key in values)
        is_plain &= {*map(type, values.values())} == {int}
        if not (_KNOWS_ENUM and is_plain and bases in ((Enum,), (Flag,))):
            checked = super().__prepare__(name, bases, **keywords)
            for key, value in body.items():
                checked[key] = value
            return super().__new__(cls, name, bases, checked, **keywords)
        records = {key: kind() for key, kind in _records_of(*bases).items()}
        made = type.__new__(cls, name, bases, body | records)
        _add_members(made, values)
        return made


@cache
def _records_of(base: type) -> dict[str, type]:
    """The lists and dicts of which `enum` gives each class its own."""
    kinds = {key: type(value) for key, value in vars(base).items()}
    return {key: kind for key, kind in kinds.items() if kind in (list, dict)}


def _add_members(cls: Any, values: dict[str, int]) -> None:
    names, by_name, by_value = (
        cls._member_names_,
        cls._member_map_,
        cls._value2member_map_,
    )
    is_flag, put = issubclass(cls, enum.Flag), type.__setattr__
    for name, value in values.items():
        if value not in by_value:
            member = by_value[value] = int.__new__(cls, value)
            member.__dict__ = {
                "_value_": value,
                "_name_": name,
                "__objclass__": cls,
                "_sort_order_": len(names),
            }
            if not is_flag or value.bit_count() == 1:
                names.append(name)
        by_name[name] = by_value[value]
        put(cls, name, by_value[value])
    getattr(cls, "_hashable_values_", []).extend(by_value)
    if is_flag:
        bits, mask = [values[name] for name in names], reduce(or_, by_value)
        put(cls, "_flag_mask_", mask)
        put(cls, "_singles_mask_", sum(bits))
        put(cls, "_all_bits_", (1 << mask.bit_length()) - 1)
        if bits != sorted(bits):
            put(cls, "_iter_member_", cls._iter_member_by_def_)


class _Argument:
    _of: ClassVar[_Members]

    def __init_subclass__(cls) -> None:
        cls._of = _Members(cls)

    @classmethod
    def _check(cls: Any, value: Any, name: str) -> Any:
        """A member or a plain integer passes; a member of another enum is a mix-up."""
        if value.__class__ is cls:
            return value
        is_other = isinstance(type(value), enum.EnumType)
        if is_other or not hasattr(value, "__index__"):
            raise TypeError(f"`{name}` must be a {cls.__name__}, not {value!r}")
        # Flags can be 64 bits wide; the parameter's own check knows whether they are.
        is_flag = issubclass(cls, enum.Flag)
        if index(value) not in (
            range(1 << 64) if is_flag else range(-(1 << 31), 1 << 32)
        ):
            raise OverflowError(
                f"`{name}` is out of range for a {cls.__name__}: {value}"
            )
        return cls._of[index(value)]


class Enum(_Argument, enum.IntEnum, metaclass=_EnumType):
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


class Flag(_Argument, enum.IntFlag, metaclass=_EnumType):
    """Flags, which keep the bits that a newer driver invents."""
