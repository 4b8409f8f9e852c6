"""The `stream` of a launcher or of a `Buffer`'s method, which may be any library's."""

from __future__ import annotations

from typing import Any, Protocol

import cu

__all__ = ["StreamLike"]


class StreamLike(Protocol):
    """A stream of any library, such as PyTorch's or CuPy's."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


def raw_stream(stream: Any) -> Any:
    """The bindings' object for any library's stream. It holds the stream's `resource`."""
    handle = stream if type(stream) is cu.Stream else cu.Stream.from_object(stream)
    try:
        return handle._stream
    except AttributeError:
        return cu.Stream._check(handle, "stream")._stream
