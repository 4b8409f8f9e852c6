"""Finds the enums that templates take, which no kernel's parameter need show."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...support.diagnostics import Failure
from .kernels import KernelDeclaration

PROBE = "genlib_enum_"
"""The prefix of a probe: a kernel that takes one value of the type in question."""

_PROBE_NUMBER = re.compile(rf"{PROBE}(\d+)_")
_NO_ENUM = re.compile(
    r"class|typename|auto|bool|.*\b(char|short|int|long|(un)?signed)"
    r"|(std::)?(size|ptrdiff|u?int\w+)_t|.*[<*&(].*"
)


class NamedType(NamedTuple):
    namespaces: tuple[str, ...]
    spelling: str

    def probe(self, number: int) -> str:
        name = f"{PROBE}{number}_"
        return (
            f'#line 1 "{name}"\n'
            + "".join(f"namespace {each} {{ " for each in self.namespaces)
            + f"__global__ void {name}({self.spelling} value) {{}}"
            + " }" * len(self.namespaces)
            + "\n"
        )


def possible_enums(declarations: Iterable[KernelDeclaration]) -> list[NamedType]:
    """The types of template parameters of which only a compiler can tell what they are."""
    found = []
    for declaration in declarations:
        template = declaration.template or ()
        names = {each.name for each in template}
        for each in template:
            spelling = each.bare_type.replace("...", "").strip()
            is_dependent = not names.isdisjoint(re.findall(r"\w+", spelling))
            if spelling and not (is_dependent or _NO_ENUM.fullmatch(spelling)):
                found.append(NamedType(declaration.scopes, spelling))
    return list(dict.fromkeys(found))


def compile_probes(types: Sequence[NamedType], translate: Callable[[str], str]) -> str:
    """The PTX for the probes of `types`, less those that fail, as for a concept's name."""
    pending = dict(enumerate(types))
    while pending:
        try:
            return translate("".join(each.probe(n) for n, each in pending.items()))
        except Failure as failure:
            blamed = set(map(int, _PROBE_NUMBER.findall(str(failure))))
            if blamed.isdisjoint(pending):
                break
            pending = {n: each for n, each in pending.items() if n not in blamed}
    return ""
