"""Where a launch goes, and the launch of a `Function` or `Kernel` from a raw cubin."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cu
from cu._context import Context, required_context, shared_primary
from cu._explain import call
from cu._kernel_arguments import Arguments, KernelArgument, parameter_sizes
from cu._launch_pointers import Strided, typed_span
from cu._launch_target import Dimensions, Request, Target
from cu._queue import Queue, queue_of, relaxed
from cu._spans import Span
from cu._streams import StreamLike, raw_stream
from cu._uses import Uses, ambient

__all__: list[str] = []


class Function(cu.Function):
    def launch(
        self,
        *args: KernelArgument | Strided,
        grid: Dimensions | None = None,
        block: Dimensions | None = None,
        shared: int = 0,
        stream: StreamLike | None = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
        threads: Dimensions | None = None,
    ) -> None:
        """Launches it as a generated launcher would, but knowing only the sizes of
        its parameters. So a scalar must say its type, as `np.float32(2)` does."""
        request = Request(grid, block, shared, cluster, cooperative, threads)
        launch_handle(self, args, request, stream)


class Kernel(cu.Kernel):
    def launch(
        self,
        *args: KernelArgument | Strided,
        grid: Dimensions | None = None,
        block: Dimensions | None = None,
        shared: int = 0,
        stream: StreamLike | None = None,
        cluster: Dimensions | None = None,
        cooperative: bool = False,
        threads: Dimensions | None = None,
    ) -> None:
        """`Function.launch`, in the context of the stream or of the first array."""
        request = Request(grid, block, shared, cluster, cooperative, threads)
        launch_handle(self, args, request, stream)


def launch_handle(
    handle: cu.Function | cu.Kernel, args: Sequence[Any], request: Request, stream: Any
) -> None:
    uses = Uses()
    life = uses.life(handle._check(handle, "self")._life)
    if Strided in map(type, args):
        args = [_plain(value, f"args[{number}]") for number, value in enumerate(args)]
    arguments = Arguments(args, "args")
    home = life.context if isinstance(handle, cu.Function) else None
    context = aim(uses, stream, arguments.spans, "launch", home).context
    if home is not None and home is not context:
        raise ValueError("`stream` belongs to another context than this Function")
    try:
        target, sizes = handle._targets[context]  # type: ignore[union-attr]
    except (AttributeError, KeyError):
        target, sizes = _prepare(handle, context)
    for span in arguments.fitting(sizes, "args").spans:
        uses.span(span)
    uses.lives += arguments.kept
    target.launch(request, uses, arguments.address)


def _plain(value: Any, name: str) -> Any:
    if not isinstance(value, Strided):
        return value
    span, _ = typed_span(value, name, writes=False)
    pointer = cu.DevicePtr._wrap(span.address, span.life)
    pointer._device = span.device
    return pointer


def _prepare(
    handle: cu.Function | cu.Kernel, context: Context
) -> tuple[Target, list[int]]:
    """What the handle is in `context`, and the sizes of its parameters."""
    function = handle._value
    with context, relaxed():
        if isinstance(handle, cu.Kernel):
            function = int(call("cuKernelGetFunction", function))
        sizes = parameter_sizes(function, handle._life)
    prepared = Target(context, function, "the kernel"), sizes
    vars(handle).setdefault("_targets", {})[context] = prepared
    return prepared


def aim(
    uses: Uses,
    stream: Any,
    spans: Sequence[Span],
    name: str,
    home: Context | None = None,
) -> Queue:
    """Chooses the stream of a launch that takes `spans`, and with it the context."""
    stream = ambient.get().stream if stream is None else stream
    if stream is not None:
        raw = raw_stream(stream)
        queue = raw.life.queue or queue_of(home or _context_of(spans, name), int(raw))
        return uses.on_queue(queue, raw).queue
    context = home or _context_of(spans, name)
    # A Buffer that wraps an array knows only where its library worked at the time.
    foreign = (span.life for span in spans if span.life.context is None)
    queues = (q for life in foreign for q in life.producers if q.context is context)
    return uses.on_queue(next(queues, context.legacy)).queue


def _context_of(spans: Sequence[Span], name: str) -> Context:
    for span in spans:
        if span.life.context:
            return span.life.context
        if span.device is not None:
            return shared_primary(span.device)
    return required_context(name)
