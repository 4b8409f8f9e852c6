"""What a build gives: device code, and how to call it.

Places and warnings hold the user's paths. Nothing else depends on a folder.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from ..support.diagnostics import Place
from .ctype import CudaType, Default, EnumerationType

if TYPE_CHECKING:
    from .host.model import CompiledLibrary

Space: TypeAlias = Literal["constant", "device", "managed"]
VariableAccess: TypeAlias = Literal["read", "unordered", "write"]


@dataclass(frozen=True, slots=True)
class CompiledParameter:
    name: str
    """Unique in its kernel. A parameter that has no name is `arg` and its index."""
    spelling: str
    """The type as C spells it, typedefs included: `const real *`."""
    offset: int
    """The offset when the parameters are packed like the fields of a struct.

    Some GPUs use another offset for a parameter that is aligned to over 16 bytes, such
    as a tensor map. So a launch must give the driver a pointer to each argument, and
    not one packed buffer.
    """
    size: int
    alignment: int
    type: CudaType
    default: Default = None


@dataclass(frozen=True, slots=True)
class CompiledKernel:
    name: str
    """With namespaces and template arguments. Overloads share it."""
    symbol: str
    prototype: str
    place: Place
    parameters: tuple[CompiledParameter, ...]
    archs: tuple[str, ...]
    """The architectures that have this kernel: all, unless `__CUDA_ARCH__` hides it."""
    accesses: tuple[tuple[str, VariableAccess], ...] = ()
    """The variables that it can reach and that something can write, sorted by symbol."""
    asked_as: tuple[str, ...] = ()
    """Other names of this instance, as `--only` gave them or by its enumerators."""


@dataclass(frozen=True, slots=True)
class TemplateParameter:
    """A parameter of a kernel template's function."""

    name: str
    decides: str
    """`T *` if it takes an array of the template's `T`, `T` if a value of it.

    Otherwise `*` for an array, and empty for a value.
    """
    has_default: bool
    spelling: str


@dataclass(frozen=True, slots=True)
class DeclaredTemplate:
    """A kernel template, as the source's text shows it."""

    name: str
    arguments: tuple[tuple[str, str | None], ...]
    """The name and default of each template parameter. A pack's name ends in `...`."""
    parameters: tuple[TemplateParameter, ...]
    is_in_main: bool
    """Whether it is in the source itself, and not in a header."""


@dataclass(frozen=True, slots=True)
class TemplateEnum:
    """The type of a template's parameter."""

    name: str
    """With its namespaces."""
    type: EnumerationType


@dataclass(frozen=True, slots=True)
class CompiledVariable:
    name: str
    symbol: str
    spelling: str
    place: Place
    space: Space
    const: bool
    type: CudaType


@dataclass(frozen=True, slots=True)
class LeftOut:
    """A kernel or variable that cannot be used from Python."""

    name: str
    place: Place
    reason: str


@dataclass(frozen=True, slots=True, repr=False)
class Image:
    """What the driver loads: a cubin for `sm_90`, or PTX text for `compute_90`."""

    arch: str
    data: bytes
    release: str = ""
    """That of its compiler, if it is older than the program's `cuda_version`."""

    def __repr__(self) -> str:
        return f"<Image for {self.arch}, {len(self.data)} bytes>"


@dataclass(frozen=True, slots=True)
class Unit:
    """One source file. It has no images if it has no kernels and no variables."""

    name: str
    """The file's name, without its folder."""
    compiler: Literal["nvrtc", "nvcc"]
    images: tuple[Image, ...]
    kernels: tuple[CompiledKernel, ...]
    variables: tuple[CompiledVariable, ...]
    left_out: tuple[LeftOut, ...]
    warnings: str
    templates: tuple[DeclaredTemplate, ...] = ()
    digest: str = ""
    """Changes with the text of the source, or of one of its own headers."""
    enums: tuple[TemplateEnum, ...] = ()


@dataclass(frozen=True, slots=True)
class Program:
    units: tuple[Unit, ...]
    archs: tuple[str, ...]
    cuda_version: tuple[int, int]
    """The compilers' release. A driver must be at least as new to take the PTX."""
    host: "CompiledLibrary | None" = None
