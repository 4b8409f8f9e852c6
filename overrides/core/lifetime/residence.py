"""Where other libraries work on memory."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .stream_state import StreamState

if TYPE_CHECKING:
    from .resource import Resource


class Home:
    """The stream on which an array's library works."""

    waits_for_calls = True
    """Whether that stream is made to wait for a call on another. If not, the array is held."""

    def current(self, device: int) -> StreamState:
        """The stream as of now, in this thread. It may be touched during this call."""
        raise NotImplementedError

    def is_in_use(self) -> bool:
        return True

    def note_write(self, array: Any) -> None:
        """Tells the library that a call writes to `array`."""

    def save_version(self, array: Any) -> Callable[[], object]:
        """What undoes each later `note_write`, once `array` has its old contents again."""
        return lambda: None

    def has_moved(self, array: Any, address: int) -> bool:
        """Whether `array` has left `address`, which holding it cannot always prevent."""
        return False

    def address_of(self, storage: Any) -> int:
        """What `has_moved` compares with."""
        return 0

    def storage(self, array: Any) -> object:
        """What keeps the memory of `array` allocated."""
        return array


class StreamHome(Home):
    """One lasting stream."""

    def __init__(self, stream: StreamState) -> None:
        self._stream = stream
        stream.add_holder(self)

    def current(self, device: int) -> StreamState:
        return self._stream

    def is_in_use(self) -> bool:
        return not self._stream.is_done


class Residence:
    """The homes of a `Buffer`'s memory, while another library may have a view of it."""

    def __init__(self) -> None:
        self.homes: dict[object, Home] = {}
        self.has_unknown_stream = False
        """Whether it was exported to a stream that may since have been destroyed."""
        self.is_used_by_other_copy = False
        """Whether it is host memory that another copy of this package has been given."""
        self.wrapped: tuple[Home, Any] | None = None
        """The array that the memory belongs to, if it is another library's."""
        self._storage: tuple[Any, int] = None, 0
        """That of the wrapped array, and its address."""
        self._views: dict[int, weakref.ref[Any]] = {}

    def add_view(self, view: object) -> None:
        """The memory stays in its homes for as long as `view` lives."""
        views, key = self._views, id(view)
        views[key] = weakref.ref(view, partial(views.pop, key))

    def homes_in_use(self, resource: Resource) -> list[tuple[Home, int]]:
        device = resource.context.device if resource.context else 0
        return [
            (home, device) for home in list(self.homes.values()) if home.is_in_use()
        ]

    def wrap(self, home: Home, array: Any) -> None:
        self.homes[home], self.wrapped = home, (home, array)
        storage = home.storage(array)
        self._storage = storage, home.address_of(storage)

    def require_in_place(self, name: str) -> None:
        if self.wrapped and self.wrapped[0].has_moved(*self._storage):
            raise ValueError(
                f"`{name}` wraps an array that has moved since, as by resize_(); "
                "wrap that again"
            )

    def note_write(self) -> None:
        if self.wrapped:
            self.wrapped[0].note_write(self.wrapped[1])

    def has_views(self) -> bool:
        return bool(self._views)

    def is_over(self) -> bool:
        """Whether no library can queue more work with the memory."""
        is_unseen = self.has_unknown_stream or self.is_used_by_other_copy
        return not (self.has_views() or self.wrapped or is_unseen)
