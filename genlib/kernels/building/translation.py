"""Compiles one source into PTX for every architecture, and describes what it defines.

    source -> PTX with debug information -> signatures
           -> PTX for each architecture

NVRTC and nvcc both stop at PTX, so all that follows is the same for either.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ...support.diagnostics import Failure, Place
from ..compilers import archs
from ..compilers.dialect import find_difference
from ..compilers.frontend import Frontend, PtxOutput
from ..compilers.includes import ScannedSource
from ..compilers.nvcc import Nvcc
from ..compilers.nvrtc import Nvrtc
from ..compilers.ptx import PtxModule
from ..compilers.symbols import is_local_static
from ..compilers.toolkit import FLAG_VARIABLES
from ..ctype import Qualifiers
from ..declarations import enums
from ..declarations.defaults import with_defaults
from ..declarations.kernels import function_declarations, kernel_declarations
from ..describe.local_statics import probe_statics
from ..describe.signatures import SignatureReader, enums_taken_by
from ..describe.variable_access import is_compiler_data
from ..program import CompiledKernel, CompiledVariable, LeftOut, TemplateEnum
from . import selection
from .assembly import Assembler
from .plan import BuildPlan
from .source_lines import paths_for_tools

_NEEDS_NVCC = "(host code and most C++ headers need {})"
_ARCHITECTURE_MACRO = re.compile(r"_ARCH|NV_\w*TARGET")
# A source that both compilers read alike fails its own checks under both.
_OWN_CHECK = re.compile(r"[\w ]*error: (static assertion failed|#error directive)")


@dataclass(frozen=True, slots=True)
class Translation:
    """A source after the compiler, and before the assembler."""

    place: Place
    compiler: Literal["nvrtc", "nvcc"]
    modules: Mapping[str, PtxModule]
    """By target, such as `compute_90`."""
    kernels: Mapping[str, CompiledKernel | LeftOut]
    """The chosen kernels by symbol, in the order of the source."""
    variables: Mapping[str, CompiledVariable | LeftOut]
    """The user's own variables, in the same way."""
    qualifiers: Mapping[str, Qualifiers]
    enums: tuple[TemplateEnum, ...]
    chosen: Mapping[str, Collection[str]]
    """The symbols that each name in `--only` stands for."""
    rejected: Mapping[str, Failure]
    warnings: tuple[str, ...]
    dependencies: frozenset[str]

    def defines(self, variable: str) -> bool:
        return any(variable in module.variables for module in self.modules.values())


class _NeedsNvcc(Exception):
    """NVRTC failed, perhaps only for what it lacks."""


class Translator:
    """Runs the compilers on `workers`. Calls `advance` for each target that is done."""

    def __init__(
        self,
        plan: BuildPlan,
        source: ScannedSource,
        workers: Executor,
        assembler: Assembler,
        advance: Callable[[], object],
    ) -> None:
        self._plan = plan
        self._source = source
        self._place = Place.of(source.main.path)
        self._workers = workers
        self._assembler = assembler
        self._advance = advance
        self._targets = archs.targets(plan.archs)
        self._lacking = plan.lacks_for_nvcc

    def run(self) -> Translation:
        """Tries NVRTC first, since only compiling shows whether there is host code."""
        toolkit, flags = self._plan.toolkit, self._plan.flags
        if self._suits_nvrtc():
            try:
                return self._translate(Nvrtc(toolkit, self._source, flags))
            except _NeedsNvcc:
                pass
            except Failure as failure:
                if self._is_own_check(failure):
                    raise
                message = f"{failure.message}\n{_NEEDS_NVCC.format(self._lacking)}"
                raise Failure(failure.place, message) from failure
        return self._translate(Nvcc(toolkit, self._source, flags))

    def _suits_nvrtc(self) -> bool:
        toolkit, flags = self._plan.toolkit, self._plan.flags
        # The cache would not know of a file that NVRTC included because of a flag.
        if not toolkit.nvrtc or flags.has("include"):
            return False
        if not self._lacking and any(map(os.environ.get, FLAG_VARIABLES)):
            return False
        difference = find_difference(self._source, flags.macros)
        if difference and self._lacking:
            raise Failure(
                difference.place,
                f"`{difference.name}` may mean something else to NVRTC than to nvcc, "
                f"so this file needs {self._lacking}",
            )
        return not difference

    def _is_own_check(self, failure: Failure) -> bool:
        return bool(_OWN_CHECK.match(failure.message)) and any(
            failure.place and failure.place.file == str(file.path)
            for file in self._source.user_files
        )

    def _translate(self, frontend: Frontend) -> Translation:
        probed = selection.instances(self._plan.only, self._source)
        rejected: dict[str, Failure] = {}
        while True:
            try:
                return self._translate_with(frontend, probed, rejected)
            except Failure as failure:
                self._pass_to_nvcc(frontend, failure)
                if not (bad := self._bad_instances(frontend, probed, failure)):
                    raise
                rejected |= bad
                probed = [name for name in probed if name not in bad]

    def _pass_to_nvcc(self, frontend: Frontend, failure: Failure) -> None:
        has_choice = frontend.name == "nvrtc" and not self._lacking
        if has_choice and not self._is_own_check(failure):
            raise _NeedsNvcc

    def _bad_instances(
        self, frontend: Frontend, probed: Sequence[str], failure: Failure
    ) -> dict[str, Failure]:
        """The instances that do not compile. Raises if the source itself does not."""
        if name := selection.failed_instance(failure, probed):
            # The template may belong to another source.
            return {name: Failure(self._place, failure.message)}
        if not probed or len(self._plan.only) == 1:
            return {}

        # An error inside a template does not tell which probe led there.
        def compile_only(*names: str) -> None:
            for target in self._targets:
                frontend.translate(target, selection.probes(names), debug=False)

        attempts = [self._workers.submit(compile_only)]
        attempts += [self._workers.submit(compile_only, name) for name in probed]
        bad = {}
        try:
            for name, attempt in zip([None, *probed], attempts, strict=True):
                try:
                    attempt.result()
                except Failure as own:
                    self._pass_to_nvcc(frontend, own)
                    if name is None:
                        raise
                    in_probe = selection.failed_instance(own, [name])
                    bad[name] = Failure(self._place, own.message) if in_probe else own
        finally:
            _cancel(attempts)
        return bad

    def _translate_with(
        self, frontend: Frontend, probed: Sequence[str], rejected: dict[str, Failure]
    ) -> Translation:
        def start(target: str, *, debug: bool) -> Future[PtxOutput]:
            epilogue = selection.probes(probed)
            return self._workers.submit(
                frontend.translate, target, epilogue, debug=debug
            )

        described = self._targets if self._tests_architecture() else self._targets[:1]
        builds, debug_builds = {}, {}
        for target in self._targets:
            builds[target] = start(target, debug=False)
            if target in described:
                debug_builds[target] = start(target, debug=True)
        chosen: dict[str, set[str]] = {name: set() for name in self._plan.only}
        signatures = SignatureReader(self._place)
        modules: dict[str, PtxModule] = {}
        warnings, dependencies = [], set[str]()
        try:
            for target in self._targets:
                build = builds[target].result()
                module = self._parse(build)
                for name, symbols in chosen.items():
                    symbols |= selection.matches(name, module, probed)
                wanted = set().union(*chosen.values()) if chosen else module.kernels
                self._assembler.start(module, wanted, target, self._place)
                if target in debug_builds:
                    signatures.add(debug_builds[target].result())
                elif _lacks_description(module, signatures, frontend):
                    signatures.add(start(target, debug=True).result())
                modules[target] = module
                warnings.append(build.warnings)
                dependencies |= build.dependencies
        except Failure as failure:
            if not modules:
                raise
            passed = ", ".join(modules).replace("compute_", "sm_")
            message = f"{failure.message}\n(it compiles for {passed})"
            raise Failure(failure.place, message) from failure
        finally:
            _cancel([*debug_builds.values(), *builds.values()])
        for _ in modules:
            self._advance()

        kernels = _kernels(signatures, modules, self._plan.archs, chosen)
        variables = self._variables(signatures, modules.values())

        def translate(epilogue: str) -> list[PtxModule]:
            compile_for = partial(
                frontend.translate,
                epilogue=selection.probes(probed) + epilogue,
                debug=False,
            )
            return [
                PtxModule.parse(e.ptx)
                for e in self._workers.map(compile_for, described)
            ]

        kernels, variables = with_defaults(
            (kernels, variables), self._source.user_files, translate
        )
        qualifiers = signatures.qualifiers
        if frontend.name == "nvrtc":
            qualifiers = qualifiers | self._probe_statics(modules, probed, qualifiers)
        return Translation(
            place=self._place,
            compiler=frontend.name,
            modules=modules,
            kernels=kernels,
            variables=variables,
            qualifiers=qualifiers,
            enums=self._template_enums(frontend),
            chosen=chosen,
            rejected=rejected,
            warnings=tuple(warnings),
            dependencies=frozenset(dependencies),
        )

    def _template_enums(self, frontend: Frontend) -> tuple[TemplateEnum, ...]:
        """Takes one more build, if a template has a parameter that may be an enum."""
        plan, files = self._plan, self._source.user_files
        # A later instance uses the classes of the module that it belongs to.
        if plan.shares_variables:
            return ()
        declarations = kernel_declarations(files)
        if plan.host_templates:
            declarations += function_declarations(files, plan.host_templates)

        def translate(epilogue: str) -> str:
            target = self._targets[0]
            build = self._workers.submit(
                frontend.translate, target, epilogue, debug=True
            )
            return build.result().ptx

        ptx = enums.compile_probes(enums.possible_enums(declarations), translate)
        return tuple(
            sorted(set(enums_taken_by(enums.PROBE, ptx)), key=lambda e: e.name)
        )

    def _tests_architecture(self) -> bool:
        """Whether the source's types may differ from one target to the next."""
        flags, files = self._plan.flags, self._source.user_files
        return (
            flags.has("include")
            or any(file.has_computed_include() for file in files)
            or any(
                map(
                    _ARCHITECTURE_MACRO.search, [flags.macros, *(f.text for f in files)]
                )
            )
        )

    def _parse(self, build: PtxOutput) -> PtxModule:
        if not self._plan.flags.debug:
            return PtxModule.parse(build.ptx)
        return PtxModule.parse(build.ptx, paths_for_tools(self._source, build.files))

    def _variables(
        self, signatures: SignatureReader, modules: Collection[PtxModule]
    ) -> dict[str, CompiledVariable | LeftOut]:
        symbols = {symbol for module in modules for symbol in module.variables}
        return {
            symbol: signatures.variable(
                symbol, [m.variables[symbol] for m in modules if symbol in m.variables]
            )
            for symbol in _in_source_order(symbols, signatures)
            if symbol in signatures
            and not is_local_static(symbol)
            and not symbol.startswith(selection.PROBE)
            and not self._in_toolkit(signatures.place(symbol))
        }

    def _probe_statics(
        self,
        modules: Mapping[str, PtxModule],
        probed: Sequence[str],
        known: Collection[str],
    ) -> dict[str, Qualifiers]:
        """Takes one more build for each target that has new local statics, if any."""
        plan, epilogue = self._plan, selection.probes(probed)
        probe = partial(probe_statics, plan.toolkit, self._source, plan.flags)
        found: dict[str, Qualifiers] = {}
        seen = set(known)
        for target, module in modules.items():
            symbols = {
                symbol
                for symbol, data in module.variables.items()
                if is_local_static(symbol) and data.space != "constant"
            }
            if new := symbols - seen:
                found |= self._workers.submit(probe, target, epilogue, new).result()
                seen |= new
        return found

    def _in_toolkit(self, place: Place) -> bool:
        path = Path(place.file).resolve()
        folders = self._plan.toolkit.include_dirs
        return any(path.is_relative_to(folder.resolve()) for folder in folders)


def _cancel(jobs: Iterable[Future[Any]]) -> None:
    for job in jobs:
        job.cancel()


def _lacks_description(
    module: PtxModule, signatures: SignatureReader, frontend: Frontend
) -> bool:
    """Whether a debug build for the target of `module` would tell something new."""
    return any(kernel not in signatures for kernel in module.kernels) or any(
        symbol not in signatures.qualifiers
        and not is_compiler_data(symbol)
        and not (is_local_static(symbol) and frontend.name == "nvrtc")
        for symbol in module.variables
    )


def _kernels(
    signatures: SignatureReader,
    modules: Mapping[str, PtxModule],
    image_archs: Sequence[str],
    chosen: Mapping[str, set[str]],
) -> dict[str, CompiledKernel | LeftOut]:
    """The `chosen` kernels, or all of them if `--only` named none."""
    by_arch = {arch: modules[archs.virtual(arch)].kernels for arch in image_archs}
    symbols = set[str]().union(*(chosen or by_arch).values())
    slots = {
        symbol: {arch: own[symbol] for arch, own in by_arch.items() if symbol in own}
        for symbol in _in_source_order(symbols, signatures)
    }
    return signatures.kernels(slots)


def _in_source_order(
    symbols: Collection[str], signatures: SignatureReader
) -> list[str]:
    """By line, and then by symbol: an order by file would depend on the folder."""
    return sorted(symbols, key=lambda symbol: (signatures.place(symbol).line, symbol))
