"""Hands other libraries' arrays from a capture's guest to its host: see `other_copies`."""

from __future__ import annotations

from collections.abc import Sequence

from ..interop.adapters import LIBRARIES, reader_for
from ..interop.protocols import BUFFER_HOME
from ..lifetime.history import WRITE, unowned_history, unowned_host_history
from ..lifetime.other_copies import GuestArray, SharedCapture
from ..lifetime.span import Intent, Span


def guest_arrays(spans: Sequence[Span], host: SharedCapture) -> list[GuestArray]:
    """Those that `host` must check at each replay, since they can move."""
    arrays = []
    for span in spans:
        residence = span.resource.residence
        home, array = (residence and residence.wrapped) or (span.home, span.array)
        if home in LIBRARIES:
            arrays.append(GuestArray(span.intent.name, array, span.intent.writes))
        elif (
            host.is_ours
            and home is not BUFFER_HOME
            and _is_known_only_by_address(span, array)
        ):
            raise ValueError(
                "another copy of cu is capturing, and could not order its replays with "
                f"the work on `{span.intent.name}`; pass a Buffer, an array of PyTorch "
                "or CuPy, or memory that this copy has pinned"
            )
    return arrays


def span_of(given: GuestArray) -> Span:
    intent = Intent(
        given.name, WRITE, given.writes, is_for_kernel=True, is_strided=True
    )
    return reader_for(type(given.array))(given.array, intent)


def _is_known_only_by_address(span: Span, array: object) -> bool:
    """Such an array gets a new resource at each call, and so cannot be given a home."""
    history = span.resource.history
    is_on_device = history is unowned_history and array is not None
    return span.start != span.end and (is_on_device or history is unowned_host_history)
