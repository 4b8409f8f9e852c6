"""What choosing an instance by its arguments adds to a launch."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from harness import Contender, Row, Target

import cu
from genlib.kernels import load

SOURCE = (
    "template <class T> __global__ void add(T *y, const T *x, int n) { *y += *x * n; }"
)


class _Forwarder:
    """The least that any object costs which passes a call on."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._kernel(*arguments, **keywords)


def _contender(kernel: Any, make: Callable[[float], Any], ctx: cu.Ctx) -> Contender:
    y, x, total = make(0), make(1), [0]

    def run(calls: int) -> None:
        for _ in range(calls):
            kernel(y, x, 1, grid=1, block=1)
        total[0] += calls

    def check() -> None:
        assert cu.Buffer.from_array(y).to_host()[0] == total[0]

    return Contender(run, check, ctx.synchronize)


def rows() -> Iterator[Row]:
    add = load(source=SOURCE).add
    with cu.Ctx(0) as ctx:
        makers: dict[str, Callable[[float], Any]] = {
            "`Buffer`s": lambda value: ctx.to_device([value], "float32"),
            "tensors": lambda value: torch.full((1,), float(value), device="cuda"),
        }
        for name, make in makers.items():
            contenders = {
                "cu": _contender(add, make, ctx),
                "only forwarding": _contender(_Forwarder(add["float"]), make, ctx),
                "its instance": _contender(add["float"], make, ctx),
            }
            yield Row(
                f"a template, by {name}",
                contenders,
                [Target(1, ["its instance"], 0.5e-6)],
            )
