"""NumPy's records and ctypes' structs, given by value for a kernel's struct."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from cu._core import np
from cu._core.abi.masks import is_masked, refuse_masked
from cu._core.interop.dtypes import dtype_name

from .pointers import Pointee

_CTYPES = ctypes.Structure, ctypes.Union


def is_record(value: Any) -> bool:
    """Whether it is one record, which may be an array of no dimensions."""
    if isinstance(value, _CTYPES):
        return True
    numpy = sys.modules.get("numpy")
    is_numpys = numpy is not None and isinstance(value, numpy.void | numpy.ndarray)
    return is_numpys and value.dtype.names is not None and not value.shape


def record_bytes(value: Any, name: str, struct_name: str, pointee: Pointee) -> bytes:
    """The bytes of a record, which must fit as an array's records fit a pointer."""
    if not is_record(value):
        raise TypeError(f"`{name}` must be a {struct_name}, not {type(value).__name__}")
    if is_masked(type(value)):
        refuse_masked(name)
    is_ctypes = isinstance(value, _CTYPES)
    try:
        dtype = np.dtype(type(value)) if is_ctypes else value.dtype
    except TypeError as error:
        raise TypeError(
            f"`{name}` has a layout that cannot be checked: {error}"
        ) from None
    if dtype.hasobject:
        raise TypeError(f"`{name}` holds Python objects, not plain data")
    if not pointee.fits(described := dtype_name(dtype)):
        raise TypeError(
            f"`{name}` must be a {struct_name}, but is one of {pointee.mismatch(described)}"
        )
    data: bytes = bytes(value) if is_ctypes else value.tobytes()
    return data
