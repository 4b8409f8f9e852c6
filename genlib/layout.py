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
from .deferring import LAZY, Deferrals, Detour, Unreachable, with_detours
from .diagnostics import Failure, Place
from .emit.folding import folded
from .emit.runtime import RUNTIME
from .emit.text import WIDTH, Chunk, Import, Module, indent, is_definition
from .formatting import format_python
from .parallel import spread
from .scopes import Scope
from .writer import MARK

_KEPT = 4000
"""Chunks of earlier runs fill the cache up to this many."""
_CODE = (
    "layout.py",
    "deferring.py",
    "formatting.py",
    "scopes.py",
    "emit/folding.py",
    "merge/spans.py",
)
_BUILT_IN = frozenset(dir(builtins))


class Undefined(Exception):
    """Generated code reads a name that nothing defines, as a table can make it do."""

    def __init__(self, chunk: Chunk, name: str) -> None:
        super().__init__(name)
        self.chunk, self.name = chunk, name


class _Draft(NamedTuple):
    """All that the layout of a chunk depends on."""

    text: str
    is_generated: bool
    detours: tuple[Detour, ...] = ()


class _Laid(NamedTuple):
    text: str
    reads: frozenset[str]
    """The global names that it needs."""
    fault: str = ""


class _Part(NamedTuple):
    chunk: Chunk
    is_member: bool
    draft: _Draft


def lay_out(
    modules: list[Module], names: Mapping[str, Import], deferrals: Deferrals
) -> dict[str, str]:
    """The text of each module. `names` tells where generated text finds its names."""
    parts = {module.name: list(_parts(module, deferrals)) for module in modules}
    drafts = {part.draft for each in parts.values() for part in each}
    key = cache_key([], _CODE)
    known: dict[_Draft, _Laid] = recall("layout", key) or {}
    new = sorted(drafts - known.keys(), key=lambda draft: -len(draft.text))
    laid = {draft: known[draft] for draft in drafts & known.keys()}
    if new:
        # Imports black once, before any workers are forked.
        format_python("")
        laid.update(zip(new, spread(_lay_chunk, new), strict=True))
        spare = ((draft, each) for draft, each in known.items() if draft not in laid)
        room = max(_KEPT - len(laid), 0)
        remember("layout", key, laid | dict(islice(spare, room)))
    return {m.name: _module(m, parts[m.name], names, laid) for m in modules}


def _parts(module: Module, deferrals: Deferrals) -> Iterator[_Part]:
    for chunk in module.chunks:
        yield _Part(chunk, False, _Draft(chunk.text, chunk.imports is None))
        for each in chunk.members:
            detours = deferrals.detours(module, each)
            yield _Part(each, True, _Draft(each.text, each.imports is None, detours))


def _lay_chunk(draft: _Draft) -> _Laid:
    lines = draft.text.split("\n")
    code = [line for line in lines if line.strip()[:1] not in ("", "#")]
    is_member = bool(code) and code[0][0].isspace()
    source = "class _:\n" * is_member + draft.text.strip("\n") + "\n"
    tree = ast.parse(source)
    try:
        source = with_detours(source, tree, draft.detours) if draft.detours else source
    except Unreachable as fault:
        return _Laid("", frozenset(), str(fault))
    # black goes over a text a second time unless it is exactly what it would write.
    source = format_python(folded(source) if draft.is_generated else source)
    body = source.partition("\n")[2] if is_member else source
    return _Laid(body.strip("\n"), frozenset(Scope(tree.body).reads))


def _needs(
    module: Module,
    parts: Iterable[_Part],
    names: Mapping[str, Import],
    laid: Mapping[_Draft, _Laid],
) -> dict[str, Import]:
    own = {name for chunk in module.chunks for name in chunk.names}
    needs: dict[str, Import] = {}
    places: dict[str, Place | None] = {}
    for chunk, is_member, draft in parts:
        _, reads, fault = laid[draft]
        if fault:
            raise Failure(chunk.place, fault)
        given = chunk.imports or {}
        dotted = {name: given[name] for name in given if "." in name}
        late = {detour.alias: detour.origin for detour in draft.detours}
        for name in sorted(reads - own):
            origin = late.get(name) or given.get(name)
            # An override's `TimeoutError` is Python's, not the package's.
            if origin is None and (chunk.imports is None or name not in _BUILT_IN):
                # What a spliced member reads beyond its file's names is its class's.
                is_spliced = is_member and chunk.imports is not None
                origin = (not is_spliced and names.get(name)) or RUNTIME.get(name)
            if not (origin or name in _BUILT_IN or chunk.imports is not None):
                raise Undefined(chunk, name)
            if origin and needs.setdefault(name, origin) != origin:
                message = f"`{name}` means something else at {places[name]}"
                advice = f"both end up in the module `{module.name}`, so rename one"
                raise Failure(chunk.place, f"{message}; {advice}")
            if origin and not origin.is_for_typing:
                needs[name] = origin
            places.setdefault(name, chunk.place)
            if dotted:
                needs.update(
                    (n, o) for n, o in dotted.items() if n.startswith(f"{name}.")
                )
    return needs


def _module(
    module: Module,
    parts: list[_Part],
    names: Mapping[str, Import],
    laid: Mapping[_Draft, _Laid],
) -> str:
    needs, depth = _needs(module, parts, names, laid), module.name.count(".")
    paths = {each.alias: each.path for part in parts for each in part.draft.detours}
    late = [f'{n}="{paths[n]}",' for n in sorted(paths.keys() & needs.keys())]
    for_typing = [origin for origin in needs.values() if origin.is_for_typing]
    top = [origin for origin in needs.values() if not origin.is_for_typing]
    top += [Import("typing", "TYPE_CHECKING")] * bool(for_typing)
    top += [Import(f".{LAZY}", "import_on_use")] * bool(late)
    head = [banner(module.doc), "from __future__ import annotations"]
    head += import_blocks(top, depth)
    if for_typing:
        call = f"import_on_use(\n{indent(['globals(),', *late])}\n)"
        head.append(typing_block(for_typing, call * bool(late), depth))
    body = ""
    for _, is_member, draft in parts:
        text = laid[draft].text
        is_doc = is_member and text.lstrip().startswith('"""')
        body += "\n" * (1 if is_doc else 2 if is_member else 3) + text
    body = body.lstrip("\n")
    text = "\n\n".join(head) + "\n" * (2 + is_definition(body))
    return (text + body).rstrip() + "\n"


def typing_block(origins: Iterable[Import], otherwise: str, depth: int = 0) -> str:
    """Imports for type checkers, and what Python does in their place."""
    blocks = "\n\n".join(import_blocks(origins, depth, WIDTH - 4))
    rest = f"\nelse:\n{indent([otherwise])}" if otherwise else ""
    return f"if TYPE_CHECKING:\n{indent([blocks])}{rest}"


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
