"""Reads and writes C memory by the header's types, with no help from `cu`."""

import ctypes
import struct
import sys
import traceback
from types import SimpleNamespace

from genlib.header.declarations import Shape

from . import shim

UNKNOWN = 999


def letter(ctype):
    """The `struct` letter of a number, an enum or a pointer."""
    if ctype.shape is Shape.REAL:
        return "f" if ctype.size == 4 else "d"
    code = {1: "b", 2: "h", 4: "i", 8: "q"}[ctype.size]
    return code if ctype.signed or ctype.shape is Shape.ENUM else code.upper()


def peek(address, code="Q"):
    return struct.unpack(code, ctypes.string_at(address, struct.calcsize(code)))[0]


def poke(address, value, code="Q"):
    """Writes an output, unless the caller passed a null pointer for it."""
    if address:
        data = value if isinstance(value, bytes) else struct.pack(code, value)
        ctypes.memmove(address, data, len(data))


def locate(header, record, path):
    """The offset and the type of the field `path`, such as "location.id", or None."""
    name, _, rest = path.partition(".")
    for field in header.records[record].fields:
        if field.name == name and not rest:
            return field.offset, field.type
        if field.name in (name, ""):
            found = locate(header, field.type.name, rest if field.name else path)
            if found:
                return field.offset + found[0], found[1]
    return None


class Wire:
    """The loaded stand-in. Each call goes to `handler(name, arguments)`.

    An argument is a number; a pointer is its address, and so is a struct by value.
    """

    def __init__(self, loaded, release, without=()):
        self.header, self.version = loaded.header, release.version
        self.path = shim.build(loaded, release, without)
        self.library = ctypes.CDLL(str(self.path))
        self.handler = None
        self.crashes = []
        self._functions = list(self.header.functions.values())
        self._hook = shim.HOOK(self._receive)
        self.connect()

    def connect(self):
        hook = ctypes.cast(self._hook, ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(self.library, "standin_hook").value = hook

    def signal_after_call(self, number):
        """Sends the signal as this thread's call of the driver returns."""
        self.library.standin_signal(int(number))

    def idle(self, context, count=1):
        """Leaves Python out: functions return at once, with `context` current.

        Every graph then has `count` nodes.
        """
        ctypes.c_size_t.in_dll(self.library, "standin_count").value = count
        ctypes.c_void_p.in_dll(self.library, "standin_context").value = context
        ctypes.c_void_p.in_dll(self.library, "standin_hook").value = None

    def field(self, record, address, path):
        """The field `path`, such as "location.id", of the struct at `address`."""
        offset, ctype = self.locate(record, path)
        is_plain = ctype.shape not in (Shape.RECORD, Shape.ARRAY)
        return peek(address + offset, letter(ctype)) if is_plain else address + offset

    def locate(self, record, path):
        return locate(self.header, record, path)

    def _receive(self, number, addresses):
        function = self._functions[number]
        try:
            values = {
                p.name: at if p.type.shape is Shape.RECORD else peek(at, letter(p.type))
                for p, at in zip(
                    function.parameters,
                    addresses[: len(function.parameters)],
                    strict=True,
                )
            }
            return self.handler(function.name, SimpleNamespace(**values)) or 0
        except BaseException:
            self.crashes.append(traceback.format_exc())
            print(self.crashes[-1], file=sys.stderr)
            return UNKNOWN
