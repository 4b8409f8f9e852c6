"""PyTorch. Its array protocols refuse parameters, and do not tell its stream."""

from __future__ import annotations

import sys
from functools import cache, cached_property
from typing import Any

from ..lifetime.known_ranges import exported, resource_at
from ..lifetime.span import UNHELD, Intent, Span
from .library import LibraryAdapter
from .protocols import checked


class TorchAdapter(LibraryAdapter):
    module, array_class = "torch", "Tensor"
    _has_begun = False

    def read(self, array: Any, intent: Intent) -> Span:
        try:
            device, address, size = array.get_device(), array.data_ptr(), array.nbytes
        except RuntimeError:
            raise _refusal(array, intent.name) from None
        dtype, is_complex = _describe(array.dtype)
        is_lazy = array.is_neg() or (is_complex and array.is_conj())
        if device < 0 or is_lazy or (size and not address):
            raise _refusal(array, intent.name)
        resource = (resource_at(address) or UNHELD) if exported else UNHELD
        span = Span(intent, address, size, resource, device, dtype, self, array)
        return span if array.is_contiguous() else checked(span, False, False)

    # These two are PyTorch's own functions, looked up once it has been imported.

    @cached_property
    def number(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        # The public `current_stream` builds an object, at twenty times the cost.
        return sys.modules["torch"]._C._cuda_getCurrentRawStream

    @cached_property
    def note_write(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Autograd then raises if it had saved the tensor."""
        return sys.modules["torch"].autograd.graph.increment_version

    def is_in_use(self) -> bool:
        if not self._has_begun and (torch := sys.modules.get("torch")):
            self._has_begun = torch.cuda.is_initialized()
        return self._has_begun

    def stream(self, device: int) -> object:
        return sys.modules["torch"].cuda.current_stream(device)

    def keeper_of(self, stream: Any) -> object:
        torch = sys.modules.get("torch")
        is_theirs = torch is not None and isinstance(stream, torch.cuda.Stream)
        # An `ExternalStream` has its number for an id. The others last for good.
        return is_theirs and stream.stream_id != stream.cuda_stream

    def has_moved(self, array: Any, address: int) -> bool:
        return bool(array.data_ptr() != address)

    def storage(self, array: Any) -> object:
        # The tensor itself can be pointed at other memory while the work is queued.
        return array.untyped_storage()


@cache
def _describe(dtype: Any) -> tuple[str, bool]:
    return str(dtype).removeprefix("torch."), dtype.is_complex


def _refusal(tensor: Any, name: str) -> Exception:
    if tensor.get_device() < 0:
        advice = "; if it is pinned, pass its numpy()" * (str(tensor.device) == "cpu")
        return TypeError(
            f"`{name}` must be on a GPU, but is a tensor on {tensor.device}{advice}"
        )
    if tensor.layout is not sys.modules["torch"].strided:
        return TypeError(f"`{name}` must be a dense tensor, not {tensor.layout}")
    if tensor.is_conj() or tensor.is_neg():
        return ValueError(f"`{name}` is a lazy conjugate or negation; resolve it first")
    return ValueError(
        f"`{name}` is a {type(tensor).__name__} with no memory of its own; "
        "of a DTensor, pass `to_local()`"
    )
