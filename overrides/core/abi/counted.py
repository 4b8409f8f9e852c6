"""A field that points to an array, which the struct keeps a copy of."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from .block import Block, Referent
from .codecs import ADDRESS, Codec, Integer, Repeated, point, sequence

_repeated = lru_cache(maxsize=256)(Repeated)


class _Array(Block):
    def __init__(self, element: Any, length: int) -> None:
        self.codec = codec = _repeated(element, length)
        super().__init__(codec.size, codec.alignment)


class Counted(Codec):
    """A pointer to an array whose length is stored `distance` bytes from the pointer.

    Without a `count`, it points to one element, or is None. With `output`, the driver
    provides the array, and the caller sets the count field.
    """

    size = 8
    is_deep = True

    def __init__(
        self,
        element: Any,
        count: Integer | None = None,
        distance: int = 0,
        *,
        output: bool = False,
    ) -> None:
        self._element, self._count, self._distance = element, count, distance
        self._is_output = output

    def _length(self, block: Block, offset: int) -> int:
        count = self._count
        return count.load(block, offset + self._distance) if count else 1

    def store(self, block: Block, offset: int, value: Any, name: str) -> None:
        if self._is_output:
            raise AttributeError(f"`{name}` is set by the driver")
        if self._count is None:
            value = () if value is None else (value,)
        items = sequence(value, name)
        array = _Array(self._element, len(items))
        array.codec.element.store_all(array, 0, items, name)
        if array.codec.is_deep:
            array.codec.validate(array, 0, name)
        self._put(block, offset, array)

    def _put(self, block: Block, offset: int, array: _Array) -> None:
        length = array.codec.length
        point(block, offset, Referent(array.address if length else 0, array, (), array))
        if self._count:
            self._count.store(block, offset + self._distance, length, "count")

    def load(self, block: Block, offset: int) -> Any:
        array = block.pointee(offset)
        items = array.codec.load(array, 0) if array else ()
        return items if self._count else next(iter(items), None)

    def validate(self, block: Block, offset: int, name: str) -> None:
        if self._is_output:
            return
        array = block.pointee(offset)
        if array is None and ADDRESS.load(block, offset):
            raise ValueError(f"`{name}` was not set, though its union's tag says so")
        have, needed = array.codec.length if array else 0, self._length(block, offset)
        if self._count and have != needed:
            raise ValueError(f"`{name}` must have {needed} items like its peers")
        if array is not None:
            # A struct in the array may have been changed through a view.
            array.codec.validate(array, 0, name)

    def settle(self, block: Block, offset: int) -> None:
        if block.pointee(offset) is None and (address := ADDRESS.load(block, offset)):
            array = _Array(self._element, self._length(block, offset))
            array.data.raw = type(array.data).from_address(address).raw
            array.source = block.source
            array.codec.settle(array, 0)
            self._put(block, offset, array)
