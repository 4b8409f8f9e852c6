"""The memory that a launch writes: saved, restored and read, for a tuner's trials."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import cu
from cu._core import np
from cu._core.lifetime.span import Span
from cu._core.order.stream_choice import choose_stream

from .parameters.numbers import NUMBERS
from .regions import Argument, Region, written_regions


class _Saved(NamedTuple):
    region: Region
    memory: cu.DevicePtr
    copy: cu.Buffer


class Outputs:
    """What a call of any of `launchers` would write, as it is now.

    Its copies are not ordered with launches, so each waits for the whole context.
    """

    def __init__(
        self,
        launchers: Sequence[Any],
        arguments: Sequence[Any],
        stream: Any,
        reached: Mapping[str, Any] | None,
    ) -> None:
        first = launchers[0]
        self._converted = list(map(Argument, first._signature.parameters, arguments))
        spans = [span for each in self._converted for span in each.spans]
        state, _source = choose_stream(stream, spans, first.__name__)
        if state.is_blocked():
            raise ValueError("a kernel cannot be tuned inside a capture")
        with state.context as context:
            self.ctx = cu.Ctx.from_handle(context.value)
            self.ctx.synchronize()
            results, hidden = written_regions(
                self._converted, launchers, reached, context
            )
            self._results: dict[str, _Saved] = {}
            for region in results:
                name = region.name
                while name in self._results:
                    name += "'"
                self._results[name] = self._save(region)
            self._hidden = list(map(self._save, hidden))
        spans += [each.keeper for each in results if isinstance(each.keeper, Span)]
        self._version_restorers = list(_save_versions(spans))
        self.ctx.synchronize()

    @property
    def names(self) -> list[str]:
        """Of the written arrays and variables. One in a list has a name like `rows[0]`."""
        return list(self._results)

    def _save(self, region: Region) -> _Saved:
        memory, copy = region.memory, self.ctx.empty(region.end - region.start, "uint8")
        self.ctx.memcpy(copy, memory)
        return _Saved(region, memory, copy)

    def restore(self) -> None:
        self.ctx.synchronize()
        for _, memory, copy in (*self._results.values(), *self._hidden):
            self.ctx.memcpy(memory, copy)
        self.ctx.synchronize()

    def give_back(self) -> None:
        """Restores the memory for good, so that autograd need not know of any write."""
        self.restore()
        for restore_version in self._version_restorers:
            restore_version()

    def read(self, name: str) -> np.NDArray[Any]:
        """Its bytes, as they are now."""
        self.ctx.synchronize()
        with self.ctx.current():
            return self._results[name].region.read()

    def dtype(self, name: str) -> str | None:
        return self._results[name].region.dtype

    @staticmethod
    @cache
    def narrow_values(dtype: str | None) -> list[Any] | None:
        """If NumPy lacks that kind of float: each of its values, by its bits."""
        codec: Any = NUMBERS.get(dtype or "")
        if not hasattr(codec, "value_of") or codec.size > 2:
            return None
        return list(map(codec.value_of, range(1 << 8 * codec.size)))


def _save_versions(spans: Iterable[Span]) -> Iterator[Callable[[], object]]:
    """For each written array of another library, and each that a written `Buffer` wraps."""
    for span in spans:
        if not span.intent.writes:
            continue
        if span.home:
            yield span.home.save_version(span.array)
        if (residence := span.resource.residence) and residence.wrapped:
            home, array = residence.wrapped
            yield home.save_version(array)
