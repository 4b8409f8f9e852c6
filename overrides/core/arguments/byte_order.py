"""Refuses big-endian data where a call drops its dtype, since the GPU would misread it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..interop.dtypes import is_big_endian, is_same_type
from ..lifetime.span import Span

_TAKES_VALUES = re.compile(r"cuMemcpy|cuMemset\w*D(16|32)|cuStream\w*Value")
"""Of the functions that queue work on memory. The others, such as a prefetch or a memset
of bytes, do the same in either byte order."""
_FIELD_NAMES = re.compile(r":[^:]*:")
_BIG_ENDIAN_NUMBER = re.compile(r"[>!][^<=@^|]*?[hHiIlLqQefdguw]")


def has_big_endian(view: memoryview) -> bool:
    """Whether it has a number of several bytes, the most significant first."""
    code = view.format
    if ">" not in code and "!" not in code:
        return False
    return bool(_BIG_ENDIAN_NUMBER.search(_FIELD_NAMES.sub("", code)))


def refusal(name: str) -> TypeError:
    return TypeError(
        f"`{name}` is big-endian, which the GPU would misread; convert it on the host, "
        'with `array.astype(array.dtype.newbyteorder("="))`, or pass '
        "`cu.reinterpret(array)` if its bytes are meant as they are"
    )


def is_misread(span: Span) -> bool:
    dtype = span.dtype
    return bool(dtype and is_big_endian(dtype) and not span.intent.is_reinterpreted)


def require_native(span: Span) -> Span:
    if is_misread(span):
        raise refusal(span.intent.name)
    return span


def require_native_in(function: str, span: Span, spans: Sequence[Span]) -> None:
    """For a `span` that `is_misread`. A copy between two arrays of one dtype is right."""
    others: list[Any] = [each.dtype for each in spans if each is not span and each.size]
    is_kept = others and all(
        each and is_same_type(each, span.dtype or "") for each in others
    )
    if _TAKES_VALUES.match(function) and not is_kept:
        raise refusal(span.intent.name)
