"""A C file's functions as plain data, which a cache can hold without libclang or isl."""

from __future__ import annotations

from dataclasses import dataclass

from ...support.diagnostics import Place


@dataclass(frozen=True)
class ExportedStruct:
    name: str
    """Its tag or its typedef, or else empty."""
    symbol: str
    """Its name in the C++ wrappers."""
    members: tuple[str, ...]
    """Their declarations in C++."""


@dataclass(frozen=True)
class Value:
    """The type of a number or a struct."""

    in_c: str
    in_cpp: str
    is_struct: bool = False


@dataclass(frozen=True)
class ExportedParameter:
    name: str
    declaration: str
    """As the C file has it."""
    type: Value
    """For a pointer, the type of the elements."""
    extents: tuple[str | None, ...] = ()
    """For a pointer: a C expression for each axis, or None where none is declared."""
    is_const: bool = False
    cpu_use: str = ""
    """Where and how CPU code may use what the pointer leads to, if any does."""

    @property
    def is_pointer(self) -> bool:
        return bool(self.extents)


@dataclass(frozen=True)
class ExportedFunction:
    name: str
    symbol: str
    """The name of its C++ wrapper."""
    prototype: str
    parameters: tuple[ExportedParameter, ...]
    result: Value | None


@dataclass(frozen=True)
class Exports:
    functions: tuple[ExportedFunction, ...]
    structs: tuple[ExportedStruct, ...]
    """Each comes after those that it holds."""
    left_out: dict[str, str]
    """The functions that Python cannot call, with the reasons."""


@dataclass(frozen=True)
class CompiledFile:
    exports: Exports
    object_file: bytes
    cuda_source: str
    notes: list[tuple[Place, str]]
