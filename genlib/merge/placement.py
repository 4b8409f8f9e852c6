"""Gives each override file its module in the package, and resolves its imports."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..emit.text import USER_MODULES, Import, Module
from ..support.diagnostics import Failure, Place
from .reading import PROJECT, OverrideFile, Piece


def place(
    folders: Iterable[Iterable[OverrideFile]], generated: Sequence[Module]
) -> list[OverrideFile]:
    """The files with their final module names, and their imports updated to match."""
    taken = {module.name.partition(".")[0] for module in generated} | {USER_MODULES}
    files: list[OverrideFile] = []
    written_names: dict[Place, str] = {}
    for folder in map(list, folders):
        written_names |= {file.place: file.module for file in folder}
        files += _numbered(folder, taken)
        taken |= {file.module.partition(".")[0] for file in files}
    finder = _ImportFinder(generated, files, written_names)
    return [finder.resolved(file) for file in files]


def _numbered(files: list[OverrideFile], taken: set[str]) -> Iterator[OverrideFile]:
    """A file or folder that is named like an existing module gets its layer's number."""
    packages = {package for file in files for package in packages_of(file.module)}
    places: dict[str, Place] = {}
    for file in files:
        top, dot, rest = file.module.partition(".")
        if top in taken:
            top = f"{top}_{file.layer}"
        # A file may also be named like a folder beside it.
        module = top + dot + rest + "_" * (file.module in packages)
        if file.pieces and places.setdefault(module, file.place) != file.place:
            message = f"the module `{module}` also comes from {places[module]}"
            raise Failure(file.place, f"{message}; rename this file")
        yield replace(file, module=module)


def packages_of(module: str) -> list[str]:
    """For "a.b.c": "a" and "a.b"."""
    return [module[: dot.start()] for dot in re.finditer(r"\.", module)]


def definitions(
    generated: Iterable[Module], pieces: Iterable[tuple[str, Iterable[Piece]]]
) -> dict[str, set[str]]:
    """By the name of each module, with its leading dot: what can be imported from it."""
    defined = {f".{m.name}": {n for c in m.chunks for n in c.names} for m in generated}
    for module, kept in pieces:
        if names := {name for piece in kept for name in piece.names}:
            defined[f".{module}"] = names
    for module in list(defined):
        while module.strip("."):
            module, _, last = module.rpartition(".")
            defined.setdefault(module or ".", set()).add(last)
    return defined


class _ImportFinder:
    def __init__(
        self,
        generated: Sequence[Module],
        files: Sequence[OverrideFile],
        written_names: Mapping[Place, str],
    ) -> None:
        self._files, self._written_names = files, written_names
        self._defined = definitions(generated, ((f.module, f.pieces) for f in files))

    def resolved(self, file: OverrideFile) -> OverrideFile:
        if file.layer == PROJECT:
            return file

        def found(imports: Mapping[str, Import]) -> dict[str, Import]:
            return {
                name: self._find(each, file.layer) for name, each in imports.items()
            }

        def each_found(pieces: Iterable[Piece]) -> tuple[Piece, ...]:
            return tuple(
                replace(
                    p, inner_imports={t: found(i) for t, i in p.inner_imports.items()}
                )
                for p in pieces
            )

        return replace(
            file,
            imports=found(file.imports),
            pieces=each_found(file.pieces),
            extensions=tuple(
                replace(each, members=each_found(each.members))
                for each in file.extensions
            ),
        )

    def _find(self, origin: Import, layer: int) -> Import:
        """Resolves a user's import within the package, or else returns it unchanged."""
        if not origin.module.startswith("."):
            return origin
        path, name = origin.module[1:], origin.name
        for module in self._candidates(path, layer, origin.is_relative):
            if name in self._defined.get(f".{module}", ()) and module:
                return replace(origin, module=f".{module}")
        for module in self._candidates(
            f"{path}.{name}".lstrip("."), layer, origin.is_relative
        ):
            if f".{module}" in self._defined:
                package, _, last = module.rpartition(".")
                alias = origin.alias or name * (last != name)
                return replace(origin, module=f".{package}", name=last, alias=alias)
        # Inner modules move between releases, so look for the name in the whole package.
        defined_in = [
            module
            for module, names in self._defined.items()
            if name in names and not (name.startswith("_") or origin.is_relative)
        ]
        return (
            replace(origin, module=defined_in[0])
            if path and len(defined_in) == 1
            else origin
        )

    def _candidates(self, path: str, layer: int, is_relative: bool) -> Iterator[str]:
        """The modules that a file of `layer` may mean by `path`, the likeliest first."""
        own = [file for file in self._files if file.layer == layer]
        named = [f.module for f in own if self._written_names[f.place] == path]
        if is_relative:
            yield from (*named, path)
            return
        yield from (path, *named)
        # A file can also be named without its folders, with or without its number.
        for file in [*own, *reversed(self._files)]:
            short = "_" + Path(file.place.file).stem.removeprefix("_")
            if path in (short, f"{short}_{file.layer}"):
                yield file.module
