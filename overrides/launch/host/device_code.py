"""Launches a source's kernels from its host functions' library, where it has variables.

The CUDA runtime loads that library's kernels as a module of its own. If launchers had
another, each variable would exist twice.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

import cu
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.history import EVERYTHING, WRITE
from cu._core.lifetime.resource_types import CodeResource
from cu._core.lifetime.span import Intent, Span

from ..loading import Images, LoadedCode
from ..target import Target
from .library import HostLibrary

_START, _END = EVERYTHING
_ALL_VARIABLES = [(Intent("a variable", WRITE), _START, _END - _START)]


class LibraryImages(Images):
    """`anchor` is the export that gives one of the source's kernels.

    `symbols` has the library's own spelling of those that a launcher module shortens.
    """

    def __init__(
        self, name: str, library: HostLibrary, anchor: str, symbols: Mapping[str, str]
    ) -> None:
        super().__init__(name, "")
        self._library, self._anchor, self.symbols = library, anchor, symbols

    def contents(self) -> list[str]:
        return list(self._library.encoded.values())

    def variable_spans(self, context: ContextState) -> list[Span]:
        """Host code can write any variable, even a `__constant__` one."""
        return self.loaded(context).resource.launch_spans(_ALL_VARIABLES)

    def _load(self, context: ContextState) -> LoadedCode:
        function = ctypes.c_uint64()
        with relaxed():
            self._library.call_once(self._anchor, context, ctypes.addressof(function))
            value = int(call("cuFuncGetModule", function.value))
        resource, library = CodeResource(context), self._library.resource
        resource.keep(None, [self._library.used_in(context)])
        code = _LibraryCode(self, context, cu.Module._lend(value, resource))
        library.nbytes += resource.nbytes
        return code


class _LibraryCode(LoadedCode):
    def __init__(
        self, images: LibraryImages, context: ContextState, module: cu.Module
    ) -> None:
        super().__init__(images, context, module, "this GPU")
        self._symbols = images.symbols

    def target(self, symbol: str, name: str, reached: Mapping[str, str]) -> Target:
        return super().target(self._symbols.get(symbol, symbol), name, reached)

    def memory(self, symbol: str, name: str) -> cu.DevicePtr:
        return super().memory(self._symbols.get(symbol, symbol), name)
