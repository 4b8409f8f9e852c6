"""Builds and imports launchers in one step, for the GPUs that are present."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .building.builder import build
from .building.hints import PlainFailures
from .building.this_machine import for_this_machine
from .live_module import LiveModule
from .notes import report
from .request import Request, Text

_Path = str | os.PathLike[str]


def load(
    *paths: _Path,
    source: str | None = None,
    archs: Iterable[str] = (),
    only: Iterable[str] = (),
    include_dirs: Iterable[_Path] = (),
    defines: Iterable[str] = (),
    options: Iterable[str] = (),
    host: Iterable[str] = (),
    libraries: Iterable[str] = (),
    cuda: Iterable[_Path] = (),
    package: str = "cu",
) -> Any:
    """The module that `python -m genlib kernels` would write, without a file.

    It compiles a missing instance of a template on first use.

    Takes `.cu` files, or the text of one as `source`. The keywords are the command's
    flags. Raises `genlib.support.diagnostics.Failure` with the compiler's message.
    """
    sources: list[Path | Text] = [*map(Path, paths)]
    if source is not None:
        sources.append(Text(source))
    if not sources:
        raise TypeError("load() needs the path of a .cu file, or `source`")
    request = Request(
        tuple(sources),
        _as_tuple(archs),
        _as_tuple(only),
        tuple(map(Path, _as_tuple(include_dirs))),
        _as_tuple(defines),
        _as_tuple(options),
        _as_tuple(host),
        _as_tuple(libraries),
        tuple(map(str, _as_tuple(cuda))),
        defers_templates=True,
    )
    with PlainFailures():
        request = for_this_machine(request, package)
        program = build(request)
    report(program, can_compile=True)
    return LiveModule(request, program, package).module


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return (values,) if isinstance(values, str | os.PathLike) else tuple(values)
