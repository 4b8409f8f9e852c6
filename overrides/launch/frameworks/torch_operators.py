"""Registers a PyTorch operator for each form in which a launcher is called.

PyTorch's disk cache knows an operator by its name alone. What it stores is a call by that
name, which reaches this process's launcher, amid code that relies on the schema. So the name
has a digest of the schema, and nothing of an edited kernel's old self is ever run.
"""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch._library.effects import EffectType
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves

from .forms import CallForm, Operand, caller, operands_of
from .hooks import Effects, weakly
from .torch_copies import copy_with_gaps, copy_without_offset, empty_like
from .torch_views import Roots, as_real, call_on_views, is_contiguous, roots_of

# pyright: reportMissingImports=false
_Function: TypeAlias = Callable[..., Any]


def _identifier(text: str) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9]+", text)).lstrip("0123456789_") or "x"


NAMESPACE = _identifier(__name__.partition("._launch.")[0])
"""The package's name, so that copies which are vendored under others do not clash."""

_VIEWS, _STRIDED = "_views", "_strided_views"
"""What the names of an operator's twins end in: for contiguous roots, and for any."""

_library = torch.library.Library(NAMESPACE, "FRAGMENT")
_names: set[str] = set()


def operator_for(launcher: Any, call: CallForm) -> tuple[str, bool]:
    """Its name, and whether it takes one more tensor, which stands for hidden state."""
    # The text tells apart what is equal, such as 0.0 and -0.0.
    known, key = vars(launcher).setdefault("_torch_operators", {}), (call, repr(call))
    if key not in known:
        known[key] = _define(launcher, call)
    return known[key].name, known[key].has_state


def _define(launcher: Any, call: CallForm) -> _Operator:
    effects: Effects = launcher._effects
    kernel = launcher.__name__
    operands = operands_of(call, launcher)
    # A kernel that writes no argument must be called for something else, such as to print.
    has_state = effects.changes_state or not any(o.is_written for o in operands)
    tags = [torch.Tag.pt2_compliant_tag]
    # A CUDA graph would neither run host code again, nor read a tensor's number anew.
    if has_state or any(o.form[0] != "number" and not o.codec for o in operands):
        tags.append(torch.Tag.cudagraph_unsafe)
    operator = _Operator(operands, has_state, caller(call, launcher))
    returns = "Tensor" if effects.result else "()"
    schemas = [f"({', '.join(each)}) -> {returns}" for each in operator.parameters()]
    kinds = [each.form[1:] for each in operands if each.form[0] == "array"]
    contract = f"{schemas} {kinds} {tags} {effects.result}"
    name = operator.name = _new_name(kernel, contract)

    # Exact strides would always do, but with them Inductor fails an assertion when the
    # clone of an input of dynamic size is written.
    for suffix, schema, layout, method in (
        ("", schemas[0], torch.Tag.needs_contiguous_strides, "launch"),
        (_VIEWS, schemas[1], torch.Tag.needs_contiguous_strides, "launch_views"),
        (_STRIDED, schemas[1], torch.Tag.needs_exact_strides, "launch_views"),
    ):
        run, fake = weakly(operator, method, kernel), _nothing
        if effects.result:
            run, fake = _boxing(run, effects.result), _boxing(_zero, effects.result)
        _register(name + suffix, schema, [layout, *tags], run, fake)
    reroute = weakly(operator, "reroute", kernel)
    torch.library.register_torch_dispatch(
        f"{NAMESPACE}::{name}", FunctionalTensorMode, reroute, lib=_library
    )
    return operator


class _Operator:
    """Takes the operands, then their strides if any has gaps, then the state if need be.

    Where PyTorch would mishandle its tensors, it gives way to a twin that takes their roots,
    and then the other arguments. See `torch_views`.
    """

    name: str

    def __init__(self, operands: list[Operand], has_state: bool, launch: _Function):
        self.launch, self._operands, self.has_state = launch, operands, has_state
        self._places = [n for n, o in enumerate(operands) if o.form[0] == "array"]
        self._arrays = [operands[place] for place in self._places]
        self._has_strides = not all(each.form[2] for each in self._arrays)

    def parameters(self) -> tuple[list[str], list[str]]:
        """Its own, and its twins'."""
        own = [_parameter(*each) for each in enumerate(self._operands)]
        own += ["SymInt[] strides"] * self._has_strides
        own += ["Tensor(state!) state"] * self.has_state
        roots = ["Tensor(a!)[] written", "Tensor[] read", "SymInt[] layout"]
        return own, roots + self._without_arrays(own)

    def reroute(
        self, mode: Any, operator: Any, types: Any, arguments: Any, keywords: Any
    ) -> Any:
        """Runs while PyTorch compiles, as it turns the operator's writes into new values."""
        tensors = [arguments[place] for place in self._places]
        roots = roots_of(tensors, self._arrays)
        # Autograd then raises if it had saved one, as in eager code.
        torch.autograd.graph.increment_version(roots.written)
        with mode:
            roots = as_real(roots)
        whole = roots.written + roots.read
        is_dense = all(map(is_contiguous, whole))
        are_roots = sorted(map(id, tensors)) == sorted(map(id, whole))
        if self._has_strides or not (is_dense and are_roots):
            name = operator._opname + (_VIEWS if is_dense else _STRIDED)
            operator = getattr(getattr(torch.ops, NAMESPACE), name).default
            arguments = (*roots, *self._without_arrays(arguments))
        return mode.__torch_dispatch__(operator, types, arguments, keywords)

    def launch_views(self, written: Any, read: Any, layout: Any, *others: Any) -> Any:
        def launch(views: list[Any]) -> Any:
            operands = list(others)
            for place, view in zip(self._places, views, strict=True):
                operands.insert(place, view)
            return self.launch(*operands)

        strides = others[-1 - self.has_state] if self._has_strides else ()
        return call_on_views(
            launch, self._arrays, Roots(written, read, layout), strides
        )

    def _without_arrays(self, items: Sequence[Any]) -> list[Any]:
        return [each for n, each in enumerate(items) if n not in self._places]


def _register(
    name: str, schema: str, tags: list[Any], run: _Function, fake: _Function
) -> None:
    _library.define(name + schema, tags=tags)
    # For any device, so that the launcher itself says what is wrong with a CPU tensor.
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"{NAMESPACE}::{name}", fake, lib=_library)


def _parameter(number: int, operand: Operand) -> str:
    name = f"{_identifier(operand.name)}_{number}"
    if operand.form[0] == "number":
        return f"Scalar {name}"
    return f"Tensor(a{number}!) {name}" if operand.is_written else f"Tensor {name}"


def _new_name(kernel: str, contract: str) -> str:
    digest = hashlib.sha256(contract.encode()).hexdigest()[:12]
    names = (f"{_identifier(kernel)[:80]}_{digest}_{n}" for n in itertools.count())
    name = next(each for each in names if each not in _names)
    _names.add(name)
    return name


def _boxing(function: _Function, name: str) -> _Function:
    """A number that is known only at run time travels through a graph in a tensor.

    PyTorch computes with a float's tensor itself, which in a CUDA graph must be on the GPU.
    """
    dtype = getattr(torch, name)
    is_on_gpu = dtype.is_floating_point and torch.cuda.is_available()

    def boxed(*operands: Any) -> Any:
        device = "cpu"
        if is_on_gpu:
            arrays = (t for t in tree_leaves(operands) if getattr(t, "is_cuda", False))
            device = next((each.device for each in arrays), "cuda")
        return torch.full((), function(*operands), dtype=dtype, device=device)

    return boxed


def _nothing(*operands: Any) -> Any:
    return None


def _zero(*operands: Any) -> int:
    return 0


def _new_state() -> Any:
    return torch.zeros(1, device="cpu")


_register(
    "copy_with_gaps",
    "(Tensor tensor) -> Tensor",
    [torch.Tag.needs_exact_strides],
    copy_with_gaps,
    empty_like,
)
copy_without_offset(NAMESPACE)

# PyTorch keeps operators that have effects, in their order, but lets none write a tensor. So
# a call that changes hidden state writes a tensor that passes from one of these to the other.
for _name, _schema, _run in (
    ("take_state", "() -> Tensor", _new_state),
    ("give_state", "(Tensor state) -> ()", _nothing),
):
    _register(_name, _schema, [torch.Tag.cudagraph_unsafe], _run, _run)
    _library._register_effectful_op(f"{NAMESPACE}::{_name}", EffectType.ORDERED)
