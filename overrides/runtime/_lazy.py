"""Imports most of the package only when a program first uses it.

Python specializes the lookup of a module's attribute only if the module has no
`__getattr__`. So whatever here stands in for something steps aside once it can.
"""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from cu._garbage import collection

_PATIENCE = 2000
"""After so many lookups, a program is taken to be one that minds their cost."""

_package = sys.modules[str(__package__)]
_deferred: list[str] = []
"""The modules that may not have been imported yet."""
_homes: dict[str, str] = {}
"""The module of each name that the package is yet to have."""


def load(path: str) -> ModuleType:
    """The module `path`, such as "_api.mem"."""
    module = _package
    for name in path.split("."):
        # A parent gets a module once that has run, and unlike `sys.modules` still has
        # it while the interpreter shuts down.
        module = vars(module).get(name) or _import(f"{module.__name__}.{name}")
    return module


def _import(name: str) -> ModuleType:
    with collector_paused():
        return import_module(name)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For imports, which make much and drop little.

    Besides, a finalizer may need what is half imported.
    """
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


class _StandIn:
    """A global that puts the module in its own place when it is first used."""

    def __init__(self, namespace: dict[str, Any], alias: str, path: str) -> None:
        self.__place = namespace, alias, path

    def __getattr__(self, name: str) -> Any:
        # `inspect` and `doctest` probe whatever they find in a module.
        if name.startswith("__"):
            raise AttributeError(name)
        namespace, alias, path = self.__place
        module = namespace[alias] = load(path)
        return getattr(module, name)


def import_on_use(namespace: dict[str, Any], /, **paths: str) -> None:
    """Binds each keyword in `namespace` to a module of the package."""
    _deferred.extend(paths.values())
    for alias, path in paths.items():
        namespace[alias] = _StandIn(namespace, alias, path)


def export_on_use(names: Mapping[str, Sequence[str]]) -> None:
    """Makes the `names` of each module the package's.

    They stay out of its namespace, where their uses could not be counted, until
    `load_all` puts all of them there.
    """
    _deferred.extend(names)
    _homes.update({name: path for path in names for name in names[path]})
    lookups, found = 0, dict[str, Any]()

    def __getattr__(name: str) -> Any:
        nonlocal lookups
        if name not in found:
            if name not in _homes:
                message = f"module {__package__!r} has no attribute {name!r}"
                raise AttributeError(message, name=name, obj=_package)
            found[name] = getattr(load(_homes[name]), name)
        lookups += 1
        if lookups > _PATIENCE and not (collection.is_running or sys.is_finalizing()):
            load_all()
        return found[name]

    def __dir__() -> list[str]:
        return list({*vars(_package), *_homes})

    vars(_package).update(__getattr__=__getattr__, __dir__=__dir__)


def build_on_use(namespace: dict[str, Any]) -> None:
    """Makes a module put what each of its `Draft`s builds in that one's place."""
    drafts = {name: each for name, each in namespace.items() if type(each) is Draft}
    for name in drafts:
        del namespace[name]

    def __getattr__(name: str) -> Any:
        if name not in drafts:
            message = f"module {namespace['__name__']!r} has no attribute {name!r}"
            raise AttributeError(message)
        built = namespace[name] = drafts[name].built()
        if drafts.keys() <= namespace.keys():
            namespace.pop("__getattr__", None)
        return built

    def __dir__() -> list[str]:
        return list({*namespace, *drafts} - {"__getattr__"})

    namespace.update(__getattr__=__getattr__, __dir__=__dir__)


class Draft:
    """What a class statement gives while its class is yet to be built."""

    def __init__(self, build: Callable[[], type]) -> None:
        self._build, self._built = build, list[type]()

    def built(self) -> type:
        # Of threads that race, all take the first one's, and no lock is needed.
        if not self._built:
            self._built.append(self._build())
        return self._built[0]


def load_all() -> None:
    """Imports all that was put off, which leaves the package an ordinary module."""
    namespace = vars(_package)
    if "__getattr__" in namespace:
        modules = {path: load(path) for path in _deferred}
        for name, path in _homes.items():
            # What a program has put there, as a test's mock, stays.
            namespace.setdefault(name, getattr(modules[path], name))
        namespace.pop("__getattr__", None)
        namespace.pop("__dir__", None)


@atexit.register
def _provide_for_finalizers() -> None:
    """A program's `__del__` may use the package later, when nothing can be imported."""
    if "__getattr__" in vars(_package):
        classes = {*map(type, gc.get_objects())}
        homes = {str(cls.__module__) for cls in classes if hasattr(cls, "__del__")}
        others = {home for home in homes if not home.startswith(f"{__package__}.")}
        if {home.partition(".")[0] for home in others} - sys.stdlib_module_names:
            load_all()
