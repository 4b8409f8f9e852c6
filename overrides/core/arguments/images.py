"""Checks PTX, cubin and fatbin images, which the driver reads without knowing their size."""

from __future__ import annotations

import struct
from typing import Any

from ..lifetime.resource import Resource
from ..lifetime.span import Span, intent_of
from .memory import address_of

_FATBIN = b"\x50\xed\x55\xba"
_ELF = b"\x7fELF\x02"


def checked_image(value: Any, name: str) -> Span:
    """A copy of the image that ends in NUL, as PTX must. The span's size omits the NUL."""
    try:
        data = value.encode() if isinstance(value, str) else bytes(memoryview(value))
    except TypeError:
        raise TypeError(
            f"`{name}` must be PTX as str, or a cubin or fatbin as bytes, "
            f"not {type(value).__name__}"
        ) from None
    if len(data) < _stated_size(data):
        raise ValueError(f"`{name}` is cut short: it ends after {len(data)} bytes")
    copy = memoryview(bytearray(data) + bytes(64))
    span = Span(intent_of(name), address_of(copy), len(data), Resource(payload=copy))
    return span.covering(0, 0)


def _stated_size(data: bytes) -> int:
    """How far the driver will read, by the image's own header."""
    header = data[:64].ljust(64, b"\xff")
    if data.startswith(_FATBIN):
        return int(sum(struct.unpack_from("<HQ", header, 6)))
    if data.startswith(_ELF):
        segments, sections = struct.unpack_from("<QQ", header, 32)
        segment, n_segments, section, n_sections = struct.unpack_from("<4H", header, 54)
        return int(
            max(segments + segment * n_segments, sections + section * n_sections)
        )
    return 0
