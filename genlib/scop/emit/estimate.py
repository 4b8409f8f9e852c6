"""Writes the code that weighs a run's work, to judge whether the GPU pays."""

from collections.abc import Iterator, Sequence

import islpy as isl

from ..analyse.model import ModelStatement
from ..analyse.sets import Dim
from ..read.syntax import Call, Expression, Loop, Node, Operation, Reference, children
from ..schedule.kernels import ScheduledKernel
from ..schedule.plan import RegionPlan
from ..schedule.tiling import Tiling
from . import ctext
from .loops import CodeSite, Leaf, nest, sampled_loop
from .twins import sides, uses_tiles

_MATH_CALL = 20
_DIVISION = 10
_UNKNOWN_TRIPS = 30
_MOST = 10**15


def estimate(plan: RegionPlan) -> Iterator[str]:
    for kernel in plan.schedule.kernels:
        for domain, operations in _work(kernel.statements):
            yield from _sampled(plan, domain, _constant(f"cost.work({operations});"))
        yield from _sampled(
            plan, kernel.launches, _launch(kernel, plan.tilings.get(kernel))
        )
        yield "cost.end_kernel();"


def _work(statements: Sequence[ModelStatement]) -> list[tuple[isl.Set, int]]:
    """Each distinct domain, with the operations that run at each of its points."""
    found: list[tuple[isl.Set, int]] = []
    for statement in statements:
        whole = statement.domain
        actions = (
            a for a in statement.actions if a.domain.dim(Dim.set) == whole.dim(Dim.set)
        )
        operations = sum(_operations(each.code, {}) for each in actions)
        if (
            found
            and found[-1][0].get_space() == whole.get_space()
            and found[-1][0].is_equal(whole)
        ):
            operations += found.pop()[1]
        found.append((whole, min(operations, _MOST)))
    return found


def _operations(item: Node | Expression, functions: dict[str, int]) -> int:
    """Each operator counts as one operation, and so does each access to an array."""
    inner = sum([_operations(each, functions) for each in children(item)])
    match item:
        case Reference():
            return 1 if item.subscripts else 0
        case Operation():
            return inner + (
                _DIVISION if item.operator == "/" and not item.type.is_integer else 1
            )
        case Call(definition=function) if function:
            if function.name not in functions:
                functions[function.name] = sum(
                    _operations(n, functions) for n in function.body
                )
            return inner + functions[function.name]
        case Call():
            return inner + _MATH_CALL
        case Loop():
            return inner * _UNKNOWN_TRIPS
    return inner


def _launch(kernel: ScheduledKernel, tiling: Tiling | None) -> Leaf:
    def leaf(_: str, site: CodeSite) -> list[str]:
        is_tiled = uses_tiles(tiling, site) if tiling else "false"
        lengths = [site.value(each) for each in sides(kernel)]
        return ctext.call("cost.launch", [is_tiled, *lengths], ";")

    return leaf


def _constant(line: str) -> Leaf:
    return lambda name, site: [line]


def _sampled(plan: RegionPlan, points: isl.Set, leaf: Leaf) -> list[str]:
    # A sample could always fall into the gaps that a condition such as `i % 2` leaves.
    dense = points.remove_divs().coalesce()
    order = dense.identity().set_tuple_name(Dim.in_, "point").to_union_map()
    return nest(order, plan.known, leaf, sampled_loop)
