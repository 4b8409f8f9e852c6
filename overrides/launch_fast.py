"""Teaches a launcher's fast code each launch that went the general way."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

from cu import _driver as driver
from cu._captures import holders
from cu._context import required_context, retained_primary
from cu._kinds import REAL_CLASSES
from cu._launch_images import Loaded
from cu._launch_pointers import TypedPointer
from cu._launch_signature import Signature
from cu._launch_sites import Site, Ticket, Unfit, encode
from cu._launch_source import LIBRARIES, Library, Source
from cu._launch_target import Request, Target
from cu._life import Life
from cu._queue import LEGACY, Queue
from cu._uses import ambient

__all__: list[str] = []

_MOST_STREAMS = 256
_installing = threading.RLock()


def _is_idle(queue: Queue) -> bool:
    """Whether a stream that others know is certain to exist, and is not capturing."""
    return queue.lasting and not queue.is_done and not queue.capture()


def _is_recording() -> bool:
    """Whether this package began a capture, which must keep the arrays that it uses."""
    return any(holder.fences is None for holder in list(holders.values()))


class FastPath:
    """A stream's key is its queue; or, with its library's arrays, a device and handle."""

    def __init__(
        self,
        launcher: FunctionType,
        signature: Signature,
        general: Callable[..., None],
        *,
        has_keywords: bool = True,
    ) -> None:
        self.launcher, self._names = launcher, launcher.__globals__
        self._signature, self.source = signature, Source(signature, has_keywords)
        self._sites: dict[object, list[tuple[Any, ...]]] = {}
        """By key: the parts of each site that no thread is using."""
        self._makers: dict[object, Callable[[], tuple[Any, ...]]] = {}
        self._libraries: tuple[Library, ...] = ()
        self._globals: dict[str, Any] = {
            "Request": Request,
            "Unfit": Unfit,
            "ambient": ambient,
            "driver": driver,
            "encode": encode,
            "general": general,
            "holders": holders,
            "is_idle": _is_idle,
            "is_recording": _is_recording,
            "kinds": self.source.kinds,
            "makers": self._makers,
            "pack_foreign": self.source.pack_foreign,
            "pack_own": self.source.pack_own,
            "reals": REAL_CLASSES,
            "required_context": required_context,
            "sites": self._sites,
        }

    def install(self) -> None:
        """Gives the launcher code for all the libraries that it has met."""
        with _installing:
            self._names.update(self._globals)
            self.launcher.__code__ = self.source.code(self._libraries)

    def learn(
        self, loaded: Loaded, target: Target, queue: Queue, values: Sequence[Any]
    ) -> None:
        """Notes a launch that was accepted."""
        life = loaded.module._life
        arrays = {n: values[n] for n in self.source.pointers if values[n] is not None}
        loaded.forgetters.add(self._forget)
        if library := self._library_of(arrays):
            key = self._learn_foreign(library, arrays, queue)
            if key and not life.producers:
                loaded.stay()
                self._add(key, target, queue, (), keep=life)
        else:
            self.learn_own(target, queue, life, keep=life)

    def learn_own(
        self, target: Target, queue: Queue, life: Life, keep: object = None
    ) -> None:
        """Notes one with this package's memory. `life` is that of the module.

        Either `keep` holds that, or each caller of the launcher does.
        """
        if queue.lasting and queue in life.queues and not life.producers:
            self._add(queue, target, queue, self.source.ticketed.values(), keep)

    def _add(
        self,
        key: object,
        target: Target,
        queue: Queue,
        ticketed: Iterable[TypedPointer],
        keep: object,
    ) -> None:
        if key in self._sites:
            return
        signature = self._signature
        tickets = [Ticket.of(kind, queue) for kind in ticketed]

        def make() -> tuple[Any, ...]:
            return *Site(signature, target, queue, keep).parts(), *tickets

        if len(self._makers) >= _MOST_STREAMS:
            self._forget()
        self._makers[key] = make
        self._sites[key] = [make()]

    def _forget(self) -> None:
        self._sites.clear()
        self._makers.clear()

    def _library_of(self, arrays: dict[int, Any]) -> Library | None:
        """The library that owns all of `arrays`, the first pointer's among them."""
        for library in LIBRARIES if self.source.first in arrays else ():
            cls = getattr(sys.modules.get(library.module), library.array_class, ())
            if all(isinstance(array, cls) for array in arrays.values()):
                return library
        return None

    def _learn_foreign(
        self, library: Library, arrays: dict[int, Any], queue: Queue
    ) -> object:
        """Returns the key of `queue`, if that is where the library works."""
        device, names, prefix = queue.context.device, self._names, library.module
        stream_of = library.stream_getter(sys.modules[library.module])
        for n in self.source.pointers:
            dtypes = names.setdefault(f"{prefix}_dtypes{n}", set())
            dtypes.update([arrays[n].dtype] if n in arrays else ())
        names[f"{prefix}_stream"] = stream_of
        classes = names.setdefault(f"{prefix}_classes", set())
        classes.add(type(next(iter(arrays.values()))))
        if library not in self._libraries:
            self._libraries += (library,)
            self.install()
        current = stream_of(device)
        current = getattr(current, library.handle, current)
        is_primary = queue.context is retained_primary(device)
        is_home = is_primary and (current or LEGACY) == queue.value
        return (device, current) if is_home else None
