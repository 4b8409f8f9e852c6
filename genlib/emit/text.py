"""Python source in pieces, small enough to merge and to lay out one by one."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..bind.model import PythonParameter, PythonSignature
from ..support.diagnostics import Place

WIDTH = 88
_DEFINITION = re.compile(r"(\s*+#.*+)*+\s*+(@|(async|def|class)\s)")


@dataclass(frozen=True)
class Import:
    """`from module import name as alias`. A module of the package starts with "."."""

    module: str
    name: str = ""
    alias: str = ""
    is_for_typing: bool = field(default=False, compare=False)
    """It stands under `if TYPE_CHECKING:`."""


@dataclass(frozen=True)
class Chunk:
    """A statement of a module, or a member of a class."""

    text: str
    names: tuple[str, ...] = ()
    """What it defines."""
    place: Place | None = None
    c_name: str = ""
    imports: Mapping[str, Import] | None = None
    """Where an override's names come from. Generated text leaves that to the package."""
    members: list["Chunk"] = field(default_factory=list)


@dataclass(frozen=True)
class Module:
    name: str
    """Within the package, such as `_api.mem`."""
    doc: str
    chunks: list[Chunk]
    is_public: bool = True
    """The package exports what it defines."""


def is_definition(text: str) -> bool:
    """Whether `text` starts with a function or a class, comments aside."""
    return bool(_DEFINITION.match(text))


def indent(lines: Iterable[str]) -> str:
    rows = "\n".join(lines).split("\n")
    return "\n".join([f"    {row}" if row.strip() else row for row in rows])


def docstring(*paragraphs: str, depth: int = 1) -> str:
    width = WIDTH - 4 * depth - 3
    filled = [
        textwrap.fill(each, width, break_long_words=False, break_on_hyphens=False)
        for each in paragraphs
        if each
    ]
    body = "\n\n".join(filled)
    return f'"""{body}\n"""' if "\n" in body else f'"""{body}"""'


def definition(name: str, signature: PythonSignature, *first: str) -> str:
    parameters = [*first]
    for argument in signature.arguments:
        if argument.keyword_only and "*" not in parameters:
            parameters.append("*")
        default = "" if argument.default is None else f" = {argument.default}"
        parameters.append(f"{argument.name}: {argument.annotation}{default}")
    return f"def {name}({', '.join(parameters)}) -> {signature.returns}:"


def forwarded(
    arguments: Iterable[PythonParameter], subject: str | None = None
) -> list[str]:
    """The arguments of a call that passes `arguments` on, with `self` as `subject`."""
    return [
        f"{each.name}=" * each.keyword_only
        + ("self" if each.name == subject else each.name)
        for each in arguments
    ]
