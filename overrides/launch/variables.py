"""`__constant__`, `__device__` and `__managed__` variables."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import cu
from cu._core import np
from cu._core.abi.block import Block
from cu._core.abi.masks import is_masked, refuse_masked
from cu._core.order.stream_choice import StreamLike

from .branches.tables import holds_addresses
from .loading import Images
from .parameters.descriptors import codec_for, numpy_dtype

__all__ = ["Variable"]

_T = TypeVar("_T")


class Variable(Generic[_T]):
    """A variable of a CUDA source. Each context has its own; the default is the current.

    A green context shares that of its device's primary context.

    Without `stream`, reading and writing wait for the queued kernels that conflict.
    """

    def __init__(
        self, images: Images, name: str, symbol: str, ctype: Any, const: bool
    ) -> None:
        self._images, self._name, self._symbol = images, name, symbol
        self._ctype, self._codec, self._is_const = ctype, codec_for(ctype), const
        images.variables[symbol] = self
        if holds_addresses(self._codec):
            images.tables.add(symbol)

    def __repr__(self) -> str:
        return f"<Variable {self._name} of {self._images.name}>"

    def buffer(self, ctx: cu.Ctx | None = None) -> cu.Buffer:
        """The variable's own memory, with its shape and dtype."""
        dtype = numpy_dtype(self._ctype)
        memory = self._images.loaded_in(ctx).memory(self._symbol, self._name)
        buffer = cu.Buffer.from_pointer(memory, dtype.shape, dtype.base)
        buffer._is_readonly = self._is_const
        return buffer

    def read(
        self, ctx: cu.Ctx | None = None, *, stream: StreamLike | None = None
    ) -> _T:
        """Its value. An array comes as a NumPy array."""
        host: Any = self.buffer(ctx).to_host(stream=stream)
        if not self._is_array():
            block = Block(self._codec.size)
            block.data[: host.nbytes] = host.tobytes()
            host = self._codec.load(block, 0)
        value: _T = host
        return value

    def write(
        self, value: _T, ctx: cu.Ctx | None = None, *, stream: StreamLike | None = None
    ) -> None:
        """Sets it, converting and checking `value` as a launcher would."""

        if self._is_const:
            raise ValueError(f"`{self._name}` is `const`")
        if is_masked(type(value)):
            refuse_masked(self._name)
        buffer, block = self.buffer(ctx), Block(self._codec.size)
        host: Any = value
        layout = (host.dtype, host.shape) if isinstance(host, np.ndarray) else None
        if layout != (buffer.dtype, buffer.shape):
            self._codec.store(block, 0, value, self._name)
            host = np.frombuffer(block.data, buffer.dtype, buffer.size)
            host = host.reshape(buffer.shape)
        buffer.copy_from(host, stream=stream)
        needs, resource = list(block.resources()), buffer._resource
        if needs or self._symbol in (resource.kept or ()):
            resource.keep(self._symbol, needs)

    def _is_array(self) -> bool:
        return isinstance(self._ctype, tuple) and self._ctype[0] == "array"
