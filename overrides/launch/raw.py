"""The launch of a `Function` or `Kernel` from a raw cubin."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import FunctionType
from typing import Any

import cu
from cu._core.abi.pointer import Pointer
from cu._core.arguments.accesses import Accesses
from cu._core.arguments.kernel_arguments import (
    Arguments,
    parameter_sizes,
)
from cu._core.driver.explain import call
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.stream_state import relaxed

from .aim import aim
from .fast import FastPath
from .pointers import Strided, typed_span
from .signature import Signature
from .target import LaunchShape, Target

_PACKED = {
    "float32",
    "float64",
    *(f"{u}int{8 << n}" for u in ("", "u") for n in range(4)),
}


def launch_handle(handle: Any, args: tuple[Any, ...], options: tuple[Any, ...]) -> None:
    """The types of the arguments stand for a signature, once a launch has fitted it."""
    try:
        # This holds the module until the launch is made.
        _resource, fast = handle._resource, handle._fast_paths[tuple(map(type, args))]
    except (AttributeError, KeyError):
        grid, block, shared, stream, *rest = options
        return _launch(handle, args, LaunchShape(grid, block, shared, *rest), stream)
    fast.launcher(*(args + options))


def _launch(
    handle: cu.Function | cu.Kernel,
    args: Sequence[Any],
    request: LaunchShape,
    stream: Any,
) -> None:
    accesses, classes = Accesses(), tuple(map(type, args))
    resource = accesses.resource(handle._check(handle, "self")._resource)
    if Strided in classes:
        args = [_plain(value, f"args[{number}]") for number, value in enumerate(args)]
    arguments = Arguments(args, "args")
    home = resource.context if isinstance(handle, cu.Function) else None
    context = aim(accesses, stream, arguments.spans, "launch", home).context
    if home is not None and home is not context:
        raise ValueError("`stream` belongs to another context than this Function")
    try:
        target, sizes = handle._targets[context]
    except KeyError:
        target, sizes = _prepare(handle, context)
    for span in arguments.fitting(sizes, "args").spans:
        accesses.span(span)
    accesses.resources += arguments.kept
    target.launch(request, accesses, arguments.address)
    if None not in (ctypes := list(map(_ctype_of, classes))):
        fast_paths = handle._fast_paths
        if classes not in fast_paths:
            fast_paths[classes] = _fast_path(handle, ctypes)
        fast_paths[classes].learn_own(target, accesses.stream, resource)


@cache
def _ctype_of(cls: type) -> object:
    """How a launcher would declare a parameter for `cls`; None if it cannot."""
    if issubclass(cls, Pointer | None):
        return "const pointer", "void", "const void *"
    return (
        cls.__name__ if cls.__module__ == "numpy" and cls.__name__ in _PACKED else None
    )


def _fast_path(handle: cu.Function | cu.Kernel, ctypes: list[object]) -> FastPath:
    # Weakly, since a cycle would put off the release of the module.
    general = partial(_launch_again, weakref.ref(handle))
    signature = Signature("launch", {f"a{n}": each for n, each in enumerate(ctypes)})
    launcher = FunctionType(_launch_again.__code__, {})
    fast = FastPath(launcher, signature, general, has_keywords=False)
    fast.install()
    return fast


def _launch_again(handle: Callable[[], Any], *launch: Any) -> None:
    _launch(handle(), *launch)


def _plain(value: Any, name: str) -> Any:
    if not isinstance(value, Strided):
        return value
    span, _ = typed_span(value, name, writes=False)
    pointer = cu.DevicePtr._wrap(span.address, span.resource)
    pointer._device = span.device
    return pointer


def _prepare(
    handle: cu.Function | cu.Kernel, context: ContextState
) -> tuple[Target, list[int]]:
    """What the handle is in `context`, and the sizes of its parameters."""
    function = handle._value
    with context, relaxed():
        if isinstance(handle, cu.Kernel):
            function = int(call("cuKernelGetFunction", function))
        sizes = parameter_sizes(function, handle._resource)
    prepared = Target(context, function, "the kernel"), sizes
    handle._targets[context] = prepared
    return prepared
