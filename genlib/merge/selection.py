"""Decides which overrides apply to the header at hand, and what the package exports."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..bind.wrappers import Api
from ..emit.text import Import, Module
from ..support.diagnostics import Failure, Place
from .placement import definitions
from .reading import PROJECT, OverrideFile, Piece


@dataclass(frozen=True)
class Export:
    module: str
    place: Place | None
    c_names: tuple[str, ...]
    layer: int


@dataclass(frozen=True)
class Selection:
    exports: Mapping[str, Export]
    left_out: Mapping[Place, str]
    """For each piece that was left out: the message that names what it lacks."""

    def kept(self, pieces: Iterable[Piece]) -> list[Piece]:
        return [piece for piece in pieces if piece.place not in self.left_out]


def select(
    api: Api,
    modules: Sequence[Module],
    files: Sequence[OverrideFile],
    classes: Iterable[str],
    is_trial: bool,
) -> Selection:
    """`classes` are those that can be extended. In a trial, a missing name is no error."""
    return _Selector(api, modules, files, set(classes), is_trial).selection()


class _Selector:
    def __init__(
        self,
        api: Api,
        modules: Sequence[Module],
        files: Sequence[OverrideFile],
        classes: set[str],
        is_trial: bool,
    ) -> None:
        self._api, self._modules, self._files = api, modules, files
        self._classes, self._is_trial = classes, is_trial
        report = api.report
        replaced = {name for f in files for p in f.all_pieces for name in p.replaces}
        unsure = report.declarations.keys() - replaced
        self._is_partial = any(
            [report.ctypes, unsure, report.unmatched, report.skipped]
        )
        """Whether the package lacks something that the pinned header would give."""
        self._excused = set(api.names.values())
        """The names whose absence leaves out the overrides that use them, without an
        error."""

    def selection(self) -> Selection:
        """Leaving out one piece may leave out those that need it, and so on."""
        left_out: dict[Place, str] = {}
        while True:
            selection = Selection(self._exports(Selection({}, left_out)), left_out)
            if not (more := self._unfit(selection)):
                return selection
            left_out = left_out | more

    def _unfit(self, selection: Selection) -> dict[Place, str]:
        kept = ((file.module, selection.kept(file.pieces)) for file in self._files)
        defined = definitions(self._modules, kept)
        defined["."] |= selection.exports.keys()

        def absent(imports: Mapping[str, Import]) -> set[str]:
            return {
                name
                for name, origin in imports.items()
                if origin.module.startswith(".")
                and origin.name not in defined.get(origin.module, ())
            }

        unfit = {}
        for file in self._files:
            own = {name for piece in file.pieces for name in piece.names}
            gone = own - defined.get(f".{file.module}", set()) | absent(file.imports)
            groups = [
                ("", file.pieces),
                *((e.name, e.members) for e in file.extensions),
            ]
            for owner, pieces in groups:
                for piece in selection.kept(pieces):
                    lacking = gone.intersection(piece.uses)
                    lacking.update(*map(absent, piece.inner_imports.values()))
                    if why := self._objection(file, piece, owner, lacking, selection):
                        unfit[piece.place] = why
        return unfit

    def _objection(
        self,
        file: OverrideFile,
        piece: Piece,
        owner: str,
        lacking: set[str],
        selection: Selection,
    ) -> str:
        """Why `piece`, a member of the class `owner` if any, is left out; "" if it is kept.

        Raises if the missing name is a mistake in the override.
        """
        exports = selection.exports
        absent = [n for n in piece.replaces if n not in self._api.header.functions]
        unknown = {n: p for n, p in piece.from_package.items() if n not in exports}
        unknown |= dict.fromkeys(sorted(lacking), piece.place)
        if owner and owner not in self._classes:
            if owner in exports:
                message = "only handles and structs can be extended"
                raise Failure(piece.place, f"{message}, and `{owner}` is neither")
            unknown[owner] = piece.place
        if not (absent or unknown):
            return ""
        name = next(iter(absent or unknown))
        # The project's overrides are written for the pinned header, so with another
        # header they may miss names. A user's are written for the header at hand.
        is_excused = name in self._excused or (
            self._is_partial and file.layer == PROJECT
        )
        if not (absent or is_excused or self._is_trial):
            raise Failure(unknown[name], f"the package has no `{name}`")
        self._excused.update(piece.names)
        what = ".".join(filter(None, [owner, *piece.names[:1]])) or "a statement"
        where = f"{Path(piece.place.file).name}:{piece.place.line}"
        return f"the override `{what}` ({where}) needs `{name}`, which is absent"

    def _exports(self, selection: Selection) -> dict[str, Export]:
        exports: dict[str, Export] = {}
        for module in self._modules:
            for chunk in module.chunks if module.is_public else ():
                export = Export(module.name, chunk.place, (chunk.c_name,), 0)
                for name in chunk.names if chunk.place else ():
                    _claim(exports, name, export)
        for file in self._files:
            # In reverse, since `@replaces` is on the implementation, after the overloads.
            for piece in reversed(selection.kept(file.pieces)):
                for name, old in list(exports.items()) if piece.replaces else ():
                    if any(map(piece.replaces.__contains__, old.c_names)):
                        require_later_layer(piece, file.layer, old.layer, old.place)
                        del exports[name]
                export = Export(file.module, piece.place, piece.replaces, file.layer)
                for name in file.exports.intersection(piece.names):
                    if name not in exports or exports[name].module != file.module:
                        _claim(exports, name, export)
        return exports


def require_later_layer(
    piece: Piece, layer: int, old_layer: int, old: Place | None
) -> None:
    if old_layer == layer:
        names = " and ".join(piece.replaces)
        raise Failure(piece.place, f"{names} is already replaced at {old}")


def _claim(exports: dict[str, Export], name: str, export: Export) -> None:
    if name in exports:
        raise clash(name, export.place, exports[name].place, export.layer > 0)
    exports[name] = export


def clash(
    name: str, here: Place | None, there: Place | None, is_override: bool
) -> Failure:
    advice = "give one of them a `rename` or a `method` in the tables"
    if is_override:
        advice = 'rename it, or mark it with `@replaces("cuFunction")`'
    return Failure(here, f"`{name}` is already defined by {there}; {advice}")
