"""Lets a program that JAX compiles hold an object, for as long as that program lives.

A launcher has a jitted function of its own, which must not hold the launcher: JAX's caches
hide such a cycle from the collector. So each program that traces it takes a hold besides.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

# pyright: reportMissingImports=false
_hold = Primitive("hold")
"""Returns its operands as they are, and leaves nothing in the compiled code."""


def holding(held: object, results: Sequence[Any]) -> Sequence[Any]:
    """`results`. If they are being traced, their program now holds `held`."""
    is_traced = isinstance(results[0], jax.core.Tracer)
    return _hold.bind(*results, held=held) if is_traced else results


def _lower(context: Any, *operands: Any, held: object) -> Sequence[Any]:
    # An executable keeps its callbacks, even one that it never calls.
    context.module_context.add_host_callback(lambda: held)
    return operands


def _batch(operands: Sequence[Any], axes: Any, *, held: object) -> tuple[Any, Any]:
    return holding(held, operands), axes


_hold.multiple_results = True
_hold.def_impl(lambda *operands, held: operands)
_hold.def_abstract_eval(lambda *operands, held: operands)
mlir.register_lowering(_hold, _lower)
batching.primitive_batchers[_hold] = _batch
