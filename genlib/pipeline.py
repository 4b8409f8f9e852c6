"""The whole pipeline, from a parsed header to the text of each file of the package."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .bind.api import bind
from .bind.tables import load_tables
from .bind.wrappers import Api
from .emit.functions import prototypes_module, section_modules
from .emit.handles import HANDLES, handles_module
from .emit.runtime import RUNTIME
from .emit.text import WIDTH, Import, indent
from .emit.types import type_modules
from .header.declarations import Header
from .merge.merger import Merged, merge
from .merge.reading import read_overrides
from .render.deferring import LAZY, Deferrals
from .render.layout import (
    BUILT_IN,
    Undefined,
    banner,
    import_blocks,
    lay_out,
    typing_block,
)
from .support.diagnostics import Failure, Place
from .support.writer import MARK

MANIFEST = "FILES.txt"
# A declaration of one of these names would hide it from the generated code.
_RESERVED = (*RUNTIME, *filter(str.islower, sorted(BUILT_IN)), "Exception")
_HERE = Path(__file__).parent
# A wheel carries the overrides inside genlib; a checkout has them beside it.
PROJECT_OVERRIDES = next(
    folder / "overrides"
    for folder in (_HERE, _HERE.parent)
    if (folder / "overrides").is_dir()
)


@dataclass(frozen=True)
class Package:
    api: Api
    merged: Merged

    def functions(self) -> dict[str, str]:
        """By C name: the Python function."""
        return {
            c_name: name
            for name, export in self.merged.exports.items()
            for c_name in export.c_names
            if c_name in self.api.header.functions
        }

    def methods(self) -> dict[str, str]:
        """By C name: the method, with its class."""
        (handles,) = (m for m in self.merged.modules if m.name == HANDLES)
        return {
            c_name: f"{cls.names[0]}.{member.names[0]}"
            for cls in handles.chunks
            for member in cls.members
            for c_name in member.c_name.split()
        }

    def overrides(self) -> dict[str, list[Place]]:
        """By C name: the overrides that replace its function or its method."""
        (handles,) = (m for m in self.merged.modules if m.name == HANDLES)
        pairs = [(e.c_names, e.place) for e in self.merged.exports.values()]
        members = (member for cls in handles.chunks for member in cls.members)
        pairs += [(tuple(member.c_name.split()), member.place) for member in members]
        found: dict[str, list[Place]] = {}
        for c_names, place in pairs:
            for c_name in c_names if place and place.file.endswith(".py") else ():
                found.setdefault(c_name, []).append(place or Place(""))
        return found

    def files(self) -> dict[str, str]:
        """The text of each file, by its path in the package."""
        merged, release = self.merged, self.api.header.release
        homes = {
            name: module.name
            for module in merged.modules
            for chunk in module.chunks
            for name in (chunk.names if chunk.imports is None else ())
        } | {name: export.module for name, export in merged.exports.items()}
        names = {name: Import(f".{home}", name) for name, home in homes.items()}
        deferrals = Deferrals(merged.modules, RUNTIME | names)
        try:
            texts = lay_out(merged.modules, names, deferrals)
        except Undefined as undefined:
            chunk = undefined.chunk
            entry = self.api.tables.entry("functions", chunk.c_name)
            message = f"`{chunk.names[0]}` uses `{undefined.name}`, which is undefined"
            raise Failure(entry.place if entry else chunk.place, message) from None
        files = {f"{name.replace('.', '/')}.py": text for name, text in texts.items()}
        files["_api/__init__.py"] = (
            banner("One module for each section of cuda.h.") + "\n"
        )
        files["__init__.py"] = self._init(names, deferrals.eager)
        files["py.typed"] = f"# {MARK}.\n"
        files["INDEX.md"] = "\n".join(self._index()) + "\n"
        files["TODO.md"] = self.api.report.markdown(release)
        listed = "".join(f"{path}\n" for path in sorted(files))
        files[MANIFEST] = f"# {MARK}: the files that it may later remove.\n{listed}"
        return files

    def _init(self, imports: Mapping[str, Import], eager: Container[str]) -> str:
        exports = dict(sorted(self.merged.exports.items()))
        # A star import must not hide Python's `TimeoutError`. Such a name is exported,
        # for type checkers, by an alias and not by `__all__`.
        origins = {
            name: replace(imports[name], alias=name * (name in BUILT_IN))
            for name in exports
        }
        late = defaultdict[str, list[str]](list)
        for name, export in exports.items():
            if export.module not in eager:
                late[export.module].append(name)
        on_use = [origins.pop(name) for names in late.values() for name in names]
        first = [Import("typing", "TYPE_CHECKING"), Import(".", LAZY)]
        rows = [f'"{path}": {_listed(late[path])},' for path in sorted(late)]
        table = f"{{\n{indent(rows)}\n}}"
        call = f"{LAZY}.export_on_use(\n{indent([table])}\n)"
        at_once = import_blocks(origins.values(), width=WIDTH - 4)
        parts = [
            banner(f"The CUDA {self.api.header.release} driver API."),
            *import_blocks(first),
            f"with {LAZY}.collector_paused():\n{indent(at_once)}",
            f"{typing_block(on_use, call)}\n    del TYPE_CHECKING",
        ]
        listed = [name for name in exports if name not in BUILT_IN]
        return "\n\n".join([*parts, f"__all__ = {_listed(listed)}"]) + "\n"

    def _index(self) -> Iterator[str]:
        functions, methods = self.functions(), self.methods()
        yield f"<!-- {MARK}. Do not edit. -->"
        yield f"# From C to Python: CUDA {self.api.header.release}\n"
        yield "| C | function | method |\n| --- | --- | --- |"
        for name in self.api.header.functions:
            wrapper = self.api.wrappers.get(name)
            method = methods.get(name, "")
            if wrapper and wrapper.releases:
                method = f"{wrapper.releases.check}.close"
            cells = (name, functions.get(name), method)
            yield "| " + " | ".join(
                f"`{cell}`" if cell else "" for cell in cells
            ) + " |"


def _listed(names: Iterable[str]) -> str:
    return "[\n" + "".join(f'    "{name}",\n' for name in names) + "]"


def make_package(
    header: Header,
    source: str,
    overrides: Sequence[Path],
    *,
    is_trial: bool = False,
) -> Package:
    """The package for `header`, from the file `source`, with these override folders.

    In a trial, an override that needs an absent name is reported, and is no error.
    """
    for folder in overrides:
        if not folder.is_dir():
            raise Failure(Place.of(folder), "there is no such folder of overrides")
    api = bind(header, load_tables(overrides, header.version), source, _RESERVED)
    modules = [*type_modules(api), handles_module(api), prototypes_module(api)]
    modules += section_modules(api)
    folders = map(read_overrides, overrides)
    return Package(api, merge(api, modules, folders, is_trial=is_trial))
