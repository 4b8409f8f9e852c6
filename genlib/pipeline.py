"""The whole pipeline, from a parsed header to the text of each file of the package."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .bind.api import bind
from .bind.tables import load_tables
from .bind.wrappers import Api
from .emit.facts import facts_module
from .emit.functions import section_modules
from .emit.handles import handles_module
from .emit.runtime import BUILT_IN, RUNTIME
from .emit.types import type_modules
from .header.declarations import Header
from .merge.merger import Merged, merge
from .merge.reading import PROJECT, read_overrides
from .merge.used_names import keep_used_names
from .render.package import render
from .support.diagnostics import Failure, Place
from .support.sources import files_in

# Generated code uses these names, so no declaration may shadow one.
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
        """By C name: the name of the Python function."""
        names = self.merged.by_c_name()
        return {c: names[c] for c in self.api.header.functions if c in names}

    def files(self) -> dict[str, str]:
        """The text of each file, by its path in the package."""
        return render(self.api, self.merged)


def make_package(
    header: Header, source: str, overrides: Sequence[Path], *, is_trial: bool = False
) -> Package:
    """The package for `header`, from the file `source`, with these override folders.

    In a trial, an override that needs an absent name is reported, and is no error.
    """
    for folder in overrides:
        if not folder.is_dir():
            raise Failure(Place.of(folder), "there is no such folder of overrides")
    tables = load_tables(overrides, header)
    api = bind(header, tables, source, _RESERVED)
    modules = [facts_module(api), *type_modules(api), handles_module(api)]
    modules += section_modules(api)
    folders = [read_overrides(each, n) for n, each in enumerate(overrides, PROJECT)]
    merged = merge(api, modules, folders, is_trial=is_trial)
    has_users_tables = any(files_in(each, ".toml") for each in overrides[1:])
    if has_users_tables and not is_trial:
        own = load_tables(overrides[:1], header)
        merged = keep_used_names(merged, api, bind(header, own, source, _RESERVED))
    if not is_trial:
        merged = replace(merged, report=merged.report.without_unmatched(tables.ahead))
    return Package(replace(api, report=merged.report), merged)
