"""The handles into a graph: of the graph itself, its nodes, and the graphs inside those.

The driver destroys and moves these objects by its own rules. So each graph lists their
handles, to close or move them too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import ref


class GraphHandles:
    def __init__(self) -> None:
        self._by_value: dict[int, list[ref[Any]]] = {}
        self.bodies: dict[int, list[int]] = {}
        """The graphs of each conditional node, which the driver tells only once."""

    def add(self, handle: Any) -> None:
        living = [ref(handle)]
        for known in self._by_value.get(handle._value, ()):
            if known() is not None:
                living.append(known)
        self._by_value[handle._value] = living

    def take(self, values: Iterable[int] | None = None) -> Iterator[Any]:
        """Removes and gives the open handles of `values`: by default, all."""
        for value in list(self._by_value) if values is None else values:
            handles = (each() for each in self._by_value.pop(value, ()))
            yield from (each for each in handles if not (each is None or each.closed))

    def close(self, values: Iterable[int] | None = None) -> None:
        """Closes the handles of what the driver has destroyed: by default, all."""
        for handle in self.take(values):
            handle._is_destroyed = True
            handle.close()
