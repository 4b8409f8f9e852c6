"""Puts off an import until one of its names is used."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def import_on_first_use(namespace: dict[str, Any], modules: Mapping[str, str]) -> None:
    """Adds lazy names to a module's `namespace`. `modules` maps each to its source module."""

    def __getattr__(name: str) -> Any:
        if name not in modules:
            message = f"module {namespace['__name__']!r} has no attribute {name!r}"
            raise AttributeError(message)
        module = import_module(modules[name], namespace["__package__"])
        value = namespace[name] = getattr(module, name)
        return value

    namespace.update(__getattr__=__getattr__, __dir__=lambda: [*{*namespace, *modules}])
