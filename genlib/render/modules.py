"""Joins a module's chunks and imports into its text.

The methods of the handle and struct classes call the functions, whose modules import
the classes. To break that cycle, those two modules import the higher layers last.
"""

import re
import sys
from collections.abc import Collection, Mapping

from ..emit.text import (
    BELOW_CLASSES,
    ROOT,
    STRUCTS,
    Chunk,
    Import,
    Module,
    is_definition,
)
from ..support.writer import MARK
from .chunks import LaidChunk
from .imports import import_statements, needed_imports

_IMPORT = re.compile(
    r"^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )", re.MULTILINE
)
_LONE_COMMENT = re.compile(r"(#.*\n)+\n")
"""One that a blank line parts from the code below, so that black spaces it as a statement."""
_LENIENT = (
    '# mypy: disable-error-code="attr-defined, import-not-found, import-untyped, '
    'no-untyped-call, unused-ignore"'
)


def module_text(
    module: Module,
    names: Mapping[str, Import],
    laid: Mapping[str, LaidChunk],
) -> str:
    if module.is_verbatim:
        return _for_any_checker(
            f"{banner(source=module.source)}\n{module.chunks[0].text}"
        )
    needs = needed_imports(module, names, laid)
    late = {n: needs.pop(n) for n in list(needs) if _is_above(needs[n], module.name)}
    head = [banner(module.doc, module.source)]
    # In the package's root, this would add the public name `annotations`.
    head += ["from __future__ import annotations"] * (module.name != ROOT)
    head += import_statements(needs.values(), module.name)
    body = []
    for chunk in module.chunks:
        reads = (name for each in chunk.members for name in laid[each.text].early_reads)
        if early := [late.pop(name) for name in reads if name in late]:
            body.append("\n".join(import_statements(early, module.name)))
        body.append(_statement(chunk, laid))
    if late:
        body.append(_late_imports(late.values(), module.name))
    text = "\n\n".join(head)
    for number, statement in enumerate(body):
        starts_block = is_definition(statement) and not _LONE_COMMENT.match(statement)
        is_apart = starts_block or (number and _ends_block(body[number - 1]))
        text += "\n" * (3 if is_apart else 2) + statement
    return _for_any_checker(text + "\n")


def _for_any_checker(text: str) -> str:
    """A vendored package is checked with its user's settings, and beside whichever
    versions of other packages are installed, if any."""
    imported = {name for names in _IMPORT.findall(text) for name in names if name}
    if imported <= sys.stdlib_module_names | {"numpy", "typing_extensions"}:
        return text
    return text.replace("\n", f"\n{_LENIENT}\n", 1)


def _ends_block(statement: str) -> bool:
    return is_definition(statement) or "\ndef " in statement or "\nclass " in statement


def _is_above(origin: Import, module: str) -> bool:
    is_ours = origin.module.startswith(".") and not origin.is_for_typing
    return (
        module in BELOW_CLASSES and is_ours and origin.top not in BELOW_CLASSES[module]
    )


def _late_imports(origins: Collection[Import], module: str) -> str:
    """The structs come first, since the functions need them."""
    structs = [origin for origin in origins if origin.top == STRUCTS]
    others = [origin for origin in origins if origin.top != STRUCTS]
    paragraphs = import_statements(structs, module) + import_statements(others, module)
    note = "# These modules need the classes above, and only the methods need them."
    return f"{note}\n" + "\n\n".join(paragraphs)


def _statement(chunk: Chunk, laid: Mapping[str, LaidChunk]) -> str:
    text = laid[chunk.text].text
    for member in chunk.members:
        inner = laid[member.text].text
        text += "\n" if inner.lstrip().startswith('"""') else "\n\n"
        if member.source:
            text += f"    # From {_printable(member.source)}:\n"
        text += inner
    return text


def banner(doc: str = "", source: str = "") -> str:
    text = f"# {MARK}. Do not edit: change an override, and generate again."
    if source:
        text = f"# {MARK} from {_printable(source)}. Edit that, and generate again."
    doc = doc.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    ending = "\n" if "\n" in doc or doc.endswith('"') else ""
    return f'{text}\n"""{doc}{ending}"""' if doc else text


def _printable(path: str) -> str:
    return path if path.isprintable() else ascii(path)
