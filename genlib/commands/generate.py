"""Writes the `cu` package for a cuda.h, with its TODO.md."""

import argparse
from collections.abc import Container
from pathlib import Path

from ..emit.bindings_check import check_against_bindings
from ..header.fetch import load_beside_pin
from ..pipeline import PROJECT_OVERRIDES, Package, make_package
from ..render.package import MANIFEST
from ..support.diagnostics import Failure, Place
from ..support.sources import read_source
from ..support.writer import check_files, write_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "header",
        type=Path,
        metavar="HEADER",
        help="a raw or sanitized cuda.h; a missing one is made from a pin beside it",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("generated/cu"),
        metavar="DIR",
        help="the package's folder (default: %(default)s)",
    )
    add_overrides(parser)
    parser.add_argument(
        "--check",
        action="store_true",
        help="write nothing, and fail with a diff if the output is stale",
    )
    parser.add_argument(
        "--strict", action="store_true", help="fail if TODO.md would list anything"
    )


def add_overrides(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overrides",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder of your own overrides, on top of the project's",
    )


def run(args: argparse.Namespace) -> None:
    loaded = load_beside_pin(args.header, save=not args.check)
    overrides = [PROJECT_OVERRIDES, *args.overrides]
    for folder in overrides:
        if args.output.resolve().is_relative_to(folder.resolve()):
            message = f"the output would be read as overrides, since it is in {folder}"
            raise Failure(Place.of(args.output), message)
    package = make_package(loaded.header, str(args.header), overrides)
    check_against_bindings(package.api)
    files = {args.output / name: text for name, text in package.files().items()}
    if args.strict and (items := package.api.report.open_items()):
        (place, message), *rest = items
        raise Failure(place, "\n".join([message, *(f"{p}: {m}" for p, m in rest)]))
    obsolete = _obsolete(args.output, files)
    if args.check:
        check_files(files, obsolete)
        print(f"{args.output} is up to date")
    else:
        changed = write_files(files, obsolete)
        print(_summary(package, args.output, changed))


def _obsolete(folder: Path, files: Container[Path]) -> list[Path]:
    """The files that the last run wrote, and that are not among `files`."""
    if folder.exists() and not folder.is_dir():
        raise Failure(Place.of(folder), "the output must be a folder")
    manifest = folder / MANIFEST
    names = read_source(manifest).splitlines()[1:] if manifest.is_file() else []
    paths = (folder / name for name in names if folder / name not in files)
    return [path for path in paths if path.resolve().is_relative_to(folder.resolve())]


def _summary(package: Package, output: Path, changed: int) -> str:
    api = package.api
    functions, skipped = api.header.functions, api.report.skipped
    overridden = package.merged.overridden() & functions.keys()
    generated = api.wrappers.keys() - overridden
    n_skipped = len(functions.keys() & skipped.keys() - overridden)
    n_todo = len(functions) - len(generated) - len(overridden) - n_skipped
    items = len(api.report.open_items())
    return (
        f"CUDA {api.header.release}: {len(functions)} functions ({len(generated)} "
        f"generated, {len(overridden)} overridden, {n_skipped} skipped, {n_todo} to do), "
        f"{len(api.enums)} enums, {len(api.structs)} structs, {len(api.handles)} handles\n"
        f"{output}: {changed or 'no'} file{'s' * (changed != 1)} changed; "
        f"TODO.md lists {items or 'nothing'}"
    )
