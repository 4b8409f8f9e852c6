"""Python source in pieces, small enough to merge and to lay out one by one."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..bind.model import PythonParameter, PythonSignature
from ..support.diagnostics import Place

ROOT, HANDLES, STRUCTS = "", "_handles", "_structs"
"""The package's `__init__`, and the two modules whose classes overrides can extend."""
USER_MODULES = "_user_modules"
_FACTS = (ROOT, "_constants", "_core", "_enums", "_header", USER_MODULES)
BELOW_CLASSES = {HANDLES: _FACTS, STRUCTS: (*_FACTS, HANDLES)}
"""For each module of classes: what it can import before those are defined."""

_DEFINITION = re.compile(r"(\s*+#.*+)*+\s*+(@|(async|def|class)\s)")


@dataclass(frozen=True)
class Import:
    """`from module import name as alias`. A module of the package starts with "."."""

    module: str
    name: str = ""
    alias: str = ""
    is_for_typing: bool = field(default=False, compare=False)
    """Whether it goes under `if TYPE_CHECKING:`."""
    is_relative: bool = field(default=False, compare=False)
    """An override wrote it with dots, and so means a file of its own folder."""

    @property
    def top(self) -> str:
        """The top-level module or folder of the package that it lies in."""
        is_module = self.module == "." and self.name.startswith("_")
        return self.name if is_module else self.module.split(".")[1]

    def statement(self, importer: str) -> str:
        """The import statement to write in the module `importer`."""
        alias = f" as {self.alias}" if self.alias else ""
        if not self.name:
            return f"import {self.module}{alias}"
        return f"from {relative(self.module, importer)} import {self.name}{alias}"


@dataclass(frozen=True)
class Chunk:
    """A statement of a module, or a member of a class."""

    text: str
    names: tuple[str, ...] = ()
    """The names that it defines."""
    place: Place | None = None
    c_name: str = ""
    imports: Mapping[str, Import] | None = None
    """An override's imports, by name. None for generated text, whose imports are looked
    up."""
    members: tuple["Chunk", ...] = ()
    source: str = ""
    """The hand-written file that it comes from. Set only on that file's first member."""


@dataclass(frozen=True)
class Module:
    name: str
    """Within the package, such as `_api.mem`."""
    doc: str
    chunks: tuple[Chunk, ...]
    is_public: bool = True
    """Whether the package exports what it defines."""
    source: str = ""
    """The hand-written file that it comes from, if any."""
    is_verbatim: bool = False
    """Whether its one chunk is its whole text, imports included."""


def relative(module: str, importer: str) -> str:
    """The relative name by which `importer` ("_api.mem") imports `module` ("._api.graph")."""
    if not module.startswith("."):
        return module
    folders, path = importer.split(".")[:-1], module[1:].split(".")
    while folders and path and folders[0] == path[0]:
        del folders[0], path[0]
    return "." * (len(folders) + 1) + ".".join(path)


def is_definition(text: str) -> bool:
    """Whether `text` starts with a function or a class, comments aside."""
    return bool(_DEFINITION.match(text))


def indent(lines: Iterable[str]) -> str:
    rows = "\n".join(lines).split("\n")
    return "\n".join([f"    {row}" if row.strip() else row for row in rows])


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
