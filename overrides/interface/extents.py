"""Checks that the memory which a struct points to is as large as the struct says."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import cu
from cu._core.abi.pointer import Pointer
from cu._core.arguments.formats import element_bytes
from cu._core.arguments.memory import Memory, extent, require_bytes

_WRITTEN = Memory(Pointer, writes=True)


class Memcpy2D(cu.Memcpy2D):
    def _validate(self, name: str) -> None:
        _check_copy(self, None, name)


class Memcpy3D(cu.Memcpy3D):
    def _validate(self, name: str) -> None:
        _check_copy(self, self.depth, name)


class Memcpy3DPeer(cu.Memcpy3DPeer):
    def _validate(self, name: str) -> None:
        _check_copy(self, self.depth, name)


class MemsetNodeParams(cu.MemsetNodeParams):
    def _validate(self, name: str) -> None:
        _check_memset(self, name)


class MemsetNodeParamsV2(cu.MemsetNodeParamsV2):
    def _validate(self, name: str) -> None:
        _check_memset(self, name)


class ResourceDescLinear(cu.ResourceDescLinear):
    def _validate(self, name: str) -> None:
        _require(self, "dev_ptr", self.size_in_bytes, name)


class ResourceDescPitch2D(cu.ResourceDescPitch2D):
    def _validate(self, name: str) -> None:
        width = self.width * element_bytes(self.format, self.num_channels)
        _require(self, "dev_ptr", extent(self.pitch_in_bytes, width, self.height), name)


class AccessPolicyWindow(cu.AccessPolicyWindow):
    def _validate(self, name: str) -> None:
        _require(self, "base_ptr", self.num_bytes, name)


class StreamMemOpWaitValueParams(cu.StreamMemOpWaitValueParams):
    def _validate(self, name: str) -> None:
        is_wide = self.operation == cu.StreamBatchMemOpType.WAIT_VALUE_64
        _require(self, "address", 8 if is_wide else 4, name)


class StreamMemOpWriteValueParams(cu.StreamMemOpWriteValueParams):
    def _validate(self, name: str) -> None:
        is_wide = self.operation == cu.StreamBatchMemOpType.WRITE_VALUE_64
        _require(self, "address", 8 if is_wide else 4, name)


class StreamMemOpAtomicReductionParams(cu.StreamMemOpAtomicReductionParams):
    def _validate(self, name: str) -> None:
        is_wide = self.data_type == cu.StreamAtomicReductionDataType.UNSIGNED_64
        _require(self, "address", 8 if is_wide else 4, name)


class FabricCopyBatchOp(cu.FabricCopyBatchOp):
    def _validate(self, name: str) -> None:
        for side, operand in ("src", self.src), ("dst", self.dst):
            if operand.type == cu.FabricCpyOperandType.POINTER:
                _require_operand(operand.ptr, self.size, name, side)


class MemDecompressParams(cu.MemDecompressParams):
    def _validate(self, name: str) -> None:
        _require(self, "src", self.src_num_bytes, name)
        _require(self, "dst", self.dst_num_bytes, name)
        _require(self, "dst_act_bytes", 4, name)


class MemcpyBatchNodeParams(cu.MemcpyBatchNodeParams):
    def _validate(self, name: str) -> None:
        for side in ("dsts", "srcs"):
            array = self._block.pointee(self._offset + self._fields[side].offset)
            for number, size in enumerate(self.sizes if array else ()):
                require_bytes(array, 8 * number, size, f"{name}.{side}[{number}]")


class Memcpy3DBatchOp(cu.Memcpy3DBatchOp):
    def _validate(self, name: str) -> None:
        size = self.extent
        width, height, depth = size.width, size.height, size.depth
        for side, operand, other in ("src", self.src, self.dst), (
            "dst",
            self.dst,
            self.src,
        ):
            if operand.type == cu.Memcpy3DOperandType.POINTER:
                ptr = operand.ptr
                rows = (
                    (ptr.layer_height or height) * (depth - 1) + height if depth else 0
                )
                elements = extent(ptr.row_length or width, width, rows)
                _require_operand(ptr, elements * _element_size(other), name, side)


def _element_size(operand: cu.Memcpy3DOperand) -> int:
    """The unit of a copy's extent: an element if `operand` is a CUDA array, else a byte."""
    if operand.type != cu.Memcpy3DOperandType.ARRAY or not operand.array.array:
        return 1
    descriptor = operand.array.array.get_descriptor_3d()
    return element_bytes(descriptor.format, descriptor.num_channels)


def _require_operand(operand: Any, nbytes: int, name: str, side: str) -> None:
    _require(operand, "ptr", nbytes, f"{name}.{side}.ptr")
    # One struct serves both sides, so its field cannot say that it is written to.
    if side == "dst" and operand.ptr is not None:
        offset = operand._offset + operand._fields["ptr"].offset
        if operand._block.pointee(offset):
            _WRITTEN.store(operand._block, offset, operand.ptr, f"{name}.dst.ptr.ptr")


def _require(struct: Any, field: str, nbytes: int, name: str) -> None:
    offset = struct._offset + struct._fields[field].offset
    require_bytes(struct._block, offset, nbytes, name, "." + field)


def _check_memset(params: Any, name: str) -> None:
    size, value = params.element_size, params.value
    if size in (1, 2) and value >> 8 * size:
        raise OverflowError(f"`{name}.value` does not fit in {size} bytes: {value}")
    width = params.width * params.element_size
    _require(params, "dst", extent(params.pitch, width, params.height), name)


def _side_fields(side: str) -> tuple[Any, Any, str, str]:
    """For "src" or "dst": getters of its 2D and 3D fields, and its two pointers' names."""
    in_layer = (f"{side}_{f}" for f in ("memory_type", "x_in_bytes", "y", "pitch"))
    layers = attrgetter(f"{side}_z", f"{side}_height")
    return attrgetter(*in_layer), layers, f"{side}_host", f"{side}_device"


_SIDES = _side_fields("src"), _side_fields("dst")
_ON_HOST, _IN_ARRAY = cu.MemoryType.HOST, cu.MemoryType.ARRAY


def _check_copy(copy: Any, depth: int | None, name: str) -> None:
    width, height = copy.width_in_bytes, copy.height
    if not (width and height) or depth == 0:
        return
    for in_layer, layers, host, device in _SIDES:
        memory_type, x, y, pitch = in_layer(copy)
        if memory_type is _IN_ARRAY:
            continue
        # The driver takes a pitch or a height of zero to mean that of the copy.
        if depth:
            z, rows = layers(copy)
            y += (z + depth - 1) * (rows or height)
        nbytes = extent(pitch or width, x + width, y + height)
        _require(copy, host if memory_type is _ON_HOST else device, nbytes, name)
