"""`__constant__`, `__device__` and `__managed__` variables."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import cu
from cu._block import Block
from cu._explain import call
from cu._launch_images import Images
from cu._launch_types import kind_for, numpy_dtype
from cu._streams import StreamLike
from cu._uses import ambient

__all__ = ["Variable"]

_T = TypeVar("_T")


class Variable(Generic[_T]):
    """A variable of a CUDA source. Each context has its own; the default is the current.

    Without `stream`, reading and writing wait for the source's kernels that are queued.
    """

    def __init__(
        self, images: Images, name: str, symbol: str, ctype: Any, const: bool
    ) -> None:
        self._images, self._name, self._symbol = images, name, symbol
        self._ctype, self._kind, self._is_const = ctype, kind_for(ctype), const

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
        host: Any = self._ready(ctx, stream).to_host(stream=stream)
        if not self._is_array():
            block = Block(self._kind.size)
            block.data[: host.nbytes] = host.tobytes()
            host = self._kind.load(block, 0)
        value: _T = host
        return value

    def write(
        self, value: _T, ctx: cu.Ctx | None = None, *, stream: StreamLike | None = None
    ) -> None:
        """Sets it, converting and checking `value` as a launcher would."""
        import numpy as np

        if self._is_const:
            raise ValueError(f"`{self._name}` is `const`")
        buffer, block = self._ready(ctx, stream), Block(self._kind.size)
        host: Any = value
        layout = (host.dtype, host.shape) if isinstance(host, np.ndarray) else None
        if layout != (buffer.dtype, buffer.shape):
            self._kind.store(block, 0, value, self._name)
            host = np.frombuffer(block.data, buffer.dtype, buffer.size)
            host = host.reshape(buffer.shape)
        buffer.copy_from(host, stream=stream)
        lives, life = list(block.lives()), buffer._life
        if lives or self._symbol in (life.kept or ()):
            life.keep(self._symbol, lives)
            # Launches must now wait for the libraries that own what it points to.
            self._images.loaded_in(ctx).forget()

    def _is_array(self) -> bool:
        return isinstance(self._ctype, tuple) and self._ctype[0] == "array"

    def _ready(self, ctx: cu.Ctx | None, stream: StreamLike | None) -> cu.Buffer:
        loaded = self._images.loaded_in(ctx)
        if loaded.stays and stream is None and ambient.get().stream is None:
            # Nothing knows the streams of launches on other libraries' arrays.
            with loaded.context:
                call("cuCtxSynchronize")
        return self.buffer(ctx)
