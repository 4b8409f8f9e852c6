"""Launches that are like an earlier one, in one Python frame each.

A loop over the parameters would cost more than the driver does. So the code is written
out for each signature, as `dataclasses` writes an `__init__`. It decides nothing: it
knows only what the general launch has accepted before, and hands all else back to that.
No name or other text of a user's goes into it.
"""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import cu
from cu import _driver as driver
from cu._block import Block
from cu._captures import holders
from cu._context import Context, required_context
from cu._kinds import Integer, Kind, Number, Real
from cu._launch_images import Loaded
from cu._launch_pointers import TypedPointer
from cu._launch_signature import Signature
from cu._launch_target import Request, Target, address_argument, launch_entry
from cu._pointer import Pointer
from cu._queue import Queue
from cu._uses import ambient

__all__: list[str] = []

_MOST_SHAPES = 1024
_MOST_SITES = 256
_MOST_TICKETS = 64

_OPTIONS = "grid, block, shared, stream, cluster, cooperative, threads"
_SHAPE = ", ".join(Request._fields)

_FUNCTION = """\
def launch({parameters}):
{dispatch}\
    try:
{prepare}
        try:
            config = site.configs[{shape}]
        except KeyError:
            config = site.configure({shape})
        slots = free.pop() if free else new_slots()
        pack(slots.data, 0, {values})
    except Exception:
        pass
    else:
        if config is None:
            status = 0
        elif driver.cuCtxGetCurrent()[1] == site.home:
            status = site.entry(config, site.function, slots.table, None)
        else:
            status = site.visit(config, slots.table)
        free.append(slots)
        if status:
            raise site.failure(status, {shape})
        return
    general(({arguments}), Request({shape}), stream)
"""

_OWN_DISPATCH = """\
    if {first}.__class__ is not Buffer and {first}.__class__ in foreign:
        return foreign[{first}.__class__]({arguments}{options})
"""

# A local holds the life of the stream, and of each argument, until the launch is made.
_OWN_SITE = """\
        if stream is not None:
            raw = stream._stream
            queue = raw.life.queue
        elif ambient.stream is None:
            queue = {context}.legacy
        else:
            raise Unfit
        site = sites[queue]
        if not (queue.plain or is_idle(queue)):
            raise Unfit
"""

_OWN_POINTER = """\
        if a{n} is None:
            p{n} = 0
        else:
            life{n} = a{n}._life
            try:
                p{n} = a{n}._tickets[site.ticket{n}]
            except (AttributeError, KeyError):
                p{n} = site.ticket{n}.admit(a{n})
"""

_FOREIGN_SITE = """\
        device = {device}
        current = {current}
        site = sites[device, current]
        if stream is not None and stream.{handle} != current:
            raise Unfit
        if holders and is_recording():
            raise Unfit
"""

_FOREIGN_POINTER = """\
        if a{n} is None:
            p{n} = 0
        elif a{n}.dtype in dtypes{n} and {fits}:
            p{n} = {address}
        else:
            raise Unfit
"""

_ALIGNED = """\
        if p{n} % {alignment}:
            raise Unfit
"""


class _Library(NamedTuple):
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


_LIBRARIES = (
    _Library(
        "torch",
        "Tensor",
        lambda torch: torch._C._cuda_getCurrentRawStream,
        current="current_stream(device)",
        handle="cuda_stream",
        device="{a}.get_device()",
        fits="{a}.is_contiguous() and not {a}.is_neg()",
        fits_if_complex=" and not {a}.is_conj()",
        address="{a}.data_ptr()",
    ),
    _Library(
        "cupy",
        "ndarray",
        lambda cupy: cupy.cuda.get_current_stream,
        current="current_stream(device).ptr",
        handle="ptr",
        device="{a}.data.device_id",
        fits="{a}._c_contiguous",
        fits_if_complex="",
        address="{a}.data.ptr",
    ),
)


class Unfit(Exception):
    """The launch must go the general way."""


class Ticket:
    """Stands for one type of pointer on one stream.

    Memory that has it was checked against that type, and its life knows the stream.
    Neither can change afterwards.
    """

    def __init__(self, kind: TypedPointer, queue: Queue) -> None:
        self._kind, self._queue = kind, queue

    def admit(self, value: Any) -> int:
        if not isinstance(value, Pointer):
            raise Unfit
        span, queue = self._kind.span(value, ""), self._queue
        if span.life.producers or span.device not in (None, queue.context.device):
            raise Unfit
        span.life.use_on(queue)
        tickets = getattr(value, "_tickets", None)
        if tickets is None or len(tickets) >= _MOST_TICKETS:
            tickets = value._tickets = {}  # type: ignore[attr-defined]
        tickets[self] = span.address
        return span.address


def _ticket(kind: TypedPointer, queue: Queue) -> Ticket:
    """Kernels share tickets, so that memory needs few however many take it."""
    known: dict[object, Ticket] = vars(queue).setdefault("tickets", {})
    return known.setdefault((kind.pointee, kind.writes), Ticket(kind, queue))


class Site:
    """One kernel on one stream."""

    def __init__(self, loaded: Loaded, target: Target, queue: Queue) -> None:
        self.life, self.target, self.queue = loaded.module._life, target, queue
        self.home, self.function = queue.context.raw, target.argument
        self.entry = launch_entry()
        self.configs: dict[tuple[Any, ...], Any] = {}

    def configure(self, *shape: Any) -> Any:
        geometry = self.target.geometry(Request(*shape))
        if len(self.configs) >= _MOST_SHAPES:
            self.configs.clear()
        config = geometry and ctypes.byref(geometry.config(self.queue.value))
        self.configs[shape] = config
        return config

    def visit(self, config: Any, table: Any) -> int:
        """Launches from a thread whose current context is another."""
        (status,) = driver.cuCtxPushCurrent(self.home)
        if status:
            return int(status)
        try:
            return int(self.entry(config, self.function, table, None))
        finally:
            driver.cuCtxPopCurrent()

    def failure(self, status: int, *shape: Any) -> Exception:
        geometry = self.target.geometry(Request(*shape))
        assert geometry
        return self.target.failure(status, geometry)


class _Slots:
    """A block for one launch at a time: the driver reads it without the GIL."""

    __slots__ = ("data", "table")

    def __init__(self, signature: Signature) -> None:
        block = signature.block()
        self.data = memoryview(block.data)
        self.table = address_argument(block.address + signature.table)


def _is_idle(queue: Queue) -> bool:
    """Whether a stream that others know is certain to exist, and is not capturing."""
    return queue.lasting and not queue.is_done and not queue.capture()


def _is_recording() -> bool:
    """Whether this package began a capture, which must keep the arrays that it uses."""
    return any(holder.fences is None for holder in list(holders.values()))


def _encode(kind: Kind, value: Any) -> bytes:
    block = Block(kind.size)
    kind.store(block, 0, value, "")
    if any(referent.lives for referent in block.referents.values()):
        raise Unfit
    return bytes(block.data)


@cache
def _compile(source: str) -> CodeType:
    import linecache

    filename = f"<launcher {len(linecache.cache)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(True), filename
    constants = compile(source, filename, "exec").co_consts
    return next(each for each in constants if isinstance(each, CodeType))


class FastPath:
    """Writes a launcher's code, and teaches it each launch that went the general way."""

    def __init__(self, signature: Signature, general: Callable[..., None]) -> None:
        self._signature = signature
        self._kinds = [each.kind for each in signature.parameters.values()]
        self._pointers = {
            n: kind
            for n, kind in enumerate(self._kinds)
            if isinstance(kind, TypedPointer)
        }
        self._arguments = "".join(f"a{n}, " for n in range(len(self._kinds)))
        self._sites: dict[object, Site] = {}
        self._foreign: dict[type, FunctionType] = {}
        layout, self._values = self._packing()
        self.names: dict[str, Any] = {
            "Buffer": cu.Buffer,
            "Request": Request,
            "Unfit": Unfit,
            "ambient": ambient,
            "driver": driver,
            "encode": _encode,
            "foreign": self._foreign,
            "free": [],
            "general": general,
            "holders": holders,
            "is_idle": _is_idle,
            "is_recording": _is_recording,
            "kinds": self._kinds,
            "new_slots": lambda: _Slots(signature),
            "pack": struct.Struct(layout).pack_into,
            "required_context": required_context,
            "sites": self._sites,
        }
        """The globals of the code."""

    def code(self) -> CodeType:
        """That of the launcher itself, for this package's own memory and streams."""
        first, dispatch = next(iter(self._pointers), None), ""
        if first is None:
            prepare = _OWN_SITE.format(context='required_context("")')
        else:
            prepare = _OWN_SITE.format(context=f"a{first}._life.context")
            dispatch = _OWN_DISPATCH.format(
                first=f"a{first}", arguments=self._arguments, options=_OPTIONS
            )
        prepare += "".join(_OWN_POINTER.format(n=n) for n in self._pointers)
        code = self._code(f"{self._arguments}*, {_OPTIONS}", dispatch, prepare)
        names = (*self._signature.parameters, *code.co_varnames[len(self._kinds) :])
        return code.replace(co_varnames=names)

    def learn(
        self, loaded: Loaded, target: Target, queue: Queue, values: Sequence[Any]
    ) -> None:
        """Notes a launch that was accepted, after which the code's life knows `queue`."""
        if loaded.module._life.producers:
            return
        key: object = queue
        arrays = {n: values[n] for n in self._pointers if values[n] is not None}
        if library := self._library_of(arrays):
            key = self._learn_foreign(library, arrays, queue)
            if key is None:
                return
            loaded.stay()
        elif not queue.lasting or queue not in loaded.module._life.queues:
            return
        if key not in self._sites:
            site = Site(loaded, target, queue)
            for n, kind in self._pointers.items():
                setattr(site, f"ticket{n}", _ticket(kind, queue))
            if len(self._sites) >= _MOST_SITES:
                self._sites.clear()
            loaded.forgetters.add(self._forget)
            self._sites[key] = site

    def _forget(self, context: Context) -> None:
        for key, site in list(self._sites.items()):
            if site.queue.context is context:
                self._sites.pop(key, None)

    def _library_of(self, arrays: dict[int, Any]) -> _Library | None:
        """The library that owns all of `arrays`, the first pointer's among them."""
        if next(iter(self._pointers), None) not in arrays:
            return None
        for library in _LIBRARIES:
            cls = getattr(sys.modules.get(library.module), library.array_class, ())
            if all(isinstance(array, cls) for array in arrays.values()):
                return library
        return None

    def _learn_foreign(
        self, library: _Library, arrays: dict[int, Any], queue: Queue
    ) -> object:
        """Returns the key of the site, if `queue` is where the library works."""
        first = next(iter(arrays.values()))
        cls, device = type(first), queue.context.device
        if cls not in self._foreign:
            self._foreign[cls] = self._foreign_function(library)
        names = self._foreign[cls].__globals__
        for n, array in arrays.items():
            names[f"dtypes{n}"].add(array.dtype)
        current = names["current_stream"](device)
        current = getattr(current, library.handle, current)
        is_home = queue.context.is_pinned and (current or 1) == queue.value
        return (device, current) if is_home else None

    def _foreign_function(self, library: _Library) -> FunctionType:
        first = next(iter(self._pointers))
        prepare = _FOREIGN_SITE.format(
            device=library.device.format(a=f"a{first}"),
            current=library.current,
            handle=library.handle,
        )
        for n, kind in self._pointers.items():
            dtypes, _, alignment = kind.pointee
            fits = library.fits + f" and {library.device} == device" * (n != first)
            if dtypes is None or any("complex" in dtype for dtype in dtypes):
                fits += library.fits_if_complex
            address = library.address.format(a=f"a{n}")
            prepare += _FOREIGN_POINTER.format(
                n=n, fits=fits.format(a=f"a{n}"), address=address
            )
            if kind.pointee.record_size and alignment > 1:
                prepare += _ALIGNED.format(n=n, alignment=alignment)
        names = self.names | {f"dtypes{n}": set[Any]() for n in self._pointers}
        names["current_stream"] = library.stream_getter(sys.modules[library.module])
        return FunctionType(self._code(self._arguments + _OPTIONS, "", prepare), names)

    def _packing(self) -> tuple[str, str]:
        """The format for `struct`, and the expressions that it takes."""
        layout, values = "<", []
        for n, (_, kind, offset) in enumerate(self._signature.parameters.values()):
            layout += f"{offset - struct.calcsize(layout)}x"
            if n in self._pointers:
                letter, value = "Q", f"p{n}"
            elif not isinstance(kind, Number):
                letter, value = f"{kind.size}s", f"encode(kinds[{n}], a{n})"
            elif type(kind) in (Integer, Real):
                letter, value = kind._layout.format[-1], f"a{n}"
            else:
                letter, value = kind._layout.format[-1], f'kinds[{n}]._check(a{n}, "")'
            layout += letter
            values.append(value)
        return layout, ", ".join(values)

    def _code(self, parameters: str, dispatch: str, prepare: str) -> CodeType:
        source = _FUNCTION.format(
            parameters=parameters,
            dispatch=dispatch,
            prepare=prepare.rstrip("\n"),
            shape=_SHAPE,
            values=self._values,
            arguments=self._arguments,
        )
        name = self._signature.name
        return _compile(source).replace(co_name=name, co_qualname=name)
