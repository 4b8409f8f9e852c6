"""`Batch`: captured calls, which one call replays."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping
from typing import Any, Self

import cu
from cu import _header as header
from cu._core.driver import direct
from cu._core.lifetime.context_state import lock
from cu._core.lifetime.span import Span
from cu._core.order.calls import require_peer
from cu._core.order.captures import CapturedCall
from cu._core.order.stream_choice import StreamLike

from .footprint import Footprint
from .kernel import CapturedLaunch
from .signature import WRONG_ARGUMENT, NumberParameter
from .target import CONFIG

__all__ = ["Batch"]

_NODE_PARAMS = struct.Struct(header.LAYOUTS["CUDA_KERNEL_NODE_PARAMS"])
"""The struct's class would copy and check every argument again."""


class Batch:
    """The calls that a stream captured. It keeps all that they use."""

    _graph: cu.Graph | None = None
    _exec: cu.GraphExec | None = None
    _footprint: Footprint

    def __init__(self, stream: cu.Stream) -> None:
        self.stream = stream
        self._launches: list[CapturedLaunch] = []
        self._calls: list[CapturedCall] = []

    @property
    def graph(self) -> cu.Graph:
        if self._graph is None:
            raise ValueError("this Batch has no graph: its capture has not ended well")
        return self._graph

    def launch(self, stream: StreamLike | None = None) -> None:
        """Replays the calls, by default on the stream that captured them."""
        target = self.stream if stream is None else cu.Stream.from_object(stream)
        self._executable().launch(target)

    def update(self, launch: int | cu.Launcher[...], /, **arguments: Any) -> None:
        """Changes arguments of one captured call of a launcher, for later replays.

        `launch` is the launcher, or else the call's number among those of all
        launchers, from 0. `graph` keeps the arguments that were captured.
        """
        number, executable = self._find(launch), self._executable()
        _held = executable._check(executable, "self")._resource
        with executable._lock:
            self._launches[number] = _updated(
                self._launches[number], executable, self._footprint, arguments
            )

    def _find(self, launch: Any) -> int:
        launches = self._launches
        if hasattr(launch, "__index__"):
            if not -len(launches) <= launch < len(launches):
                raise IndexError(
                    f"`launch` is {launch}, but this Batch has {len(launches)} launches"
                )
            return int(launch)
        if not hasattr(launch, "_signature"):
            kind = type(launch).__name__
            raise TypeError(f"`launch` must be a launcher or a number, not {kind}")
        found = [n for n, r in enumerate(launches) if r.signature is launch._signature]
        if len(found) != 1:
            advice = f"; give the number of one: {found}" if found else ""
            raise ValueError(
                f"this Batch has {len(found)} launches of {launch.__name__}{advice}"
            )
        return found[0]

    def _executable(self) -> cu.GraphExec:
        if self._exec is None:
            with lock:
                if self._exec is None:
                    made = self.graph.instantiate()
                    self._footprint = Footprint(self._calls, self.graph, made._resource)
                    self._exec = made
        return self._exec

    def close(self) -> None:
        # These hold memory too.
        self._calls = []
        self._launches = [each._replace(call=None) for each in self._launches]
        vars(self).pop("_footprint", None)
        for handle in (self._exec, self._graph):
            if handle is not None:
                handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _updated(
    launch: CapturedLaunch,
    executable: cu.GraphExec,
    footprint: Footprint,
    arguments: Mapping[str, Any],
) -> CapturedLaunch:
    """Sets all of `arguments` in `executable`, or none."""
    signature, target, config, _, call = launch
    values, spans = list(signature.unpack(launch.arguments)), dict[str, list[Span]]()
    try:
        for name, value in arguments.items():
            number = signature.number_of(name)
            values[number] = signature.parameters[number].convert(
                value, found := list[Span]()
            )
            for span in found:
                if span.device not in (None, target.context.device):
                    require_peer(span, target.context)
            if not isinstance(signature.parameters[number], NumberParameter):
                spans[name] = found
                if call:
                    footprint.require_order(call, found)
        packed = signature.pack(*values)
    except WRONG_ARGUMENT as error:
        raise signature.blame(error) from None
    if config and call:
        memory, pointers = signature.new_table()
        memory[:] = packed
        table = ctypes.c_uint64.from_buffer(ctypes.c_char_p(pointers)).value
        params = _NODE_PARAMS.pack(
            target.function, *CONFIG.unpack(config)[:7], table, 0, 0, 0
        )
        function = direct.cuGraphExecKernelNodeSetParams
        target.context.legacy.check(function, executable._value, call.nodes[0], params)
        footprint.replace(call, signature, spans)
    return CapturedLaunch(signature, target, config, packed, call)
