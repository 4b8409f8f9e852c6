"""Named like a module of the package. It wraps a generated function."""

import cu
from cu._api.mem import mem_alloc as generated
from genlib.override import replaces

SIZES: list[int] = []


def _rounded(size: int) -> int:
    return -(-size // 256) * 256


@replaces("cuMemAlloc")
def mem_alloc(size: int) -> cu.DevicePtr:
    SIZES.append(size)
    return generated(_rounded(size))
