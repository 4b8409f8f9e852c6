"""Lets a kernel that was compiled alone use the variables of the module that it came from.

Each variable has one owner: the first code that had it. Other code reaches a `__device__`
variable through the address in its constant `x$address`. It needs a copy of its own of a
`__constant__` one, which is brought up to date before each launch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import cu
from cu._core.driver import direct
from cu._core.driver.capture_mode import relaxed
from cu._core.lifetime.context_state import ContextState
from cu._core.lifetime.resource_types import CodeResource, DeviceVariable
from cu._core.lifetime.span import Span
from cu._core.order.stream_choice import choose_stream
from cu._memory.copies.calls import run_to_end
from cu._memory.copies.transfers import DESTINATION

from .dependents import Dependent
from .loading import Images, LoadedCode


class _Links(Dependent[object]):
    """What one kernel, the `borrower`, borrows in one context."""

    def __init__(
        self,
        borrower: object,
        context: ContextState,
        code: LoadedCode,
        reached: Mapping[str, tuple[Images, str]],
    ) -> None:
        super().__init__(borrower, context)
        self.variables: dict[CodeResource, list[DeviceVariable]] = {}
        self.copies: list[tuple[cu.DevicePtr, cu.DevicePtr]] = []
        for symbol, (images, access) in reached.items():
            owner = images.loaded(code.context)
            try:
                own, theirs = code.memory(symbol, symbol), owner.memory(symbol, symbol)
            except cu.NotFoundError:
                # The assembler has dropped it, since nothing uses it on this GPU.
                continue
            if own.nbytes != theirs.nbytes:
                raise ValueError(
                    f"`{symbol}` has {theirs.nbytes} bytes in {images.name}, but "
                    f"{own.nbytes} with these macros"
                )
            variables = self.variables.setdefault(owner.resource, [])
            if access == "read":
                self.copies.append((own, theirs))
            else:
                _point_at(code, symbol, theirs)
                variables.append(owner.variable(symbol, access))

    def close(self) -> None:
        self.variables, self.copies = {}, []


def _point_at(code: LoadedCode, symbol: str, memory: cu.DevicePtr) -> None:
    slot = code.memory(f"{symbol}$address", symbol)._span(DESTINATION)
    address = memory._value.to_bytes(8, "little")
    # This stays out of any capture that is going on.
    with relaxed():
        run_to_end(slot, code.context, direct.cuMemcpyHtoDAsync, slot.address, address)


def sharing(
    submit: Callable[..., None], images: Images, name: str, reached: Mapping[str, str]
) -> Callable[..., None]:
    """`submit`, for a kernel of `images` that touches the variables as `reached` says."""
    borrowed = {
        symbol: (owner, access)
        for symbol, access in reached.items()
        if (owner := images.owners.setdefault(symbol, images)) is not images
    }
    if not borrowed:
        return submit

    def link(context: ContextState) -> _Links:
        return _Links(link, context, images.loaded(context), borrowed)

    def submit_sharing(arguments: bytes, spans: list[Span], *options: Any) -> None:
        _, _, _, stream, *_ = options
        state, _source = choose_stream(stream, spans, name)
        links = state.context.attached(link, key=id(link))
        for own, theirs in links.copies:
            with state.context:
                cu.memcpy_dtod_async(
                    own, theirs, stream=cu.Stream.from_handle(state.value)
                )
        for resource, variables in links.variables.items():
            spans += resource.launch_spans(variables)
        submit(arguments, spans, *options)

    return submit_sharing
