"""From one C file to the text of three CUDA files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..diagnostics import Failure, Place
from ..sources import encode, read_source
from .emit_files import Offload, header_file, host_file, kernel_file
from .macros import constant_macros
from .names import Names
from .parse import parse_program
from .plan import bounded_context, make_plan
from .pragmas import find_regions
from .read import read_region


@dataclass(frozen=True)
class Translation:
    files: dict[str, str]
    """The text of each file, by its name."""
    notes: list[tuple[Place, str]]


def translate(path: Path, options: Sequence[str] = ()) -> Translation:
    """Translates `path`, with `options` for the preprocessor."""
    if re.search(r'["\\\x00-\x1f\ud800-\udfff]', str(path)):
        message = "`#include` cannot name a file with these characters; rename it"
        raise Failure(Place.of(path), message)
    text = read_source(path)
    source, unit = encode(text), parse_program(str(path), text, options)
    regions = find_regions(unit, source)
    parts, notes = [], []
    if not regions:
        notes.append((Place.of(path), "no `#pragma scop`; the program stays as it is"))
    for number, region in enumerate(regions):
        function = re.sub(r"\W", "_", f"scop_{path.stem}_{number}", flags=re.ASCII)
        names = Names()
        code = read_region(unit, region, names)
        with bounded_context(region.place) as context:
            if plan := make_plan(function, code, names, context):
                macros = constant_macros(unit, source, region, options)
                parts.append(Offload.of(region, plan, macros))
            else:
                message = "no loop of this region is parallel; it stays as it is"
                notes.append((region.place, message))
    header = f"{path.stem}_kernel.hu"
    files = {
        f"{path.stem}_host.cu": host_file(path, source, header, parts),
        f"{path.stem}_kernel.cu": kernel_file(path, header, parts),
        header: header_file(path, parts),
    }
    return Translation(files, notes)
