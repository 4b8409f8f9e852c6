"""The Python function for a C function. It tells the wrapper where each array is."""

import functools
import inspect
import keyword
import math
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from .model import ExportedFunction, ExportedParameter

_ANY_LENGTH = -(1 << 63)
"""As in `glue.h`."""
_STREAM = "stream"


class _GivenArray(NamedTuple):
    passed: Any
    """What the wrapper gets."""
    nbytes: int
    shape: Sequence[int]
    is_on_gpu: bool


_NULL = _GivenArray(None, 0, (), False)
_Locator: TypeAlias = Callable[[Any, str, Any], _GivenArray]
"""Takes an argument, how a message about it begins, and the package `cu`."""


def python_function(
    function: ExportedFunction, wrapper: Any, cu: Any
) -> Callable[..., Any]:
    """`wrapper` is the host function, which checks types and orders the work."""
    signature = _signature(function, inspect.signature(wrapper))
    count = len(function.parameters)
    pointers = [each for each in enumerate(function.parameters) if each[1].is_pointer]

    def arguments(given: Any, named: Any, locate: _Locator) -> tuple[list[Any], bool]:
        """The wrapper's, and whether any is on the GPU."""
        if named or len(given) != count:
            given = _bound(function, signature, given, named)
        values, has_gpu_array = list(given), False
        for position, parameter in pointers:
            lead = f"{function.name}(): `{parameter.name}`"
            value = given[position]
            array = _NULL if value is None else locate(value, lead, cu)
            values[position] = array.passed
            values += _facts(array, parameter, lead)
            has_gpu_array |= array.is_on_gpu
        return values, has_gpu_array

    def call(*given: Any, stream: Any = None, **named: Any) -> Any:
        try:
            values, has_gpu_array = arguments(given, named, _located)
            if has_gpu_array or stream is not None or cu.ctx_get_current():
                return wrapper(*values, stream=stream)
            with first_device(cu).current():
                return wrapper(*values)
        except Exception as error:
            _blame(function, error)
            raise

    def jax(*given: Any, **named: Any) -> Any:
        """The function as a pure one of JAX arrays. It returns those that it writes."""
        try:
            return wrapper.jax(*arguments(given, named, _located_by_jax)[0])
        except Exception as error:
            _blame(function, error)
            raise

    call.__name__ = call.__qualname__ = function.name
    call.__doc__ = f"``{function.prototype}``"
    vars(call).update(__signature__=signature, jax=jax)
    return call


def _blame(function: ExportedFunction, error: Exception) -> None:
    """Makes the message name the C function, and not its wrapper."""
    error.args = tuple(
        each.replace(function.symbol, function.name) if type(each) is str else each
        for each in error.args
    )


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


def _located(value: Any, lead: str, cu: Any) -> _GivenArray:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # `torch.compile` can trace these, but neither `memoryview` nor `nbytes`.
        if value.is_cpu:
            raise TypeError(f"{lead} is a tensor on the CPU; pass its `numpy()`")
        size = value.numel() * value.element_size()
        return _GivenArray(value, size, value.shape, True)
    try:
        view = memoryview(value)
        return _GivenArray(cu.on_host(value), view.nbytes, view.shape or (), False)
    except (TypeError, ValueError, BufferError, RuntimeError):
        size = getattr(value, "nbytes", None)
    if size is None:
        kinds = "a NumPy array, or a GPU array that knows its size"
        raise TypeError(f"{lead} must be {kinds}, not {type(value).__name__}")
    return _GivenArray(value, size, getattr(value, "shape", None) or (), True)


def _located_by_jax(value: Any, lead: str, cu: Any) -> _GivenArray:
    """XLA puts every array on the GPU, and may know only its shape and dtype so far."""
    if not (hasattr(value, "shape") and hasattr(value, "dtype")):
        kinds = "an array or a ShapeDtypeStruct"
        raise TypeError(f"{lead} must be {kinds}, not {type(value).__name__}")
    dtype = import_module("jax").dtypes.canonicalize_dtype(value.dtype)
    size = math.prod(value.shape) * dtype.itemsize
    return _GivenArray(value, size, value.shape, True)


def _facts(array: _GivenArray, parameter: ExportedParameter, lead: str) -> list[Any]:
    """The array's bytes, whether it is on the GPU, and its inner axes' lengths."""
    if array.is_on_gpu and parameter.cpu_use:
        raise TypeError(
            f"{lead} must be a host array, since {parameter.cpu_use} on the CPU"
        )
    rank, shape = len(parameter.extents), array.shape
    if rank == 1 or len(shape) < 2:
        return [array.nbytes, array.is_on_gpu, *[_ANY_LENGTH] * (rank - 1)]
    # An array of numbers may stand for structs, with one more axis for their members.
    if len(shape) not in (rank, rank + parameter.type.is_struct):
        raise ValueError(
            f"{lead} is `{parameter.declaration}`, so it must have {rank} axes or be "
            f"flat, but its shape is {tuple(shape)}"
        )
    return [array.nbytes, array.is_on_gpu, *shape[1:rank]]
