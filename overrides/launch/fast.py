"""Teaches a launcher's fast code each launch that went the general way."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any

from cu._core.abi.codecs import REAL_CLASSES
from cu._core.arguments.accesses import ambient
from cu._core.driver import bindings as driver
from cu._core.lifetime.capture_owners import capture_owners
from cu._core.lifetime.context_state import required_context, retained_primary
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.stream_state import LEGACY, StreamState

from .loading import LoadedCode
from .pointers import TypedPointer
from .signature import Signature
from .sites import LaunchSite, Ticket, Unfit, encode
from .source import LIBRARIES, LaunchSource, Library
from .target import LaunchShape, Target

_MOST_STREAMS = 256
_installing = threading.RLock()


def _is_idle(state: StreamState) -> bool:
    """Whether a stream that others know is certain to exist, and is not capturing."""
    return state.lasting and not state.is_done and not state.capture()


def _is_recording() -> bool:
    """Whether this package began a capture, which must keep the arrays that it uses."""
    return any(owner.is_ours for owner in list(capture_owners.values()))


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
        self._signature, self.source = signature, LaunchSource(signature, has_keywords)
        self._sites: dict[object, list[tuple[Any, ...]]] = {}
        """By key: the parts of each site that no thread is using."""
        self._makers: dict[object, Callable[[], tuple[Any, ...]]] = {}
        self._libraries: tuple[Library, ...] = ()
        self._globals: dict[str, Any] = {
            "LaunchShape": LaunchShape,
            "Unfit": Unfit,
            "ambient": ambient,
            "driver": driver,
            "encode": encode,
            "general": general,
            "capture_owners": capture_owners,
            "is_idle": _is_idle,
            "is_recording": _is_recording,
            "codecs": self.source.codecs,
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
        self,
        loaded: LoadedCode,
        target: Target,
        state: StreamState,
        values: Sequence[Any],
    ) -> None:
        """Notes a launch that was accepted."""
        resource = loaded.module._resource
        arrays = {n: values[n] for n in self.source.pointers if values[n] is not None}
        loaded.forgetters.add(self._forget)
        if library := self._library_of(arrays):
            key = self._learn_foreign(library, arrays, state)
            if key and not resource.producers:
                loaded.stay()
                self._add(key, target, state, (), keep=resource)
        else:
            self.learn_own(target, state, resource, keep=resource)

    def learn_own(
        self,
        target: Target,
        state: StreamState,
        resource: Resource,
        keep: object = None,
    ) -> None:
        """Notes one with this package's memory. `resource` is that of the module.

        Either `keep` holds that, or each caller of the launcher does.
        """
        if state.lasting and state in resource.streams and not resource.producers:
            self._add(state, target, state, self.source.ticketed.values(), keep)

    def _add(
        self,
        key: object,
        target: Target,
        state: StreamState,
        ticketed: Iterable[TypedPointer],
        keep: object,
    ) -> None:
        if key in self._sites:
            return
        signature = self._signature
        tickets = [Ticket.of(codec, state) for codec in ticketed]

        def make() -> tuple[Any, ...]:
            return *LaunchSite(signature, target, state, keep).parts(), *tickets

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
        self, library: Library, arrays: dict[int, Any], state: StreamState
    ) -> object:
        """Returns the key of `state`, if that is where the library works."""
        device, names, prefix = state.context.device, self._names, library.module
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
        is_primary = state.context is retained_primary(device)
        is_home = is_primary and (current or LEGACY) == state.value
        return (device, current) if is_home else None
