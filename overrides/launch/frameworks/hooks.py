"""What a launcher carries for PyTorch and JAX. It costs an eager call nothing.

Dynamo traces a function's `_torchdynamo_inline` in place of the function. PyTorch has public
ways to ask for that too, but only for a package that imports it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar
from weakref import ref

from cu._core.abi.fields import Field
from cu._core.abi.struct_base import Struct
from cu._core.interop.torch_adapter import TorchAdapter

from ..parameters.pointers import ArrayCodec

_F = TypeVar("_F", bound=Callable[..., Any])
_HOOK = "_torchdynamo_inline"
_RESULTS = (
    *("bool", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)

_keys = map(str, itertools.count())
_by_key: dict[str, ref[Any]] = {}
UNTRACED: list[Callable[..., Any]] = []
"""The functions whose frames Dynamo is told to skip, once it has been imported."""


class Effects(NamedTuple):
    """What a launcher does besides writing to its arguments."""

    variables: Mapping[str, str] = {}
    """By symbol: how the kernel touches each variable."""
    is_host: bool = False
    """Whether it runs host code, which a graph's replay would leave out."""
    result: Any = None
    """The type of what it returns, as in `descriptors`."""

    @property
    def returns_number_or_nothing(self) -> bool:
        return self.result is None or self.result in _RESULTS

    @property
    def changes_state(self) -> bool:
        return self.is_host or any(way != "read" for way in self.variables.values())


def key_for(callee: object) -> str:
    """A name for a launcher or a family. Dynamo can pass on a string, and guard it."""
    key = next(_keys)
    # This callback runs no Python code, which would swallow Ctrl-C.
    _by_key[key] = ref(callee, partial(_by_key.pop, key))
    return key


def callee_of(key: str) -> Any:
    return _by_key[key]()


def weakly(owner: object, method: str, kernel: str) -> Callable[..., Any]:
    """Calls a method of `owner` without holding that, for a framework that would keep it."""
    reference = ref(owner)

    def call(*arguments: Any) -> Any:
        if (owner := reference()) is None:
            raise ReferenceError(
                f"{kernel}(): the launcher has been collected; keep it, or its module, "
                "for as long as the code that was compiled with it"
            )
        return getattr(owner, method)(*arguments)

    return call


class _Attributes(dict[str, Any]):
    """Hides the hook from `functools.wraps`, or Dynamo would skip a user's wrapper."""

    def __iter__(self) -> Iterator[str]:
        return (name for name in super().__iter__() if name != _HOOK)

    def keys(self) -> Any:
        return list(iter(self))


def traced_as(substitute: Callable[..., Any]) -> Callable[[_F], _F]:
    """Makes Dynamo trace `substitute` where it meets a call of the decorated function."""

    def decorate(function: _F) -> _F:
        function.__dict__ = _Attributes(function.__dict__, **{_HOOK: substitute})
        return function

    return decorate


def untraced(function: _F) -> _F:
    """Makes Dynamo break the graph at a call of `function`, and stay out of that call."""
    key = key_for(function)

    def trace(*arguments: Any, **keywords: Any) -> Any:
        from .torch_tracing import call_eagerly

        return call_eagerly(key, arguments, keywords)

    UNTRACED.append(function)
    return traced_as(trace)(function)


def attach(launcher: Any, effects: Effects) -> None:
    """Readies a function that has a `_signature` for both frameworks."""
    key = key_for(launcher)

    def trace(*arguments: Any, **keywords: Any) -> Any:
        from .torch_tracing import trace_call

        return trace_call(key, arguments, keywords)

    launcher._effects, launcher.jax = effects, partial(call_in_jax, launcher)
    traced_as(trace)(launcher)


def trace_family(family: Any, /, *arguments: Any, **keywords: Any) -> Any:
    from .torch_tracing import trace_call

    return trace_call(family._key, arguments, keywords)


def trace_subscript(family: Any, subscript: Any) -> Any:
    from .torch_tracing import trace_item

    return trace_item(family, subscript)


def call_in_jax(callee: Any, /, *arguments: Any, **keywords: Any) -> Any:
    from .jax_calls import call

    return call(callee, arguments, keywords)


def trace_new_struct(struct: Any, /, **values: Any) -> None:
    from .torch_structs import postpone

    postpone(struct, values)


def _getter(field: Any) -> Callable[[Any], Any]:
    name = field.name

    def trace(struct: Any) -> Any:
        from .torch_structs import read

        return read(struct, name)

    return traced_as(trace)(lambda struct: getattr(struct, name))


def _setter(field: Any) -> Callable[[Any, Any], None]:
    name = field.name

    def trace(struct: Any, value: Any) -> None:
        from .torch_structs import assign

        assign(struct, name, value)

    return traced_as(trace)(lambda struct, value: setattr(struct, name, value))


# Dynamo reaches a property through these. Python keeps to the faster ones that it was given.
for _name, _accessor in ("fget", cached_property(_getter)), (
    "fset",
    cached_property(_setter),
):
    _accessor.__set_name__(Field, _name)
    setattr(Field, _name, _accessor)


def _trace_assignment(field: Any, struct: Any, value: Any) -> None:
    from .torch_structs import assign

    assign(struct, field.name, value)


# PyTorch 2.11 looks here, and not at `fset`.
traced_as(_trace_assignment)(Field.__set__)
traced_as(trace_new_struct)(Struct.__init__)
# Where Dynamo gets to if it starts inside a call, having given up on the caller.
untraced(ArrayCodec.span)
untraced(TorchAdapter.read)
