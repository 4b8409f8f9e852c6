"""From one C file to the text of three CUDA files."""

import mmap
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import islpy as isl
from clang import cindex

from ..support.diagnostics import Failure, Place
from ..support.sources import encode, read_source
from .analyse.budget import OverBudget, bounded
from .analyse.obstacles import Note
from .emit.files import Offload, header_file, host_file, kernel_file
from .emit.host import Replacement, with_calls
from .read.clashes import clashing_names
from .read.fingerprint import fingerprints
from .read.names import RegionNames
from .read.overloads import overloaded_functions
from .read.parse import parse_program
from .read.pragmas import find_regions, independent_loops, with_escapes
from .read.reach import reached_regions
from .read.region import read_region
from .read.scope import Scope
from .read.symbols import symbol_prefix
from .read.syntax import RegionCode
from .schedule.plan import make_plan
from .settings import Settings


@dataclass(frozen=True)
class TranslatedProgram:
    files: dict[str, str]
    """The text of each file, by its name."""
    notes: list[Note]
    unit: cindex.TranslationUnit
    replacements: list[Replacement]
    """The regions that may go to the GPU."""


def translate(
    path: Path, settings: Settings, only: Collection[str] = ()
) -> TranslatedProgram:
    """If `only` names functions, the regions that those cannot reach stay as they are."""
    options = settings.options
    if re.search(r'["\\\x00-\x1f]', path.name):
        message = "`#include` cannot name a file with such characters; rename it"
        raise Failure(Place.of(path), message)
    text = with_escapes(read_source(path))
    source, unit = encode(text), parse_program(str(path), text, options)
    regions = find_regions(unit, source)
    prefix, overloaded = symbol_prefix(unit, path.stem), overloaded_functions(unit)
    independent = independent_loops(unit, source)
    scopes: list[Scope] = []
    offloads: list[Offload] = []
    notes: list[Note] = []
    if not regions:
        notes.append((Place.of(path), "no `#pragma scop`; the program stays as it is"))
    for number, region in enumerate(
        reached_regions(unit, regions, only) if only else regions
    ):
        scope, names = Scope.of(unit, region), RegionNames()
        name = f"{prefix}_{number}"
        code = read_region(scope, names, name, independent)
        if offload := _offload(name, code, names, settings, notes):
            scopes.append(scope)
            offloads.append(offload)
    texts = list(
        zip(scopes, (each.interface.declarations() for each in offloads), strict=True)
    )
    clashing = clashing_names(unit)
    renamed = [*(each.name for each in overloaded), *clashing]
    prints = fingerprints(unit, source, options, texts, renamed)
    replacements = [
        Replacement(scope.region, offload.interface, fingerprint)
        for scope, offload, fingerprint in zip(scopes, offloads, prints, strict=True)
    ]
    header, program = f"{path.stem}_kernel.hu", with_calls(
        source, replacements, options
    )
    files = {
        f"{path.stem}_host.cu": host_file(path, header, overloaded, clashing, program),
        f"{path.stem}_kernel.cu": kernel_file(path, header, offloads),
        header: header_file(path, offloads),
    }
    return TranslatedProgram(files, notes, unit, replacements)


def _offload(
    function: str,
    code: RegionCode,
    names: RegionNames,
    settings: Settings,
    notes: list[Note],
) -> Offload | None:
    # The analysis runs in a child process, which shares this byte.
    is_ordered = mmap.mmap(-1, 1)

    def on_ordered() -> None:
        is_ordered[0] = True

    def analyze(
        context: isl.Context, *, reorder: bool, tile: bool
    ) -> tuple[Offload | None, list[Note]]:
        plan, remarks = make_plan(
            function,
            code,
            names,
            context,
            reorder=reorder,
            reassociate=settings.reassociate,
            tile=tile,
            tile_size=settings.tile_size,
            on_ordered=on_ordered,
        )
        offload = Offload.of(plan, force_gpu=settings.force_gpu) if plan else None
        return offload, remarks

    def attempt(*, reorder: bool, tile: bool, remark: str = "") -> Offload | None:
        analysis = partial(analyze, reorder=reorder, tile=tile)
        offload, remarks = bounded(analysis, code.place)
        notes.extend([(code.place, remark)] * bool(remark) + remarks)
        return offload

    with suppress(OverBudget):
        return attempt(reorder=True, tile=True)
    if is_ordered[0]:  # Otherwise this try would only repeat the first.
        with suppress(OverBudget):
            remark = "the search for tiles reached its limit; the kernels have none"
            return attempt(reorder=True, tile=False, remark=remark)
    message = "the search for a better order of the loops reached its limit"
    return attempt(
        reorder=False, tile=False, remark=f"{message}; they keep their order"
    )
