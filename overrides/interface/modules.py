"""Modules. A failed load is repeated with `cuModuleLoadDataEx` to get the compiler's log."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import cu
from cu._api import module as generated
from cu._core.arguments.memory import HostMemory
from cu._core.lifetime.resource_types import CodeResource
from genlib.override import replaces


class Module(cu.Module):
    _resource_class = CodeResource


class Library(cu.Library):
    _resource_class = CodeResource


class Function(cu.Function):
    _resource_class = CodeResource


class Kernel(cu.Kernel):
    _resource_class = CodeResource


def _load(
    load: Callable[[Any], cu.Module], source: Any, image: Callable[[], Any]
) -> cu.Module:
    try:
        return load(source)
    except (
        cu.InvalidPtxError,
        cu.UnsupportedPtxVersionError,
        cu.NoBinaryForGpuError,
    ) as error:
        try:
            generated.module_load_data_ex(image()).close()
        except cu.Error as logged:
            if logged.log:
                error.log, error.args = logged.log, (f"{error}\n{logged.log}",)
        raise


def _read(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return file.read()


@replaces("cuModuleLoad")
def module_load(path: str | os.PathLike[str]) -> cu.Module:
    """Loads a PTX, cubin or fatbin file into the current context."""
    return _load(generated.module_load, path, lambda: _read(path))


@replaces("cuModuleLoadData")
def module_load_data(image: str | HostMemory) -> cu.Module:
    """Loads PTX, a cubin or a fatbin into the current context."""
    return _load(generated.module_load_data, image, lambda: image)


@replaces("cuModuleLoadFatBinary")
def module_load_fat_binary(image: HostMemory) -> cu.Module:
    """Loads a fatbin into the current context."""
    return _load(generated.module_load_fat_binary, image, lambda: image)
