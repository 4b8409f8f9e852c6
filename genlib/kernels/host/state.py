"""Tells what the functions of a library can keep from one call to the next, and beyond."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..compilers.includes import SourceFile
from ..compilers.symbols import demangle
from .elf import Binary
from .libraries import DRIVER

_COMPILERS_OWN = re.compile(
    r"__device_stub_|__cudaFatCubinHandle|__dso_handle|__ioinit|^DW\.ref\.|^_ZGV"
)
"""Kernels' registrations, the set-up of iostreams and exceptions, and guards of statics."""
_ALLOCATES = re.compile(
    r"(m|c|re|aligned_)alloc|(posix_)?memalign|mmap(64)?|_Zn[wa]m\w*"
    r"|cu(da)?\w*(Malloc|Alloc|Create)\w*"
)
_HANDS_OUT = re.compile(
    r"(pthread|thrd|timer|pthread_key|tss)_create|GOMP_\w+|_ZNSt6thread15_M_start\w+"
    r"|signal|sigaction|on_exit|_ZSt\d+set_(terminate|new_handler)\w+"
    r"|cu(da)?\w*(Register|UserObjectCreate|AddHostNode)\w*"
)
"""Calls after which something outside a library may use its code or its data."""
_CLEANS_UP = "genlib_cleans_up"
"""An object file with this symbol leaves nothing behind, whatever it calls."""
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[[^][]*\]")


def variables_in(library: Binary, objects: Iterable[Binary]) -> frozenset[str]:
    """The variables of `objects` that the library's functions use, by their names in C++."""
    used = library.variables & set().union(*(each.names for each in objects))
    return frozenset(demangle(each) for each in used if not _COMPILERS_OWN.search(each))


def may_keep_state(
    variables: Collection[str], objects: Iterable[Binary], libraries: Iterable[str]
) -> bool:
    """An allocation or a library's plan counts too, since a mere integer may stand for it."""
    names = (name for each in objects for name in each.names)
    return bool(
        variables or {*libraries} - {DRIVER} or any(map(_ALLOCATES.fullmatch, names))
    )


def must_stay(objects: Iterable[Binary], libraries: Mapping[str, Path | None]) -> bool:
    """Whether unloading could take a thread's code away, or a callback's.

    A library that is not NVIDIA's may do anything with what it is given.
    """
    unknown = {name for name, file in libraries.items() if not file} - {DRIVER, "m"}
    checked = (each for each in objects if _CLEANS_UP not in each.names)
    names = (name for each in checked for name in each.names)
    return bool(unknown) or any(map(_HANDS_OUT.fullmatch, names))


def own_variables(
    variables: Iterable[str], files: Iterable[SourceFile]
) -> frozenset[str]:
    """Those that `files` name. The caches of CUDA's headers may as well exist twice."""
    words = {word for file in files for word in re.findall(r"\w+", file.text)}
    return frozenset(each for each in variables if _scopes_and_name(each) <= words)


def _scopes_and_name(variable: str) -> set[str]:
    """`ns`, `get` and `plan` for `ns::get<float>(int) const::plan`."""
    while (shorter := _BRACKETED.sub("", variable)) != variable:
        variable = shorter
    return set(re.findall(r"\w+", variable)) - {"const", "operator"}
