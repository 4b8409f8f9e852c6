"""Joins chunks into the text of modules, with their imports, laid out by black.

black is most of the cost of a run. So it gets each chunk alone, on all cores, and
only the chunks that it has not seen lately.
"""

import ast
import builtins
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from .cache import cache_key, recall, remember
from .diagnostics import Failure, Place
from .emit.folding import folded
from .emit.handles import HANDLES
from .emit.runtime import RUNTIME
from .emit.text import WIDTH, Chunk, Import, Module, indent, is_definition
from .formatting import format_python
from .parallel import spread
from .scopes import Scope
from .writer import MARK

_KEPT = 4000
"""Chunks of earlier runs fill the cache up to this many."""
_CODE = ("layout.py", "formatting.py", "scopes.py", "emit/folding.py")
_BUILT_IN = frozenset(dir(builtins))


class Undefined(Exception):
    """Generated code reads a name that nothing defines, as a table can make it do."""

    def __init__(self, chunk: Chunk, name: str) -> None:
        super().__init__(name)
        self.chunk, self.name = chunk, name


class _Laid(NamedTuple):
    text: str
    reads: frozenset[str]
    """The global names that it needs."""


def lay_out(modules: list[Module], names: Mapping[str, Import]) -> dict[str, str]:
    """The text of each module. `names` tells where generated text finds its names."""
    chunks = {chunk.text: chunk for module in modules for chunk in _all_chunks(module)}
    key = cache_key([], _CODE)
    known: dict[str, _Laid] = recall("layout", key) or {}
    new = sorted(chunks.keys() - known.keys(), key=len, reverse=True)
    laid = {text: known[text] for text in chunks.keys() & known.keys()}
    if new:
        # Imports black once, before any workers are forked.
        format_python("")
        drafts = [folded(t) if chunks[t].imports is None else t for t in new]
        laid.update(zip(new, spread(_lay_chunk, drafts), strict=True))
        spare = ((text, each) for text, each in known.items() if text not in laid)
        room = max(_KEPT - len(laid), 0)
        remember("layout", key, laid | dict(islice(spare, room)))
    needs = {module.name: _needs(module, names, laid) for module in modules}
    late = _importers_of(HANDLES, needs)
    return {m.name: _module(m, needs[m.name], late, laid) for m in modules}


def _all_chunks(module: Module) -> Iterator[Chunk]:
    for chunk in module.chunks:
        yield chunk
        yield from chunk.members


def _lay_chunk(text: str) -> _Laid:
    code = [line for line in text.split("\n") if line.strip()[:1] not in ("", "#")]
    is_member = bool(code) and code[0][0].isspace()
    # black goes over a text a second time unless it is exactly what it would write.
    source = format_python("class _:\n" * is_member + text.strip("\n") + "\n")
    tree = ast.parse(source)
    body = source.partition("\n")[2] if is_member else source
    return _Laid(body.strip("\n"), frozenset(Scope(tree.body).reads))


def _needs(
    module: Module, names: Mapping[str, Import], laid: Mapping[str, _Laid]
) -> dict[str, Import]:
    own = {name for chunk in module.chunks for name in chunk.names}
    needs: dict[str, Import] = {}
    places: dict[str, Place | None] = {}
    for chunk in _all_chunks(module):
        given = chunk.imports or {}
        dotted = {name: given[name] for name in given if "." in name}
        for name in sorted(laid[chunk.text].reads - own):
            origin = given.get(name)
            # An override's `TimeoutError` is Python's, not the package's.
            if origin is None and (chunk.imports is None or name not in _BUILT_IN):
                origin = names.get(name) or RUNTIME.get(name)
            if not (origin or name in _BUILT_IN or chunk.imports is not None):
                raise Undefined(chunk, name)
            if origin and needs.setdefault(name, origin) != origin:
                message = f"`{name}` means something else at {places[name]}"
                advice = f"both end up in the module `{module.name}`, so rename one"
                raise Failure(chunk.place, f"{message}; {advice}")
            if origin and not origin.is_for_typing:
                needs[name] = origin
            places.setdefault(name, chunk.place)
            needs.update((n, o) for n, o in dotted.items() if n.startswith(f"{name}."))
    return needs


def _targets(origin: Import) -> set[str]:
    """The names that a module of the package, which `origin` imports, may have."""
    if origin.is_for_typing or not origin.module.startswith("."):
        return set()
    return {origin.module[1:], f"{origin.module}.{origin.name}".lstrip(".")}


def _importers_of(name: str, needs: Mapping[str, Mapping[str, Import]]) -> set[str]:
    """The modules that cannot be imported before the module `name` has run."""
    imported = {
        module: {target for origin in origins.values() for target in _targets(origin)}
        for module, origins in needs.items()
    }
    found = {name}
    while more := {module for module in imported if imported[module] & found} - found:
        found |= more
    return found


def _module(
    module: Module,
    needs: Mapping[str, Import],
    late: set[str],
    laid: Mapping[str, _Laid],
) -> str:
    def is_last(origin: Import) -> bool:
        """Classes come first, so that what their methods call can import them."""
        has_members = module.name in (HANDLES, "_structs")
        return has_members and bool(_targets(origin) & (late - {HANDLES}))

    depth = module.name.count(".")
    for_typing = [origin for origin in needs.values() if origin.is_for_typing]
    top = [o for o in needs.values() if not (is_last(o) or o.is_for_typing)]
    top += [Import("typing", "TYPE_CHECKING")] * bool(for_typing)
    last = [origin for origin in needs.values() if is_last(origin)]
    head = [banner(module.doc), "from __future__ import annotations"]
    head += import_blocks(top, depth)
    if for_typing:
        blocks = "\n\n".join(import_blocks(for_typing, depth, WIDTH - 4))
        head.append(f"if TYPE_CHECKING:\n{indent([blocks])}")
    statements = [_statement(chunk, laid) for chunk in module.chunks]
    if last:
        comment = "# Last, since these modules import the classes above."
        # The structs' own last imports must not find a module that is half loaded.
        structs = [origin for origin in last if origin.module == "._structs"]
        others = [origin for origin in last if origin.module != "._structs"]
        imports = [*import_blocks(structs, depth), *import_blocks(others, depth)]
        statements.append("\n".join([comment, *imports]))
    text = "\n\n".join(head) + "\n" * (2 + is_definition("".join(statements[:1])))
    return (text + "\n\n\n".join(statements)).rstrip() + "\n"


def _statement(chunk: Chunk, laid: Mapping[str, _Laid]) -> str:
    text = laid[chunk.text].text
    for member in chunk.members:
        laid_member = laid[member.text].text
        is_doc = laid_member.lstrip().startswith('"""')
        text += ("\n" if is_doc else "\n\n") + laid_member
    return text


def banner(doc: str) -> str:
    text = f"# {MARK}. Do not edit: change an override, and generate again."
    doc = doc.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    ending = "\n" if "\n" in doc or doc.endswith('"') else ""
    return f'{text}\n"""{doc}{ending}"""' if doc else text


def import_blocks(
    origins: Iterable[Import], depth: int = 0, width: int = WIDTH
) -> list[str]:
    """The import statements, as black and isort would leave them."""
    by_module = defaultdict[str, list[str]](list)
    blocks = defaultdict[int, list[str]](list)
    for origin in sorted(set(origins)):
        module, alias = origin.module, f" as {origin.alias}" * bool(origin.alias)
        if origin.name:
            by_module[module].append(origin.name + alias)
        else:
            blocks[_section(module)].append(f"import {module}{alias}")
    for module, names in by_module.items():
        start = f"from {'.' * depth * module.startswith('.')}{module} import "
        line = start + ", ".join(names)
        if len(line) > width:
            line = f"{start}(\n{''.join(f'    {name},{chr(10)}' for name in names)})"
        blocks[_section(module)].append(line)
    return ["\n".join(blocks[section]) for section in sorted(blocks)]


def _section(module: str) -> int:
    top = module.partition(".")[0]
    return 0 if top in sys.stdlib_module_names else 1 if top else 2
