"""Describes the exports of a library, from the host compiler's debug information."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

from elftools.dwarf.die import DIE

from ...support.diagnostics import Place
from ..ctype import CudaType, EnumerationType, PointerType
from ..describe.dwarf import (
    attribute,
    children,
    linked,
    local_variables,
    name_files,
    place_of,
    tag,
)
from ..describe.layout import Unmappable, read_qualifiers, read_type
from ..describe.spelling import QUALIFIERS, name_of, spell
from ..program import LeftOut
from .elf import Binary
from .model import HostFunction, HostParameter
from .selection import EXPORT, Choice, function_of, kernels_among

_FUNCTION, _IS_PLAIN = 8, 16
"""Offsets in `Export` of export.h."""
_ERRORS: dict[str, Literal["cudaError_t", "CUresult"]] = {
    "cudaError": "cudaError_t",
    "cudaError_enum": "CUresult",
}
_SUCCESS = re.compile(r"(CU|NV|NPP)\w*_SUCCESS|(k|nccl)Success")
_NOT_PLAIN = "is not trivially copyable; take or give its contents instead"


class NotHostCode(LeftOut):
    """A kernel or a device function. As an overload of a host function it is no loss."""


class ExportReader:
    """`restore_path` gives the user's name for a file that the compiler saw."""

    def __init__(self, library: Binary, restore_path: Callable[[str], str]) -> None:
        self._library, self._restore_path = library, restore_path
        symbols = library.symbols
        self._names = {each.address: name for name, each in symbols if each.is_function}
        self._exports = {n: each.address for n, each in symbols if n.startswith(EXPORT)}
        self._dwarf = library.file.get_dwarf_info(relocate_dwarf_sections=False)
        functions = []
        for unit in self._dwarf.iter_CUs():
            name_files(unit, self._file_table(unit))
            functions += children(unit.get_top_DIE(), "subprogram")
        # Address 0 is left out: both dropped functions and other libraries' have it.
        self._entries = {
            at: each for each in functions if (at := attribute(each, "low_pc"))
        }
        self._kernels = kernels_among(attribute(each, "name", "") for each in functions)

    def target(self, export: str) -> int:
        """The address of the function behind an export. Several exports may share it."""
        return self._library.pointers[self._exports[export] + _FUNCTION]

    def function(self, export: str) -> HostFunction | LeftOut | None:
        """None if the function is another library's."""
        address = self.target(export)
        if (entry := self._entries.get(address)) is None:
            return None
        # The copy of a function that was also inlined has little but its address.
        entry = linked(entry, "abstract_origin") or entry
        choice, place = function_of(self._names[address]), _place(entry)
        if choice in self._kernels:
            return NotHostCode(
                choice.name, place, "it is a kernel, which needs no --host"
            )
        # nvcc replaces a device function's body on the host by one with this variable.
        if any(attribute(each, "name") == "___" for each in local_variables(entry)):
            return NotHostCode(choice.name, place, "it is a device function")
        try:
            return self._described(export, entry, choice, place)
        except Unmappable as error:
            return LeftOut(choice.name, place, str(error))

    def _described(
        self, export: str, entry: DIE, choice: Choice, place: Place
    ) -> HostFunction:
        formals = [
            (attribute(formal, "name") or f"arg{index}", linked(formal, "type"))
            for index, formal in enumerate(_formals(entry))
        ]
        at = self._exports[export] + _IS_PLAIN
        is_result_plain, *are_plain = self._library.read(at, 1 + len(formals))
        streams = [n for n, (_, declared) in enumerate(formals) if _is_stream(declared)]
        if len(streams) > 1:
            raise Unmappable("it takes several streams, and a call has only one")
        parameters = tuple(
            _parameter(name, declared, bool(are_plain[index]))
            for index, (name, declared) in enumerate(formals)
            if index not in streams
        )
        returned = linked(_having(entry, "type"), "type")
        if not is_result_plain:
            raise Unmappable(f"its result, `{spell(returned)}`, {_NOT_PLAIN}")
        declarations = ", ".join(spell(declared, name) for name, declared in formals)
        prototype = spell(returned, f"{choice.name}({declarations})")
        result = _result(returned)
        return HostFunction(
            *(choice.name, export, prototype, place, parameters),
            stream=next(iter(streams), None),
            result=result,
            returns_status=_is_status(result),
        )

    def _file_table(self, unit: Any) -> dict[int, str]:
        header = self._dwarf.line_program_for_CU(unit).header
        folders = [b"", *header.include_directory]
        paths = (os.path.join(folders[f.dir_index], f.name) for f in header.file_entry)
        return dict(enumerate(map(self._restore_path, map(os.fsdecode, paths)), 1))


def _place(entry: DIE) -> Place:
    place = place_of(_having(entry, "decl_file"))
    assert place
    return replace(place, line=attribute(_having(entry, "decl_line"), "decl_line", 1))


def _having(entry: DIE, name: str) -> DIE:
    """A definition leaves what has not changed to its declaration."""
    declaration = linked(entry, "specification")
    return declaration if declaration and attribute(entry, name) is None else entry


def _formals(function: DIE) -> Iterator[DIE]:
    for child in function.iter_children():
        if tag(child) == "formal_parameter":
            yield child
        elif tag(child) == "GNU_formal_parameter_pack":
            yield from _formals(child)


def _bare(entry: DIE | None) -> DIE | None:
    while entry is not None and tag(entry) in (*QUALIFIERS, "typedef"):
        entry = linked(entry, "type")
    return entry


def _copied(declared: DIE | None) -> DIE | None:
    """What an argument is a copy of: a `const` or rvalue reference stands for a value."""
    bare = _bare(declared)
    if bare is None or not tag(bare).endswith("reference_type"):
        return declared
    referred = linked(bare, "type")
    is_value = tag(bare) == "rvalue_reference_type" or read_qualifiers(referred).const
    return referred if is_value else declared


def _is_stream(declared: DIE | None) -> bool:
    bare = _bare(_copied(declared))
    pointee = bare and tag(bare) == "pointer_type" and _bare(linked(bare, "type"))
    return isinstance(pointee, DIE) and name_of(pointee) == "CUstream_st"


def _is_reference(declared: DIE | None) -> bool:
    bare = _bare(declared)
    return bare is not None and tag(bare).endswith("reference_type")


def _parameter(name: str, declared: DIE | None, is_plain: bool) -> HostParameter:
    copied = _copied(declared)
    try:
        if not is_plain:
            raise Unmappable(f"`{spell(declared)}` {_NOT_PLAIN}")
        ctype = read_type(copied)
    except Unmappable as error:
        raise Unmappable(f"parameter `{name}`: {error}") from error
    is_reference = isinstance(ctype, PointerType) and _is_reference(copied)
    return HostParameter(name, spell(declared), ctype, is_reference)


def _result(
    declared: DIE | None,
) -> CudaType | Literal["cudaError_t", "CUresult"] | None:
    if (bare := _bare(declared)) is None:
        return None
    try:
        ctype = read_type(linked(bare, "type") if _is_reference(bare) else declared)
    except Unmappable as error:
        raise Unmappable(f"its result: {error}") from error
    return (
        _ERRORS.get(ctype.name, ctype) if isinstance(ctype, EnumerationType) else ctype
    )


def _is_status(result: object) -> bool:
    return isinstance(result, EnumerationType) and any(
        value == 0 and _SUCCESS.fullmatch(name) for name, value in result.enumerators
    )
