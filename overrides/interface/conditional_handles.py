"""A kernel can set a graph's condition only as a node of that graph."""

from __future__ import annotations

import cu
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.span import GraphOnlySpan, Need


class GraphConditionalHandle(cu.GraphConditionalHandle):
    @classmethod
    def _need(cls, resource: Resource, name: str) -> Need:
        return GraphOnlySpan(name, resource)
