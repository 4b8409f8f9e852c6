"""Takes an array through DLPack, whose C structs travel in a capsule."""

from __future__ import annotations

import ctypes
from typing import Any

CUDA, CUDA_MANAGED = 2, 13
READ_ONLY = 1
TYPE_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_TYPE_NAMES = {code: name for name, code in TYPE_CODES.items()}
_NEWEST = (1, 0)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)(("PyCapsule_GetPointer", ctypes.pythonapi))


def open_capsule(capsule: object) -> tuple[Tensor, int]:
    """The tensor in `capsule`, in place, and its flags."""
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return Tensor.from_address(address), 0
    versioned = _VersionedTensor.from_address(address)
    if name != b"dltensor_versioned" or versioned.version[0] != _NEWEST[0]:
        raise BufferError("the DLPack capsule is used up, or of an unknown version")
    return versioned.tensor, versioned.flags


class Consumed:
    """An array's memory. The capsule stays unclaimed, and so frees it when it goes."""

    def __init__(self, array: object, capsule: object) -> None:
        self._array, self._capsule = array, capsule
        tensor, flags = open_capsule(capsule)
        self.address: int = (tensor.data or 0) + tensor.byte_offset
        self.device: int = tensor.device_id
        self.shape = tuple(tensor.shape[: tensor.ndim])
        self.strides = tensor.strides[: tensor.ndim] if tensor.strides else None
        self.itemsize: int = (tensor.bits * tensor.lanes + 7) // 8
        self.is_readonly = bool(flags & READ_ONLY)
        kind = _TYPE_NAMES.get(tensor.type_code, f"type{tensor.type_code}_")
        lanes = f"x{tensor.lanes}" if tensor.lanes > 1 else ""
        self.dtype = "bool" if kind == "bool" else f"{kind}{tensor.bits}{lanes}"


def is_on_gpu(array: Any) -> bool:
    return array.__dlpack_device__()[0] in (CUDA, CUDA_MANAGED)


def consume(array: Any, stream: int) -> Consumed:
    """Takes `array`, whose library makes `stream` wait until it is ready."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=_NEWEST)
    except TypeError:
        # The protocol's own way to tell a producer that is older than `max_version`.
        capsule = array.__dlpack__(stream=stream)
    return Consumed(array, capsule)
