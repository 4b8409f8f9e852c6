"""Prints what an upgrade changes, as Markdown for a pull request."""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..header.fetch import load_source
from ..pipeline import PROJECT_OVERRIDES, Package, make_package
from ..support.diagnostics import Place
from ..upgrade.changes import Change, Item, Verb, affected_overrides, changes
from .generate import add_overrides

_KINDS = (
    "functions",
    "enums",
    "enum members",
    "structs",
    "fields",
    "handles",
    "constants",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side in ("old", "new"):
        parser.add_argument(
            side,
            metavar=side.upper(),
            help="a CUDA version such as 13.0, a toolkit folder or a header",
        )
    add_overrides(parser)


def run(args: argparse.Namespace) -> None:
    folders = [PROJECT_OVERRIDES, *args.overrides]
    old, new = (
        make_package(load_source(source)[0].header, source, folders, is_trial=True)
        for source in (args.old, args.new)
    )
    print("\n\n".join(_paragraphs(old, new, folders)))


def _paragraphs(old: Package, new: Package, folders: Sequence[Path]) -> Iterator[str]:
    yield f"# CUDA {old.api.header.release} to {new.api.header.release}"
    found = changes(old, new)
    if not found:
        yield "Nothing changes."
        return
    yield "\n".join(_totals(found))
    yield "## Breaking changes"
    yield from list(_lists([c for c in found if c.is_breaking])) or ["None."]
    yield "## Overrides affected"
    affected = sorted(set(affected_overrides(old, new, found)))
    lines = (f"- `{_within(folders, place)}` {why}" for place, why in affected)
    yield "\n".join(lines) or "None."
    report = new.api.report
    if todos := [*report.ctypes.values(), *report.declarations.values()]:
        yield "## To do"
        yield "\n".join(f"- {todo}" for todo in todos)
    if others := [change for change in found if not change.is_breaking]:
        yield "## Other changes"
        yield from _lists(others)


def _totals(found: list[Change]) -> Iterator[str]:
    counts = Counter((change.item.kind, change.verb) for change in found)
    yield f"| | {' | '.join(verb.value for verb in Verb)} |"
    yield "| --- |" + " ---: |" * len(Verb)
    for kind in _KINDS:
        if any(row := [counts[kind, verb] for verb in Verb]):
            yield f"| {kind} | {' | '.join(map(str, row))} |"


def _lists(found: list[Change]) -> Iterator[str]:
    for verb in Verb:
        for kind in _KINDS:
            listed = [c for c in found if c.verb is verb and c.item.kind == kind]
            if listed:
                yield f"### {kind.capitalize()} {verb.value}"
                yield "\n".join(line for change in listed for line in _lines(change))


def _lines(change: Change) -> Iterator[str]:
    yield f"- `{change.item.c_name}`: {_python(change.item)}"
    old, new = change.old, change.new
    if change.verb is Verb.CHANGED and old and new:
        if old.python != new.python:
            yield f"  - was {_python(old)}"
        for before, after in zip(old.forms, new.forms, strict=False):
            if before != after:
                yield f"  - was `{before}`\n  - now `{after}`"


def _python(item: Item) -> str:
    return ", ".join(f"`cu.{name}`" for name in item.python) or "no Python name"


def _within(folders: Sequence[Path], place: Place) -> str:
    """`place` as a path that starts at its overrides folder, the same on any machine."""
    path = Path(place.file)
    folder = next(each for each in folders if path.is_relative_to(each))
    return f"{Path(folder.name) / path.relative_to(folder)}:{place.line}"
