"""Puts off the imports that only some methods or functions of a module need.

The methods of the handles reach nearly every module, and most of these import the
classes back. So a method names such a module, as in `mem_api.mem_alloc(size)`, which is
imported when that first runs. The package then has no cycle of imports. A generated
function does the same for the structs, which take long to build.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..emit.handles import HANDLES
from ..emit.text import Chunk, Import, Module
from ..merge.scopes import local_names, quoted_types
from ..merge.spans import Edit, SourceText

LAZY = "_lazy"
_ROOTS = (HANDLES, LAZY, "_deprecation", "_enum", "_handle", "_pointer")
_COSTLY = ("._structs", "._attributes")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_SPACES = {code: " " for code in range(128) if not f"_{chr(code)}".isidentifier()}
_WORD = re.compile(r"(?<![.\w])[^\W\d]\w*")


class Detour(NamedTuple):
    """How code reaches a `name` whose module is imported on first use."""

    name: str
    path: str
    """Of the module, such as `_api.mem`."""
    attribute: str
    """Empty if the name is that of the module itself."""

    @property
    def alias(self) -> str:
        """A section is often named like a parameter, and so gets a suffix."""
        package, _, name = self.path.rpartition(".")
        return name + package

    @property
    def spelling(self) -> str:
        return f"{self.alias}.{self.attribute}" if self.attribute else self.alias

    @property
    def origin(self) -> Import:
        """The import of the module, as a type checker is to see it."""
        package, _, name = self.path.rpartition(".")
        return Import(f".{package}", name, self.alias * bool(package), True)


class Deferrals:
    def __init__(self, modules: Iterable[Module], names: Mapping[str, Import]) -> None:
        """`names` tells where generated text finds its names."""
        self._modules = {module.name: module for module in modules}
        self.eager = self._imported_by(_ROOTS) - {"_enums"}
        """The modules that `import cu` loads. To import an enum is to build it."""
        self._names = names
        self._costly = {n: o for n, o in names.items() if o.module in _COSTLY}

    def of_member(self, module: Module, member: Chunk) -> tuple[Detour, ...]:
        names = self._names if member.imports is None else member.imports
        return self._detours(module, member, names)

    def of_statement(self, module: Module, chunk: Chunk) -> tuple[Detour, ...]:
        is_section = "." in module.name
        return self._detours(module, chunk, self._costly) if is_section else ()

    def _detours(
        self, module: Module, chunk: Chunk, names: Mapping[str, Import]
    ) -> tuple[Detour, ...]:
        """One for each word of `chunk` that may be a late one of `names`."""
        words = names.keys() & chunk.text.translate(_SPACES).split()
        paths = ((word, self._path(names[word])) for word in sorted(words))
        return tuple(
            Detour(word, path, names[word].name * (path == names[word].module[1:]))
            for word, path in paths
            if path and path not in self.eager and path != module.name
        )

    def _path(self, origin: Import) -> str:
        """The module of the package that `origin` imports, if it does."""
        if origin.is_for_typing or not origin.module.startswith("."):
            return ""
        inner, outer = f"{origin.module}.{origin.name}".lstrip("."), origin.module[1:]
        return inner if inner in self._modules else outer * (outer in self._modules)

    def _imported_by(self, roots: Iterable[str]) -> set[str]:
        found, pending = set[str](), list(roots)
        while pending:
            if (name := pending.pop()) in self._modules and name not in found:
                found.add(name)
                given: dict[str, Import] = {}
                for chunk in self._modules[name].chunks:
                    given |= chunk.imports or {}
                pending += map(self._path, given.values())
        return found


class Unreachable(Exception):
    """Code cannot name the module of something that it uses."""


def with_detours(text: str, tree: ast.Module, detours: Iterable[Detour]) -> str:
    """`text`, with the names of `detours` spelled by their modules.

    Its `tree` is changed too, as far as the names that it reads go.
    """
    source, by_name = SourceText(text), {detour.name: detour for detour in detours}

    def respelled(word: re.Match[str]) -> str:
        return by_name[word[0]].spelling if word[0] in by_name else word[0]

    def edits(node: ast.AST, hidden: set[str]) -> Iterator[Edit]:
        if isinstance(node, ast.Name):
            if node.id in by_name and node.id not in hidden:
                yield _respell(node, by_name[node.id], source, hidden)
            return
        for quoted in quoted_types(node):
            if (value := _WORD.sub(respelled, str(quoted.value))) != quoted.value:
                quoted.value = value
                yield (*source.range(quoted), repr(value).encode())
        body = getattr(node, "body", ()) if isinstance(node, _Function) else None
        inner = hidden | local_names(node)
        for child in source.children(node, by_name):
            is_inner = body is None or child in body
            yield from edits(child, inner if is_inner else hidden)

    return source.edited(edits(tree, set()))


def _respell(
    node: ast.Name, detour: Detour, source: SourceText, hidden: set[str]
) -> Edit:
    name, alias = node.id, detour.alias
    if alias in hidden:
        raise Unreachable(f"the local name `{alias}` hides the module of `{name}`")
    # Python 3.11 misplaces what stands in an f-string of several lines.
    if source.of(node) != name.encode():
        raise Unreachable(f"give `{name}` another name outside of this f-string")
    node.id = alias
    return (*source.range(node), detour.spelling.encode())
