"""Builds a request: reuses cached sources, and compiles the others in parallel."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...support.diagnostics import Failure, Place
from ..compilers import archs
from ..compilers.flags import sort_flags
from ..compilers.includes import IncludeScanner, ScannedSource
from ..compilers.search import find_toolkit
from ..compilers.toolkit import INSTALL
from ..host.libraries import with_headers
from ..program import Program, Unit
from ..request import Request
from . import selection
from .cache import BuildCache
from .hints import PlainFailures, left_out_for
from .host_functions import build_with_host
from .plan import BuildOutcome, BuildPlan
from .releases import combined, split

_NO_SUCH_INSTANCE = (
    "these arguments do not name one instance of the template; check their number, their "
    "types and ranges, and the template's constraints. An enum needs its enumerator's name"
)


def build(request: Request, *, progress: bool = True) -> Program:
    """Compiles each source, or raises `Failure` for the first that does not compile.

    Threads may build at once. With `progress`, a slow build shows a bar on a terminal.
    """
    with PlainFailures():
        if len(request.cuda) < 2:
            return _build(request, progress)
        return combined([_build(each, progress) for each in split(request)])


def _build(request: Request, progress: bool) -> Program:
    plan = _plan(request)
    cache = BuildCache(plan)
    scanner = IncludeScanner(plan.flags.include_dirs, plan.toolkit.include_dirs)
    # Patterns that overlap on a command line name a file twice.
    distinct = {
        os.path.realpath(each) if isinstance(each, Path) else each: each
        for each in request.sources
    }
    sources = list(map(scanner.scan, distinct.values()))
    if request.host:
        kernels = partial(build, progress=progress)
        return build_with_host(
            request, plan, distinct.values(), sources, cache, kernels
        )
    if plan.flags.link:
        sources = [replace(first, linked=tuple(sources[1:])) for first in sources[:1]]
    cached = list(map(cache.get, sources))
    missing = [each for each, hit in zip(sources, cached, strict=True) if not hit]
    fresh = iter(_compile(plan, missing, cache, progress) if missing else ())
    outcomes = [hit or next(fresh) for hit in cached]
    return Program(_units(plan.only, outcomes), plan.archs, plan.toolkit.version)


def _plan(request: Request) -> BuildPlan:
    selection.check_names(request.only)
    toolkit = find_toolkit("".join(request.cuda))
    flags = sort_flags(with_headers(request, toolkit))
    only = tuple(sorted(set(request.only)))
    chosen = archs.choose(request.archs, toolkit.archs)
    if flags.link:
        if ptx := next(filter(archs.is_ptx, request.archs), None):
            raise Failure(
                None, f"--arch {ptx}: -rdc=true links cubins, and gives no PTX"
            )
        chosen = tuple(arch for arch in chosen if not archs.is_ptx(arch))
    return BuildPlan(
        toolkit, chosen, only, flags, request.shares_variables, request.host_templates
    )


def _compile(
    plan: BuildPlan, sources: Sequence[ScannedSource], cache: BuildCache, progress: bool
) -> list[BuildOutcome]:
    # Imported late: these imports take longer than a fully cached build.
    from concurrent.futures import ThreadPoolExecutor

    try:
        from tqdm import tqdm

        from .assembly import Assembler
        from .compilation import Compilation
        from .translation import Translation, Translator
    except ModuleNotFoundError as error:
        raise Failure(None, f"{error.name} is missing; run {INSTALL}") from error

    def translate(source: ScannedSource) -> Translation:
        return Translator(plan, source, workers, assembler, bar.update).run()

    def compile_one(source: ScannedSource) -> BuildOutcome:
        first, *linked = source.parts
        others = source_threads.map(translate, linked)
        parts = [translate(first), *others]
        outcome = Compilation(plan, source, parts, workers, assembler, bar.update).run()
        cache.put(source, outcome)
        return outcome

    cores = len(os.sched_getaffinity(0))
    targets = len(archs.targets(plan.archs))
    steps = sum(len(each.parts) * targets + len(plan.archs) for each in sources)
    bar = tqdm(
        desc="compiling",
        total=steps,
        unit="step",
        leave=False,
        delay=0.3,
        disable=None if progress else True,
    )
    # Only the workers run compilers. A source's own thread mostly waits for them.
    workers, source_threads = ThreadPoolExecutor(cores), ThreadPoolExecutor(2 * cores)
    assembler = Assembler(plan, workers)
    try:
        return list(source_threads.map(compile_one, sources))
    finally:
        workers.shutdown(cancel_futures=True)
        source_threads.shutdown(cancel_futures=True)
        bar.close()
        cache.trim()


def _units(only: Sequence[str], outcomes: Sequence[BuildOutcome]) -> tuple[Unit, ...]:
    """Leaves out each instance that no source compiles. Raises if nothing else is left."""
    units = [outcome.unit for outcome in outcomes]
    for name in only:
        if any(name in outcome.matched for outcome in outcomes):
            continue
        tried = [n for n, outcome in enumerate(outcomes) if name in outcome.rejected]
        if not tried:
            raise _not_found(name, outcomes)
        unit, failure = units[tried[0]], outcomes[tried[0]].rejected[name]
        if not any(each.kernels for each in units):
            message = (
                _NO_SUCH_INSTANCE
                if 'deduce "auto"' in failure.message
                else failure.message
            )
            raise Failure(failure.place, f"--only {name}: {message}")
        left_out = left_out_for(name, failure.place or Place(unit.name), failure)
        units[tried[0]] = replace(unit, left_out=(*unit.left_out, left_out))
    return tuple(units)


def _not_found(name: str, outcomes: Sequence[BuildOutcome]) -> Failure:
    names = sorted({each for outcome in outcomes for each in outcome.kernel_names})
    nearest = ", ".join(difflib.get_close_matches(name, names, n=5, cutoff=0))
    hint = f"; the nearest are {nearest}" if nearest else ""
    return Failure(
        None,
        f"--only {name}: no such kernel{hint}"
        "\n(a template needs its arguments, as in 'reduce<float, 256>')",
    )
