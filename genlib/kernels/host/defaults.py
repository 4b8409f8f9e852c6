"""Gives host functions their default arguments and their structs' initializers, as kernels'."""

from collections.abc import Sequence
from dataclasses import replace

from ..compilers import archs
from ..compilers.includes import ScannedSource
from ..compilers.nvcc import Nvcc
from ..compilers.ptx import PtxModule
from ..compilers.symbols import last_part
from ..ctype import OpaqueType, PointerType
from ..declarations.defaults import with_defaults
from ..declarations.kernels import function_declarations
from ..program import CompiledKernel, CompiledParameter
from .model import HostFunction, HostPlan

_STREAM = CompiledParameter("", "", 0, 0, 0, PointerType(OpaqueType("void"), False))


def with_host_defaults(
    functions: Sequence[HostFunction], source: ScannedSource, plan: HostPlan
) -> list[HostFunction]:
    """It takes one more run of nvcc only if the text of `source` shows a value to work out."""

    def translate(epilogue: str) -> list[PtxModule]:
        nvcc = Nvcc(plan.toolkit, source, plan.flags)
        built = nvcc.translate(archs.virtual(plan.gpus[0]), epilogue, debug=False)
        return [PtxModule.parse(built.ptx)]

    names = {last_part(each.name.partition("<")[0]) for each in functions}
    declarations = function_declarations(source.user_files, names)
    described = tuple((each, _as_kernel(each)) for each in functions)
    marked = with_defaults(described, source.user_files, translate, declarations)
    return [_with_values(*each) for each in marked]


def _as_kernel(function: HostFunction) -> CompiledKernel:
    """The function with just enough to find its declaration, which lists the stream too."""
    parameters = [
        replace(_STREAM, name=each.name, type=each.type) for each in function.parameters
    ]
    if function.stream is not None:
        parameters.insert(function.stream, _STREAM)
    return CompiledKernel(function.name, "", "", function.place, tuple(parameters), ())


def _with_values(function: HostFunction, kernel: CompiledKernel) -> HostFunction:
    defaults = (each.default for each in kernel.parameters if each.name)
    pairs = zip(function.parameters, defaults, strict=True)
    return replace(function, parameters=tuple(replace(p, default=d) for p, d in pairs))
