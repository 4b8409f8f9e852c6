"""The arguments of a kernel template: worked out from a call, and spelled in C++."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from operator import index
from typing import Any

from cu._core import np
from cu._core.abi.struct_base import Struct

from .evidence import Evidence, name_of_dtype

__all__ = ["KernelTemplate"]

_C_TYPES = {
    "bool": ("bool",),
    "int8": ("signed char", "int8_t", "char"),
    "int16": ("short", "int16_t"),
    "int32": ("int", "int32_t"),
    "int64": ("long", "int64_t", "long long"),
    "uint8": ("unsigned char", "uint8_t"),
    "uint16": ("unsigned short", "uint16_t"),
    "uint32": ("unsigned int", "uint32_t", "unsigned"),
    "uint64": ("unsigned long", "uint64_t", "unsigned long long", "size_t"),
    "float8_e4m3fn": ("__nv_fp8_e4m3", "float_e4m3_t", "Float8_e4m3fn"),
    "float8_e5m2": ("__nv_fp8_e5m2", "float_e5m2_t", "Float8_e5m2"),
    "float8_e8m0fnu": ("__nv_fp8_e8m0",),
    "bfloat16": ("__nv_bfloat16", "nv_bfloat16", "bfloat16_t", "BFloat16"),
    "float16": ("__half", "half", "half_t", "Half"),
    "float32": ("float",),
    "float64": ("double",),
    "complex64": ("cuda::std::complex<float>",),
    "complex128": ("cuda::std::complex<double>",),
}
"""By dtype: the type that an instance is made with, and others that stand for it too."""


class KernelTemplate:
    """What a generated module declares of a kernel template.

    `arguments` has the default of each template parameter, as C++ text. `parameters` has
    what each function parameter decides: "T *" for an array of `T`, "T" for a value of it,
    and "*" or "" for an array or a value that decides nothing.
    The last `optional` of them have defaults. Where templates share a name, `types` has the
    types of the function's parameters.
    """

    def __init__(
        self,
        arguments: Mapping[str, str | None],
        parameters: Mapping[str, str],
        optional: int = 0,
        types: str | None = None,
    ) -> None:
        self.arguments, self.parameters = arguments, parameters
        self.required = list(parameters)[: len(parameters) - optional]
        self.types = types
        self.has_pack = any(name.endswith("...") for name in arguments)

    def undecided(self, named: Sequence[str]) -> list[str]:
        """The template parameters after `named` that a call's arguments can decide."""
        decided = {each.removesuffix(" *") for each in self.parameters.values()}
        return [name for name in list(self.arguments)[len(named) :] if name in decided]

    def leaves_defaults(self, spelling: Sequence[str], named: Sequence[str]) -> bool:
        """Whether an instance has the default wherever neither `named` nor a call decides."""
        undecided = self.undecided(named)
        for number, name in enumerate(list(self.arguments)[: len(spelling)]):
            if number >= len(named) and self.arguments[name] and name not in undecided:
                default = self.with_defaults(spelling[:number])[name]
                if loosely([default]) != loosely([spelling[number]]):
                    return False
        return self.has_pack or len(spelling) <= len(self.arguments)

    def deduce(self, given: Mapping[str, Evidence]) -> dict[str, str]:
        """The types that `given` implies. Arrays count before scalars."""
        found: dict[str, str] = {}
        for name in sorted(
            given, key=lambda n: (not given[n].is_array, given[n].is_weak)
        ):
            evidence = given[name]
            decided, _, star = self.parameters.get(name, "").partition(" ")
            if star and (items := evidence.items()):
                evidence = next((item for item in items if item.dtype), evidence)
            if star and not evidence.is_array:
                continue
            if evidence.dtype in _C_TYPES:
                is_pointer = evidence.is_array and not star
                found.setdefault(
                    decided, _C_TYPES[evidence.dtype][0] + " *" * is_pointer
                )
            elif isinstance(evidence.value, Struct):
                found.setdefault(decided, type(evidence.value).__name__)
        return found

    def complete(self, named: Sequence[str], known: Mapping[str, str]) -> list[str]:
        """`named`, and then the arguments up to the last that C++ cannot fill in itself."""
        values = dict(zip(self.arguments, named, strict=False))
        rest = [n for n in list(self.arguments)[len(named) :] if not n.endswith("...")]
        while rest and rest[-1] not in known and self.arguments[rest[-1]] is not None:
            rest.pop()
        for name in rest:
            text = known.get(name) or self.arguments[name]
            if text is None:
                raise LookupError(name)
            if name not in known:
                text = _substitute(text, values)
            values[name] = text
        return [*named, *(values[name] for name in rest)]

    def parameter_list(self, arguments: Sequence[str]) -> str:
        """What follows an instance's name to tell it from another template's, if need be."""
        if self.types is None:
            return ""
        return f"({_substitute(self.types, self.with_defaults(arguments))})"

    def with_defaults(self, arguments: Sequence[str]) -> dict[str, str]:
        """By name: the first `arguments`, and the defaults of those after."""
        values = dict(zip(self.arguments, arguments, strict=False))
        for name, default in self.arguments.items():
            if default is not None:
                values.setdefault(name, _substitute(default, values))
        return values


def _substitute(text: str, values: Mapping[str, str]) -> str:
    return re.sub(r"\w+", lambda word: values.get(word[0], word[0]), text)


def spell_argument(value: Any) -> str:
    """A template argument from Python, in C++."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, type) and issubclass(value, Struct | Enum):
        return _c_name(value)
    if isinstance(value, bool) or type(value) is getattr(
        sys.modules.get("numpy"), "bool_", bool
    ):
        return "true" if value else "false"
    if isinstance(value, Enum):
        return f"({_c_name(type(value))}){value.value}"
    if hasattr(value, "__index__") and not isinstance(value, type):
        return str(index(value))
    is_numpy = isinstance(value, type) and (
        hasattr(value, "dtype") or value in (bool, int, float, complex)
    )
    name = name_of_dtype(np.dtype(value) if is_numpy else value)
    if name not in _C_TYPES:
        raise TypeError(
            f"a template argument must be a dtype, an integer or C++ text, not {value!r}"
        )
    return _C_TYPES[name][0]


def _c_name(cls: type) -> str:
    """A module gives an enum's name in C++, where that is not the class's own."""
    return getattr(cls, "__c_name__", cls.__name__)


def compact(arguments: Iterable[str]) -> tuple[str, ...]:
    """The same for all ways to write the same literal, such as `3`, `3u` and `(Color)3`."""
    texts = (re.sub(r"\s+", "", each) for each in arguments)
    texts = (re.sub(r"^(?:\(.*\))?(-?\d+)[uUlL]*$", r"\1", each) for each in texts)
    return tuple({"true": "1", "false": "0"}.get(each, each) for each in texts)


def loosely(arguments: Iterable[str]) -> tuple[str, ...]:
    """Also the same for all the types of one dtype, and with or without namespaces."""
    bare = (re.sub(r"\w*::", "", each) for each in compact(arguments))
    return tuple(_USUAL.get(each, each) for each in bare)


_USUAL = {
    name.replace(" ", ""): names[0].replace(" ", "")
    for names in _C_TYPES.values()
    for name in names
}
