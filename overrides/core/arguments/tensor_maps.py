"""How much memory a tensor map reaches."""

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
