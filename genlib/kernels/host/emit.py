"""Declares host functions in a launcher module. `cu.HostCode` reads this."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import ctype as c
from ..compilers.symbols import stabilize
from ..declarations.outline import split
from ..emit.families import templates_text
from ..emit.members import with_types
from ..emit.names import Namespace
from ..emit.types import TypeDeclarations
from ..emit.values import REQUIRED
from ..program import DeclaredTemplate, Image, Program, TemplateParameter, Unit
from .model import CompiledLibrary, HostFunction, HostParameter
from .selection import anchor_symbol
from .shared_types import in_terms_of

_STREAM = "stream"
_BODY = "\n    raise NotImplementedError  # The decorator gives the real function."
"""Type checkers refuse a bare docstring as the body of a function that has a result."""
_NUMBERS = {"cu.Int": "int", "cu.Float": "float"}


class _Family(NamedTuple):
    c_name: str
    members: list[str]
    """The names of its overloads and template instances."""
    templates: list[DeclaredTemplate]


class HostDeclarations:
    """The parts of a module for its host functions. Without any, each part is empty."""

    def __init__(
        self, program: Program, names: Namespace, types: TypeDeclarations
    ) -> None:
        self._library, self._units, self._types = program.host, program.units, types
        self._code = names.claim("_host_functions") if program.host else ""
        self._functions: dict[str, HostFunction] = {}
        self.families: dict[str, _Family] = {}
        groups: dict[str, list[HostFunction]] = defaultdict(list)
        for function in program.host.functions if program.host else ():
            groups[_template_name(function.name)].append(function)
        self._templates = program.host.templates if program.host else ()
        for template in self._templates:
            groups.setdefault(template.name, [])
        kernels = {
            _template_name(each.name)
            for unit in program.units
            for declared in (unit.kernels, unit.templates)
            for each in declared
        }
        for name, group in groups.items():
            self._claim(name, group, " host" * (name in kernels), names)
        self.names = [*self._functions, *self.families]

    def _claim(
        self, name: str, group: Sequence[HostFunction], suffix: str, names: Namespace
    ) -> None:
        templates = [each for each in self._templates if each.name == name]
        if [each.name for each in group] == [name] and not templates:
            self._functions[names.claim(name + suffix)] = group[0]
            return
        members: list[str] = []
        self.families[names.claim(name + suffix)] = _Family(name, members, templates)
        counts = Counter(each.name for each in group)
        for function in group:
            wanted = function.name + suffix
            if function.name == name or counts[function.name] > 1:
                wanted = with_types(wanted, (p.spelling for p in function.parameters))
            members.append(names.claim(wanted))
            self._functions[members[-1]] = function

    def code(self, format: int) -> list[str]:
        return (
            [f"{self._code} = {self._host_code(self._library, format)}"]
            if self._library
            else []
        )

    def _host_code(self, library: CompiledLibrary, format: int, more: str = "") -> str:
        sources = ", ".join(unit.name for unit in self._units)
        more += ", keeps_state=False" * (not library.keeps_state)
        more += ", stays=True" * library.stays
        return f"cu.HostCode({sources!a}, format={format}, libraries={[*library.needs]!a}{more})"

    def instance(
        self,
        library: CompiledLibrary,
        name: str,
        code: str,
        format: int,
        docstring: Callable[[str], str],
    ) -> list[str]:
        """Declares as `code` a `library` that was built later, and as `name` its one function."""
        (function,) = in_terms_of(library.functions, self._types.classes)
        host_code = self._host_code(library, format, f", shares_with={self._code}")
        return [
            f"{code} = {host_code}",
            self._function(name, function, code, docstring),
        ]

    def inside(self, unit: Unit) -> str:
        """For a source with variables, the argument by which its launchers use the library."""
        used = {symbol for kernel in unit.kernels for symbol, _ in kernel.accesses}
        # A `const` variable may as well exist twice.
        can_change = used or not all(each.const for each in unit.variables)
        if not (self._library and can_change):
            return ""
        used |= {each.symbol for each in unit.kernels}
        used |= {each.symbol for each in unit.variables}
        number = next(n for n, each in enumerate(self._units) if each is unit)
        # Under -rdc all sources are one unit, where a symbol that repeats is numbered.
        symbols = {
            name: symbol
            for file, private in enumerate(self._library.private_symbols)
            if file == number or len(self._units) == 1
            for symbol in private
            for name in (stabilize(symbol), f"{stabilize(symbol)}_in_file_{file}")
            if name in used
        }
        arguments = f"{unit.name!a}, {anchor_symbol(number)!a}, {symbols!a}"
        return f", inside={self._code}.device_code({arguments})"

    def functions(self, docstring: Callable[[str], str]) -> list[str]:
        """Call this once the kernels' types are declared."""
        functions = in_terms_of(tuple(self._functions.values()), self._types.classes)
        declared = [
            self._function(name, function, self._code, docstring)
            for name, function in zip(self._functions, functions, strict=True)
        ]
        return [*declared, *map(self._family, self.families)]

    def _function(
        self,
        name: str,
        function: HostFunction,
        code: str,
        docstring: Callable[[str], str],
    ) -> str:
        return (
            _head(name, function, code, self._types)
            + textwrap.indent(docstring(f"``{function.prototype}``"), "    ")
            + _BODY * (_result(function, self._types)[1] != "None")
        )

    def _family(self, name: str) -> str:
        c_name, names, templates = self.families[name]
        c_names = {each: self._functions[each].name for each in names}
        members = ", ".join(
            f"({own}, {[split(full[len(c_name) + 1 :])] * (full != c_name)!a})"
            for own, full in c_names.items()
        )
        arguments = f"__name__, {name!a}, {c_name!a}, [{members}]"
        if templates:
            arguments += f", [{templates_text(templates, [_STREAM], _is_no_stream)}]"
        return f'{name} = cu.KernelFamily({arguments}, flag="--host")'

    def images(self) -> list[tuple[str, Image]]:
        return [(self._code, self._library.image)] if self._library else []


def _is_no_stream(parameter: TemplateParameter) -> bool:
    return not re.search(r"\b(cudaStream_t|CUstream)\b", parameter.spelling)


def _template_name(name: str) -> str:
    """`name` without its own template arguments. Those of its class stay."""
    depth = 0
    for index in reversed(range(len(name))):
        depth += (name[index] == ">") - (name[index] == "<")
        if depth == 0:
            return name[:index] if name[index] == "<" else name
    return name


def _head(name: str, function: HostFunction, code: str, types: TypeDeclarations) -> str:
    """The decorator and the head of a function, whose body is to be its docstring."""
    names = Namespace([_STREAM]).claim_all([each.name for each in function.parameters])
    result, returned = _result(function, types)
    descriptors, declared = [ascii(function.symbol), result, repr(function.stream)], []
    default = None
    for own, parameter in zip(names, function.parameters, strict=True):
        descriptor, annotation = _parameter(parameter, types)
        descriptors.append(f"{own}={descriptor}")
        default = types.default(parameter.type, parameter.default) or (
            default and REQUIRED
        )
        declared.append(f"{own}: {annotation}" + f" = {default}" * bool(default))
    declared += ["*", f"{_STREAM}: cu.StreamLike | None = None"]
    return (
        f"@{code}.function({', '.join(descriptors)})\n"
        f"def {name}({', '.join(declared)},) -> {returned}:\n"
    )


def _parameter(parameter: HostParameter, types: TypeDeclarations) -> tuple[str, str]:
    ctype = parameter.type
    descriptor = types.descriptor(ctype, parameter.spelling)
    if parameter.is_reference:
        return f'("reference", {descriptor})', "cu.HostMemory | cu.OnHost"
    is_view = isinstance(ctype, c.StructType) and isinstance(
        ctype.stands_for, c.ViewType
    )
    takes_array = is_view or isinstance(ctype, c.PointerType)
    return descriptor, types.annotation(ctype) + " | cu.OnHost" * takes_array


def _result(function: HostFunction, types: TypeDeclarations) -> tuple[str, str]:
    result = function.result
    if result is None or isinstance(result, str):
        return ascii(result), "None"
    descriptor, annotation = types.descriptor(result, ""), types.annotation(result)
    if function.returns_status:
        return f'("status", {descriptor})', "None"
    if isinstance(result, c.PointerType):
        return descriptor, "cu.DevicePtr | None"
    return descriptor, _NUMBERS.get(annotation, annotation)
