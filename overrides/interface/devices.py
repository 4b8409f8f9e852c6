"""`Device`, which also stands for its own memory wherever a `MemLocation` is taken."""

from __future__ import annotations

from typing import Any, Self, cast

import cu
from cu._core.abi.codecs import INT32
from cu._core.type_names import type_name
from genlib.override import replaces


class Device(cu.Device):
    def __new__(cls, ordinal: cu.Int = 0) -> Self:
        return cast("Self", cu.device_get(INT32._check(ordinal, "ordinal")))

    def __init__(self, ordinal: cu.Int = 0) -> None:
        """The device with this number, from 0 to `device_get_count() - 1`."""

    @replaces("cuDeviceComputeCapability")
    def compute_capability(self) -> cu.DeviceComputeCapabilityResult:
        """`(major, minor)`, such as `(9, 0)`. It reads attributes, and so does not warn."""
        return cu.DeviceComputeCapabilityResult(
            self.get_attribute(cu.DeviceAttribute.COMPUTE_CAPABILITY_MAJOR),
            self.get_attribute(cu.DeviceAttribute.COMPUTE_CAPABILITY_MINOR),
        )


class MemLocation(cu.MemLocation):
    @classmethod
    def _check(cls, value: Any, name: str) -> Self:
        if isinstance(value, cu.Device):
            return cls(type=cu.MemLocationType.DEVICE, id=value._value)
        if not isinstance(value, cls):
            given = type_name(value)
            raise TypeError(f"`{name}` must be a MemLocation or a Device, not {given}")
        return value
