"""Collects CUPTI's activity records."""

from __future__ import annotations

import atexit
import ctypes
from functools import cache
from importlib import import_module
from typing import Any

from cu._core.driver.errors import InstallationError
from cu._core.driver.status import initialize
from cu._core.lifetime.context_state import current_context
from cu._core.lifetime.other_copies import context_synchronizers, profiling

_KINDS = ("CONCURRENT_KERNEL", "MEMCPY", "MEMCPY2", "MEMSET")
_BUFFER_BYTES = 8 << 20
_FORCED = 1


class Recording:
    """Records from its creation until `finish`."""

    def __init__(self) -> None:
        initialize()
        if not profiling.acquire(blocking=False):
            raise RuntimeError(
                "a profile is already being recorded, by this or another copy of cu; "
                "that one gets all of the process's work"
            )
        self._rows: list[dict[str, Any]] = []
        try:
            self._begin()
        except BaseException:
            profiling.release()
            raise
        # CUPTI calls back into Python, so it must stop before Python shuts down.
        atexit.register(self.finish)

    def _begin(self) -> None:
        try:
            cupti = import_module("cupti.cupti")
        except ImportError as cause:
            message = f'profiles need CUPTI ({cause}): pip install "cu-genlib[profile]"'
            raise InstallationError(message) from None
        self._cupti = cupti
        try:
            cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), self._receive)
            for kind in _KINDS:
                cupti.activity_enable(cupti.ActivityKind[kind])
            self._origin = cupti.get_timestamp()
        except (cupti.cuptiError, RuntimeError) as cause:
            message = f"CUPTI cannot record ({cause}); is another profiler attached?"
            raise InstallationError(message) from None

    def finish(self) -> list[dict[str, Any]]:
        """The fields of an `Activity` for each record, once all work is done."""
        atexit.unregister(self.finish)
        try:
            # Makes another library's current context known.
            current_context()
            for synchronize in context_synchronizers:
                synchronize()
            self._cupti.activity_flush_all(_FORCED)
            for kind in _KINDS:
                self._cupti.activity_disable(self._cupti.ActivityKind[kind])
        finally:
            profiling.release()
        # Host-to-host copies, which stage the chunks of a large copy, are not GPU work.
        rows = (
            row
            for row in self._rows
            if row["start_ns"] and row["name"] != "memcpy_htoh"
        )
        return [
            row | {"start_ns": max(row["start_ns"] - self._origin, 0)} for row in rows
        ]

    def _receive(self, records: list[Any]) -> None:
        # The records are views of a buffer that CUPTI frees after this call.
        for record in records:
            kind = self._cupti.ActivityKind(record.kind).name
            if kind in _KINDS:
                self._rows.append(
                    {
                        "start_ns": record.start,
                        "duration_ns": record.end - record.start,
                        "device": record.device_id,
                        "stream": record.stream_id,
                        **self._details(kind, record),
                    }
                )

    def _details(self, kind: str, record: Any) -> dict[str, Any]:
        if kind == "MEMSET":
            return {"name": "memset", "kind": "memset", "bytes": record.bytes}
        if kind != "CONCURRENT_KERNEL":
            way = self._cupti.ActivityMemcpyKind(record.copy_kind).name.lower()
            return {"name": f"memcpy_{way}", "kind": "copy", "bytes": record.bytes}
        return {
            "name": _demangled(record.name),
            "kind": "kernel",
            "grid": (record.grid_x, record.grid_y, record.grid_z),
            "block": (record.block_x, record.block_y, record.block_z),
            "registers": record.registers_per_thread,
            "shared_bytes": record.static_shared_memory + record.dynamic_shared_memory,
        }


@cache
def _demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    text = demangle(name.encode(), None, None, None)
    readable = ctypes.string_at(text).decode() if text else name
    ctypes.CDLL(None).free(ctypes.c_void_p(text))
    return readable
