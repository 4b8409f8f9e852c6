"""Describes kernels and variables from a debug build, checked against the final PTX."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any

from elftools.dwarf.die import DIE

from ...support.diagnostics import Place
from ..compilers.frontend import PtxOutput
from ..compilers.ptx import PtxVariable, Slot
from ..compilers.symbols import demangle, is_local_static, kernel_name, stabilize
from ..ctype import EnumerationType, OpaqueType, Qualifiers
from ..program import (
    CompiledKernel,
    CompiledParameter,
    CompiledVariable,
    LeftOut,
    TemplateEnum,
)
from .dwarf import (
    attribute,
    children,
    linked,
    local_variables,
    place_of,
    tag,
    top_level_entries,
)
from .layout import Unmappable, read_qualifiers, read_type
from .spelling import spell

_PARAMETERS_DIFFER = "its parameters differ between architectures"
_TYPES_DIFFER = "its type differs between architectures"


class SignatureReader:
    """What the debug builds of one source say about its symbols."""

    def __init__(self, source: Place) -> None:
        self._source = source
        self._entries: dict[str, list[DIE]] = {}
        """By symbol: its entry in each debug build that has one."""
        self._places: dict[str, Place] = {}
        self.qualifiers: dict[str, Qualifiers] = {}
        """By the symbol of a variable. Only nvcc describes those inside functions."""

    def add(self, debug_build: PtxOutput) -> None:
        seen = set()
        for entry in top_level_entries(debug_build.ptx, debug_build.files):
            if tag(entry) in ("subprogram", "variable") and _symbol(entry) not in seen:
                seen.add(symbol := _symbol(entry))
                self._places.setdefault(symbol, place_of(entry) or self._source)
                self._entries.setdefault(symbol, []).append(entry)
            for variable in _static_variables(entry):
                qualifiers = read_qualifiers(linked(variable, "type"))
                symbol = _symbol(variable)
                if self.qualifiers.setdefault(symbol, qualifiers) != qualifiers:
                    # The builds disagree, so anything may write the variable.
                    self.qualifiers[symbol] = replace(
                        qualifiers, const=False, volatile=False
                    )

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._entries

    def place(self, symbol: str) -> Place:
        return self._places.get(symbol, self._source)

    def kernels(
        self, slots: Mapping[str, Mapping[str, tuple[Slot, ...]]]
    ) -> dict[str, CompiledKernel | LeftOut]:
        """Describes each symbol, given its parameters on each architecture that has it."""
        overloads = defaultdict(list)
        for symbol, by_arch in slots.items():
            overloads[kernel_name(symbol)].append(set(by_arch))
        described: dict[str, CompiledKernel | LeftOut] = {}
        for symbol, by_arch in slots.items():
            # A symbol spells the parameters' types, so other types give another symbol.
            name = kernel_name(symbol)
            if any(archs.isdisjoint(by_arch) for archs in overloads[name]):
                described[symbol] = LeftOut(
                    name, self.place(symbol), _PARAMETERS_DIFFER
                )
            else:
                described[symbol] = self._kernel(symbol, by_arch)
        return described

    def _kernel(
        self, symbol: str, slots_by_arch: Mapping[str, tuple[Slot, ...]]
    ) -> CompiledKernel | LeftOut:
        name, place = kernel_name(symbol), self.place(symbol)
        try:
            slots, *others = set(slots_by_arch.values())
            if others:
                raise Unmappable(_PARAMETERS_DIFFER)
            if symbol not in self:
                raise Unmappable("the compiler gives no debug information for it")
            formals, *elsewhere = (
                children(entry, "formal_parameter") for entry in self._entries[symbol]
            )
            parameters = _parameters(formals, slots)
            for other in elsewhere:
                for own, theirs in zip(
                    parameters, _parameters(other, slots), strict=True
                ):
                    if not _agree(own.type, theirs.type):
                        raise Unmappable(f"parameter `{own.name}`: {_TYPES_DIFFER}")
        except Unmappable as error:
            return LeftOut(name, place, str(error))
        declarations = ", ".join(
            spell(linked(formal, "type"), parameter.name)
            for formal, parameter in zip(formals, parameters, strict=True)
        )
        prototype = f"__global__ void {name}({declarations})"
        # Unlike the symbol, this has the names of enumerators.
        written = attribute(self._entries[symbol][0], "name", "")
        return CompiledKernel(
            name,
            symbol,
            prototype,
            place,
            parameters,
            tuple(slots_by_arch),
            asked_as=(written,) if "<" in written and "(" in name else (),
        )

    def variable(
        self, symbol: str, built: Sequence[PtxVariable]
    ) -> CompiledVariable | LeftOut:
        name, place = demangle(symbol), self.place(symbol)
        declared, *elsewhere = (linked(each, "type") for each in self._entries[symbol])
        try:
            ctype = read_type(declared)
            _check_size(ctype.size, {data.size for data in built})
            if not all(_agree(ctype, read_type(other)) for other in elsewhere):
                raise Unmappable(_TYPES_DIFFER)
        except Unmappable as error:
            return LeftOut(name, place, str(error))
        space, const = built[0].space, self.qualifiers[symbol].const
        return CompiledVariable(
            name, symbol, spell(declared), place, space, const, ctype
        )


def enums_taken_by(prefix: str, debug_ptx: str) -> Iterator[TemplateEnum]:
    """Those that the kernels with that `prefix` take, each as its only parameter."""
    for entry in top_level_entries(debug_ptx):
        if tag(entry) != "subprogram" or prefix not in (symbol := _symbol(entry)):
            continue
        for formal in children(entry, "formal_parameter"):
            with suppress(Unmappable):
                ctype = read_type(linked(formal, "type"))
                if isinstance(ctype, EnumerationType):
                    prototype = demangle(symbol).replace("(anonymous namespace)::", "")
                    yield TemplateEnum(prototype.partition("(")[2][:-1], ctype)


def _symbol(entry: DIE) -> str:
    return stabilize(
        attribute(entry, "MIPS_linkage_name")
        or attribute(entry, "linkage_name", attribute(entry, "name", ""))
    )


def _agree(one: Any, other: Any) -> bool:
    """Whether two builds describe the same type, or the same part of a type."""
    # A build omits the layout of a struct whose fields its code never touches.
    if isinstance(one, OpaqueType) or isinstance(other, OpaqueType):
        return getattr(one, "name", None) == getattr(other, "name", None)
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple):
        return len(one) == len(other) and all(map(_agree, one, other))
    if is_dataclass(one):
        names = (
            field.name
            for field in fields(one)
            if field.compare and field.name != "spelling"
        )
        return all(_agree(getattr(one, name), getattr(other, name)) for name in names)
    return bool(one == other)


def _static_variables(entry: DIE) -> list[DIE]:
    if tag(entry) == "variable":
        return [entry]
    return [each for each in local_variables(entry) if is_local_static(_symbol(each))]


def _parameters(
    formals: list[DIE], slots: Sequence[Slot]
) -> tuple[CompiledParameter, ...]:
    if len(formals) != len(slots):
        raise Unmappable(
            f"it has {len(slots)} parameters, but {len(formals)} when compiled with -G"
        )
    parameters = []
    end = 0
    for name, formal, slot in zip(_names(formals), formals, slots, strict=True):
        declared = linked(formal, "type")
        try:
            ctype = read_type(declared)
            _check_size(ctype.size, [slot.size])
        except Unmappable as error:
            raise Unmappable(f"parameter `{name}`: {error}") from error
        offset = end + -end % slot.alignment
        end = offset + slot.size
        parameters.append(
            CompiledParameter(
                name, spell(declared), offset, slot.size, slot.alignment, ctype
            )
        )
    return tuple(parameters)


def _names(formals: list[DIE]) -> list[str]:
    """Unique names: unnamed parameters and the members of a pack get their index."""
    written = [attribute(formal, "name") for formal in formals]
    names: list[str] = []
    for index, name in enumerate(written):
        if not name or written.count(name) > 1:
            name = f"{name or 'arg'}{index}"
            while name in written or name in names:
                name += "_"
        names.append(name)
    return names


def _check_size(described: int, built: Collection[int]) -> None:
    for size in sorted(built):
        if size != described:
            raise Unmappable(
                f"it takes {size} bytes in the compiled code, "
                f"but {described} in the debug information"
            )
