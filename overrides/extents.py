"""Checks that the memory which a struct points to is as large as the struct says."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import cu
from cu._spans import extent, require_bytes


class Memcpy2D(cu.Memcpy2D):
    def _validate(self, name: str) -> None:
        _check_copy(self, name)


class Memcpy3D(cu.Memcpy3D):
    def _validate(self, name: str) -> None:
        _check_copy(self, name)


class Memcpy3DPeer(cu.Memcpy3DPeer):
    def _validate(self, name: str) -> None:
        _check_copy(self, name)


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
        _require(
            self, "dev_ptr", extent(self.pitch_in_bytes, self.width, self.height), name
        )


class MemDecompressParams(cu.MemDecompressParams):
    def _validate(self, name: str) -> None:
        _require(self, "src", self.src_num_bytes, name)
        _require(self, "dst", self.dst_num_bytes, name)
        _require(self, "dst_act_bytes", 4, name)


class MemcpyBatchNodeParams(cu.MemcpyBatchNodeParams):
    def _validate(self, name: str) -> None:
        for side in ("dsts", "srcs"):
            cells = self._block.referents.get(self._offset + self._fields[side].offset)
            for number, size in enumerate(self.sizes if cells else ()):
                assert cells and cells.block
                require_bytes(cells.block, 8 * number, size, f"{name}.{side}[{number}]")


class Memcpy3DBatchOp(cu.Memcpy3DBatchOp):
    def _validate(self, name: str) -> None:
        size, sides = self.extent, {"src": self.src, "dst": self.dst}
        pointers = {
            side: operand.ptr
            for side, operand in sides.items()
            if operand.type == cu.Memcpy3DOperandType.POINTER
        }
        # Beside an array, these count its elements, which are a byte at the least.
        for side, ptr in pointers.items():
            row, rows = ptr.row_length or size.width, ptr.layer_height or size.height
            height = rows * (size.depth - 1) + size.height if size.depth else 0
            _require(ptr, "ptr", extent(row, size.width, height), f"{name}.{side}.ptr")


def _require(struct: Any, field: str, nbytes: int, name: str) -> None:
    offset = struct._offset + struct._fields[field].offset
    require_bytes(struct._block, offset, nbytes, f"{name}.{field}")


def _check_memset(params: Any, name: str) -> None:
    width = params.width * params.element_size
    _require(params, "dst", extent(params.pitch, width, params.height), name)


_SIDES = {
    side: attrgetter(
        *(f"{side}_{f}" for f in ("memory_type", "x_in_bytes", "y", "pitch"))
    )
    for side in ("src", "dst")
}


def _check_copy(copy: Any, name: str) -> None:
    width, height, depth = copy.width_in_bytes, copy.height, getattr(copy, "depth", 1)
    for side, fields in _SIDES.items() if width and height and depth else ():
        kind, x, y, pitch = fields(copy)
        if kind is cu.MemoryType.ARRAY:
            continue
        # The driver takes a pitch or a height of zero to mean that of the copy.
        layers = getattr(copy, f"{side}_z", 0) + depth - 1
        above = layers and layers * (getattr(copy, f"{side}_height") or height)
        field = f"{side}_host" if kind is cu.MemoryType.HOST else f"{side}_device"
        _require(
            copy, field, extent(pitch or width, x + width, above + y + height), name
        )
