"""Lets a thread allocate, free, query and wait without breaking anyone's capture."""

from __future__ import annotations

from ctypes import addressof, c_int

from cu import _header as header

from . import direct


class relaxed:
    """`with relaxed():` puts this thread in the driver's relaxed capture mode."""

    __slots__ = ("_mode",)

    def __enter__(self) -> None:
        mode = self._mode = c_int(header.CU_STREAM_CAPTURE_MODE_RELAXED)
        direct.cuThreadExchangeStreamCaptureMode(addressof(mode))

    def __exit__(self, *exception: object) -> None:
        if self._mode.value != header.CU_STREAM_CAPTURE_MODE_RELAXED:
            direct.cuThreadExchangeStreamCaptureMode(addressof(self._mode))
