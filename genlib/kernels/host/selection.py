"""Finds the functions that `--host` names, and writes the C++ that exports them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...support.diagnostics import Failure
from ..compilers.frontend import includes_for
from ..compilers.includes import ScannedSource
from ..compilers.symbols import demangle

EXPORT = "genlib_export_"
TEMPLATES = Path(__file__).with_name("export.h")

_TYPES = r"[\w\s:<>,*&()\[\].+'-]*"
_WANTED = re.compile(
    rf"(?P<name>(?:::)?(?:\w+(?:<{_TYPES}>)?::)*\w+ *(?:<{_TYPES}?>)?) *"
    rf"(?:\((?P<parameters>{_TYPES})\))?"
)
_DEVICE_CODE = re.compile(r"\b__(global|device|constant|managed)__\b")
_STUB = "__device_stub_"


class Choice(NamedTuple):
    """A function, in C++'s words."""

    name: str
    parameters: str | None = None
    """Its parameters' types, which tell it from its overloads."""

    def __str__(self) -> str:
        return self.name + ("" if self.parameters is None else f"({self.parameters})")


def parse(wanted: str) -> Choice:
    match = _WANTED.fullmatch(wanted.strip())
    if not match or not wanted.isprintable():
        raise Failure(
            None,
            f"--host {wanted!r}: expected a function's name, "
            "such as run, ns::run, 'run<float>' or 'run(float *, int)'",
        )
    return Choice(match["name"].strip(), match["parameters"])


def candidates(
    wanted: Iterable[Choice], sources: Sequence[ScannedSource]
) -> list[list[Choice]]:
    """For each source, the choices that it mentions, and those that no source does.

    A macro may have made such a name.
    """
    found: list[list[Choice]] = [[] for _ in sources]
    for choice in wanted:
        word = re.findall(r"\w+", re.sub(r"<.*>", "", choice.name))[-1]
        spelling = [
            number
            for number, source in enumerate(sources)
            if any(word in file.text for file in source.user_files)
        ]
        for number in spelling or range(len(sources)):
            found[number].append(choice)
    return found


def exports(unit: int, choices: Sequence[Choice]) -> str:
    """The code that exports each choice. An error in it names the export as its file."""
    lines = [includes_for(each.name for each in choices)]
    # With a relative name, source lines would hold that of the scratch folder.
    lines += [f'#line 1 "/{TEMPLATES.name}"', TEMPLATES.read_text(), _anchor(unit)]
    for number, (name, parameters) in enumerate(choices):
        symbol, address = export_symbol(unit, number), f"&{name}"
        if parameters is not None:
            address = f"genlib_host::Overload<{_pack(parameters)}>::of({address})"
        lines += f'#line 1 "{symbol}"', _export(symbol, address)
    return "\n".join(lines) + "\n"


def _anchor(unit: int) -> str:
    """An export that gives a kernel of the source, and so the module that holds it."""
    return (
        f"static __global__ void genlib_anchor_kernel{unit}() {{}}\n"
        f"static cudaError_t genlib_find_anchor(cudaFunction_t *function) {{\n"
        f"    return cudaGetFuncBySymbol(function, (void *)genlib_anchor_kernel{unit});\n"
        f"}}\n{_export(anchor_symbol(unit), '&genlib_find_anchor')}\n"
    )


def _export(symbol: str, address: str) -> str:
    return (
        f'extern "C" __attribute__((visibility("default"))) const auto {symbol} = '
        f"genlib_host::exported({address});"
    )


def anchor_symbol(unit: int) -> str:
    return f"genlib_anchor_{unit}"


def has_device_code(source: ScannedSource) -> bool:
    """Whether the user's files have kernels or variables. Thrust's need no launchers."""
    return any(_DEVICE_CODE.search(file.text) for file in source.user_files)


def export_symbol(unit: int, number: int) -> str:
    return f"{EXPORT}{unit}_{number}"


def failed_exports(failure: Failure) -> dict[int, str]:
    """By number, the error of each export that failed. Empty if the source is at fault."""
    if not (failure.place and failure.place.file.startswith(EXPORT)):
        return {}
    log = f"{failure.place.file}(1): {failure.message}"
    errors = re.findall(rf"^{EXPORT}\d+_(\d+)\(1\): error: (.*)", log, re.MULTILINE)
    return {int(number): error for number, error in reversed(errors)}


def matches(choice: Choice, defined: Iterable[Choice]) -> list[Choice]:
    """What `choice` stands for. Its namespaces and template arguments may be left off."""
    pattern = re.compile(rf"(.+::)?{re.escape(_compact(choice.name))}(<.*>)?")
    return [
        each
        for each in defined
        if pattern.fullmatch(_compact(each.name))
        and (
            choice.parameters is None
            or _compact(_pack(choice.parameters)) == _compact(each.parameters or "")
        )
    ]


def function_of(symbol: str) -> Choice:
    """The function with this symbol. One that is `extern "C"` tells no parameters."""
    text = re.sub(r"\[abi:\w+\]", "", demangle(symbol))
    if not text.endswith(")"):
        return Choice(text)
    # From the right: the parameters, the name, and for a template the result's type.
    depth, opening = 0, None
    for index in reversed(range(len(text))):
        depth += (text[index] in ")>") - (text[index] in "(<")
        if depth == 0 and opening is None:
            opening = index
        elif depth == 0 and text[index] == " ":
            break
    return Choice(text[index:opening].strip(), text[(opening or 0) + 1 : -1])


def kernels_among(names: Iterable[str]) -> set[Choice]:
    """nvcc gives each kernel a host function, and a stub whose name tells which."""
    stubs = (name.removeprefix(_STUB) for name in names if name.startswith(_STUB))
    kernels = set(map(function_of, stubs))
    return kernels | {Choice(each.name) for each in kernels}


def _pack(parameters: str) -> str:
    return "" if parameters.strip() == "void" else parameters


def _compact(name: str) -> str:
    """`name` without spaces, and without the suffixes of integer literals."""
    return re.sub(r"\s+|\b(\d+)[uUlL]+\b", r"\1", name).removeprefix("::")
