"""Tells what the functions of a library can keep from one call to the next."""

import re
from collections.abc import Collection, Iterable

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
