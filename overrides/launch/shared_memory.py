"""Opts a kernel in to more dynamic shared memory than it gets by default."""

from __future__ import annotations

import cu
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.explain import call

__all__: list[str] = []


def most_shared(function: int, device: int) -> int:
    """The bytes that a block of the kernel can have, beside its static ones."""
    optin = cu.DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    static = cu.FunctionAttribute.SHARED_SIZE_BYTES
    total = call("cuDeviceGetAttribute", optin, device)
    return int(total - call("cuFuncGetAttribute", static, function))


def allow_shared(function: int, device: int, shared: int | None) -> int:
    """Allows `shared` bytes if they fit, or for None all that do. Returns the limit."""
    attribute = cu.FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
    with relaxed():
        limit = int(call("cuFuncGetAttribute", attribute, function))
        if shared is None or limit < shared:
            # All at once, so that no thread can lower the limit that another needs.
            most = most_shared(function, device)
            if limit < (shared or most) <= most:
                call("cuFuncSetAttribute", function, attribute, limit := most)
    return limit
