"""Translates, builds and imports a C file's functions in one step."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...kernels import Program, Request, Text, build
from ...kernels.building.hints import PlainFailures
from ...kernels.building.this_machine import for_this_machine
from ...kernels.live_module import LiveModule
from ...support.cache import Cache, code_version
from ...support.diagnostics import Failure, Place, note
from ...support.sources import read_source
from ..schedule.sizes import TileSize
from ..settings import Settings, preprocessor_options, require_isl
from . import gcc
from .loaded import LoadedFile
from .model import CompiledFile

_Path = str | os.PathLike[str]


def load(
    path: _Path,
    *,
    only: Iterable[str] = (),
    include_dirs: Iterable[_Path] = (),
    defines: Iterable[str] = (),
    includes: Iterable[_Path] = (),
    reassociate: bool = False,
    force_gpu: bool = False,
    tile_size: int | tuple[int, int, int] | None = None,
    archs: Iterable[str] = (),
    package: str = "cu",
) -> Any:
    """A module with the functions of a C file, whose regions may run on the GPU.

    They take NumPy arrays, and GPU arrays, which are not copied. `only` names the
    functions to keep, `archs` and `package` are as for `genlib.kernels.load`, and the
    other keywords are the flags of `python -m genlib scop`. Raises
    `genlib.support.diagnostics.Failure` if the file is refused.
    """
    path = Path(path)
    options = preprocessor_options(*map(_words, (include_dirs, defines, includes)))
    sides = tile_size if isinstance(tile_size, tuple) else (tile_size,)
    tiles = None if tile_size is None else TileSize.parse(",".join(map(str, sides)))
    settings = Settings(options, reassociate, force_gpu, tiles)
    with PlainFailures():
        compiled = _compiled(path, settings, _words(only))
        request = Request(
            (Text(compiled.cuda_source, "scop.cu"),),
            archs=_words(archs),
            host=tuple(each.symbol for each in compiled.exports.functions),
            objects=(compiled.object_file,),
            wants_launchers=False,
        )
        request = for_this_machine(request, package)
        wrappers = LiveModule(request, _built(path, request), package)
    for place, message in compiled.notes:
        note(place, message)
    return LoadedFile(path.name, compiled.exports, wrappers).module


def _words(values: Any) -> tuple[str, ...]:
    is_one = isinstance(values, str | os.PathLike)
    return tuple(map(os.fspath, [values] if is_one else values))


def _compiled(path: Path, settings: Settings, only: Sequence[str]) -> CompiledFile:
    def inputs() -> str:
        text = read_source(path)
        seen = hashlib.sha256(gcc.preprocess(path, text, settings.options)).digest()
        return repr(
            (code_version(), _support_digest(), path, text, seen, settings, only)
        )

    cache, key = Cache("scop"), inputs()
    compiled: CompiledFile | None = cache.get(key)
    if compiled is None:
        require_isl()
        # Imported late, since a cached file needs neither isl nor libclang.
        from .compiling import compile_file

        compiled = compile_file(path, settings, only)
        # If a file was saved meanwhile, either version may have been read.
        if inputs() == key:
            cache.put(key, compiled)
            cache.trim()
    return compiled


def _built(path: Path, request: Request) -> Program:
    try:
        return build(request)
    except Failure as failure:
        if not (
            missing := re.search(r"undefined reference to .(\w+)", failure.message)
        ):
            raise
        raise Failure(
            Place.of(path),
            f"`{missing[1]}` is not defined; give its file in `includes`, or name the "
            "functions that do without it in `only`",
        ) from None


def _support_digest() -> bytes:
    headers = sorted(Path(__file__).parents[1].rglob("*.h"))
    return hashlib.sha256(b"".join(each.read_bytes() for each in headers)).digest()
