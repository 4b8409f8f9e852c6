"""Makes Dynamo compile anew for changes that matter to a launch, and that it overlooks.

The compiled code takes as fixed how a written input overlaps the other inputs. It copies an
input that is less aligned than at first, and with CUDA graphs loses what is written there.
And it misses the sign of a zero, since 0.0 equals -0.0.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch.utils._pytree import tree_leaves

from cu._core.interop.torch_refusals import storage_needed

from .torch_operators import NAMESPACE

# pyright: reportMissingImports=false
_ALIGNMENT = 16
"""In bytes: what Inductor assumes of an input that was so aligned when it compiled."""
_BY_VALUE = GuardBuilder.CONSTANT_MATCH, GuardBuilder.EQUALS_MATCH


def guard_launches() -> None:
    """Asks for the guards of the graph that is being traced, once it is whole."""
    output = InstructionTranslator.current_tx().output
    if not any(isinstance(each, _Guards) for each in output.register_finalizer_fns):
        output.add_graph_finalizer(_Guards(output))


class _Guards:
    def __init__(self, output: Any) -> None:
        self._output = output

    def __call__(self, graph: Any) -> None:
        inputs = {
            source: variable.as_proxy().node.meta["example_value"]
            for source, variable in self._output.input_source_to_var.items()
            if variable.is_tensor()
        }
        inputs = {source: t for source, t in inputs.items() if _is_plain(t)}
        changed = {each.untyped_storage() for each in _written_in(graph)}
        written = {
            number
            for number, tensor in enumerate(inputs.values())
            if tensor.untyped_storage() in changed
        }
        sources, others = list(inputs), list(self._output.guards)
        _name_placement(graph, self._output.graphargs, changed)

        def launch_arguments(builder: Any, _: Any) -> None:
            if written:
                _guard_placement(builder, sources, written)
            _guard_zeros(builder, others)

        install_guard(GlobalStateSource().make_guard(launch_arguments))


def _is_plain(tensor: Any) -> bool:
    return (
        isinstance(tensor, torch._subclasses.FakeTensor)
        and tensor.layout is torch.strided
    )


def _written_in(graph: Any) -> list[Any]:
    """The tensors that launches write, also in subgraphs such as an `autograd.Function`'s."""
    return [
        argument.meta["example_value"]
        for module in graph.modules()
        if isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes
        if getattr(node.target, "namespace", None) == NAMESPACE
        for argument, parameter in zip(
            node.args, node.target._schema.arguments, strict=True
        )
        if parameter.is_write
    ]


def _name_placement(graph: Any, arguments: Sequence[Any], changed: set[Any]) -> None:
    """Writes the inputs' overlaps and alignment into the graph's text.

    PyTorch's disk cache sees only that text, and would otherwise reuse the wrong code.
    """
    plain = [each for each in arguments if _is_plain(each.fake_tensor)]
    storages = (each.fake_tensor.untyped_storage() for each in plain)
    written = {number for number, storage in enumerate(storages) if storage in changed}
    if placement := _placement(written, *(each.example for each in plain)):
        with graph.graph.inserting_before(graph.graph.output_node()):
            graph.graph.call_function(len, (f"placement {sorted(placement)}",))
        graph.recompile()


def _guard_placement(builder: Any, sources: Sequence[Any], written: set[int]) -> None:
    expected = _placement(written, *map(builder.get, sources))
    names = ", ".join(builder.arg_ref(source.name) for source in sources)
    _require(builder, f"placement({written}, {names}) == {expected}")


def _placement(written: set[int], *tensors: Any) -> set[tuple[int, ...]]:
    """The overlaps, and the number of each written input that is not aligned."""
    misaligned = {(n,) for n in written if tensors[n].data_ptr() % _ALIGNMENT}
    return _overlaps(written, tensors) | misaligned


def _overlaps(written: set[int], tensors: Sequence[Any]) -> set[tuple[int, ...]]:
    """Each pair of inputs that overlap, if either is written, and where the two begin.

    It runs at each call, perhaps on hundreds of parameters that are cut from one buffer.
    """
    storages = [*map(torch.Tensor.untyped_storage, tensors)]
    pairs: set[tuple[int, ...]] = set()
    if len(set(storages)) == len(tensors):
        return pairs
    ranges = [
        (id(storages[n]), *_extent(t), n) for n, t in enumerate(tensors) if t.numel()
    ]
    ongoing: list[tuple[int, ...]] = []
    for storage, start, end, n in sorted(ranges):
        ongoing = [each for each in ongoing if each[0] == storage and each[2] > start]
        pairs |= {
            (m, n, first, start) for _, first, _, m in ongoing if {m, n} & written
        }
        ongoing.append((storage, start, end, n))
    return pairs


def _extent(tensor: Any) -> tuple[int, int]:
    start = tensor.storage_offset() * tensor.element_size()
    return start, (
        start + tensor.nbytes if tensor.is_contiguous() else storage_needed(tensor)
    )


def _guard_zeros(builder: Any, guards: Sequence[Any]) -> None:
    for guard in guards:
        if guard.inner_create_fn() in _BY_VALUE:
            value = builder.get(guard)
            if any(type(each) is float and not each for each in tree_leaves(value)):
                _require(builder, f"repr({builder.arg_ref(guard)}) == {repr(value)!r}")


def _require(builder: Any, condition: str) -> None:
    names = torch._dynamo.guards._get_closure_vars() | {"placement": _placement}
    builder.add_python_lambda_leaf_guard_to_root([condition], [condition], names)
