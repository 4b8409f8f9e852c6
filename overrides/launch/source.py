"""Writes the code of a repeated launch, which is one Python frame.

A loop over the parameters would cost as much as the driver does. So the code is written
out for each signature, as `dataclasses` writes an `__init__`. It knows only what the
general launch has accepted before, and hands all else back to that, faults included.
No name or other text of a user's goes into it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from functools import cache
from types import CodeType
from typing import Any, NamedTuple

from cu._core.abi.codecs import Integer, Number, Real

from .pointers import TypedPointer
from .signature import Signature
from .sites import Ticket
from .target import LaunchShape

_OPTIONS = "grid, block, shared, stream, cluster, cooperative, threads"
_SHAPE = ", ".join(LaunchShape._fields)

_FUNCTION = """\
def launch({arguments}{options}):
{ways}
    general(({arguments}), LaunchShape({shape}), stream)
"""

_WAY = """\
    try:
{find_key}
        free = sites[key]
        try:
            parts = free.pop()
        except IndexError:
            parts = makers[key]()
    except Exception:
        pass
    else:
        try:
            site, entry, data, home, by_block, {tickets} = parts
            try:
                if threads is None and cluster is None and not (shared or cooperative):
                    call = by_block[block][grid]
                else:
                    call = site.calls[{shape}]
            except (KeyError, TypeError):
                call = site.prepare({shape})
{convert}
        except Exception:
            pass
        else:
            if call is None:
                pass
            elif home is not None and driver.cuCtxGetCurrent()[1] != home:
                site.visit(call, {shape})
            elif status := entry(*call):
                site.recover(status, call, {shape})
            return
        finally:
            free.append(parts)"""

# A local holds the resource of the stream, and each argument's tickets hold its own, until
# the launch is made.
_OWN_KEY = """\
        if stream is not None:
            raw = stream._stream
            key = raw.resource.stream
        elif ambient.get().stream is None:
            key = {context}.legacy
        else:
            raise Unfit
        if not (key.plain or is_idle(key)):
            raise Unfit"""

_OWN_POINTER = 'b"" if a{n} is None else (held{n} := a{n}._tickets)[ticket{ticket}]'

_OWN_PACKING = """\
            try:
                pack_own(data, 0, {values})
            except (AttributeError, KeyError):
                {admit}
                pack_own(data, 0, {values})"""

_FOREIGN_KEY = """\
        device = {device}
        current = {current}
        key = device, current
        if stream is not None and stream.{handle} != current:
            raise Unfit
        if capture_owners and is_recording():
            raise Unfit"""

_FOREIGN_POINTER = """\
            if a{n} is None:
                p{n} = 0
            elif {fits}:
                p{n} = {address}
            else:
                raise Unfit"""

_FOREIGN_PACKING = """\
            pack_foreign(data, 0, {values})"""

_IS_REAL = "type(a{n}) is float or type(a{n}) in reals"

_ALIGNED = """\
            if p{n} % {alignment}:
                raise Unfit"""

_ENCODED = """\
            b{n} = encode(codecs[{n}], a{n}, {state})"""


class Library(NamedTuple):
    """How to ask a library about its array `{a}`, by the cheapest way that it has."""

    module: str
    array_class: str
    stream_getter: Callable[[Any], Any]
    current: str
    handle: str
    device: str
    fits: str
    fits_if_complex: str
    address: str


LIBRARIES = (
    Library(
        "torch",
        "Tensor",
        lambda torch: torch._C._cuda_getCurrentRawStream,
        current="torch_stream(device)",
        handle="cuda_stream",
        device="{a}.get_device()",
        fits="{a}.is_contiguous() and not {a}.is_neg()",
        fits_if_complex=" and not {a}.is_conj()",
        address="{a}.data_ptr()",
    ),
    Library(
        "cupy",
        "ndarray",
        lambda cupy: cupy.cuda.get_current_stream,
        current="cupy_stream(device).ptr",
        handle="ptr",
        device="{a}.data.device_id",
        fits="{a}._c_contiguous",
        fits_if_complex="",
        address="{a}.data.ptr",
    ),
)


class LaunchSource:
    """The argument number `n` is `a{n}` in the code."""

    def __init__(self, signature: Signature, has_keywords: bool) -> None:
        self._options = "*, " * has_keywords + _OPTIONS
        self._signature = signature
        self.codecs = [each.codec for each in signature.parameters.values()]
        self.pointers = {
            n: codec
            for n, codec in enumerate(self.codecs)
            if isinstance(codec, TypedPointer)
        }
        self.first = next(iter(self.pointers), None)
        self.ticketed = {Ticket.key(codec): codec for codec in self.pointers.values()}
        """One of each type of pointer."""
        layout = self._layout()
        self.pack_own = struct.Struct(layout.replace("P", "8s")).pack_into
        self.pack_foreign = struct.Struct(layout.replace("P", "Q")).pack_into

    def code(self, libraries: Iterable[Library]) -> CodeType:
        """With a way for the arrays of each of `libraries`, and one for all else."""
        ways = self._own()
        for library in libraries:
            test = f"type(a{self.first}) in {library.module}_classes"
            foreign, other = _indented(self._foreign(library)), _indented(ways)
            ways = f"    if {test}:\n{foreign}\n    else:\n{other}"
        arguments = "".join(f"a{n}, " for n in range(len(self.codecs)))
        code = _compile(
            _FUNCTION.format(
                arguments=arguments, options=self._options, ways=ways, shape=_SHAPE
            )
        )
        name = self._signature.name
        names = (*self._signature.parameters, *code.co_varnames[len(self.codecs) :])
        return code.replace(co_name=name, co_qualname=name, co_varnames=names)

    def _own(self) -> str:
        """For this package's own memory and streams."""
        context = 'required_context("")'
        if self.first is not None:
            context = f"a{self.first}._resource.context"
        keys = list(self.ticketed)
        tickets = {
            n: keys.index(Ticket.key(codec)) for n, codec in self.pointers.items()
        }
        packing = _OWN_PACKING.format(
            values=self._values(lambda n: _OWN_POINTER.format(n=n, ticket=tickets[n])),
            admit="; ".join(f"ticket{t}.admit(a{n})" for n, t in tickets.items()),
        )
        return self._way(
            [*self._encoding("key"), packing],
            find_key=_OWN_KEY.format(context=context),
            tickets=", ".join(f"ticket{number}" for number in range(len(keys))),
        )

    def _foreign(self, library: Library) -> str:
        """For arrays on their library's current stream, which needs no tracking."""
        convert = []
        for n, codec in self.pointers.items():
            dtypes, record_size, alignment, _ = codec.pointee
            fits = f"{{a}}.dtype in {library.module}_dtypes{n} and {library.fits}"
            fits += f" and {library.device} == device" * (n != self.first)
            if dtypes is None or any("complex" in dtype for dtype in dtypes):
                fits += library.fits_if_complex
            fits, address = fits.format(a=f"a{n}"), library.address.format(a=f"a{n}")
            convert.append(_FOREIGN_POINTER.format(n=n, fits=fits, address=address))
            # An array is aligned to its own elements, but not to a vector of them.
            if record_size and alignment > 1:
                convert.append(_ALIGNED.format(n=n, alignment=alignment))
        find_key = _FOREIGN_KEY.format(
            device=library.device.format(a=f"a{self.first}"),
            current=library.current,
            handle=library.handle,
        )
        convert += self._encoding("None")
        convert.append(_FOREIGN_PACKING.format(values=self._values("p{}".format)))
        return self._way(convert, find_key=find_key, tickets="")

    def _way(self, convert: list[str], **pieces: str) -> str:
        return _WAY.format(convert="\n".join(convert), shape=_SHAPE, **pieces)

    def _encoding(self, state: str) -> list[str]:
        return [
            _ENCODED.format(n=n, state=state)
            for n, codec in enumerate(self.codecs)
            if not isinstance(codec, Number | TypedPointer)
        ]

    def _layout(self) -> str:
        """The format for `struct`, which checks types and ranges.

        A pointer is a P, for each way to replace by what it has.
        """
        layout = "<"
        for _, codec, offset in self._signature.parameters.values():
            layout += f"{offset - struct.calcsize(layout.replace('P', 'Q'))}x"
            if isinstance(codec, Number):
                layout += codec._layout.format[-1]
            else:
                layout += "P" if isinstance(codec, TypedPointer) else f"{codec.size}s"
        return layout

    def _values(self, pointer: Callable[[int], str]) -> str:
        """What `struct` is given to pack."""
        values = []
        for n, codec in enumerate(self.codecs):
            value = f'codecs[{n}]._check(a{n}, "")'
            if n in self.pointers:
                value = pointer(n)
            elif not isinstance(codec, Number):
                value = f"b{n}.data.raw"
            elif type(codec) is Integer:
                value = f"a{n}"
            elif type(codec) is Real:
                value = f"a{n} if {_IS_REAL.format(n=n)} else {value}"
            values.append(value)
        return ", ".join(values)


def _indented(text: str) -> str:
    return "    " + text.replace("\n", "\n    ")


@cache
def _compile(text: str) -> CodeType:
    import linecache

    # So that a traceback shows the line.
    filename = f"<launcher {_compile.cache_info().misses}>"
    linecache.cache[filename] = len(text), None, text.splitlines(True), filename
    constants = compile(text, filename, "exec").co_consts
    return next(each for each in constants if isinstance(each, CodeType))
