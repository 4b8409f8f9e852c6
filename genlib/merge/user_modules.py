"""Makes the package reach the names of users' modules through those modules.

A user's file may import what is slow or absent, and may rebind its globals. So outside of
it, `name` becomes `_user_modules._file.name`, which imports the file on first use.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ..emit.text import BELOW_CLASSES, USER_MODULES, Chunk, Import, Module, indent
from ..support.diagnostics import Failure
from .scopes import read_at_definition, renamed

_GATEWAY = '''\
"""The modules of users' overrides, each imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
{imports}

_MODULES = {{
{rows}
}}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    module = globals()[name] = import_module(_MODULES[name], __package__)
    return module
'''


def defer_user_modules(modules: Sequence[Module], names: set[str]) -> Iterator[Module]:
    """`modules`, of which `names` are those of users, and the one that leads to these."""
    users = {f".{module.name}": module for module in modules if module.name in names}
    for module in modules:
        if users and module.name not in names:
            _check_class_bodies(module, users)
            chunks = tuple(_deferred(chunk, users) for chunk in module.chunks)
            module = replace(module, chunks=chunks)
        yield module
    if users:
        text = _GATEWAY.format(
            imports=indent(_import(path).statement(USER_MODULES) for path in users),
            rows=indent(f'"{_attribute(path)}": "{path}",' for path in users),
        )
        yield Module(USER_MODULES, "", (Chunk(text),), is_verbatim=True)


def _attribute(path: str) -> str:
    return path[1:].replace(".", "__")


def _import(path: str) -> Import:
    package, _, name = path.rpartition(".")
    return Import(package or ".", name, _attribute(path))


def _source(origin: Import) -> tuple[str, str]:
    """The module that `origin` would be, and the one that it would be a name of."""
    return f"{origin.module.rstrip('.')}.{origin.name}", origin.module


def _from_users(chunk: Chunk, users: Mapping[str, Module]) -> dict[str, str]:
    """For each name that `chunk` takes from a user's module: that module."""
    return {
        name: path
        for name, origin in (chunk.imports or {}).items()
        for path in _source(origin)
        if path in users and origin.name and not origin.is_for_typing
    }


def _read_by_class_body(member: Chunk) -> set[str]:
    (cls,) = ast.parse(f"class _:\n{member.text}").body
    assert isinstance(cls, ast.ClassDef)
    return {name for node in cls.body for name in read_at_definition(node)}


def _deferred(
    chunk: Chunk, users: Mapping[str, Module], is_member: bool = False
) -> Chunk:
    chunk = replace(
        chunk, members=tuple(_deferred(m, users, True) for m in chunk.members)
    )
    paths, imports = _from_users(chunk, users), dict(chunk.imports or {})
    early = _read_by_class_body(chunk) if paths and is_member else set()
    spellings = {}
    for name in paths.keys() - early:
        origin = imports.pop(name)
        member = f".{origin.name}" * (origin.module == paths[name])
        spellings[name] = f"{USER_MODULES}.{_attribute(paths[name])}{member}"
    if not spellings:
        return chunk
    imports[USER_MODULES] = Import(".", USER_MODULES)
    return replace(
        chunk, text=renamed(chunk.text, spellings, is_member), imports=imports
    )


def _check_class_bodies(module: Module, users: Mapping[str, Module]) -> None:
    """A default or a decorator makes its file run while only some classes exist."""
    defined = set[str]()
    for cls in module.chunks:
        for member in cls.members:
            paths = _from_users(member, users)
            for name in (
                sorted(paths.keys() & _read_by_class_body(member)) if paths else ()
            ):
                for origin in _package_imports(paths[name], users, set()):
                    if (
                        origin.name not in defined
                        and origin.top not in BELOW_CLASSES[module.name]
                    ):
                        raise Failure(
                            users[paths[name]].chunks[0].place,
                            f"`{name}` is needed to define `{cls.names[0]}`, but its file "
                            f"needs `{origin.name}`, which comes later; move `{name}` to a "
                            "file that does not use `cu`",
                        )
        defined.update(cls.names)


def _package_imports(
    path: str, users: Mapping[str, Module], seen: set[str]
) -> Iterator[Import]:
    """What running the user's module `path` takes from the rest of the package."""
    seen.add(path)
    for chunk in users[path].chunks:
        paths = _from_users(chunk, users)
        for name, origin in (chunk.imports or {}).items():
            if name not in paths:
                if origin.module.startswith(".") and not origin.is_for_typing:
                    yield origin
            elif paths[name] not in seen:
                yield from _package_imports(paths[name], users, seen)
