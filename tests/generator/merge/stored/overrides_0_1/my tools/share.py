"""In a folder, which 0.1.0 left out of the module's name."""

import cu
from genlib.override import replaces


def share_of(free: int, total: int) -> float:
    return free / total


class Ctx(cu.Ctx):
    @replaces("cuMemGetInfo")
    def mem_get_info(self) -> float:  # type: ignore[override]
        """The share of the device's memory that is free."""
        with self.current():
            return share_of(*cu.mem_get_info())


class Memcpy2D(cu.Memcpy2D):
    def area(self) -> float:
        return share_of(self.width_in_bytes * self.height, cu.device_get_count() > 0)
