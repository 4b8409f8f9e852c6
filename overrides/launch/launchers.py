"""What a module from `python -m genlib kernels` declares, and what it gets for that.

A module holds no logic, so that those generated long ago gain from every later release.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from types import FunctionType
from typing import Any, ParamSpec, Protocol, cast

import cu
from cu._core.arguments.accesses import Accesses
from cu._core.driver.errors import InstallationError

from .aim import aim
from .fast import FastPath
from .loading import Images
from .records import CapturedLaunch, recordings
from .signature import Signature
from .target import LaunchShape
from .variables import Variable

__all__ = ["DeviceCode", "Launcher"]

_P = ParamSpec("_P")

_FORMATS = (1,)


class Launcher(Protocol[_P]):
    """A kernel as a Python function, which queues it and returns."""

    __name__: str

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> None: ...

    def function(self, ctx: cu.Ctx | None = None) -> cu.Function:
        """The kernel's handle in `ctx`, by default the current context."""
        ...


class DeviceCode:
    """One compiled source in a generated module. Nothing is loaded before it is used."""

    def __init__(self, name: str, *, format: int, **details: Any) -> None:
        if format not in _FORMATS:
            raise InstallationError(
                f"the launchers of {name} are in format {format}, and this package "
                f"knows only up to {_FORMATS[-1]}; upgrade it, or generate them again"
            )
        self._images = Images(name, details["cuda"])

    def embed(self, arch: str, image: str) -> None:
        """Adds the cubin or PTX for `arch`, deflated by zlib and in base64."""
        self._images.encoded[arch] = image

    def kernel(
        self, symbol: str, /, **ctypes: Any
    ) -> Callable[[Callable[_P, None]], Launcher[_P]]:
        """Makes a launcher from a declaration, given the C type of each parameter."""

        def define(declaration: Callable[_P, None]) -> Launcher[_P]:
            kernel = _Kernel(self._images, symbol, ctypes, declaration)
            return cast("Launcher[_P]", kernel.launcher)

        return define

    def variable(
        self, name: str, symbol: str, ctype: Any, *, const: bool = False
    ) -> Variable[Any]:
        return Variable(self._images, name, symbol, ctype, const)


def _first_call(*args: Any, **kwargs: Any) -> None:
    """The code that a launcher starts with, so that importing many compiles none."""
    globals()["specialize"]()(*args, **kwargs)


class _Kernel:
    def __init__(
        self, images: Images, symbol: str, ctypes: Mapping[str, Any], declaration: Any
    ) -> None:
        self._images, self._symbol = images, symbol
        self.signature = Signature(declaration.__name__, ctypes)
        self._defaults = declaration.__kwdefaults__
        # A plain function, since calling any other object takes longer.
        self.launcher = FunctionType(
            _first_call.__code__, {"specialize": self._specialize}
        )
        update_wrapper(self.launcher, declaration)
        launcher: Any = self.launcher
        launcher.function, launcher._signature = self._function, self.signature
        self._fast = FastPath(self.launcher, self.signature, self._launch)

    def _function(self, ctx: cu.Ctx | None = None) -> cu.Function:
        loaded = self._images.loaded_in(ctx)
        target = loaded.target(self._symbol, self.launcher.__name__)
        return cu.Function._lend(target.function, loaded.module._resource)

    def _specialize(self) -> FunctionType:
        self.launcher.__kwdefaults__ = self._defaults
        self._fast.install()
        return self.launcher

    def _launch(self, values: Sequence[Any], request: LaunchShape, stream: Any) -> None:
        """The general launch, which takes every case and explains every fault."""
        signature, accesses = self.signature, Accesses()
        arguments = signature.block()
        try:
            pairs = zip(signature.parameters.values(), values, strict=True)
            spans = [accesses.span(span) for span in signature.fill(arguments, pairs)]
            state = aim(accesses, stream, spans, signature.name)
            loaded = self._images.loaded(state.context)
            target = loaded.target(self._symbol, signature.name)
            accesses.block(arguments)
            accesses.resource(loaded.module._resource)
            geometry = target.launch(
                request, accesses, arguments.address + signature.table
            )
        except (TypeError, ValueError, OverflowError) as error:
            signature.blame(error)
            raise
        if recordings:
            with state.context:
                if (capture := state.capture()) and capture.id in recordings:
                    record = CapturedLaunch(
                        signature, target, geometry, arguments, state
                    )
                    return recordings[capture.id].append(record)
        self._fast.learn(loaded, target, state, values)
