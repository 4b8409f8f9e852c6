"""The modules of enums, errors, constants, structs and attribute tables."""

import re
from collections.abc import Iterator

from ..bind.model import EnumClass, StructClass, StructField
from ..bind.roles.attributes import table_name
from ..bind.wrappers import Api
from ..support.formatting import docstring
from .text import ROOT, STRUCTS, Chunk, Module, indent


def type_modules(api: Api) -> Iterator[Module]:
    enums = tuple(chunk for enum in api.enums.values() for chunk in _enum(enum))
    yield Module("_enums", "The enums of cuda.h.", enums)
    # The errors are defined in the root, so that a traceback says `cu.InvalidValueError`.
    doc = f"The CUDA {api.header.release} driver API."
    yield Module(ROOT, doc, tuple(_errors(api)))
    yield Module("_constants", "The integer macros of cuda.h.", _constants(api))
    yield Module(STRUCTS, "The structs of cuda.h.", tuple(_structs(api)))
    doc = "For each attribute, the codec of its value."
    yield Module("_attributes", doc, tuple(_attributes(api)), is_public=False)


def _enum(enum: EnumClass) -> Iterator[Chunk]:
    # C makes `1 << 31` negative, and a negative flag cannot be combined with others.
    members = [
        f"{name} = {value % (1 << 32) if enum.is_flag and value < 0 else value}"
        for name, value in enum.members.values()
    ]
    body = indent([docstring(f"``{enum.c_name}``"), "", *members])
    base = "Flag" if enum.is_flag else "Enum"
    yield Chunk(f"class {enum.name}({base}):\n{body}", (enum.name,), enum.place)
    yield from _aliases(enum)


def _aliases(cls: EnumClass | StructClass) -> Iterator[Chunk]:
    for alias in cls.aliases:
        yield Chunk(f"{alias} = {cls.name}", (alias,), cls.place)


def _errors(api: Api) -> Iterator[Chunk]:
    place = api.header.enums["CUresult"].place
    for c_name, (name, code) in api.errors.items():
        text = f'class {name}(Error, code={code}):\n    """``{c_name}``"""'
        yield Chunk(text, (name,), place)


def _constants(api: Api) -> tuple[Chunk, ...]:
    constants = [each for each in api.constants.values() if not each.owner]
    text = "\n".join(f"{each.name}: Final = {each.value}" for each in constants)
    names = tuple(each.name for each in constants)
    return (Chunk(text, names, constants[0].place),) if constants else ()


def _structs(api: Api) -> Iterator[Chunk]:
    """Structs and callback types, in dependency order."""
    callbacks = dict(api.callbacks.values())

    def callback(name: str) -> Chunk:
        return Chunk(f"{name} = {callbacks.pop(name).codec}", (name,))

    for struct in api.structs.values():
        codecs = " ".join(field.python_type.codec for field in struct.fields)
        needed = [name for name in re.findall(r"\w+", codecs) if name in callbacks]
        yield from map(callback, dict.fromkeys(needed))
        yield _struct(struct)
        yield from _aliases(struct)
    yield from map(callback, list(callbacks))


def _struct(struct: StructClass) -> Chunk:
    base = "Struct" if struct.fields else "Opaque"
    layout = f"size={struct.size}, alignment={struct.alignment}"
    body = [docstring(f"``{struct.c_name}``"), "", "__slots__ = ()"]
    text = f"class {struct.name}({base}, {layout}):\n"
    text += indent([*body, *map(_field, struct.fields)])
    return Chunk(text, (struct.name,), struct.place, struct.c_name)


def _field(field: StructField) -> str:
    python_type = field.python_type
    annotation = f"Plain[{python_type.annotation}]"
    if python_type.accepts:
        annotation = f"Field[{python_type.annotation}, {python_type.accepts}]"
    tag = f", tag={field.tag}" if field.tag else ""
    return (
        f"{field.name}: {annotation} = field({field.offset}, {python_type.codec}{tag})"
    )


def _attributes(api: Api) -> Iterator[Chunk]:
    for c_name, value_types in api.attributes.items():
        enum, rows = api.enums[c_name], ""
        for member, python_type in value_types.items():
            rows += f"    {enum.literal(member)}: {python_type.codec},\n"
        name = table_name(enum)
        yield Chunk(f"{name}: dict[{enum.name}, Any] = {{\n{rows}}}", (name,))
