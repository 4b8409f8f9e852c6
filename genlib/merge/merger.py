"""Merges the overrides into the emitted modules.

Each file becomes a module of the package, less its `class X(cu.X)` blocks, whose
members are spliced into the generated classes. Everything moves as source text.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..bind.wrappers import Api
from ..emit.functions import section_of
from ..emit.handles import HANDLES, method_chunk
from ..emit.text import Chunk, Import, Module, is_definition
from ..support.diagnostics import Failure, Place
from .reading import PACKAGE, Extension, OverrideFile, Piece

_Folders = Iterable[list[OverrideFile]]


@dataclass(frozen=True)
class Export:
    module: str
    place: Place | None
    c_names: tuple[str, ...]
    layer: int
    """0 for what is generated, then 1, 2... for each folder of overrides."""


@dataclass(frozen=True)
class Merged:
    modules: list[Module]
    exports: dict[str, Export]
    files: list[OverrideFile]


@dataclass(frozen=True)
class _LayerFile:
    file: OverrideFile
    layer: int


def merge(
    api: Api, modules: list[Module], folders: _Folders, *, is_trial: bool
) -> Merged:
    """`modules` with the overrides, of which the first folder holds the project's."""
    sources = list(_sources(folders, [module.name for module in modules]))
    return _Merger(api, modules, sources, is_trial).merged()


def _sources(folders: _Folders, generated: list[str]) -> Iterator[_LayerFile]:
    """A user's file may be named like any module. Its own then gets a number."""
    places: dict[str, object] = dict.fromkeys([*generated, "_api"], "genlib")
    for layer, files in enumerate(folders, 1):
        taken = set(places) if layer > 1 else set()
        moved = {
            f".{file.module}": {name for piece in file.pieces for name in piece.names}
            for file in files
            if file.module in taken
        }
        for file in files:
            imports = {
                name: replace(origin, module=f"{origin.module}_{layer}")
                for name, origin in file.imports.items()
                if origin.name in moved.get(origin.module, ())
            }
            module = f"{file.module}_{layer}" if file.module in taken else file.module
            if file.pieces and places.setdefault(module, file.place) != file.place:
                message = f"the module `{module}` also comes from {places[module]}"
                raise Failure(file.place, f"{message}; rename this file")
            file = replace(file, module=module, imports=file.imports | imports)
            yield _LayerFile(file, layer)


class _Merger:
    def __init__(
        self, api: Api, modules: list[Module], sources: list[_LayerFile], is_trial: bool
    ) -> None:
        self._api, self._sources = api, sources
        self._modules = {module.name: module for module in modules}
        self._classes = {
            chunk.names[0]: chunk
            for name in (HANDLES, "_structs")
            for chunk in self._modules[name].chunks
            if chunk.c_name
        }
        report = api.report
        # What an override settles leaves no hole for the others to fall into.
        pieces = (piece for source in sources for piece in source.file.all_pieces)
        settled = {name for piece in pieces for name in piece.replaces}
        unsure = report.declarations.keys() - settled
        self._is_partial = any(
            [report.ctypes, unsure, report.unmatched, report.skipped]
        )
        self._is_trial = is_trial
        self._left_out: set[Place] = set()
        self._excused = set(api.names.values())
        """The names that may be absent through no fault of whoever uses them."""
        self._member_layers: dict[Place | None, int] = {}
        self._exports: dict[str, Export] = {}
        self._imports: dict[Place, dict[str, Import]] = {}

    def merged(self) -> Merged:
        while self._leave_out_more():
            pass
        for source in self._sources:
            self._add_module(source)
        for source in self._sources:
            for extension in source.file.extensions:
                self._splice(source, extension)
        for cls in self._classes.values():
            _check_members(cls)
        files = [source.file for source in self._sources]
        return Merged(list(self._modules.values()), self._exports, files)

    def _kept(self, pieces: Iterable[Piece]) -> list[Piece]:
        return [piece for piece in pieces if piece.place not in self._left_out]

    def _leave_out_more(self) -> bool:
        """Leaves out what needs something absent, which may leave out more."""
        self._exports = self._gather_exports()
        defined = {
            f".{name}": {n for chunk in module.chunks for n in chunk.names}
            for name, module in self._modules.items()
        }
        for source in self._sources:
            names = {n for piece in self._kept(source.file.pieces) for n in piece.names}
            defined.setdefault(f".{source.file.module}", set()).update(names)
        for name in self._modules:
            package, _, last = name.rpartition(".")
            defined.setdefault(f".{package}", set()).add(last)
        defined["."] = {*self._exports, *(name[1:] for name in defined)}

        before = len(self._left_out)
        for source in self._sources:
            file = source.file
            own = {name for piece in file.pieces for name in piece.names}
            gone = own - defined[f".{file.module}"] | {
                name
                for name, origin in file.imports.items()
                if origin.module.startswith(".")
                and origin.name not in defined.get(origin.module, ())
            }
            pieces = [(piece, "") for piece in file.pieces]
            pieces += [(m, e.name) for e in file.extensions for m in e.members]
            for piece, owner in pieces:
                if piece.place not in self._left_out:
                    self._consider(source, piece, owner, gone)
        return len(self._left_out) > before

    def _consider(
        self, source: _LayerFile, piece: Piece, owner: str, gone: set[str]
    ) -> None:
        functions = self._api.header.functions
        absent = [name for name in piece.replaces if name not in functions]
        unknown = {
            n: p for n, p in piece.from_package.items() if n not in self._exports
        }
        unknown |= dict.fromkeys(sorted(piece.uses & gone), piece.place)
        if owner in self._exports and owner not in self._classes:
            message = (
                f"only handles and structs can be extended, and `{owner}` is neither"
            )
            raise Failure(piece.place, message)
        if owner and owner not in self._classes:
            unknown[owner] = piece.place
        if not (absent or unknown):
            return
        name = next(iter(absent or unknown))
        # The project's own overrides are written for the pinned header, and so lose
        # their footing only with another. A user's are for the header at hand.
        is_excused = name in self._excused or (self._is_partial and source.layer == 1)
        if not (absent or is_excused or self._is_trial):
            raise Failure(unknown[name], f"the package has no `{name}`")
        self._left_out.add(piece.place)
        self._excused.update(piece.names)
        what = ".".join(filter(None, [owner, *piece.names[:1]])) or "a statement"
        where = f"{Path(piece.place.file).name}:{piece.place.line}"
        text = f"the override `{what}` ({where}) needs `{name}`, which is absent"
        self._api.report.unmatched[text] = piece.place

    def _gather_exports(self) -> dict[str, Export]:
        exports: dict[str, Export] = {}
        for module in self._modules.values():
            for chunk in module.chunks if module.is_public else ():
                export = Export(module.name, chunk.place, (chunk.c_name,), 0)
                for name in chunk.names if chunk.place else ():
                    _claim(exports, name, export)
        for source in self._sources:
            file = source.file
            wanted = {name for piece in file.pieces for name in piece.replaces}
            known = exports.items() if wanted else ()
            at_stake = {n: e for n, e in known if not wanted.isdisjoint(e.c_names)}
            # A function's overloads come first, and its `replaces` last.
            for piece in reversed(self._kept(file.pieces)):
                export = Export(file.module, piece.place, piece.replaces, source.layer)
                for name, old in list(at_stake.items()):
                    if not set(piece.replaces).isdisjoint(old.c_names):
                        _check_replaces(piece, source.layer, old.layer, old.place)
                        del exports[name], at_stake[name]
                for name in file.exports.intersection(piece.names):
                    if name not in exports or exports[name].module != file.module:
                        _claim(exports, name, export)
                        if piece.replaces:
                            at_stake[name] = export
        return exports

    def _file_imports(self, file: OverrideFile) -> Iterator[tuple[str, Import]]:
        for name in (name for piece in file.pieces for name in piece.names):
            yield name, Import(f".{file.module}", name)
        for name, origin in file.imports.items():
            export = self._exports.get(origin.name) if origin.module == "." else None
            yield name, (
                replace(origin, module=f".{export.module}") if export else origin
            )

    def _chunk(self, file: OverrideFile, piece: Piece) -> Chunk:
        if file.place not in self._imports:
            self._imports[file.place] = dict(self._file_imports(file))
        imports = dict(self._imports[file.place])
        package = imports.pop(PACKAGE, Import(PACKAGE))
        for name in piece.from_package:
            module = f".{self._exports[name].module}"
            if imports.get(name, Import(module)).module != module:
                message = f"`cu.{name}` would be hidden by this file's own `{name}`"
                raise Failure(piece.from_package[name], message)
            imports[name] = replace(package, module=module, name=name)
        return Chunk(piece.text, piece.names, piece.place, "", imports)

    def _add_module(self, source: _LayerFile) -> None:
        file = source.file
        pieces = self._kept(file.pieces)
        chunks = [self._chunk(file, piece) for piece in pieces]
        if chunks:
            self._modules[file.module] = Module(file.module, file.doc, _joined(chunks))
        for piece, chunk in zip(pieces, chunks, strict=True):
            if piece.replaces and (name := piece.names[0]) in piece.from_package:
                wrapper = self._api.wrappers.get(piece.replaces[0])
                module = section_of(wrapper.c.group) if wrapper else "_api.SECTION"
                raise Failure(
                    piece.from_package[name],
                    f"`cu.{name}` is this very function; for the generated one, write "
                    f"`from cu.{module} import {name} as generated`",
                )
            for c_name in piece.replaces:
                self._settle(c_name)
                self._method_for(c_name, piece, chunk)

    def _settle(self, c_name: str) -> None:
        """Takes an overridden function off the report."""
        report = self._api.report
        report.declarations.pop(c_name, None)
        for todo in report.ctypes.values():
            todo.blocks[:] = [name for name in todo.blocks if name != c_name]

    def _method_for(self, c_name: str, piece: Piece, chunk: Chunk) -> None:
        """Makes the method of a replaced function follow its new signature."""
        method, signature = self._api.methods.get(c_name), piece.signature
        if method is None:
            return
        members = self._classes[method.owner.name].members
        members[:] = [member for member in members if member.c_name != c_name]
        if signature is None or c_name != piece.replaces[0]:
            return
        if method.subject:
            fits = method.owner.name + "|DeviceMemory" * method.owner.is_pointer
            subjects = (
                a for a in signature.arguments if re.match(rf"({fits})\b", a.annotation)
            )
            subject = next(subjects, None)
            if subject is None:
                return
            method = replace(method, subject=subject.name)
        handles = {handle.name for handle in self._api.handles.values()} | {"HostPtr"}
        members.append(
            method_chunk(
                method,
                self._api.header.functions[c_name],
                piece.names[0],
                [signature],
                adopts=signature.returns in handles,
                imports=chunk.imports,
            )
        )

    def _splice(self, source: _LayerFile, extension: Extension) -> None:
        for piece in self._kept(extension.members):
            _check_super(piece, self._classes[extension.name])
            chunk = replace(
                self._chunk(source.file, piece), c_name=" ".join(piece.replaces)
            )
            for cls in self._classes.values() if piece.replaces else ():
                for old in _replaced(cls.members, piece):
                    layer = self._member_layers.get(old.place, 0)
                    _check_replaces(piece, source.layer, layer, old.place)
                    # Its overloads, which bear no mark, go with it.
                    cls.members[:] = [m for m in cls.members if m.names != old.names]
            for c_name in piece.replaces:
                self._settle(c_name)
            self._member_layers[piece.place] = source.layer
            self._classes[extension.name].members.append(chunk)


def _check_super(piece: Piece, cls: Chunk) -> None:
    """Once spliced, a member is in the generated class itself, and not below it."""
    generated = {name for each in cls.members if each.c_name for name in each.names}
    for name in generated.intersection(re.findall(r"super\(\)\.(\w+)", piece.text)):
        message = (
            f"`super().{name}` will not exist once this is merged into `{cls.names[0]}`"
        )
        raise Failure(piece.place, f"{message}; call the function that it stands for")


def _replaced(members: Iterable[Chunk], piece: Piece) -> list[Chunk]:
    replaced = set(piece.replaces)
    return [each for each in members if not replaced.isdisjoint(each.c_name.split())]


def _joined(chunks: list[Chunk]) -> list[Chunk]:
    """Joins those between which black would not put two blank lines."""
    joined = chunks[:1]
    for chunk in chunks[1:]:
        last = joined[-1]
        if is_definition(chunk.text) and not last.text.endswith(": ..."):
            joined.append(chunk)
        else:
            imports = {**(last.imports or {}), **(chunk.imports or {})}
            text, names = f"{last.text}\n{chunk.text}", last.names + chunk.names
            joined[-1] = Chunk(text, names, last.place, "", imports)
    return joined


def _check_replaces(
    piece: Piece, layer: int, old_layer: int, old: Place | None
) -> None:
    if old_layer == layer:
        names = " and ".join(piece.replaces)
        raise Failure(piece.place, f"{names} is already replaced at {old}")


def _claim(exports: dict[str, Export], name: str, export: Export) -> None:
    if name in exports:
        raise _clash(
            name, export.place, exports[name].place, is_override=export.layer > 0
        )
    exports[name] = export


def _check_members(cls: Chunk) -> None:
    fields = re.findall(r"^    (\w+):", cls.text, re.MULTILINE)
    seen = dict.fromkeys(fields, cls)
    for member in cls.members:
        for name in member.names:
            other = seen.setdefault(name, member)
            is_override = bool(member.place and member.place.file.endswith(".py"))
            # Within a file, a name recurs for overloads and for a property's setter.
            recurs = (
                is_override
                and other.place
                and member.place
                and other.place.file == member.place.file
            )
            if other is not member and not recurs:
                qualified = f"{cls.names[0]}.{name}"
                raise _clash(
                    qualified, member.place, other.place, is_override=is_override
                )


def _clash(
    name: str, here: Place | None, there: Place | None, *, is_override: bool
) -> Failure:
    advice = "give one of them a `rename` or a `method` in the tables"
    if is_override:
        advice = 'rename it, or mark it with `@replaces("cuFunction")`'
    return Failure(here, f"`{name}` is already defined by {there}; {advice}")
