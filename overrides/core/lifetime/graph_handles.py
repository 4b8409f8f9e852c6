"""Tracks the handles of a graph, of its nodes, and of the graphs inside those nodes.

The driver destroys and moves these objects by its own rules, and their handles must
then be closed or moved too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import ref


class GraphHandles:
    def __init__(self) -> None:
        self._by_value: dict[int, list[ref[Any]]] = {}
        self.bodies: dict[int, list[int]] = {}
        """By conditional node: its body graphs, which the driver returns only at creation."""

    def add(self, handle: Any) -> None:
        living = [ref(handle)]
        for known in self._by_value.get(handle._value, ()):
            if known() is not None:
                living.append(known)
        self._by_value[handle._value] = living

    def take(self, values: Iterable[int] | None = None) -> Iterator[Any]:
        """Removes and yields the open handles of `values`, by default all of them."""
        for value in list(self._by_value) if values is None else values:
            handles = (each() for each in self._by_value.pop(value, ()))
            yield from (each for each in handles if not (each is None or each.closed))

    def close(self, values: Iterable[int] | None = None) -> None:
        """Closes the handles of `values`, by default all, which the driver has destroyed."""
        for handle in self.take(values):
            handle._is_destroyed = True
            handle.close()
