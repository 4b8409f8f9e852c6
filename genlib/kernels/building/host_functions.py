"""Builds a request that has host functions: their library, and beside it the kernels."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from ...support.diagnostics import Failure
from ..compilers.includes import ScannedSource
from ..compilers.symbols import last_part
from ..declarations.enums import possible_enums
from ..declarations.kernels import function_declarations
from ..host import libraries, selection
from ..host.model import CompiledLibrary, HostPlan
from ..program import Program
from ..request import Request, Text
from .cache import BuildCache
from .plan import BuildPlan
from .source_lines import paths_for_tools


def build_with_host(
    request: Request,
    plan: BuildPlan,
    given: Iterable[Path | Text],
    sources: Sequence[ScannedSource],
    cache: BuildCache,
    build_kernels: Callable[[Request], Program],
) -> Program:
    """`given` has the request's sources, each once, and `sources` what was read of them."""
    templates = [_templates_with_enums(request, source) for source in sources]
    # Compiling a source only to find no kernels would take as long as its library does.
    with_kernels = tuple(
        (
            each
            if plan.only
            or templates[number]
            or (request.wants_launchers and selection.has_device_code(source))
            else Text(f"// {number}", source.main.path.name)
        )
        for number, (each, source) in enumerate(zip(given, sources, strict=True))
    )
    if plan.lacks_for_nvcc:
        raise Failure(None, f"host functions need {plan.lacks_for_nvcc}")
    with ThreadPoolExecutor(1) as beside:
        library = beside.submit(_library, request, plan, sources, cache)
        names = tuple(sorted(set[str]().union(*templates)))
        program = build_kernels(
            replace(request, sources=with_kernels, host=(), host_templates=names)
        )
        return replace(program, host=library.result())


def _templates_with_enums(request: Request, source: ScannedSource) -> set[str]:
    """The names of the chosen templates in `source` that may take an enum."""
    if not request.wants_launchers:
        return set()
    chosen = (selection.parse(each).name for each in request.host)
    names = {last_part(each.partition("<")[0].strip()) for each in chosen}
    declarations = function_declarations(source.user_files, names)
    return {each.name for each in declarations if possible_enums([each])}


def _library(
    request: Request,
    plan: BuildPlan,
    sources: Sequence[ScannedSource],
    cache: BuildCache,
) -> CompiledLibrary:
    mains = (paths_for_tools(each, {0: str(each.main.path)})[0] for each in sources)
    host = HostPlan(
        *(plan.toolkit, plan.flags, plan.archs, tuple(sources)),
        paths_for_tools=tuple(mains) if plan.flags.debug else (),
        functions=tuple(map(selection.parse, sorted(set(request.host)))),
        kernel_instances=tuple(selection.Choice(n) for n in plan.only if "<" in n),
        libraries=libraries.locate(request.libraries, plan.toolkit),
        objects=request.objects,
        defers_templates=request.defers_templates,
    )
    settings = host.functions, host.libraries, host.objects, host.defers_templates
    key = repr((settings, list(map(cache.key, sources))))
    library: CompiledLibrary | None = cache.fetch(key)
    if library is None:
        # Imported late, as the kernels' compilation is.
        from ..host.builder import build_library

        library = build_library(host)
        cache.store(key, library, library.dependencies)
        cache.trim()
    return library
