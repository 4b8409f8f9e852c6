"""`launcher.jax`: a kernel as a pure function, which XLA runs as a custom call.

XLA hands its buffers and its stream to a callback, which calls the launcher. In a command
buffer that call is captured, and Python runs again only if the addresses change.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy
from jax.experimental.buffer_callback import buffer_callback

import cu
from cu._core.abi.codecs import UINT32, UINT64
from cu._core.abi.pointer import Pointer
from cu._core.abi.struct_base import Struct
from cu._core.arguments.memory import READERS
from cu._core.interop.dtypes import dtype_name
from cu._core.lifetime.span import NULL, UNHELD, Span
from cu._core.memo import remember

from ..dimensions import NO_SHAPE, checked_triple
from ..parameters.pointers import ArrayCodec
from ..parameters.records import is_record
from ..parameters.signature import OPTIONS, WRONG_ARGUMENT
from .forms import (
    CallForm,
    Form,
    Operand,
    StandIn,
    caller,
    example_of,
    form_of,
    launcher_for,
    operands_of,
)
from .hooks import Effects, weakly
from .jax_lifetimes import holding

# pyright: reportMissingImports=false
_FRESH, _GIVEN, _NARROWED = range(3)
"""The last item of an array's form. JAX narrows NumPy's 64-bit dtypes, unless told not to."""
_SHAPES = {"grid", "block"}, {"threads"}, {"threads", "block"}
_PROTOCOLS = "__dlpack__", "__cuda_array_interface__"
_UNSEEN = "has memory that XLA cannot see; `.jax` takes memory as JAX arrays alone"

READERS[StandIn] = lambda array, intent: Span(
    intent, 0, 0, UNHELD, dtype=dtype_name(array.dtype)
)


def call(callee: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    arrays: list[Any] = []

    def leaf(value: Any) -> Form:
        if isinstance(value, jax.Array | jax.ShapeDtypeStruct) and _is_key(value):
            raise TypeError(
                f"{callee.__name__}(): a random key has no plain dtype; give its "
                "`jax.random.key_data`"
            )
        if isinstance(value, jax.ShapeDtypeStruct):
            dtype = jax.dtypes.canonicalize_dtype(value.dtype)
            return "array", dtype, value.shape, _FRESH
        is_numpys = isinstance(value, numpy.ndarray) and not value.dtype.names
        if is_numpys or isinstance(value, jax.Array):
            arrays.append(array := jax.numpy.asarray(value) if is_numpys else value)
            origin = _GIVEN if array.dtype == value.dtype else _NARROWED
            return "array", array.dtype, array.shape, origin
        return _constant(value, callee.__name__)

    if "stream" in keywords:
        raise TypeError(f"{callee.__name__}.jax() runs on XLA's stream, and takes none")
    places: list[tuple[int | str, Any]] = [*enumerate(arguments), *keywords.items()]
    form = tuple((place, form_of(value, leaf)) for place, value in places)
    # The text tells apart the forms that are equal, such as with 0.0 and -0.0.
    known, key = vars(callee).setdefault("_jax_operations", {}), (form, repr(form))
    if (operation := known.get(key)) is None:
        remember(known, key, operation := _operation(callee, form))
    return operation(arrays)


def _is_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))


def _constant(value: Any, kernel: str) -> Form:
    if isinstance(value, Struct) and not value._block.referents:
        return "bytes", type(value), bytes(value)
    if isinstance(value, numpy.void | numpy.ndarray) and not value.shape:
        return "record", value.dtype, value.tobytes()
    if is_record(value):
        record: Any = value
        return "record", numpy.dtype(type(record)), bytes(memoryview(record))
    is_array = any(hasattr(value, name) for name in _PROTOCOLS)
    is_array &= not isinstance(value, numpy.generic)
    if is_array or isinstance(value, Pointer | Struct):
        raise TypeError(f"{kernel}(): a {type(value).__name__} {_UNSEEN}")
    try:
        hash(value)
    except TypeError:
        kind = type(value).__name__
        raise TypeError(f"{kernel}(): JAX cannot compile in a {kind}") from None
    return "constant", value


class _Operation:
    """One form of call. JAX knows it by identity, and so compiles it once."""

    def __init__(self, launcher: Any, form: CallForm) -> None:
        effects: Effects = launcher._effects
        operands = operands_of(form, launcher)
        try:
            _check(launcher, form, operands)
        except WRONG_ARGUMENT as error:
            raise launcher._signature.blame(error) from None
        written = [each for each in operands if each.is_written]
        written.sort(key=lambda each: launcher._signature.number_of(each.parameter))
        inputs = [each for each in operands if not _is_fresh(each)]
        results = [jax.ShapeDtypeStruct(o.form[2], o.form[1]) for o in written]
        if effects.result:
            dtype = jax.dtypes.canonicalize_dtype(effects.result)
            results.append(jax.ShapeDtypeStruct((), dtype))
        self._launch, self._has_result = caller(form, launcher), bool(effects.result)
        self._places = [
            (len(inputs) + written.index(o) if o.is_written else inputs.index(o), o)
            for o in operands
        ]
        """Where each operand is among the callback's inputs and outputs."""
        callback = buffer_callback(
            weakly(self, "_run", launcher.__name__),
            results,
            vmap_method="sequential",
            input_output_aliases={
                n: written.index(o) for n, o in enumerate(inputs) if o.is_written
            },
            # At a replay nothing is read on the host, and no variable's accesses are ordered.
            command_buffer_compatible=not (effects.is_host or effects.variables)
            and all(each.codec for each in operands)
            and not _is_empty(form),
        )
        self._bind = jax.jit(partial(_on_whole_arrays, callback), inline=True)

    def __call__(self, arrays: Sequence[Any]) -> Any:
        results = holding(self, self._bind(*arrays))
        return results[0] if len(results) == 1 else tuple(results)

    def _run(self, context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        stream = cu.Stream.from_handle(context.stream)
        buffers = *inputs, *outputs
        values = [
            buffers[place] if operand.codec else _value_in(buffers[place], stream)
            for place, operand in self._places
        ]
        result = self._launch(*values, stream=stream)
        if self._has_result:
            data = numpy.array(result, outputs[-1].dtype).tobytes()
            with stream.get_ctx().current():
                cu.memcpy_htod_async(outputs[-1], data, stream=stream)


def _operation(callee: Any, form: CallForm) -> _Operation:
    try:
        launcher = launcher_for(callee, form)
    except TypeError:
        # An array of no dimensions may be meant as a number.
        as_numbers = tuple((place, _as_number(each)) for place, each in form)
        if as_numbers == form:
            raise
        launcher = launcher_for(callee, as_numbers)
    return _Operation(launcher, form)


def _on_whole_arrays(callback: Any, *arrays: Any) -> Any:
    """Calls `callback` between barriers, so that each of its arrays has a buffer of its own.

    Without them, XLA passes a slice as a view of the larger array. That view may be
    misaligned, and an output may share its memory with an input.
    """
    barrier: Any = jax.lax.optimization_barrier
    return barrier(callback(*barrier(arrays)))


def _as_number(form: Form) -> Form:
    return ("boxed", form[1].name) if form[0] == "array" and not form[2] else form


def _check(launcher: Any, form: CallForm, operands: Sequence[Operand]) -> None:
    """Refuses now what the launcher would, since XLA buries a callback's error in its own."""
    positional = [each for place, each in form if isinstance(place, int)]
    named = {place: each for place, each in form if isinstance(place, str)}
    given = inspect.signature(launcher).bind(*positional, **named).arguments
    for parameter in launcher._signature.parameters:
        match given.get(parameter.name):
            case ("constant" | "record" | "bytes", *_):
                spans: list[Span] = []
                parameter.convert(example_of(given[parameter.name]), spans)
                if any(span is not NULL for span in spans):
                    raise TypeError(f"`{parameter.name}` {_UNSEEN}")
            case ("array", dtype, shape, _) if not isinstance(
                parameter.codec, ArrayCodec
            ):
                parameter.convert(numpy.zeros(shape, dtype).tolist(), [])
    for operand in operands:
        if _is_fresh(operand) and not operand.is_written:
            raise TypeError(
                f"`{operand.name}` is not written, so it needs an array, and not only "
                "a ShapeDtypeStruct"
            )
        if operand.codec and operand.form[3] == _NARROWED:
            raise TypeError(
                f"`{operand.name}` is a NumPy array of a 64-bit dtype, which JAX would "
                f"turn into {operand.form[1]}; convert it, or enable `jax_enable_x64`"
            )
        if codec := operand.codec:
            array = example_of(("marked", operand.marks, operand.form))
            codec.span(array, codec.intent(operand.name))
        elif operand.form[3] == _NARROWED:
            raise TypeError(
                f"`{operand.name}` is passed by value, and would lose bits as a JAX "
                "array; give its `tolist()`"
            )
    effects: Effects = launcher._effects
    if not effects.returns_number_or_nothing:
        raise TypeError("its result is no number, which JAX cannot hold")
    if not (effects.result or any(each.is_written for each in operands)):
        raise TypeError("it writes no array, so as a pure function it has no result")
    if not effects.is_host:
        # An option has another keyword where a parameter has taken its own.
        keywords = zip(OPTIONS, launcher.__kwdefaults__, strict=True)
        _check_shape({option: named[key] for option, key in keywords if key in named})


def _check_shape(options: Mapping[str, Form]) -> None:
    """All but the limits of the device, which is not known yet."""
    given = {name for name, form in options.items() if form != ("constant", None)}
    if given & {"grid", "block", "threads"} not in _SHAPES:
        raise TypeError(NO_SHAPE)
    for name in given & {"grid", "block", "threads", "cluster"}:
        sizes = example_of(options[name])
        if not any(isinstance(each, StandIn) for each in jax.tree.leaves(sizes)):
            checked_triple(sizes, name, UINT64 if name == "threads" else UINT32)


def _is_fresh(operand: Operand) -> bool:
    return bool(operand.form[3] == _FRESH)


def _is_empty(form: CallForm) -> bool:
    """Whether the grid is. XLA refuses a capture in which nothing happens."""
    sizes = [example_of(each) for place, each in form if place in ("grid", "threads")]
    return any(size is not None and not numpy.all(size) for size in sizes)


def _value_in(buffer: Any, stream: cu.Stream) -> Any:
    """For an argument that is passed by value, but not known until now. This waits."""
    value = numpy.empty(buffer.shape, buffer.dtype)
    with stream.get_ctx().current():
        cu.memcpy_dtoh_async(value.reshape(-1).view(numpy.uint8), buffer, stream=stream)
    stream.synchronize()
    return value.tolist()
