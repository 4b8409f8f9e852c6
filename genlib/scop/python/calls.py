"""The Python function for a C function. It tells the wrapper where each array is."""

import functools
import inspect
import keyword
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .model import ExportedFunction, ExportedParameter

_ANY_LENGTH = -(1 << 63)
"""As in `glue.h`."""
_STREAM = "stream"


def python_function(
    function: ExportedFunction, wrapper: Callable[..., Any], cu: Any
) -> Callable[..., Any]:
    """`wrapper` is the host function, which checks types and orders the work."""
    signature = _signature(function, inspect.signature(wrapper))
    count = len(function.parameters)
    pointers = [each for each in enumerate(function.parameters) if each[1].is_pointer]

    def call(*given: Any, stream: Any = None, **named: Any) -> Any:
        try:
            if named or len(given) != count:
                given = _bound(function, signature, given, named)
            values, facts, has_place = list(given), [], stream is not None
            for position, parameter in pointers:
                values[position], size, is_on_gpu, sides = _array(
                    function, parameter, given[position], cu
                )
                facts += [size, is_on_gpu, *sides]
                has_place |= is_on_gpu
            if has_place or cu.ctx_get_current():
                return wrapper(*values, *facts, stream=stream)
            with first_device(cu).current():
                return wrapper(*values, *facts)
        except Exception as error:
            error.args = tuple(
                (
                    each.replace(function.symbol, function.name)
                    if type(each) is str
                    else each
                )
                for each in error.args
            )
            raise

    call.__name__ = call.__qualname__ = function.name
    call.__doc__ = f"``{function.prototype}``"
    vars(call)["__signature__"] = signature
    return call


@functools.cache
def first_device(cu: Any) -> Any:
    """The context for a call that names none. It stays, as it would in a C program."""
    return cu.Ctx(0)


def _signature(
    function: ExportedFunction, wrapped: inspect.Signature
) -> inspect.Signature:
    """The wrapper's, with C's names and parameters."""
    own = []
    taken = {_STREAM, *(each.name for each in function.parameters)}
    for parameter, entry in zip(
        function.parameters, wrapped.parameters.values(), strict=False
    ):
        name = parameter.name.replace("$", "_")
        if keyword.iskeyword(name) or name in (_STREAM, ""):
            while name in taken:
                name += "_"
            taken.add(name)
        kind = parameter.type.in_c if parameter.type.is_struct else entry.annotation
        if parameter.is_pointer:
            kind = "cu.HostMemory | cu.KernelPointer"
        own.append(entry.replace(name=name, annotation=kind))
    return wrapped.replace(parameters=[*own, wrapped.parameters[_STREAM]])


def _bound(
    function: ExportedFunction,
    signature: inspect.Signature,
    given: Any,
    named: dict[str, Any],
) -> tuple[Any, ...]:
    try:
        return signature.bind(*given, **named).args
    except TypeError as error:
        raise TypeError(f"{function.name}(): {error}") from None


def _array(
    function: ExportedFunction, parameter: ExportedParameter, value: Any, cu: Any
) -> tuple[Any, int, bool, Sequence[int]]:
    """What to pass, its bytes, whether it is on the GPU, and its inner axes' lengths."""
    rank, lead = len(parameter.extents), f"{function.name}(): `{parameter.name}`"
    flat = [_ANY_LENGTH] * (rank - 1)
    if value is None:
        return None, 0, False, flat
    passed, is_on_gpu = value, True
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # `torch.compile` can trace these, but neither `memoryview` nor `nbytes`.
        if value.is_cpu:
            raise TypeError(f"{lead} is a tensor on the CPU; pass its `numpy()`")
        size, shape = value.numel() * value.element_size(), value.shape
    else:
        try:
            view, passed, is_on_gpu = memoryview(value), cu.on_host(value), False
        except (TypeError, ValueError, BufferError, RuntimeError):
            view = value
        size, shape = getattr(view, "nbytes", None), getattr(view, "shape", None) or ()
    if size is None:
        kinds = "a NumPy array, or a GPU array that knows its size"
        raise TypeError(f"{lead} must be {kinds}, not {type(value).__name__}")
    if is_on_gpu and parameter.cpu_use:
        raise TypeError(
            f"{lead} must be a host array, since {parameter.cpu_use} on the CPU"
        )
    if rank == 1 or len(shape) < 2:
        return passed, size, is_on_gpu, flat
    # An array of numbers may stand for structs, with one more axis for their members.
    if len(shape) not in (rank, rank + parameter.type.is_struct):
        raise ValueError(
            f"{lead} is `{parameter.declaration}`, so it must have {rank} axes or be "
            f"flat, but its shape is {tuple(shape)}"
        )
    return passed, size, is_on_gpu, shape[1:rank]
