"""What a launcher module declares for its host functions, and what it gets for that.

A parameter's type is one of `descriptors`, or ("reference", a pointer). A result's is
one of those types, None, "cudaError_t", "CUresult", or ("status", an enum).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import update_wrapper
from typing import Any, ParamSpec, TypeVar, cast

from ..frameworks.hooks import Effects, attach
from ..launchers import require_format
from ..parameters.descriptors import codec_for
from ..parameters.pointers import ArrayCodec, TypedPointer
from ..parameters.signature import KernelParameter, Signature, parameter_for
from .call import CallableFunction
from .device_code import LibraryImages
from .library import HostLibrary
from .memory import HostPointerParameter, ReferenceParameter
from .turns import Turns

__all__ = ["HostCode"]

_P = ParamSpec("_P")
_R = TypeVar("_R")


class HostCode:
    """The host functions of a generated module. Nothing is loaded before one is called."""

    def __init__(
        self,
        name: str,
        *,
        format: int,
        libraries: Sequence[str],
        keeps_state: bool = True,
        stays: bool = False,
        shares_with: HostCode | None = None,
    ) -> None:
        require_format(name, format)
        self._library = HostLibrary(name, libraries, keeps_state, stays)
        self._keeps_state = keeps_state
        self._turns: Turns = shares_with._turns if shares_with else Turns()
        self._device_code: list[LibraryImages] = []

    def device_code(
        self, name: str, anchor: str, symbols: Mapping[str, str]
    ) -> LibraryImages:
        """The library's kernels and variables of one source, for its `DeviceCode`."""
        self._device_code.append(LibraryImages(name, self._library, anchor, symbols))
        return self._device_code[-1]

    def embed(self, machine: str, image: str) -> None:
        """Adds the shared library for a kind of CPU, deflated by zlib and in base64."""
        self._library.encoded[machine] = image

    def function(
        self, symbol: str, result: Any, stream_index: int | None, /, **ctypes: Any
    ) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
        """Makes a function from a declaration, given the C type of each parameter.

        `stream_index` says where among them the C++ function takes its stream.
        """

        def define(declaration: Callable[_P, _R]) -> Callable[_P, _R]:
            parameters = [_parameter(*each) for each in ctypes.items()]
            signature = Signature(declaration.__name__, parameters)
            callee = CallableFunction(
                self._library,
                self._device_code,
                self._turns if self._keeps_state else None,
                symbol,
                signature,
                result,
                stream_index,
            )
            function = signature.function(callee.submit, options={"stream": None})
            function.__defaults__ = declaration.__defaults__
            update_wrapper(function, declaration)
            function._signature = signature
            returned = result if callee.returns_value else None
            attach(function, Effects(is_host=True, result=returned))
            return cast("Callable[_P, _R]", function)

        return define


def _parameter(name: str, ctype: Any) -> KernelParameter:
    match ctype:
        case ("reference", (_, referred, _) as pointer):
            size = 0 if referred == "void" else codec_for(referred).size
            return ReferenceParameter(
                name, cast(TypedPointer, codec_for(pointer)), size
            )
    codec = codec_for(ctype)
    if isinstance(codec, ArrayCodec):
        return HostPointerParameter(name, codec)
    return parameter_for(name, codec)
