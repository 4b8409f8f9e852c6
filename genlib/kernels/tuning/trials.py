"""Runs configurations on the caller's arguments: checks each result, and times it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import Any, Self

from ...support.diagnostics import note
from .comparison import Expected
from .results import Status, Trial

_GLANCE = {"seconds": 0, "warmup": 0}
_CLOSE_LOOK = {"seconds": 0.02, "warmup": 0.005}
_FINALISTS = 5
"""The most trials that are timed again."""
_CLOSE = 1.15
"""A trial is timed again only if it took at most this multiple of the best time."""


class Trials:
    """The first configuration that runs gives the result that the others must match."""

    def __init__(
        self,
        package: str,
        launchers: Sequence[Any],
        arguments: Sequence[Any],
        stream: Any,
        reached: Mapping[str, Any] | None,
        cold: bool,
        compare: Collection[str] | None,
        tolerances: tuple[float | None, float | None],
    ) -> None:
        self._cu = import_module(package)
        outputs = import_module(f"{package}._launch.outputs").Outputs
        self._outputs = outputs(launchers, arguments, stream, reached)
        self._arguments, self._stream = arguments, stream
        self._cold, self._tolerances = cold, tolerances
        self._compared = _chosen(self._outputs.names, compare)
        self._expected: list[Expected] | None = None
        self._launches: list[tuple[Trial, Callable[[], None]]] = []

    def run(self, trial: Trial, launcher: Any, shape: Mapping[str, Any]) -> None:
        """Fills `trial` in. A fault of the GPU is raised, since it ends the context."""
        launch = partial(launcher, *self._arguments, **shape, stream=self._stream)
        self._outputs.restore()
        before = self._read() if self._expected is None else []
        try:
            launch()
        except (self._cu.Error, TypeError, ValueError, OverflowError) as error:
            trial.status, trial.reason = Status.DOES_NOT_FIT, str(error)
        try:
            self._outputs.ctx.synchronize()
        except self._cu.Error as error:
            error.add_note(f"while trying {trial.label}; exclude it with `restrict`")
            raise
        if trial.status is Status.OK and self._is_right(trial, before):
            trial.seconds, trial.spread = self._time(launch, _GLANCE)
            self._launches.append((trial, launch))

    def _read(self) -> list[Expected]:
        outputs = self._outputs
        return [
            Expected(name, outputs.read(name), dtype, outputs.narrow_values(dtype))
            for name in self._compared
            for dtype in [outputs.dtype(name)]
        ]

    def _is_right(self, trial: Trial, before: Sequence[Expected]) -> bool:
        read = self._outputs.read
        if self._expected is None:
            self._expected = self._read()
            if before and all(each.equals(read(each.name)) for each in before):
                note(
                    None,
                    f"{trial.label} leaves {', '.join(self._compared)} unchanged, so a "
                    "configuration that writes nothing would pass too",
                )
            return True
        for each in self._expected:
            if reason := each.difference(read(each.name), *self._tolerances):
                first = self._launches[0][0].label
                trial.status, trial.reason = Status.DIFFERS, f"{reason}, beside {first}"
                return False
        return True

    def _time(
        self, launch: Callable[[], None], effort: Mapping[str, float]
    ) -> tuple[float, float]:
        outputs = self._outputs
        timing = self._cu.bench(
            launch, setup=outputs.restore, cold=self._cold, ctx=outputs.ctx, **effort
        )
        return timing.median, timing.spread

    def settle(self) -> None:
        """Times the fastest again, now that the GPU is warm and with more calls."""
        ranked = sorted(self._launches, key=lambda each: each[0].rank)
        close = [
            e for e in ranked[:_FINALISTS] if e[0].rank <= ranked[0][0].rank * _CLOSE
        ]
        # The first trial ran on a GPU that may not have reached its clock rate.
        for trial, launch in {id(e): e for e in (*self._launches[:1], *close)}.values():
            trial.seconds, trial.spread = self._time(launch, _CLOSE_LOOK)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        """Gives the caller's data back."""
        # After a fault of the GPU this fails too, and would hide the error that says where.
        with suppress(self._cu.Error) if error else nullcontext():
            self._outputs.give_back()


def _chosen(written: Sequence[str], compare: Collection[str] | None) -> list[str]:
    if compare is None:
        return list(written)
    names = [compare] if isinstance(compare, str) else compare
    owners = {each: each.partition("[")[0].rstrip("'") for each in written}
    for name in names:
        if name not in owners.values():
            raise ValueError(
                f"`compare` has `{name}`, but the kernel writes {', '.join(written) or 'nothing'}"
            )
    return [each for each in written if owners[each] in names]
