"""Keeps a launcher for a compiled backward pass, which may run after the program drops it.

PyTorch keeps an operator for good, so an operator must not hold its launcher. A compiled
function need not either: its guards pass only if the program still has the launcher.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakSet

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator

# pyright: reportMissingImports=false


def keep_for_backward(launcher: Any) -> None:
    """Call this for each launcher of the graph that is being traced."""
    output = InstructionTranslator.current_tx().output
    keepers = [each for each in output.register_finalizer_fns if type(each) is _Keeper]
    if not keepers:
        keepers.append(_Keeper(output))
        output.add_graph_finalizer(keepers[0])
        _forget_traced_classes()
    keepers[0].launchers.add(launcher)


def _forget_traced_classes() -> None:
    """Python 3.12.0 to 3.12.3 keep the classes that Dynamo inspects, and so their modules."""
    if cache := getattr(inspect, "_shadowed_dict_from_mro_tuple", None):
        cache.cache_clear()


class _Keeper:
    def __init__(self, output: Any) -> None:
        self._output = output
        self.launchers: WeakSet[Any] = WeakSet()

    def __call__(self, graph: Any) -> None:
        results = graph.graph.output_node().all_input_nodes
        if not self._output.export and any(map(_needs_gradient, results)):
            backend = self._output.compiler_fn
            self._output.compiler_fn = _keeping_backend(backend, self.launchers)


def _needs_gradient(node: Any) -> bool:
    return bool(getattr(node.meta.get("example_value"), "requires_grad", False))


def _keeping_backend(backend: Any, launchers: WeakSet[Any]) -> Callable[..., Any]:
    """`backend`, but the autograd nodes of the compiled code's results hold `launchers`."""

    def compile_graph(graph: Any, inputs: Any) -> Callable[..., Any]:
        compiled = backend(graph, inputs)

        @wraps(compiled)
        def run(*arguments: Any) -> Any:
            alive, results = list(launchers), compiled(*arguments)
            for each in results:
                if isinstance(each, torch.Tensor) and (node := each.grad_fn):
                    node.metadata[run] = alive
            return results

        return run

    return compile_graph
