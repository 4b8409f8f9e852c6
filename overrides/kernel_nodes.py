"""The driver crashes on a kernel node's parameters when no context is current."""

from __future__ import annotations

import cu
from cu._block import Condition
from cu._context import current_context
from cu._explain import NeedsContext


class KernelNodeParams(cu.KernelNodeParams):
    def _validate(self, name: str) -> Condition:
        return _require_context()


class KernelNodeParamsV3(cu.KernelNodeParamsV3):
    def _validate(self, name: str) -> Condition:
        return _require_context()


def _require_context() -> Condition:
    if current_context() is None:
        raise NeedsContext
    return current_context
