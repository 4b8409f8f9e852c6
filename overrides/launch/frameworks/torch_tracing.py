"""What Dynamo traces in place of a launcher: a call of an operator, or else a graph break.

While it does, only the functions marked `assume_constant_result` really run.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy
import torch
from torch._C._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch.fx.experimental.symbolic_shapes import (
    guard_scalar,
    has_static_value,
)

from cu._core.abi.struct_base import Struct

from .forms import CallForm, Form, form_of, launcher_for, operands_of
from .hooks import UNTRACED, callee_of
from .torch_guards import guard_launches
from .torch_lifetimes import keep_for_backward
from .torch_operators import NAMESPACE, operator_for

# pyright: reportMissingImports=false
# mypy: disable-error-code="untyped-decorator"


def trace_call(key: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    splitter = _TensorSplitter()
    places = [*enumerate(arguments), *keywords.items()]
    call = tuple([(place, splitter.split(value)) for place, value in places])
    name, has_state, obstacle = _operator(key, call, splitter.obstacle)
    if obstacle:
        torch._dynamo.graph_break(msg=obstacle)
        return call_eagerly(key, arguments, keywords)
    operators = getattr(torch.ops, NAMESPACE)
    operator = getattr(operators, name).default
    operands = [*splitter.operands, *([splitter.strides] if splitter.strides else [])]
    # As in an eager call, autograd learns nothing from a write.
    with torch.no_grad():
        if has_state:
            state = operators.take_state.default()
            result = operator(*operands, state)
            operators.give_state.default(state)
        else:
            result = operator(*operands)
    return result if result is None or _is_in_subgraph() else result.item()


def trace_item(family: Any, subscript: Any) -> Any:
    each = subscript if isinstance(subscript, tuple) else (subscript,)
    fixed = tuple([guard_scalar(n) if type(n) is int else n for n in each])
    return getattr(family, _item(family._key, fixed))


class _TensorSplitter:
    def __init__(self) -> None:
        self.operands: list[Any] = []
        self.strides: list[int] = []
        """Of the tensors that are not contiguous."""
        self.obstacle = ""
        """What keeps the call out of the graph, if anything."""

    def split(self, value: Any) -> Form:
        return form_of(value, self._leaf)

    def _leaf(self, value: Any) -> Form:
        if isinstance(value, torch.Tensor):
            if torch._C._functorch.is_batchedtensor(value):
                self.obstacle = "a tensor under `vmap`"
            if not value.is_contiguous():
                self.strides += value.stride()
            return self._operand(value, "array", value.dtype, value.is_contiguous())
        if value is None or isinstance(value, (Enum, bytes, complex)):
            return "constant", value
        if isinstance(value, (int, float)) and has_static_value(value):
            return "constant", guard_scalar(value)
        if isinstance(value, int):
            return self._operand(value, "number", False if type(value) is bool else 0)
        if isinstance(value, float):
            # As a number, each new value would be compiled anew.
            one = torch.ones((), dtype=torch.float64, device="cpu")
            return self._operand(one * value, "boxed", 0.0)
        # To Dynamo, NumPy's scalars are arrays, and those are tensors.
        if isinstance(value, numpy.ndarray) and not value.ndim:
            tensor = torch.as_tensor(value, device="cpu")
            return self._operand(tensor, "boxed", str(tensor.dtype).partition(".")[2])
        if isinstance(value, Struct):
            return self._struct(value)
        self.obstacle = f"an argument of type {type(value).__name__}"
        return ()

    def _operand(self, value: Any, *form: Any) -> Form:
        self.operands.append(value)
        return form

    def _struct(self, struct: Any) -> Form:
        if hasattr(struct, "_postponed"):
            if isinstance(struct._postponed, bytes):
                return "bytes", type(struct), struct._postponed
            fields = [(name, self.split(v)) for name, v in struct._postponed.items()]
            return "struct", type(struct), tuple(fields)
        if struct._block.referents:
            self.obstacle = "a struct with pointers that was made outside the function"
            return ()
        return "bytes", type(struct), struct._data.raw


@torch.compiler.assume_constant_result
def _operator(key: str, call: CallForm, obstacle: str) -> tuple[str, bool, str]:
    """The operator's name and whether it takes the state, or else why there is none."""
    callee = callee_of(key)
    # After a graph break the launcher is really called, and Dynamo would look inside.
    _never_trace(callee if hasattr(callee, "__code__") else type(callee).__call__)
    try:
        if not obstacle:
            launcher = launcher_for(callee, call)
            if not (obstacle := _obstacle(launcher, call)):
                guard_launches()
                keep_for_backward(launcher)
                return *operator_for(launcher, call), ""
    except Exception as error:
        # The eager call raises this again, where Dynamo would bury it in its own.
        return "", False, str(error) or repr(error)
    return "", False, f"{callee.__name__}(): {obstacle} cannot be traced"


def _obstacle(launcher: Any, call: CallForm) -> str:
    if not launcher._effects.returns_number_or_nothing:
        return "a result that is no number"
    if any(o.codec and o.form[0] != "array" for o in operands_of(call, launcher)):
        return "a pointer's argument that is no tensor"
    return ""


@torch.compiler.assume_constant_result
def _item(key: str, subscript: tuple[Any, ...]) -> str:
    """The attribute of the family that now has the item. Dynamo sees no dictionary grow."""
    family = callee_of(key)
    item = family[subscript]
    setattr(family, name := f"_item_{id(item)}", item)
    return name


@torch.compiler.assume_constant_result
def _is_in_subgraph() -> bool:
    """Such as an `autograd.Function`, where PyTorch fails on a new tensor's `item()`."""
    return not InstructionTranslator.current_tx().output.is_root_tracer()


@torch.compiler.disable
def call_eagerly(key: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return callee_of(key)(*arguments, **keywords)


def _never_trace(function: Callable[..., Any]) -> None:
    """What `torch.compiler.disable` does, but with no wrapper to slow each call."""
    strategy = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    set_code_exec_strategy(function.__code__, strategy)


for _function in UNTRACED:
    _never_trace(_function)
