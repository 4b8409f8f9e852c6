"""PyTorch. Its array protocols refuse parameters, and do not tell its stream."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from ..lifetime.known_ranges import exported, resource_at
from ..lifetime.span import UNHELD, Intent, Span
from .library import LibraryAdapter
from .protocols import checked
from .torch_refusals import refusal, refuse_tracers, storage_needed

_new = object.__new__
_dtypes: dict[Any, tuple[str, int, bool]] = {}
"""For each of PyTorch's that has been accepted: its name, size, and whether it is complex."""


class TorchAdapter(LibraryAdapter):
    module, array_class = "torch", "Tensor"
    oldest = "PyTorch 2.1"
    releaser = "torch.cuda.empty_cache()"
    _has_begun = False

    def read(self, array: Any, intent: Intent) -> Span:
        try:
            device, address, size = array.get_device(), array.data_ptr(), array.nbytes
            dtype, itemsize, is_complex = _dtypes[array.dtype]
            offset = array.storage_offset() * itemsize
            available = array.untyped_storage().nbytes()
        except KeyError:
            self._learn_dtype(array, intent.name)
            return self.read(array, intent)
        except (RuntimeError, ValueError):
            raise refusal(array, intent.name) from None
        except AttributeError as error:
            raise self.lacks(f"Tensor.{error.name}") from None
        # Where a storage has no memory, the address is the bare offset.
        if (
            device < 0
            or (address == offset and size)
            or array.is_nested
            or array.is_neg()
            or (is_complex and array.is_conj())
        ):
            raise refusal(array, intent.name)
        # Filled in here, since the constructor would cost a tenth of this function.
        span = _new(Span)
        span.intent = intent
        span.address = span.start = address
        span.size = size
        span.end = address + size
        span.resource = (resource_at(address) or UNHELD) if exported else UNHELD
        span.device = device
        span.dtype = dtype
        span.home = self
        span.array = array
        if array.is_contiguous():
            if offset + size <= available or not size:
                return span
        elif storage_needed(array) <= available:
            return checked(span, False, False)
        raise refusal(array, intent.name)

    @staticmethod
    def _learn_dtype(array: Any, name: str) -> None:
        if array.is_quantized:
            raise refusal(array, name) from None
        dtype, size = array.dtype, array.element_size()
        _dtypes[dtype] = str(dtype).removeprefix("torch."), size, dtype.is_complex

    # These two are PyTorch's own functions, looked up once it has been imported.

    @cached_property
    def number(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        # The public `current_stream` builds an object, at twenty times the cost.
        return self.hook("_C._cuda_getCurrentRawStream")

    @cached_property
    def note_write(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Autograd then raises if it had saved the tensor. A tracer would miss the write."""
        increment_version = self.hook("autograd.graph.increment_version")
        is_tracing = self.hook("_C._is_tracing")
        count_modes = self.hook("_C._len_torch_dispatch_stack")

        def note_write(array: Any) -> None:
            if is_tracing() or count_modes():
                refuse_tracers()
            increment_version(array)

        return note_write

    def save_version(self, array: Any) -> Callable[[], object]:
        if array.is_inference():
            return super().save_version(array)
        saved = self.hook("autograd._unsafe_preserve_version_counter")(array)
        return partial(saved.__exit__, None, None, None)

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

    def number_of(self, stream: Any) -> int | None:
        torch = sys.modules.get("torch")
        if torch is None:
            return None
        if not isinstance(stream, torch.cuda.Stream):
            # `torch.accelerator` gives streams of the base class, which have no number.
            if not (isinstance(stream, torch.Stream) and stream.device.type == "cuda"):
                return None
            stream = torch.cuda.Stream(
                stream_id=stream.stream_id,
                device_index=stream.device_index,
                device_type=stream.device_type,
            )
        return int(stream.cuda_stream)

    def cached_bytes(self, device: int) -> int:
        cuda = sys.modules["torch"].cuda
        return int(cuda.memory_reserved(device) - cuda.memory_allocated(device))

    def has_moved(self, array: Any, address: int) -> bool:
        return bool(array.data_ptr() != address)

    def address_of(self, storage: Any) -> int:
        return int(storage.data_ptr())

    def storage(self, array: Any) -> object:
        # The tensor itself can be pointed at other memory while the work is queued.
        return array.untyped_storage()
