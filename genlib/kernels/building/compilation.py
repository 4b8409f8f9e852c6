"""Turns a translated source, or several that are linked, into a `Unit`.

PTX -> pruned to the chosen kernels -> cubins -> with -rdc, one linked cubin
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from ...support.diagnostics import Failure
from ...support.sources import encode
from ..compilers import archs
from ..compilers.includes import ScannedSource
from ..compilers.indirection import with_indirect_variables
from ..compilers.nvlink import link
from ..compilers.ptx import PtxModule
from ..compilers.symbols import kernel_name
from ..describe.variable_access import kernel_accesses
from ..program import CompiledKernel, CompiledVariable, Image, LeftOut, Unit
from .assembly import Assembler
from .declared import with_declarations
from .hints import left_out_for
from .linking import with_distinct_names
from .plan import BuildOutcome, BuildPlan
from .translation import Translation

_T = TypeVar("_T")


class Compilation:
    """Runs the assembler on `workers`. Calls `advance` for each image that is done."""

    def __init__(
        self,
        plan: BuildPlan,
        source: ScannedSource,
        parts: Sequence[Translation],
        workers: Executor,
        assembler: Assembler,
        advance: Callable[[], object],
    ) -> None:
        self._plan = plan
        self._source = source
        self._parts = with_distinct_names(parts)
        self._workers = workers
        self._assembler = assembler
        self._advance = advance
        self._modules = {
            target: PtxModule.joined([part.modules[target] for part in self._parts])
            for target in archs.targets(plan.archs)
        }

    def run(self) -> BuildOutcome:
        parts = self._parts
        chosen = {
            name: {symbol for part in parts for symbol in part.chosen[name]}
            for name in self._plan.only
        }
        return BuildOutcome(
            unit=with_declarations(self._unit(), self._source, chosen),
            matched=frozenset(name for name in chosen if chosen[name]),
            rejected=_merged(part.rejected for part in parts),
            kernel_names=frozenset(
                kernel_name(symbol)
                for module in self._modules.values()
                for symbol in module.kernels
            ),
            dependencies=frozenset().union(*(part.dependencies for part in parts)),
        )

    def _unit(self) -> Unit:
        described = _merged(part.kernels for part in self._parts)
        kernels = self._with_accesses(
            [k for k in described.values() if isinstance(k, CompiledKernel)]
        )
        try:
            images = self._images(kernels)
        except Failure:
            if not (bad := self._bad_instances(kernels)):
                raise
            described |= bad
            kernels = [kernel for kernel in kernels if kernel.symbol not in bad]
            images = self._images(kernels)
        variables = self._variables(kernels).values()
        warnings = [text for part in self._parts for text in part.warnings]
        warnings += [log for _, log in images]
        by_nvrtc = all(part.compiler == "nvrtc" for part in self._parts)
        return Unit(
            name=self._source.main.path.name,
            compiler="nvrtc" if by_nvrtc else "nvcc",
            images=tuple(image for image, _ in images),
            kernels=tuple(kernels),
            variables=tuple(v for v in variables if isinstance(v, CompiledVariable)),
            left_out=tuple(
                each
                for each in (*described.values(), *variables)
                if isinstance(each, LeftOut)
            ),
            warnings="\n".join(dict.fromkeys(filter(None, warnings))),
            enums=tuple(each for part in self._parts for each in part.enums),
        )

    def _bad_instances(self, kernels: Sequence[CompiledKernel]) -> dict[str, LeftOut]:
        """The template instances that the assembler refuses, unless nothing is left."""

        def refusal(kernel: CompiledKernel) -> LeftOut | None:
            try:
                for arch in kernel.archs:
                    self._image([kernel], arch)
            except Failure as failure:
                return left_out_for(kernel.name, kernel.place, failure)
            return None

        instances = [k for k in kernels if k.name.endswith(">") and len(kernels) > 1]
        refusals = zip(instances, self._workers.map(refusal, instances), strict=True)
        bad = {kernel.symbol: reason for kernel, reason in refusals if reason}
        return bad if len(bad) < len(kernels) else {}

    def _variables(
        self, kernels: Iterable[CompiledKernel]
    ) -> dict[str, CompiledVariable | LeftOut]:
        """The user's own variables. With `--only`, just the ones that `kernels` use."""
        variables = _merged(part.variables for part in self._parts)
        if not (self._plan.only and variables):
            return variables
        symbols = [kernel.symbol for kernel in kernels]
        used = {
            s for module in self._modules.values() for s in module.reachable(symbols)
        }
        return {symbol: each for symbol, each in variables.items() if symbol in used}

    def _roots(self, kernels: Collection[CompiledKernel]) -> list[str]:
        members = (*kernels, *self._variables(kernels).values())
        return [each.symbol for each in members if not isinstance(each, LeftOut)]

    def _with_accesses(
        self, kernels: Collection[CompiledKernel]
    ) -> list[CompiledKernel]:
        accesses = kernel_accesses(
            self._source.linked_user_files,
            self._modules.values(),
            self._roots(kernels),
            _merged(
                {s: q for s, q in part.qualifiers.items() if part.defines(s)}
                for part in self._parts
            ),
        )
        return [
            replace(each, accesses=tuple(sorted(accesses.get(each.symbol, {}).items())))
            for each in kernels
        ]

    def _images(self, kernels: Collection[CompiledKernel]) -> list[tuple[Image, str]]:
        images, wanted = [], self._plan.archs if self._roots(kernels) else ()
        for image in self._workers.map(partial(self._image, kernels), wanted):
            images.append(image)
            self._advance()
        return images

    def _pruned(self, kernels: Collection[CompiledKernel], target: str) -> list[str]:
        """Each source's PTX, with only what `kernels` and the variables need."""
        modules = [part.modules[target] for part in self._parts]
        if self._plan.shares_variables:
            shared = {
                symbol
                for kernel in kernels
                for symbol, _ in kernel.accesses
                if (data := self._modules[target].variables.get(symbol))
                and data.space != "constant"
            }
            modules = [with_indirect_variables(module, shared) for module in modules]
        kept = PtxModule.joined(modules).reachable(self._roots(kernels))
        return [self._assembler.text(module, kept) for module in modules]

    def _image(
        self, kernels: Collection[CompiledKernel], arch: str
    ) -> tuple[Image, str]:
        """The image, and any warnings."""
        toolkit, flags = self._plan.toolkit, self._plan.flags
        texts = self._pruned(kernels, archs.virtual(arch))
        if archs.is_ptx(arch):
            return Image(arch, encode(texts[0])), ""
        cubins, logs = [], []
        for part, ptx in zip(self._parts, texts, strict=True):
            cubin, log = self._assembler.cubin(ptx, arch, part.place)
            cubins.append((cubin, part.place))
            logs.append(log)
        if flags.link:
            cubin, log = link(toolkit, cubins, arch, flags)
            logs.append(log)
        return Image(arch, cubin), "\n".join(filter(None, logs))


def _merged(mappings: Iterable[Mapping[str, _T]]) -> dict[str, _T]:
    return {key: value for mapping in mappings for key, value in mapping.items()}
