"""The one way in which a kernel is launched."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from cu._core import debug
from cu._core.driver import direct
from cu._core.driver.errors import Error
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource_types import CodeResource
from cu._core.lifetime.span import Span
from cu._core.lifetime.stream_state import StreamState
from cu._core.memo import remember
from cu._core.order.calls import begin, end
from cu._core.order.captures import Capture, CapturedCall, capture_of
from cu._core.order.stream_choice import choose_stream
from cu._core.order.watching import await_earlier_work, await_launch, blame

from .attributes import NO_ATTRIBUTES, attribute_array, would_overlap_other_streams
from .description import describe_launch
from .limits import launch_failure
from .parameters.list_tables import OwnTable, lasting_table, table_on
from .parameters.pointer_lists import place_tables
from .parameters.signature import ArgumentTable, Signature
from .target import Target

_NONE: tuple[Any, ...] = (None,) * 7


class CapturedLaunch(NamedTuple):
    """One call of a launcher that a `Batch` captured."""

    signature: Signature
    target: Target
    config: bytes | None
    arguments: bytes
    call: CapturedCall | None
    """None if the grid was empty."""


class LaunchableKernel:
    """A kernel in any context. `find_target` gives it in one, loading its code if need be."""

    def __init__(
        self,
        signature: Signature,
        find_target: Callable[[ContextState], tuple[Target, CodeResource]],
        context: ContextState | None = None,
    ) -> None:
        self._signature, self._find_target = signature, find_target
        self._name = signature.name or "launch"
        self._spare_tables: list[ArgumentTable] = []
        self._written_lists = [e for e in signature.lists() if e[1].writes_tables]
        self._context = context
        """The only one in which it can run, if there is just one."""
        self._latest: dict[StreamState, tuple[Any, ...]] = {}
        """For each stream that its module knows it is used on: the target, and then the
        grid, block, shared, threads and attributes of an earlier launch, with their config."""

    def submit(
        self,
        arguments: bytes,
        spans: list[Span],
        grid: Any,
        block: Any,
        shared: Any,
        stream: Any,
        cluster: Any,
        cooperative: Any,
        threads: Any,
        attributes: Any,
    ) -> None:
        # `source` holds the stream, and `module` the code, until the launch is made.
        state, source = choose_stream(stream, spans, self._name, self._context)
        target, old_grid, old_block, old_shared, old_threads, old_array, config = (
            self._latest.get(state, _NONE)
        )
        if target is None or (module := target.module()) is None:
            (target, module), config = self._prepare(state), None
        if attributes is None and cluster is None and not cooperative:
            array = NO_ATTRIBUTES
        else:
            array = attribute_array(attributes, cluster, cooperative)
        # By identity, since 2.0 equals 2 and must be refused.
        if not (
            grid is old_grid
            and block is old_block
            and shared is old_shared
            and threads is old_threads
            and array is old_array
            and config
        ):
            config = target.config(state, grid, block, shared, threads, array)
            if config is None:
                return self._skip(state, target, arguments)
            is_plain = type(grid) is type(block) is type(shared) is int
            if array.spans:
                spans += array.spans
            elif is_plain or _is_constant((grid, block, shared, threads)):
                self._latest[state] = (
                    target,
                    grid,
                    block,
                    shared,
                    threads,
                    array,
                    config,
                )
        if target.variables or module.reach:
            spans += module.launch_spans(target.variables)
        unfilled = None
        if self._written_lists:
            arguments, unfilled = self._own_tables(state, arguments, spans)
        # The driver reads the table without the GIL, so each call has its own.
        try:
            table = self._spare_tables.pop()
        except IndexError:
            table = self._signature.new_table()
        table[0][:] = arguments
        launch = None
        if debug.IS_ON:
            launch = describe_launch(self._signature, arguments, spans, config)
            await_earlier_work(state, launch)
        pending = begin(state, spans, source)
        try:
            if unfilled:
                for each in unfilled:
                    each.fill(state)
            if array.starts_early and (
                unfilled is not None or would_overlap_other_streams(state, pending)
            ):
                array = array.without_early_start
                config = target.config(state, grid, block, shared, threads, array)
                assert config
            if status := state.run(
                direct.cuLaunchKernelEx, (config, target.function, table[1], None)
            ):
                raise launch_failure(target, status, config, array)
            captured = end(state, spans, pending)
        except BaseException as error:
            if launch:
                blame(error, state.context, launch)
            # Ctrl-C may have come after the work was queued.
            with suppress(Error):
                end(state, spans, pending)
            raise
        self._spare_tables.append(table)
        if captured is not None:
            array.hand_back()
            self._note_capture(*captured, module, target, config, arguments)
        elif launch:
            await_launch(state, launch)
        return None

    def _own_tables(
        self, stream: StreamState, arguments: bytes, spans: list[Span]
    ) -> tuple[bytes, list[OwnTable] | None]:
        """Gives the kernel a copy of each table that it may change, at each replay too.

        Returns the new arguments and, if there are copies, those that are still to be filled.
        """
        is_captured = stream.may_capture and capture_of(stream)
        placer = lasting_table if is_captured else partial(table_on, stream)
        arguments, tables = place_tables(self._written_lists, arguments, spans, placer)
        if not (tables and is_captured):
            return arguments, tables or None
        # A concurrent capture moves only the calls that make a single node.
        for table in tables:
            table.fill_in_order(stream)
        return arguments, []

    def _note_capture(
        self,
        capture: Capture,
        call: CapturedCall | None,
        module: CodeResource | None,
        target: Target,
        config: bytes | None,
        arguments: bytes,
    ) -> None:
        if module:
            capture.needs.add(module)
        if capture.launches is not None and self._signature.name:
            launch = CapturedLaunch(self._signature, target, config, arguments, call)
            capture.launches.append(launch)

    def _prepare(self, stream: StreamState) -> tuple[Target, CodeResource]:
        target, module = self._find_target(stream.context)
        module.use_on(stream)
        remember(self._latest, stream, (target, *_NONE[1:]))
        return target, module

    def _skip(self, stream: StreamState, target: Target, arguments: bytes) -> None:
        """An empty grid does nothing, but a `Batch` still counts the call."""
        if stream.may_capture and (capture := capture_of(stream)):
            self._note_capture(capture, None, None, target, None, arguments)


def _is_constant(values: tuple[Any, ...]) -> bool:
    for value in values:
        is_simple = value is None or type(value) is int
        if not (is_simple or (type(value) is tuple and _is_constant(value))):
            return False
    return True
