"""`Batch`: captured calls, which one call replays."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Mapping
from typing import Any, Self

import cu
from cu import _header as header
from cu._core import debug
from cu._core.driver import direct
from cu._core.driver.interrupts import RLock
from cu._core.lifetime.release import release_now
from cu._core.lifetime.span import Span
from cu._core.order.calls import require_peer
from cu._core.order.captures import Capture, capture_of
from cu._core.order.stream_choice import (
    StreamLike,
    capturing_stream,
    choose_stream,
    enclosing_stream,
)

from .description import naming_launches
from .footprint import Footprint
from .kernel import CapturedLaunch
from .parameters.list_tables import OwnTable, lasting_table
from .parameters.pointer_lists import place_tables
from .parameters.signature import WRONG_ARGUMENT, NumberParameter, Signature
from .target import CONFIG

__all__ = ["Batch"]

_NODE_PARAMS = struct.Struct(header.LAYOUTS["CUDA_KERNEL_NODE_PARAMS"])
"""The struct's class would copy and check every argument again."""


class Batch:
    """The calls that a stream captured. It keeps all that they use."""

    _graph: cu.Graph | None = None
    _exec: cu.GraphExec | None = None

    def __init__(self, stream: cu.Stream) -> None:
        self.stream = stream
        self._launches: list[CapturedLaunch] = []
        self._updated: set[int] = set()
        """The numbers of the launches whose arguments are no longer those of `graph`."""
        self._footprint = Footprint()
        self._tables: dict[Signature, tuple[memoryview, bytes, int]] = {}
        self._unfilled: dict[tuple[int, str], list[OwnTable]] = {}
        """By launch and parameter: the tables of updates, which no node of the graph fills."""
        self._lock = RLock()

    def _complete(self, graph: cu.Graph, capture: Capture) -> None:
        """Takes over the graph of a capture that has ended well."""
        launches, self._footprint = self._launches, Footprint(capture.calls)
        if capture.is_concurrent:
            self._footprint.spread(graph, launches)
        graph._launcher_names = {
            e.target.function: e.signature.name for e in launches if e.call
        }
        self._graph = graph

    @property
    def graph(self) -> cu.Graph:
        if self._graph is None:
            raise ValueError("this Batch has no graph: its capture has not ended well")
        return self._graph

    def launch(self, stream: StreamLike | None = None) -> None:
        """Replays the calls, by default on the stream that captured them."""
        target = self.stream if stream is None else cu.Stream.from_object(stream)
        if _is_captured(target, is_named=stream is not None):
            raise ValueError(
                "a Batch cannot be captured; make its calls in the capture"
            )
        with self._lock:
            # Not at each update, since the next one may take its conflict away again.
            if self._footprint.unchecked:
                self._footprint.restore_order(self.graph, self._drop_executable)
            executable = self._executable()
            if self._unfilled:
                self._fill_tables(target)
            if not debug.IS_ON:
                return executable.launch(target)
            with naming_launches(self._launches):
                return executable.launch(target)

    def _fill_tables(self, target: cu.Stream) -> None:
        """Undoes what the last replay's kernels did to them."""
        state, _source = choose_stream(target, (), "launch")
        for tables in self._unfilled.values():
            for table in tables:
                table.fill_in_order(state)

    def update(self, launch: int | Callable[..., object], /, **arguments: Any) -> None:
        """Changes arguments of one captured call of a launcher, for later replays.

        `launch` is the launcher, or else the call's number among those of all
        launchers, from 0. `graph` keeps the arguments that were captured.
        """
        number = self._find(launch) % len(self._launches)
        with self._lock:
            executable, old = self._executable(), self._launches[number]
            resource = executable._check(executable, "self")._resource
            signature, target, config, _, call = old
            try:
                packed, spans = self._convert(old, arguments)
            except WRONG_ARGUMENT as error:
                raise signature.blame(error) from None
            unfilled = {}
            for name, found in spans.items():
                if signature.parameters[signature.number_of(name)].lists:
                    packed, unfilled[number, name] = place_tables(
                        signature.lists(name), packed, found, lasting_table
                    )
            new = CapturedLaunch(signature, target, config, packed, call)
            self._set_arguments(executable, new)
            if call and spans:
                self._footprint.replace(resource, call, new, spans)
            if unfilled:
                merged = self._unfilled | unfilled
                self._unfilled = {key: each for key, each in merged.items() if each}
            self._updated.add(number)
            self._launches[number] = new

    def _convert(
        self, launch: CapturedLaunch, arguments: Mapping[str, Any]
    ) -> tuple[bytes, dict[str, list[Span]]]:
        """All the arguments of `launch` after the change, and the memory of the new ones."""
        signature, context = launch.signature, launch.target.context
        values = list(signature.unpack(launch.arguments))
        spans: dict[str, list[Span]] = {}
        for name, value in arguments.items():
            number = signature.number_of(name)
            parameter = signature.parameters[number]
            found: list[Span] = []
            values[number] = parameter.convert(value, found)
            if not isinstance(parameter, NumberParameter):
                spans[name] = found
                for span in found:
                    if span.device not in (None, context.device):
                        require_peer(span, context)
        return signature.pack(*values), spans

    def _set_arguments(self, executable: cu.GraphExec, launch: CapturedLaunch) -> None:
        if launch.config and launch.call:
            launch.target.context.legacy.check(
                direct.cuGraphExecKernelNodeSetParams,
                executable._value,
                launch.call.nodes[0],
                self._node_params(launch, launch.config),
            )

    def _node_params(self, launch: CapturedLaunch, config: bytes) -> bytes:
        """They point into a table that the next update overwrites."""
        if launch.signature not in self._tables:
            memory, pointers = launch.signature.new_table()
            address = ctypes.c_uint64.from_buffer(ctypes.c_char_p(pointers)).value
            self._tables[launch.signature] = memory, pointers, address
        memory, _, address = self._tables[launch.signature]
        memory[:] = launch.arguments
        shape = CONFIG.unpack(config)[:7]
        return _NODE_PARAMS.pack(launch.target.function, *shape, address, 0, 0, 0)

    def _find(self, launch: Any) -> int:
        launches = self._launches
        if hasattr(launch, "__index__"):
            if not -len(launches) <= launch < len(launches):
                raise IndexError(
                    f"`launch` is {launch}, but this Batch has {len(launches)} launches"
                )
            return int(launch)
        # A tuned kernel has one launcher, and a family of templates or overloads several.
        named = getattr(launch, "launchers", {"": getattr(launch, "launcher", launch)})
        if not all(hasattr(each, "_signature") for each in named.values()):
            kind = type(launch).__name__
            raise TypeError(f"`launch` must be a launcher or a number, not {kind}")
        signatures = {each._signature for each in named.values()}
        found = [n for n, each in enumerate(launches) if each.signature in signatures]
        if len(found) != 1:
            advice = f"; give the number of one: {found}" if found else ""
            raise ValueError(
                f"this Batch has {len(found)} launches of {launch.__name__}{advice}"
            )
        return found[0]

    def _executable(self) -> cu.GraphExec:
        if self._exec is None:
            made = self.graph.instantiate()
            for number in self._updated:
                self._set_arguments(made, self._launches[number])
            self._footprint.attach(self.graph, made._resource)
            self._exec = made
        return self._exec

    def _drop_executable(self) -> None:
        """Replays never overlap, and some graphs can have only one executable at a time."""
        if (executable := self._exec) is not None:
            resource = executable._check(executable, "self")._resource
            resource.wait()
            self._exec = None
            release_now(resource)
            executable.close()

    def close(self) -> None:
        # These hold memory too.
        self._footprint, self._unfilled = Footprint(), {}
        self._launches = [each._replace(call=None) for each in self._launches]
        for handle in (self._exec, self._graph):
            if handle is not None:
                handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _is_captured(stream: cu.Stream, is_named: bool) -> bool:
    """Whether a replay is asked for inside a capture. The driver would run it, or fail."""
    state = stream._check(stream, "stream")._resource.stream
    if state and state.may_capture and capture_of(state):
        return True
    return not is_named and bool(
        enclosing_stream() or (state and capturing_stream(state.context))
    )
