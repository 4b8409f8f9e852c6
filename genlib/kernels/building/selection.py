"""Finds the kernels that `--only` names, and has the compiler instantiate templates."""

import re
from collections.abc import Iterable, Sequence

from ...support.diagnostics import Failure
from ..compilers.frontend import includes_for
from ..compilers.includes import ScannedSource
from ..compilers.ptx import PtxModule
from ..compilers.symbols import kernel_name, split_instance

PROBE = "genlib_instance_"
"""The prefix of a probe: a variable that holds the address of a template instance."""

_NAME = re.compile(
    r"\s*(?:\w*::)*(\w+)\s*(<[\w\s:<>,*&()\[\].+'-]*>\s*(?:\([\w\s:<>,*&()\[\]]*\)\s*)?)?"
)


def check_names(only: Iterable[str]) -> None:
    for name in only:
        if not _NAME.fullmatch(name) or "\n" in name:
            raise Failure(
                None,
                f"--only {name!r}: expected a kernel's name, "
                "such as saxpy, ns::scale or 'reduce<float, 256>'",
            )


def instances(only: Iterable[str], source: ScannedSource) -> list[str]:
    """The template instances in `only` whose template `source` may define."""
    return [
        name
        for name in only
        if (match := _NAME.fullmatch(name))
        and match[2]
        and any(re.search(rf"\b{match[1]}\b", file.text) for file in source.user_files)
    ]


def probes(names: Sequence[str]) -> str:
    """Code that makes the compiler build each instance, and reveal its symbol."""
    return includes_for(names) + "".join(
        f'#line 1 "{PROBE}{index}"\n__device__ auto {PROBE}{index} = {_address(name)};\n'
        for index, name in enumerate(names)
    )


def _address(name: str) -> str:
    """Templates that share a name are told apart as in `k<float>(float *, int)`."""
    instance, parameters = split_instance(name)
    return (
        f"static_cast<void (*){parameters}>(&{instance})" if parameters else f"&{name}"
    )


def failed_instance(failure: Failure, names: Sequence[str]) -> str | None:
    """The instance whose probe caused `failure`, or None if no probe did."""
    probe = failure.place and re.fullmatch(rf"{PROBE}(\d+)", failure.place.file)
    return names[int(probe[1])] if probe else None


def matches(name: str, module: PtxModule, probed: Sequence[str]) -> set[str]:
    """The symbols of the kernels that `name` stands for."""
    if name in probed:
        probe = module.variables.get(f"{PROBE}{probed.index(name)}")
        if probe and probe.initializer in module.kernels:
            return {probe.initializer}
    # The namespaces may be left off, and so may the template arguments.
    pattern = re.compile(rf"(\w+::)*{re.escape(_compact(name))}(<.*>)?")
    return {
        symbol
        for symbol in module.kernels
        if symbol == name or pattern.fullmatch(_compact(kernel_name(symbol)))
    }


def _compact(name: str) -> str:
    """`name` without spaces, and without the suffixes of integer literals."""
    return re.sub(r"\s+|\b(\d+)[uUlL]+\b", r"\1", name).removeprefix("::")
