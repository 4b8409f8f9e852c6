"""Objects of the driver's that the package makes for its own use.

Ctrl-C can lose what a call returns, but not what it writes to a *cell*. So the owner has
the cell before the driver is called, and the cell is 0 unless there is something to release.
"""

from __future__ import annotations

from ctypes import addressof, c_uint64

from cu import _header as header

from . import direct


def create_event(context: int, cell: c_uint64) -> int:
    """Makes an event of `context` in `cell`, and returns the status."""
    flags, pop = header.CU_EVENT_DISABLE_TIMING, direct.cuCtxPopCurrent
    push = direct.cuCtxPushCurrent
    try:
        return int(push(context) or direct.cuEventCreate(addressof(cell), flags))
    finally:
        pop(None)


def destroy(releaser: str, cell: c_uint64, *arguments: int) -> None:
    """Releases the object in `cell`, if any. It is safe to repeat."""
    function = getattr(direct, releaser)
    value, cell.value = cell.value, 0
    if value:
        function(value, *arguments)
