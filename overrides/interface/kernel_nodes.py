"""The driver crashes on a kernel node's parameters when no context is current."""

from __future__ import annotations

import cu
from cu._core.driver.explain import NeedsContext
from cu._core.lifetime.context_state import current_context


class KernelNodeParams(cu.KernelNodeParams):
    def _validate(self, name: str) -> None:
        _require_context()


class KernelNodeParamsV3(cu.KernelNodeParamsV3):
    def _validate(self, name: str) -> None:
        _require_context()


def _require_context() -> None:
    if current_context() is None:
        raise NeedsContext
