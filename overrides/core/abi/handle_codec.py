"""Handles as C values: in a field, in an array, or as an attribute."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .block import Block, Referent, new_tuple
from .codecs import Codec, packer

if TYPE_CHECKING:
    from ..lifetime.resource import Resource
    from ..lifetime.span import Need


class HandleCodec(Codec):
    """A handle, or None for the null one."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls
        self.size, self.ctype = cls._storage.size, cls._storage.ctype
        self._letter = cls._storage.letter
        # A child graph can be destroyed while a struct still refers to it.
        self.is_deep = cls._is_copied

    def validate(self, block: Block, offset: int, name: str) -> None:
        referent = block.referent(offset, self._cls._storage.load(block, offset))
        if referent is not None and referent.value._is_destroyed:
            raise ValueError(f"`{name}`: the {self._cls.__name__} has been destroyed")

    def settle(self, block: Block, offset: int) -> None:
        handle = self.load(block, offset)
        if handle is not None and not handle.closed:
            self.store(block, offset, handle, "")

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if value is None:
            block.referents.pop(offset, None)
            self._cls._storage.store(block, offset, 0, name)
        else:
            resource, number = self._cls._check(value, name)._resource, value._value
            self._cls._storage._layout.pack_into(block.data, offset, number)
            block.referents[offset] = new_tuple(
                Referent, (number, value, (self._cls._need(resource, name),), None)
            )

    def load(self, block: Block, offset: int) -> Any:
        number = self._cls._storage.load(block, offset)
        if referent := block.referent(offset, number):
            # In a union, a handle of another class may have been stored here.
            return referent.value if isinstance(referent.value, self._cls) else None
        return self._cls._lend_if_any(number, block.source)

    def store_all(
        self, block: Block, offset: int, items: tuple[Any, ...], name: str
    ) -> None:
        try:
            data, resources = self._pack(items, name, None)
        except (AttributeError, TypeError):
            return super().store_all(block, offset, items, name)
        block.data[offset : offset + len(data)] = data
        # One referent keeps all the resources alive. Its number matches no handle, so
        # `load` makes new borrowed handles.
        block.referents[offset] = Referent(-1, None, tuple(set(resources)))

    def load_all(self, block: Block, offset: int, length: int) -> Sequence[Any]:
        if block.referents:
            return super().load_all(block, offset, length)
        values = self._cls._storage.load_all(block, offset, length)
        handles: list[Any] = self._cls._lend_all(values, block.source)
        return handles

    def read(self, cell: Any, source: Resource | None = None) -> Any:
        return self._cls._lend_if_any(cell[0], source)

    def read_all(
        self, cells: Any, count: int, source: Resource | None = None
    ) -> list[Any]:
        handles: list[Any] = self._cls._lend_all(cells[:count], source)
        return handles

    def _pack(
        self, items: tuple[Any, ...], name: str, resources: list[Need] | None
    ) -> tuple[Any, Sequence[Any]]:
        kept, numbers, cls = [], [], self._cls
        for item in items:
            if not isinstance(item, cls):
                cls._refuse(item, name)
            kept.append(item._resource)
            numbers.append(item._value)
        if resources is not None:
            resources += [cls._need(r, name) for r in kept] if cls._is_memory else kept
        return packer(self._letter, len(items))(*numbers), kept
