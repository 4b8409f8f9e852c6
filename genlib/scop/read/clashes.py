"""Finds the program's own names that nvcc declares too, such as `min` or `float3`.

nvcc includes CUDA's headers and some of the C library's in each file, unasked. A second
definition is then an error, or worse, an overload that a call may not choose.
"""

import re
from functools import cache

from clang import cindex

from .cursors import in_main_file, kind_of, source_of, span_of
from .parse import parse_program
from .pragmas import conditions_at

_LIBRARY = ("ctype", "math", "stdio", "stdlib", "string", "time")
_CUDA = re.compile(
    r"""
    (make_)? (u?(char|short|int|long|longlong) | float | double) [1-4]
    | dim3 | blockDim | blockIdx | gridDim | threadIdx | warpSize | std
    | u?(ll)?(min|max) | all | any | ballot | clock64
    | atomic(Add|And|CAS|Dec|Exch|Inc|Max|Min|Or|Sub|Xor)
    | (tex|surf)([123]D|Cubemap)\w*
    | d(add|mul|sub) | (float|u?int|u?ll)2double | double2u?(int|ll)
    | ( (cos|sin|sincos)pi | cyl_bessel_i[01] | erf(cinv|cx|inv) | fdivide
      | r?norm([34]d)? | normcdf(inv)? | rcbrt | rhypot | rsqrt ) f?
    | fpclassify | is(finite|normal|unordered|(greater|less)(equal)?|lessgreater) | signbit
    """,
    re.VERBOSE,
)
_TAGS = ("STRUCT_DECL", "UNION_DECL", "ENUM_DECL")


def clashing_names(unit: cindex.TranslationUnit) -> list[str]:
    """Those that a macro at the top of the host file can give another name."""
    # The files of `-include` come before that macro.
    later = {unit.spelling}
    for each in unit.get_includes():
        if each.source and each.source.name in later:
            later.add(each.include.name)
    defined, fixed = set(), set()
    for cursor in _declarations(unit):
        name, location = cursor.spelling, cursor.location
        if not (_CUDA.fullmatch(name) or name in _library_names()):
            continue
        is_own = location.file and location.file.name in later
        if not is_own or location.is_in_system_header or _must_keep_its_name(cursor):
            fixed.add(name)
        elif cursor.is_definition() or _is_tentative(cursor):
            defined.add(name)
    return sorted(defined - fixed)


def _must_keep_its_name(cursor: cindex.Cursor) -> bool:
    """Whether it is a macro, is shared with other files, or gives way to nvcc's."""
    if kind_of(cursor) == "MACRO_DEFINITION":
        return True
    is_linked = cursor.linkage == cindex.LinkageKind.EXTERNAL and kind_of(cursor) in (
        "FUNCTION_DECL",
        "VAR_DECL",
    )
    if is_linked and not (cursor.is_definition() or in_main_file(cursor)):
        return True
    conditions = b"".join(conditions_at(source_of(cursor), span_of(cursor).start))
    words = (
        rb"__CUDA|__NVCC|__cplusplus|__VECTOR_TYPES|\b%b\b" % cursor.spelling.encode()
    )
    return bool(re.search(words, conditions))


def _is_tentative(cursor: cindex.Cursor) -> bool:
    """`double y1[9];` defines the array, though a later line may still give it values."""
    is_extern = cursor.storage_class == cindex.StorageClass.EXTERN
    return kind_of(cursor) == "VAR_DECL" and not is_extern


def _declarations(unit: cindex.TranslationUnit) -> list[cindex.Cursor]:
    """Those at file scope, and the macros."""
    found = list(unit.cursor.get_children())
    for cursor in found:
        if kind_of(cursor) in _TAGS:
            inner = cursor.get_children()
            found += [c for c in inner if kind_of(c) in (*_TAGS, "ENUM_CONSTANT_DECL")]
    return [c for c in found if kind_of(c).endswith(("_DECL", "MACRO_DEFINITION"))]


@cache
def _library_names() -> frozenset[str]:
    text = "".join(f"#include <{each}.h>\n" for each in _LIBRARY)
    unit = parse_program("library.c", text, ["-D_GNU_SOURCE"], check=False)
    names = (c.spelling for c in _declarations(unit) if kind_of(c).endswith("_DECL"))
    return frozenset(n for n in names if n.isidentifier() and not n.startswith("_"))
