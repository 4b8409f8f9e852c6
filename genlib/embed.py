"""Writes files of device code as a C header, with a function that finds one by name."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from .support.diagnostics import Failure, Place
from .support.sources import MAX_BYTES, encode, read_source
from .support.writer import MARK

_ALIGNMENT = 16
_BYTES_PER_LINE = 16
_PTX = re.compile(rb"(?:^|\A\xef\xbb\xbf)[ \t]*\.version\s+\d", re.MULTILINE)


def read_images(paths: Iterable[Path]) -> dict[str, bytes]:
    """Each file's content, by its name without the folder."""
    named: dict[str, Path] = {}
    for path in paths:
        if path.name in named:
            raise Failure(
                Place.of(path),
                f"has the same name as {named[path.name]}, so a lookup could not tell "
                "them apart; rename one",
            )
        named[path.name] = path
    return {name: _read_image(path) for name, path in named.items()}


def header(images: Mapping[str, bytes], stem: str) -> str:
    """The text of the header `stem`.h."""
    prefix = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_")
    if not prefix[:1].isalpha():
        prefix = f"embedded_{prefix}".rstrip("_")
    names = sorted(images)
    arrays = "".join(_array(index, images[name]) for index, name in enumerate(names))
    rows = "".join(
        f"        {{{_literal(name)}, image_{index}, sizeof image_{index} - 1}},\n"
        for index, name in enumerate(names)
    )
    # The include guard depends on the content, so that two different headers with the
    # same name fail to compile together, and neither silently hides the other.
    digest = hashlib.sha256(f"{prefix}{arrays}{rows}".encode()).hexdigest()[:8]
    guard = f"GENLIB_{prefix}_{digest}_H".upper()
    return f"""\
/* {MARK} embed. Do not edit. */
#ifndef {guard}
#define {guard}

#include <stddef.h>
#include <string.h>

/* The content of the file called `name`, or NULL if there is none. It is aligned to
 * {_ALIGNMENT} bytes and followed by a NUL. Unless `size` is NULL, `*size` becomes its
 * length without that NUL, or 0. */
static inline const void *{prefix}_find(const char *name, size_t *size)
{{
{arrays}\
    static const struct {{
        const char *name;
        const unsigned char *data;
        size_t size;
    }} files[] = {{
{rows}\
    }};
    size_t i;

    for (i = 0; name && i < sizeof files / sizeof *files; i++) {{
        if (strcmp(name, files[i].name) == 0) {{
            if (size)
                *size = files[i].size;
            return files[i].data;
        }}
    }}
    if (size)
        *size = 0;
    return NULL;
}}

#endif
"""


def _read_image(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Failure(Place.of(path), f"larger than the limit of {MAX_BYTES >> 20} MiB")
    # PTX is read as text, since the driver would refuse an editor's byte-order mark.
    is_ptx = b"\0" not in data and _PTX.search(data) and path.is_file()
    return encode(read_source(path)) if is_ptx else data


def _array(index: int, data: bytes) -> str:
    # Not a string literal, for which C99 guarantees only 4095 characters.
    data += b"\0"
    lines = "".join(
        f"        0x{data[at : at + _BYTES_PER_LINE].hex(',').replace(',', ',0x')},\n"
        for at in range(0, len(data), _BYTES_PER_LINE)
    )
    declaration = f"static const unsigned char image_{index}[]"
    return (
        f"    {declaration} __attribute__((aligned({_ALIGNMENT}))) = {{\n"
        f"{lines}    }};\n"
    )


def _literal(name: str) -> str:
    """`name` as a C string. Octal escapes have a fixed length, and form no trigraph."""
    plain = re.sub(rb"[^\w .+-]", lambda m: b"\\%03o" % m[0][0], os.fsencode(name))
    return f'"{plain.decode()}"'
