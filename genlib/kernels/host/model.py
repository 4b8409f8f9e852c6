"""What a build of host functions takes, and what it gives: a library, and how to call it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...support.diagnostics import Place
from ..compilers.flags import CompilerFlags
from ..compilers.includes import ScannedSource
from ..compilers.toolkit import Toolkit
from ..ctype import CudaType, Default
from ..program import DeclaredTemplate, Image, LeftOut
from .selection import Choice


@dataclass(frozen=True, slots=True)
class HostPlan:
    """All that a library is made from."""

    toolkit: Toolkit
    flags: CompilerFlags
    gpus: tuple[str, ...]
    sources: tuple[ScannedSource, ...]
    paths_for_tools: tuple[str, ...]
    """The name that source lines give each source. Empty if there are to be none."""
    functions: tuple[Choice, ...]
    kernel_instances: tuple[Choice, ...]
    """Those of `--only`. Launchers may use the library's kernels, so it needs them too."""
    libraries: Mapping[str, Path | None]
    """The file of each of NVIDIA's, and None for those that the linker finds."""
    objects: tuple[bytes, ...]
    defers_templates: bool
    """Whether a template needs no instance, since one can be compiled later."""


@dataclass(frozen=True, slots=True)
class HostParameter:
    name: str
    spelling: str
    type: CudaType
    is_reference: bool = False
    """Whether it is a reference that is not `const`. Its type is then a pointer."""
    default: Default = None


@dataclass(frozen=True, slots=True)
class HostFunction:
    name: str
    """With namespaces and template arguments. Overloads share it."""
    symbol: str
    """That of its export, by which the library gives it out."""
    prototype: str
    place: Place
    parameters: tuple[HostParameter, ...]
    """Those that the caller gives, which are all but the stream."""
    stream: int | None
    """The index of its `cudaStream_t` among all its parameters, if it has one."""
    result: CudaType | Literal["cudaError_t", "CUresult"] | None
    returns_status: bool = False
    """Whether the result is a library's enum in which all but zero is a failure."""


@dataclass(frozen=True, slots=True)
class CompiledLibrary:
    image: Image
    """The shared library. Its `arch` is the CPU's, such as `x86_64`."""
    functions: tuple[HostFunction, ...]
    left_out: tuple[LeftOut, ...]
    needs: tuple[str, ...]
    """NVIDIA's libraries that must be loaded first, as cuda-pathfinder names them."""
    private_symbols: tuple[tuple[str, ...], ...]
    """For each source: the symbols of its device code that hold a hash of its name."""
    warnings: str
    dependencies: frozenset[str]
    """The files that nvcc read."""
    keeps_state: bool
    """Whether one call may leave something that another uses, such as a workspace."""
    stays: bool
    """Whether it must never be unloaded, as when it may have started a thread."""
    variables: frozenset[str]
    """The sources' own that its functions use. Another library would have copies of them."""
    templates: tuple[DeclaredTemplate, ...]
    """Those of which more instances can be compiled."""
    digest: str
    """Changes with the text of the sources, or of one of their own headers."""
