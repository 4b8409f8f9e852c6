"""A kernel's parameters: how each argument is checked, and how all are packed.

`Signature.function` writes out the calls of these parameters for one kernel, as
`dataclasses` writes an `__init__`, since a loop over them would cost as much as the driver
does. It holds no logic of its own, and no text of a user's goes into it.
"""

from __future__ import annotations

import builtins
import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import Any, TypeAlias

import cu
from cu._core.abi.block import Block
from cu._core.abi.codecs import Codec, Integer, Number, Real
from cu._core.abi.struct_base import Struct
from cu._core.arguments.kernel_arguments import kernel_intent, raw_bytes, require_size
from cu._core.arguments.required import REQUIRED, not_given
from cu._core.lifetime.span import Need, Span, spans_of

from .pointer_lists import ListSlot, PointerList, lists_in
from .pointers import ArrayCodec, TypedPointer, current_needs

OPTIONS = {
    "grid": None,
    "block": None,
    "shared": 0,
    "stream": None,
    "cluster": None,
    "cooperative": False,
    "threads": None,
    "attributes": None,
}
WRONG_ARGUMENT = TypeError, ValueError, OverflowError, struct.error

ArgumentTable: TypeAlias = tuple[memoryview, bytes]
"""Memory for packed arguments, and the driver's table of pointers to each of them.

The driver is never given them as one piece, since where it wants an over-aligned one
varies between GPUs.
"""

_SLOT = 8


class KernelParameter:
    """A struct, a vector, a handle or the like, which its codec turns into bytes."""

    expression = "p{n}.convert(a{n}, spans)"
    """What the written function packs for the argument `a{n}`. It equals `convert`."""
    lists: Sequence[ListSlot] = ()
    """Where it can take a list."""

    def __init__(self, name: str, codec: Codec) -> None:
        self.name, self.codec = name, codec
        self.format, self.alignment = f"{codec.size}s", codec.alignment
        self.lists = lists_in(codec)

    def convert(self, value: Any, spans: list[Span]) -> Any:
        """Checks `value`, adds its memory to `spans`, and returns what is to be packed."""
        if (
            isinstance(value, Struct)
            and value._codec is self.codec
            and not value._offset
        ):
            block = value._block
        else:
            block = Block(self.codec.size)
            self.codec.store(block, 0, value, self.name)
        if block.referents:
            if self.lists:
                # The caller's struct keeps its own tables.
                given, block = block, Block(self.codec.size)
                block.copy(0, given, 0, self.codec.size)
            spans += spans_of(current_needs(block, True))
        return block.data.raw


class NumberParameter(KernelParameter):
    def __init__(self, name: str, codec: Number) -> None:
        super().__init__(name, codec)
        # The codecs have native letters, whose sizes may differ once there is a prefix.
        self.format = codec.letter[-1].replace("l", "q").replace("L", "Q")
        # `struct` itself refuses what the check of a plain integer or float would.
        if type(codec) is Integer:
            self.expression = "a{n}"
        elif type(codec) is Real:
            self.expression = f"a{{n}} if type(a{{n}}) is float else {self.expression}"

    def convert(self, value: Any, spans: list[Span]) -> Any:
        return self.codec._check(value, self.name)


class PointerParameter(KernelParameter):
    """One that takes an array."""

    expression = "s{n}.address"
    span_expression = (
        "s{n} := type(a{n}) is Buffer and a{n}._spans.get(i{n}) or span{n}(a{n}, i{n})"
    )

    def __init__(self, name: str, codec: ArrayCodec) -> None:
        super().__init__(name, codec)
        self.span, self.intent = codec.span, codec.intent(name)
        self._encode = codec.encode
        finish = "p{n}.finish(a{n}, s{n}, spans)"
        self._is_address = isinstance(codec, TypedPointer)
        if not self._is_address:
            self.expression = finish
            return
        self.format = "Q"
        if codec.pointee.may_hold_pointers:
            leads_on = "s{n}.resource.reach"
            leads_on += " or type(a{n}) is not Buffer" * isinstance(codec, PointerList)
            self.expression = f"{finish} if {leads_on} else {self.expression}"

    def convert(self, value: Any, spans: list[Span]) -> Any:
        spans.append(span := self.span(value, self.intent))
        return self.finish(value, span, spans)

    def finish(self, value: Any, span: Span, spans: list[Span]) -> Any:
        """For a value that is more than an address, or that may lead to other memory."""
        needs: list[Need] = []
        data = self._encode(value, span, self.name, needs)
        if needs:
            spans += spans_of(needs)
        return span.address if self._is_address else data


class RawParameter(KernelParameter):
    """One of a raw kernel, of which only the size is known."""

    def __init__(self, number: int, size: int) -> None:
        self._intent, self._size = kernel_intent("args", number), size
        self.name, self.format, self.alignment = f"a{number}", f"{size}s", 1

    def convert(self, value: Any, spans: list[Span]) -> Any:
        data = raw_bytes(value, self._intent, spans)
        if len(data) != self._size:
            require_size(self._intent.name, len(data), self._size)
        return data


def parameter_for(name: str, codec: Codec) -> KernelParameter:
    if isinstance(codec, ArrayCodec):
        return PointerParameter(name, codec)
    return (
        NumberParameter(name, codec)
        if isinstance(codec, Number)
        else KernelParameter(name, codec)
    )


class Signature:
    def __init__(self, name: str, parameters: Sequence[KernelParameter]) -> None:
        self.name, self.parameters = name, parameters
        self._numbers = {each.name: n for n, each in enumerate(parameters)}
        pointers = (p.name for p in parameters if isinstance(p, PointerParameter))
        self.pointers = {name: n for n, name in enumerate(pointers)}
        """By the name of each pointer: where its span is among those of a call."""
        self._offsets: list[int] = []
        formats = "<"
        for parameter in parameters:
            end = struct.calcsize(formats)
            padding = -end % max(parameter.alignment, _SLOT)
            self._offsets.append(end + padding)
            formats += f"{padding}x{parameter.format}"
        layout = struct.Struct(formats)
        self._size = layout.size
        self.pack, self.unpack = layout.pack, layout.unpack
        """Between the converted arguments and their bytes."""

    def lists(self, name: str | None = None) -> list[ListSlot]:
        """Where the packed arguments, or the one of that `name`, can have a list's table."""
        return [
            (start + offset, codec)
            for parameter, start in zip(self.parameters, self._offsets, strict=True)
            if name in (None, parameter.name)
            for offset, codec in parameter.lists
        ]

    def new_table(self) -> ArgumentTable:
        data = bytearray(self._size or 1)
        start = ctypes.addressof(ctypes.c_char.from_buffer(data))
        pointers = (start + offset for offset in self._offsets)
        table = struct.pack(f"{len(self._offsets)}Q", *pointers)
        return memoryview(data)[: self._size], table

    def explain(self, error: Exception, arguments: Sequence[Any]) -> Exception:
        """The error for a call that failed. It names the kernel, and any wrong number."""
        try:
            for parameter, value in zip(self.parameters, arguments, strict=True):
                if value is REQUIRED:
                    raise not_given(parameter.name)
                if isinstance(parameter, NumberParameter):
                    parameter.convert(value, [])
        except WRONG_ARGUMENT as reason:
            error = reason
        return self.blame(error)

    def number_of(self, name: str) -> int:
        if name not in self._numbers:
            names = ", ".join(self._numbers) or "none"
            raise TypeError(f"there is no parameter `{name}`; it has {names}")
        return self._numbers[name]

    def blame(self, error: Exception) -> Exception:
        """Makes the message of a wrong argument name the kernel."""
        if self.name:
            error.args = (f"{self.name}(): {error}",)
        return error

    def function(
        self,
        submit: Callable[..., object],
        *,
        has_keywords: bool = True,
        options: Mapping[str, object] = OPTIONS,
    ) -> Any:
        """A function of the arguments and `OPTIONS`. It calls `submit` with the packed
        arguments, their spans, and the options."""
        names: dict[str, Any] = {
            "__builtins__": builtins,
            "__name__": __name__,
            "Buffer": cu.Buffer,
            "WRONG_ARGUMENT": WRONG_ARGUMENT,
            "explain": self.explain,
            "pack": self.pack,
            "submit": submit,
        }
        spans = []
        for n, each in enumerate(self.parameters):
            names[f"p{n}"] = each
            if isinstance(each, PointerParameter):
                names[f"span{n}"], names[f"i{n}"] = each.span, each.intent
                spans.append(each.span_expression.format(n=n))
        code = _compile(
            _TEMPLATE.format(
                arguments="".join(f"a{n}, " for n in range(len(self.parameters))),
                star="*, " * has_keywords,
                options=", ".join(options),
                spans=", ".join(spans),
                values="".join(
                    f"{p.expression.format(n=n)}, "
                    for n, p in enumerate(self.parameters)
                ),
            )
        )
        own = [each.name for each in self.parameters]
        name = self.name or "launch"
        options = {_unlike(own, option): value for option, value in options.items()}
        variables = (*own, *options, *code.co_varnames[len(own) + len(options) :])
        function = FunctionType(
            code.replace(co_name=name, co_qualname=name, co_varnames=variables), names
        )
        function.__kwdefaults__ = options
        return function


def _unlike(parameters: Sequence[str], option: str) -> str:
    """A parameter named `attributes` keeps its name, and the option is `attributes_`."""
    while option in parameters:
        option += "_"
    return option


_TEMPLATE = """\
def launch({arguments}{star}{options}):
    try:
        spans = [{spans}]
        return submit(pack({values}), spans, {options})
    except WRONG_ARGUMENT as error:
        raise explain(error, ({arguments})) from error.__cause__
"""


@cache
def _compile(text: str) -> CodeType:
    import linecache

    # So that a traceback shows the line.
    filename = f"<launcher {_compile.cache_info().misses}>"
    linecache.cache[filename] = len(text), None, text.splitlines(True), filename
    constants = compile(text, filename, "exec").co_consts
    return next(each for each in constants if isinstance(each, CodeType))
