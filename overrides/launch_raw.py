"""The launch of a `Function` or `Kernel` from a raw cubin."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import FunctionType
from typing import Any

import cu
from cu._context import Context
from cu._explain import call
from cu._kernel_arguments import Arguments, KernelArgument, parameter_sizes
from cu._launch import aim
from cu._launch_fast import FastPath
from cu._launch_pointers import Strided, typed_span
from cu._launch_signature import Signature
from cu._launch_target import Dimensions, Request, Target
from cu._pointer import Pointer
from cu._queue import relaxed
from cu._streams import StreamLike
from cu._uses import Uses

__all__: list[str] = []

_PACKED = {
    "float32",
    "float64",
    *(f"{u}int{8 << n}" for u in ("", "u") for n in range(4)),
}


class Function(cu.Function):
    def launch(
        self,
        *args: KernelArgument | Strided,
        grid: Dimensions | None = None,
        block: Dimensions | None = None,
        shared: int = 0,
        stream: StreamLike | None = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
        threads: Dimensions | None = None,
    ) -> None:
        """Launches it as a generated launcher would, but knowing only the sizes of
        its parameters. So a scalar must say its type, as `np.float32(2)` does."""
        options = grid, block, shared, stream, cluster, cooperative, threads
        launch_handle(self, args, options)


class Kernel(cu.Kernel):
    def launch(
        self,
        *args: KernelArgument | Strided,
        grid: Dimensions | None = None,
        block: Dimensions | None = None,
        shared: int = 0,
        stream: StreamLike | None = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
        threads: Dimensions | None = None,
    ) -> None:
        """`Function.launch`, in the context of the stream or of the first array."""
        options = grid, block, shared, stream, cluster, cooperative, threads
        launch_handle(self, args, options)


def launch_handle(handle: Any, args: tuple[Any, ...], options: tuple[Any, ...]) -> None:
    """The types of the arguments stand for a signature, once a launch has fitted it."""
    try:
        # This holds the module until the launch is made.
        _life, fast = handle._life, handle._fast_paths[tuple(map(type, args))]
    except (AttributeError, KeyError):
        grid, block, shared, stream, *rest = options
        return _launch(handle, args, Request(grid, block, shared, *rest), stream)
    fast.launcher(*(args + options))


def _launch(
    handle: cu.Function | cu.Kernel, args: Sequence[Any], request: Request, stream: Any
) -> None:
    uses, classes = Uses(), tuple(map(type, args))
    life = uses.life(handle._check(handle, "self")._life)
    if Strided in classes:
        args = [_plain(value, f"args[{number}]") for number, value in enumerate(args)]
    arguments = Arguments(args, "args")
    home = life.context if isinstance(handle, cu.Function) else None
    context = aim(uses, stream, arguments.spans, "launch", home).context
    if home is not None and home is not context:
        raise ValueError("`stream` belongs to another context than this Function")
    try:
        target, sizes = handle._targets[context]  # type: ignore[union-attr]
    except (AttributeError, KeyError):
        target, sizes = _prepare(handle, context)
    for span in arguments.fitting(sizes, "args").spans:
        uses.span(span)
    uses.lives += arguments.kept
    target.launch(request, uses, arguments.address)
    if None not in (ctypes := list(map(_ctype_of, classes))):
        fast_paths = vars(handle).setdefault("_fast_paths", {})
        if classes not in fast_paths:
            fast_paths[classes] = _fast_path(handle, ctypes)
        fast_paths[classes].learn_own(target, uses.queue, life)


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
    pointer = cu.DevicePtr._wrap(span.address, span.life)
    pointer._device = span.device
    return pointer


def _prepare(
    handle: cu.Function | cu.Kernel, context: Context
) -> tuple[Target, list[int]]:
    """What the handle is in `context`, and the sizes of its parameters."""
    function = handle._value
    with context, relaxed():
        if isinstance(handle, cu.Kernel):
            function = int(call("cuKernelGetFunction", function))
        sizes = parameter_sizes(function, handle._life)
    prepared = Target(context, function, "the kernel"), sizes
    vars(handle).setdefault("_targets", {})[context] = prepared
    return prepared
