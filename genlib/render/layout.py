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
from operator import attrgetter

from ..emit.runtime import RUNTIME
from ..emit.text import WIDTH, Chunk, Import, Module, indent, is_definition
from ..merge.scopes import NameUse
from ..support.cache import Cache, code_version
from ..support.diagnostics import Failure, Place
from ..support.formatting import FORMATTER, Unformattable, format_python
from ..support.parallel import spread
from ..support.writer import MARK
from .deferring import LAZY, Deferrals, Detour, Unreachable, with_detours

_KEPT = 4000
"""Chunks of earlier runs fill the cache up to this many."""
_CODE = (*FORMATTER, __name__, Detour.__module__, NameUse.__module__)
BUILT_IN = frozenset(dir(builtins))
_SPELLING = attrgetter("module", "name", "alias")


class Undefined(Exception):
    """Generated code reads a name that nothing defines, as a table can make it do."""

    def __init__(self, chunk: Chunk, name: str) -> None:
        super().__init__(name)
        self.chunk, self.name = chunk, name


_Draft = tuple[str, bool, tuple[Detour, ...]]
"""What the layout of a chunk depends on: its text, if genlib wrote it, its detours."""
_Laid = tuple[str, tuple[str, ...], str]
"""A chunk's text, the global names that it reads, and what is wrong with it.

These are plain tuples, of which a pickle holds thousands at little cost."""
_Part = tuple[Chunk, bool, _Draft]
"""A chunk, whether it is a member, and its draft."""


def lay_out(
    modules: list[Module], names: Mapping[str, Import], deferrals: Deferrals
) -> dict[str, str]:
    """The text of each module. `names` tells where generated text finds its names."""
    parts = {module.name: list(_parts(module, deferrals)) for module in modules}
    drafts = {draft for each in parts.values() for _, _, draft in each}
    cache, key = Cache("layout"), code_version(_CODE)
    known: dict[_Draft, _Laid] = cache.get(key) or {}
    new = sorted(drafts - known.keys(), key=lambda draft: -len(draft[0]))
    laid = {draft: each for draft, each in known.items() if draft in drafts}
    if new:
        # Imports black once, before any workers are forked.
        format_python("")
        with spread(_lay_chunk, new) as results:
            laid.update(zip(new, results, strict=True))
        spare = ((draft, each) for draft, each in known.items() if draft not in laid)
        room = max(_KEPT - len(laid), 0)
        cache.put(key, laid | dict(islice(spare, room)))
        cache.trim()
    return {m.name: _module(m, parts[m.name], names, laid) for m in modules}


def _parts(module: Module, deferrals: Deferrals) -> Iterator[_Part]:
    for chunk in module.chunks:
        detours = deferrals.of_statement(module, chunk)
        yield chunk, False, (chunk.text, chunk.imports is None, detours)
        for each in chunk.members:
            detours = deferrals.of_member(module, each)
            yield each, True, (each.text, each.imports is None, detours)


def _lay_chunk(draft: _Draft) -> _Laid:
    text, _, detours = draft
    code = [line for line in text.split("\n") if line.strip()[:1] not in ("", "#")]
    is_member = bool(code) and code[0][0].isspace()
    source = "class _:\n" * is_member + text.strip("\n") + "\n"
    tree = ast.parse(source)
    try:
        source = with_detours(source, tree, detours) if detours else source
        source = format_python(source)
    except (Unreachable, Unformattable) as fault:
        return "", (), str(fault)
    body = source.partition("\n")[2] if is_member else source
    reads = map(sys.intern, sorted(NameUse(tree.body).reads))
    return body.strip("\n"), tuple(reads), ""


def _needs(
    module: Module,
    parts: Iterable[_Part],
    names: Mapping[str, Import],
    laid: Mapping[_Draft, _Laid],
) -> dict[str, Import]:
    own = {name for chunk in module.chunks for name in chunk.names}
    needs: dict[str, Import] = {}
    places: dict[str, Place | None] = {}
    # Generated text finds a name where it found it before.
    settled = set(own)
    for chunk, is_member, draft in parts:
        (_, is_generated, detours), (_, reads, fault) = draft, laid[draft]
        if fault:
            raise Failure(chunk.place, fault)
        if is_generated and settled.issuperset(reads):
            continue
        given = chunk.imports or {}
        dotted = {name: given[name] for name in given if "." in name}
        late = {detour.alias: detour.origin for detour in detours}
        for name in reads:
            if name in (settled if is_generated else own):
                continue
            origin = late.get(name) or given.get(name)
            # An override's `TimeoutError` is Python's, not the package's.
            if origin is None and (is_generated or name not in BUILT_IN):
                # What a spliced member reads beyond its file's names is its class's.
                is_spliced = is_member and not is_generated
                origin = (not is_spliced and names.get(name)) or RUNTIME.get(name)
            if is_generated and not (origin or name in BUILT_IN):
                raise Undefined(chunk, name)
            known = origin and needs.setdefault(name, origin)
            if known is not origin and known != origin:
                message = f"`{name}` means something else at {places[name]}"
                advice = f"both end up in the module `{module.name}`, so rename one"
                raise Failure(chunk.place, f"{message}; {advice}")
            if origin and not origin.is_for_typing:
                needs[name] = origin
            places.setdefault(name, chunk.place)
            if dotted:
                inside = (n for n in dotted if n.startswith(f"{name}."))
                needs.update({n: dotted[n] for n in inside})
        settled.update(reads if is_generated else ())
    return needs


def _module(
    module: Module,
    parts: list[_Part],
    names: Mapping[str, Import],
    laid: Mapping[_Draft, _Laid],
) -> str:
    needs, depth = _needs(module, parts, names, laid), module.name.count(".")
    paths = {d.alias: d.path for _, _, (_, _, detours) in parts for d in detours}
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
        text = laid[draft][0]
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
    for module, name, alias in sorted(set(map(_SPELLING, origins))):
        alias = alias and f" as {alias}"
        if name:
            by_module[module].append(name + alias)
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
