"""How a launcher module declares types: for `cu`, and for type checkers.

`cu` reads descriptors, such as `("array", "float32", 3)`. They are a stored format,
which `overrides/launch/parameters/descriptors.py` lists. Type checkers read annotations.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from .. import ctype as c
from ..compilers.symbols import last_part
from ..program import TemplateEnum
from .names import Namespace
from .values import default_text, member_default

ANNOTATION_NAMES = frozenset(
    {
        "Any",
        "IntEnum",
        "Sequence",
        "annotations",
        "bool",
        "complex",
        "cu",
        "float",
        "int",
    }
)
"""The names that a launcher module itself uses, which no user's name may shadow."""

_FIELD_NAMES = ANNOTATION_NAMES | {"dtype", "self"}
_MEMBER_NAMES = frozenset(
    {"mro", "name", "value", "real", "imag", "numerator", "denominator", "conjugate"}
    | {"as_integer_ratio", "bit_count", "bit_length", "is_integer"}
    | {"from_bytes", "to_bytes"}
)
_HANDLES = {
    "texture": "cu.TexObject | None",
    "surface": "cu.SurfObject | None",
    "conditional": "cu.GraphConditionalHandle | cu.Int",
    "graph exec": "cu.GraphExec | cu.KernelPointer",
    "device node": "cu.GraphDeviceNode | cu.KernelPointer",
}


class TypeDeclarations:
    """Gives each struct and enum one class, declared before whatever needs it."""

    def __init__(self, names: Namespace, enums: Sequence[TemplateEnum] = ()) -> None:
        self._names = names
        self._template_enums = [each.type for each in enums]
        # gcc, which describes host functions, leaves an enum's namespaces out of its name.
        self._c_names = {
            replace(each.type, name=last_part(each.name)): each.name for each in enums
        } | {each.type: each.name for each in enums}
        self.classes: dict[c.StructType | c.EnumerationType, str] = {}
        self.declarations: list[str] = []
        self.imports: set[str] = set()

    def descriptor(self, ctype: c.CudaType | c.OpaqueType, spelling: str) -> str:
        match ctype:
            case c.ScalarType():
                return ascii("char" if ctype.name == "char" else ctype.dtype)
            case c.EnumerationType():
                storage = ascii(f"{'' if ctype.signed else 'u'}int{8 * ctype.size}")
                if not ctype.enumerators:
                    return storage
                return f'("enum", {self._class(ctype)}, {storage})'
            case c.OpaqueType():
                return '"void"'
            case c.PointerType():
                tag = "const " * ctype.const + "volatile " * ctype.volatile + "pointer"
                pointee = self.descriptor(ctype.pointee, "")
                return f'("{tag}", {pointee}, {spelling!a})'
            case c.VectorType():
                element = self.descriptor(ctype.element, "")
                return f'("vector", {element}, {ctype.count}, {ctype.size})'
            case c.ArrayType():
                element = self.descriptor(
                    ctype.element, spelling.partition("[")[0].strip()
                )
                return f'("array", {element}, {ctype.count})'
            case c.StructType():
                if ctype.stands_for is None:
                    return self._class(ctype)
                if isinstance(ctype.stands_for, c.ViewType):
                    return self._view(self._class(ctype), ctype.stands_for)
                meaning = self.descriptor(ctype.stands_for, spelling)
                return f'("wrapper", {self._class(ctype)}, {meaning})'
            case c.HandleType():
                return ascii(ctype.kind)
            case c.TensorMapType():
                return '"tensor map"'
        assert_never(ctype)

    def declare_template_enums(self) -> None:
        """Call it last, so that these never take the name of anything else."""
        for ctype in self._template_enums:
            self.descriptor(ctype, "")

    def annotation(self, ctype: c.CudaType) -> str:
        match ctype:
            case c.ScalarType(dtype="float4_e2m1fn_x2" | "float4_e2m1fn_x4"):
                self.imports.add("from collections.abc import Sequence")
                return "Sequence[cu.Float]"
            case c.ScalarType():
                kinds = {"bool": "bool", "complex": "complex", "float": "cu.Float"}
                return next((kinds[k] for k in kinds if k in ctype.dtype), "cu.Int")
            case c.EnumerationType():
                return f"{self._class(ctype)} | int" if ctype.enumerators else "int"
            case c.PointerType(pointee=c.PointerType() as inner):
                self.imports.add("from collections.abc import Sequence")
                return f"cu.KernelPointer | Sequence[{self.annotation(inner)}]"
            case c.PointerType():
                return "cu.KernelPointer"
            case c.VectorType() | c.ArrayType():
                self.imports.add("from collections.abc import Sequence")
                return f"Sequence[{self.annotation(ctype.element)}]"
            case c.StructType():
                if ctype.stands_for is None:
                    return self._class(ctype)
                if isinstance(ctype.stands_for, c.ViewType):
                    return f"cu.KernelPointer | {self._class(ctype)}"
                return f"{self.annotation(ctype.stands_for)} | {self._class(ctype)}"
            case c.HandleType():
                return _HANDLES[ctype.kind]
            case c.TensorMapType():
                return "cu.TensorMap"
        assert_never(ctype)

    def _view(self, cls: str, view: c.ViewType) -> str:
        pointer = self.descriptor(view.pointer, _view_spelling(view))
        facts = view.layout, view.index, view.shape
        offsets = view.extents_offset, view.strides_offset
        return f'("view", {cls}, {pointer}, {ascii((*facts, *offsets))[1:]}'

    def _class(self, ctype: c.StructType | c.EnumerationType) -> str:
        if ctype not in self.classes:
            is_enum = isinstance(ctype, c.EnumerationType)
            name = self._names.claim(ctype.name or ("Enum" if is_enum else "Struct"))
            self.classes[ctype] = name
            self.declarations.append(
                self._enum(name, ctype)
                if isinstance(ctype, c.EnumerationType)
                else self._struct(name, ctype)
            )
        return self.classes[ctype]

    def _enum(self, name: str, ctype: c.EnumerationType) -> str:
        self.imports.add("from enum import IntEnum")
        names = Namespace(_MEMBER_NAMES, public=True)
        members = [f"    {names.claim(n)} = {value}" for n, value in ctype.enumerators]
        if (c_name := self._c_names.get(ctype, name)) != name:
            members.append(f"    __c_name__ = {c_name!a}")
        return "\n".join([f"class {name}(IntEnum):", *members])

    def _struct(self, name: str, ctype: c.StructType) -> str:
        descriptors = [
            self.descriptor(field.type, field.spelling) for field in ctype.fields
        ]
        names = self._field_names(ctype)
        lines = [
            f"class {name}(cu.KernelStruct, size={ctype.size}):",
            "    __slots__ = ()",
        ]
        for own, field, descriptor in zip(
            names, ctype.fields, descriptors, strict=True
        ):
            default = member_default(field, self._names_of)
            more = f", default={default}" if default else ""
            lines.append(
                f"    {own}: {self.annotation(field.type)} = "
                f"cu.kernel_field({field.offset}, {descriptor}{more})"
            )
        return "\n".join(lines)

    def _field_names(self, ctype: c.StructType) -> list[str]:
        # In the class's body, a field would hide a class of the same name.
        used = {self.classes[t] for f in ctype.fields for t in _named_in(f.type)}
        names = Namespace(_FIELD_NAMES | used, public=True)
        return [names.claim(field.name) for field in ctype.fields]

    def _names_of(self, ctype: c.StructType) -> tuple[str, list[str]]:
        return self._class(ctype), self._field_names(ctype)

    def default(self, ctype: c.CudaType, default: c.Default) -> str | None:
        return default_text(ctype, default, self._names_of)


def _view_spelling(view: c.ViewType) -> str:
    """A short name for messages. The compiler's own is long, and shows private typedefs."""
    element = "const " * view.pointer.const + getattr(view.pointer.pointee, "name", "T")
    lengths = ["dynamic_extent" if n is None else str(n) for n in view.shape]
    if view.layout == "flat":
        return f"span<{', '.join([element, *lengths * (view.shape != (None,))])}>"
    index = f"{view.index}_t"
    if set(view.shape) == {None}:
        extents = f"dextents<{index}, {len(lengths)}>"
    else:
        extents = f"extents<{', '.join([index, *lengths])}>"
    layout = f", layout_{view.layout}" * (view.layout != "right")
    return f"mdspan<{element}, {extents}{layout}>"


def _named_in(
    ctype: c.CudaType | c.OpaqueType,
) -> list[c.StructType | c.EnumerationType]:
    """The structs and enums whose classes the descriptor of `ctype` mentions."""
    match ctype:
        case c.StructType(
            stands_for=c.ViewType(pointer=held) | (c.ArrayType() as held)
        ):
            return [ctype, *_named_in(held)]
        case c.StructType() | c.EnumerationType(enumerators=[_, *_]):
            return [ctype]
        case c.ArrayType(element=inner) | c.PointerType(pointee=inner):
            return _named_in(inner)
    return []
