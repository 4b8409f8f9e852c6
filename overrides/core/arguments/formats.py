"""How much memory the elements of textures and tensor maps take."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cu import _enums as enums


def tensor_extent(
    dimensions: Sequence[int], strides: Sequence[int], element: enums.TensorMapDataType
) -> int:
    if not dimensions or 0 in dimensions:
        return 0
    # The name tells the bits: FLOAT32, or 16U4_ALIGN8B for packed 4-bit values.
    bits = re.search(r"(?:INT|FLOAT|16U)(\d+)", element.name)
    row = dimensions[0] * int(bits[1]) // 8 if bits else 0
    return row + sum((n - 1) * s for n, s in zip(dimensions[1:], strides, strict=True))


def element_bytes(format: enums.ArrayFormat, channels: int) -> int:
    """The bytes per element. For video and block-compressed formats, a lower bound of 1."""
    if found := re.fullmatch(r"[US]NORM_INT(\d+)X(\d)", format.name):
        return int(found[1]) // 8 * int(found[2])
    if found := re.fullmatch(r"(?:UN)?SIGNED_INT(\d+)", format.name):
        return int(found[1]) // 8 * channels
    others = {"HALF": 2 * channels, "FLOAT": 4 * channels, "UNORM_INT_101010_2": 4}
    return others.get(format.name, 1)
