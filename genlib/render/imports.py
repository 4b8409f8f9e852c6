"""Finds the imports that a module's chunks need, and writes them."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ..emit.runtime import BUILT_IN, RUNTIME
from ..emit.text import Chunk, Import, Module, indent, relative
from ..support.diagnostics import Failure
from ..support.formatting import WIDTH
from .chunks import LaidChunk


class UndefinedName(Exception):
    """Generated code reads an undefined name, as from a mistake in a table's expression."""

    def __init__(self, chunk: Chunk, name: str) -> None:
        super().__init__(name)
        self.chunk, self.name = chunk, name


def needed_imports(
    module: Module, names: Mapping[str, Import], laid: Mapping[str, LaidChunk]
) -> dict[str, Import]:
    """The module's imports, by the name that each binds.

    `names` has the import for each name that generated code may use.
    """
    own = {name for chunk in module.chunks for name in chunk.names}
    needs: dict[str, Import] = {}
    for statement in module.chunks:
        for chunk in (statement, *statement.members):
            if fault := laid[chunk.text].fault:
                raise Failure(chunk.place, fault)
            for name in laid[chunk.text].reads:
                if name in own:
                    continue
                origin = _origin(chunk, name, names, chunk is not statement)
                # A run-time import replaces one that is only for type checkers.
                if origin and (name not in needs or not origin.is_for_typing):
                    needs[name] = origin
            needs |= {n: each for n, each in (chunk.imports or {}).items() if "." in n}
    return needs


def _origin(
    chunk: Chunk, name: str, names: Mapping[str, Import], is_member: bool
) -> Import | None:
    if chunk.imports is None:
        if name not in names and name not in BUILT_IN:
            raise UndefinedName(chunk, name)
        return names.get(name)
    # An override's `TimeoutError` is Python's, not the package's.
    if name in chunk.imports or name in BUILT_IN:
        return chunk.imports.get(name)
    # A name that a merged member's file lacks may be an attribute of its class, so it
    # is not looked up among the exports.
    return (RUNTIME if is_member else names).get(name)


def import_statements(origins: Iterable[Import], importer: str) -> list[str]:
    """The paragraphs of imports, as black and isort would leave them."""
    origins = list(origins)
    top = [origin for origin in origins if not origin.is_for_typing]
    for_typing = [origin for origin in origins if origin.is_for_typing]
    if not for_typing:
        return _paragraphs(top, importer, WIDTH)
    top.append(Import("typing", "TYPE_CHECKING"))
    inner = "\n\n".join(_paragraphs(for_typing, importer, WIDTH - 4))
    return [*_paragraphs(top, importer, WIDTH), f"if TYPE_CHECKING:\n{indent([inner])}"]


def _paragraphs(origins: Iterable[Import], importer: str, width: int) -> list[str]:
    by_module = defaultdict[str, list[str]](list)
    paragraphs = defaultdict[int, list[str]](list)
    for module, name, alias in sorted({(o.module, o.name, o.alias) for o in origins}):
        alias = alias and f" as {alias}"
        if name:
            by_module[module].append(name + alias)
        else:
            paragraphs[_section(module)].append(f"import {module}{alias}")
    for module, names in by_module.items():
        start = f"from {relative(module, importer)} import "
        line = start + ", ".join(names)
        if len(line) > width:
            line = f"{start}(\n{indent(f'{name},' for name in names)}\n)"
        paragraphs[_section(module)].append(line)
    return ["\n".join(paragraphs[section]) for section in sorted(paragraphs)]


def _section(module: str) -> int:
    top = module.partition(".")[0]
    return 0 if top in sys.stdlib_module_names else 1 if top else 2
