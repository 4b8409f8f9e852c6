"""What to build, and how."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Text:
    """A source given as a string. Its includes are relative to the current folder."""

    text: str
    name: str = "source.cu"


@dataclass(frozen=True, slots=True)
class Request:
    sources: tuple[Path | Text, ...]
    archs: tuple[str, ...] = ()
    """`sm_90` asks for a cubin and `compute_90` for PTX. Empty means every GPU."""
    only: tuple[str, ...] = ()
    """The kernels to keep, such as `saxpy` or `reduce<float, 256>`. Empty means all."""
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    """Each is `NAME` or `NAME=VALUE`."""
    options: tuple[str, ...] = ()
    """Flags as nvcc spells them. One entry may hold several, as on a command line."""
    host: tuple[str, ...] = ()
    """The host functions to call from Python, such as `run` or `ns::sort<float>`."""
    libraries: tuple[str, ...] = ()
    """Those to find the headers of, and to link host functions with, such as `cublas`."""
    cuda: tuple[str, ...] = ()
    """The compilers to build with: each a release such as `12`, or a toolkit's folder."""
    shares_variables: bool = False
    """Whether the kernels are to use the `__device__` variables of an earlier build."""
    objects: tuple[bytes, ...] = ()
    """Object files to link the host functions with."""
    wants_launchers: bool = True
    """False if only the host functions are to use the kernels."""
    defers_templates: bool = False
    """Whether `host` may name a template whose instances are to be compiled later."""
    host_templates: tuple[str, ...] = ()
    """The host templates whose enums are to be described, as those of kernels are."""
