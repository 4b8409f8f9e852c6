"""Has isl generate loops and expressions, and prints them as C++."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import islpy as isl

from ..analyse.sets import Dim
from .ctext import block, branches, grouped

_NODE = isl.ast_node_type


@dataclass(frozen=True)
class CodeSite:
    """A point in the generated code, with the constraints that isl knows hold there."""

    build: isl.AstBuild
    instance: isl.PwMultiAff | None = None
    """Inside a loop nest, maps the loop counters to the instance that runs here."""

    @classmethod
    def where(cls, parameters: isl.Set) -> CodeSite:
        return cls(isl.AstBuild.from_context(parameters))

    def value(self, function: isl.PwAff) -> str:
        if self.instance is not None:
            function = function.pullback_pw_multi_aff(self.instance)
        if function.domain().is_empty():
            return "0"  # An operand that is never evaluated here.
        function = function.coalesce().align_params(self.build.get_schedule_space())
        return _text(self.build.expr_from_pw_aff(function))

    def test(self, points: isl.Set) -> str:
        """An expression for "we are in `points`"; `1` or `0` where that is known."""
        if self.instance is not None:
            here = self.instance.domain()
            points = points.preimage_pw_multi_aff(self.instance).gist(here)
        points = points.coalesce().align_params(self.build.get_schedule_space())
        return _text(self.build.expr_from_set(points))


Leaf = Callable[[str, CodeSite], list[str]]
"""Gives the lines for an instance of the statement with that name."""


def plain_loop(node: isl.AstNode) -> str:
    counter, start = _text(node.for_get_iterator()), _text(node.for_get_init())
    test, step = _text(node.for_get_cond()), _text(node.for_get_inc())
    return f"for (long {counter} = {start}; {test}; {counter} += {step})"


def sampled_loop(node: isl.AstNode) -> str:
    """A loop that visits a few points, and weights them to stand for all."""
    counter, start = _text(node.for_get_iterator()), _text(node.for_get_init())
    test, step = node.for_get_cond(), _text(node.for_get_inc())
    last = _text(test.get_op_arg(1))
    if test.get_op_type() == isl.ast_expr_op_type.lt:
        last = f"{grouped(last)} - 1"
    samples = f"genlib::Cost::Samples(cost.weight, {start}, {last}, {step})"
    return f"for ([[maybe_unused]] long {counter} : {samples})"


def nest(
    order: isl.Schedule | isl.UnionMap,
    known: isl.Set,
    leaf: Leaf,
    head: Callable[[isl.AstNode], str | list[str]] = plain_loop,
) -> list[str]:
    """Loops that run `leaf` in `order`, for parameters within `known`."""
    builds: list[isl.AstBuild] = []

    # An exception cannot pass through isl, so the callback only saves the build.
    def remember(node: isl.AstNode, build: isl.AstBuild) -> isl.AstNode:
        builds.append(build.copy())
        return node.set_annotation(isl.Id(str(len(builds) - 1), context=node.get_ctx()))

    def visit(node: isl.AstNode) -> list[str]:
        match node.get_type():
            case _NODE.block:
                children = node.block_get_children()
                nodes = (children.get_at(n) for n in range(len(children)))
                return [line for child in nodes for line in visit(child)]
            case _NODE.for_:
                return _loop(node, head, visit(node.for_get_body()))
            case _NODE.if_:
                otherwise = visit(node.if_get_else()) if node.if_has_else() else []
                test = _text(node.if_get_cond())
                return branches(test, visit(node.if_get_then()), otherwise)
        build = builds[int(node.get_annotation().get_name())]
        times = isl.Map.from_union_map(build.get_schedule())
        instance = isl.PwMultiAff.from_map(times.reset_tuple_id(Dim.in_).reverse())
        return leaf(times.get_tuple_name(Dim.in_), CodeSite(build, instance))

    # The callback lives only as long as its handle.
    build, _handle = isl.AstBuild.from_context(known).set_at_each_domain(remember)
    if isinstance(order, isl.Schedule):
        return visit(build.node_from_schedule(order))
    return visit(build.node_from_schedule_map(order))


def guarded(test: str, lines: list[str], otherwise: Sequence[str] = ()) -> list[str]:
    """`lines`, run where a result of `CodeSite.test` holds."""
    rest = list(otherwise)
    return {"1": lines, "0": rest}.get(test, branches(test, lines, rest))


def _loop(
    node: isl.AstNode, head: Callable[[isl.AstNode], str | list[str]], body: list[str]
) -> list[str]:
    if node.for_is_degenerate():
        counter, start = _text(node.for_get_iterator()), _text(node.for_get_init())
        return block("", [f"[[maybe_unused]] const long {counter} = {start};", *body])
    return block(head(node), body)


def _text(expression: isl.AstExpr) -> str:
    # CUDA's own min and max are ambiguous for an `int` and a `long`.
    return re.sub(r"\b(min|max)\(", r"i\1(", expression.to_C_str())
