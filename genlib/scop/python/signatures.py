"""Describes the functions that a C file defines, from libclang's cursors."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate

from clang import cindex

from ...support.diagnostics import Failure, Place
from ..read.cursors import in_main_file, kind_of
from ..read.scope import Key, key_of
from ..read.types import TYPES, form_of, stored_as
from .glue import cpp_names
from .model import ExportedFunction, ExportedParameter, ExportedStruct, Exports, Value

_QUALIFIERS = re.compile(r"^((static|const|volatile|(__)?restrict)\b\s*)*")
_EFFECTS = re.compile(r"\b(?!sizeof)\w+\s*\(|\+\+|--|(?<![<>=!])=(?!=)")
_NO_TYPE = Value("void", "void")


class _Unsupported(Exception):
    """Holds the type that Python has nothing for."""


def describe(
    unit: cindex.TranslationUnit, cpu_uses: Mapping[Key, str], only: Collection[str]
) -> Exports:
    """The functions in `only`, or without any there, all but `main`."""
    defined = {
        cursor.spelling: cursor
        for cursor in unit.cursor.get_children()
        if kind_of(cursor) == "FUNCTION_DECL"
        and cursor.is_definition()
        and in_main_file(cursor)
    }
    place, reader = Place(unit.spelling), _SignatureReader(cpu_uses)
    functions: list[ExportedFunction] = []
    left_out: dict[str, str] = {}
    for name in dict.fromkeys(only or (each for each in defined if each != "main")):
        if name not in defined:
            others = ", ".join(defined) or "none"
            raise Failure(place, f"there is no function `{name}`; it defines {others}")
        try:
            functions.append(reader.function(defined[name], len(functions)))
        except _Unsupported as error:
            left_out[name] = f"Python cannot call `{name}`, since {error}"
    if not functions or (only and left_out):
        reasons = "; ".join(left_out.values())
        raise Failure(place, reasons or "it defines no function but `main`")
    return Exports(tuple(functions), tuple(reader.structs.values()), left_out)


class _SignatureReader:
    def __init__(self, cpu_uses: Mapping[Key, str]) -> None:
        self.structs: dict[Key, ExportedStruct] = {}
        self._cpu_uses = cpu_uses

    def function(self, cursor: cindex.Cursor, number: int) -> ExportedFunction:
        kind = cursor.type.get_canonical()
        if kind.kind.name == "FUNCTIONPROTO" and kind.is_function_variadic():
            raise _Unsupported("it takes `...`")
        arguments = list(cursor.get_arguments())
        pointers = [each.spelling for each in arguments if _is_pointer(each.type)]
        parameters = tuple(self._parameter(each, pointers) for each in arguments)
        returned = cursor.result_type
        is_void = returned.get_canonical().kind.name == "VOID"
        declarations = ", ".join(each.declaration for each in parameters)
        return ExportedFunction(
            cursor.spelling,
            f"scop_function{number}",
            f"{returned.spelling} {cursor.spelling}({declarations or 'void'})",
            parameters,
            None if is_void else self._value(returned, "its result"),
        )

    def _parameter(
        self, cursor: cindex.Cursor, pointers: Sequence[str]
    ) -> ExportedParameter:
        name, declaration = cursor.spelling, _declaration(cursor)
        if not _is_pointer(cursor.type):
            value = self._value(cursor.type, f"`{declaration}`")
            return ExportedParameter(name, declaration, value)
        kind = cursor.type.get_canonical()
        extents: list[str | None] = []
        if form_of(kind) == "pointer":
            kind, extents = kind.get_pointee(), [None]
        is_const = kind.is_const_qualified()
        while form_of(kind) == "array":
            extents.append(_extent(kind, pointers))
            kind = kind.element_type
            is_const |= kind.is_const_qualified()
        is_void = kind.kind.name == "VOID"
        value = _NO_TYPE if is_void else self._value(kind, f"`{declaration}`")
        use = self._cpu_uses.get(key_of(cursor), "")
        return ExportedParameter(
            name, declaration, value, tuple(extents), is_const, use
        )

    def _value(self, kind: cindex.Type, owner: str) -> Value:
        canonical = kind.get_canonical()
        if form_of(kind) == "number":
            name = TYPES[stored_as(canonical)].name
            return Value(name, name.removeprefix("genlib_"))
        declaration = canonical.get_declaration()
        if kind_of(declaration) != "STRUCT_DECL" or not _is_plain(canonical):
            raise _Unsupported(
                f"{owner} needs `{kind.spelling}`; use numbers, plain structs of "
                "numbers, and pointers to those"
            )
        if (key := key_of(declaration)) not in self.structs:
            members = tuple(self._members(canonical, owner))
            name = declaration.spelling * declaration.spelling.isidentifier()
            self.structs[key] = ExportedStruct(
                name, f"scop_struct{len(self.structs)}", members
            )
        return Value(kind.spelling, self.structs[key].symbol, is_struct=True)

    def _members(self, record: cindex.Type, owner: str) -> Iterator[str]:
        fields = list(record.get_fields())
        names = cpp_names([each.spelling for each in fields])
        for field, name in zip(fields, names, strict=True):
            kind = field.type.get_canonical()
            while kind.kind.name == "CONSTANTARRAY":
                name, kind = f"{name}[{kind.element_count}]", kind.element_type
            yield f"{self._value(kind, owner).in_cpp} {name};"


def _is_pointer(kind: cindex.Type) -> bool:
    return form_of(kind) in ("pointer", "array")


def _is_plain(record: cindex.Type) -> bool:
    """Whether a struct has the layout that its members' types alone would give it."""
    end, widest = 0, 1
    for field in record.get_fields():
        kind = field.type.get_canonical()
        start = end + -end % kind.get_align()
        if field.is_bitfield() or not field.spelling.isidentifier():
            return False
        if field.get_field_offsetof() != 8 * start or kind.get_size() <= 0:
            return False
        end, widest = start + kind.get_size(), max(widest, kind.get_align())
    return end > 0 and bool(record.get_align() == widest)


def _declaration(parameter: cindex.Cursor) -> str:
    """The name goes where the type's spelling leaves room for it."""
    before, after = re.split(r"(?=[\[)]|$)", parameter.type.spelling, maxsplit=1)
    return f"{before}{' ' * (not before.endswith('*'))}{parameter.spelling}{after}"


def _extent(array: cindex.Type, pointers: Sequence[str]) -> str | None:
    """The declared length, unless it takes an array or a side effect to evaluate."""
    if array.kind.name == "CONSTANTARRAY":
        return str(array.element_count)
    text = array.spelling[array.spelling.index("[") :]
    depths = accumulate((letter == "[") - (letter == "]") for letter in text)
    length = _QUALIFIERS.sub("", text[1 : list(depths).index(0)])
    if _EFFECTS.search(length) or set(re.findall(r"\w+", length)) & set(pointers):
        return None
    return length or None
