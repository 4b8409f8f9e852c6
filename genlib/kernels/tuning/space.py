"""The configurations to try, and the shape of a launch in each."""

import inspect
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from types import CodeType
from typing import Any, TypeAlias

Configuration: TypeAlias = dict[str, Any]
"""A value for each name that is being tuned."""

_MOST_COMBINATIONS = 1_000_000


class Rule:
    """A function of the caller's, which names what it needs as its parameters."""

    def __init__(
        self, keyword: str, function: Callable[..., Any], known: Collection[str]
    ) -> None:
        self.function = function
        parameters = inspect.signature(function).parameters.values()
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        named = [
            p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        ]
        for each in named:
            if each.name not in known and each.default is each.empty:
                raise TypeError(
                    f"the function for `{keyword}` takes `{each.name}`, which is none of "
                    f"{', '.join(known)}"
                )
        self.needs = (
            list(known) if takes_all else [p.name for p in named if p.name in known]
        )

    def fingerprint(self) -> object:
        """Changes when the function is edited."""
        return _instructions(getattr(self.function, "__code__", None))

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.function(**{name: values[name] for name in self.needs})


def _instructions(code: object) -> object:
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, list(map(_instructions, code.co_consts))
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code


class Space:
    """`shape` has launch keywords. Each is a value, a list of values to try, or a function."""

    def __init__(
        self,
        choices: Iterable[Mapping[str, Iterable[Any]]],
        shape: Mapping[str, Any],
        restrict: Callable[..., object] | None,
        parameters: Collection[str],
    ) -> None:
        self.choices: dict[str, list[Any]] = {}
        tuned = {
            name: value
            for name, value in shape.items()
            if isinstance(value, list | range)
        }
        for name, values in itertools.chain(*(c.items() for c in (*choices, tuned))):
            if name in self.choices or name in parameters:
                raise ValueError(f"`{name}` names two things; tune it in one way only")
            is_one = isinstance(values, str | type) or not isinstance(values, Iterable)
            self.choices[name] = [values] if is_one else list(values)
            if not self.choices[name]:
                raise ValueError(f"`{name}` has no values to try")
        self.keywords = list(shape)
        self.fixed = {k: v for k, v in shape.items() if not (callable(v) or k in tuned)}
        known = [*parameters, *self.choices, *self.fixed]
        self.rules: dict[str, Rule] = {}
        for keyword, value in shape.items():
            if callable(value):
                self.rules[keyword] = Rule(keyword, value, known)
                known.append(keyword)
        self._restrict = restrict and Rule("restrict", restrict, known)

    def configurations(self, arguments: Mapping[str, Any]) -> list[Configuration]:
        """Those that the restriction admits, in the order of the values."""
        count = math.prod(map(len, self.choices.values()))
        if count > _MOST_COMBINATIONS:
            raise ValueError(
                f"there are {count:,} combinations; the limit is {_MOST_COMBINATIONS:,}"
            )
        combinations = itertools.product(*self.choices.values())
        every = (dict(zip(self.choices, each, strict=True)) for each in combinations)
        admitted = [each for each in every if self.admits(each, arguments)]
        if not admitted:
            raise ValueError(f"`restrict` admits none of the {count} configurations")
        return admitted

    def admits(
        self, configuration: Configuration, arguments: Mapping[str, Any]
    ) -> bool:
        if self._restrict is None:
            return True
        values = {**arguments, **configuration, **self.fixed}
        # Only if needed, since the shape's functions may fail for what is to be excluded.
        if any(name in self.rules for name in self._restrict.needs):
            values |= self.shape(configuration, arguments)
        return bool(self._restrict(values))

    def restricts(self, names: Iterable[str]) -> bool:
        """Whether the restriction can depend on the arguments `names`."""
        needs = set(self._restrict.needs if self._restrict else ())
        return not needs.isdisjoint([*names, *self.rules])

    def shape(
        self, configuration: Configuration, arguments: Mapping[str, Any]
    ) -> dict[str, Any]:
        values = {**arguments, **configuration, **self.fixed}
        for keyword, rule in self.rules.items():
            values[keyword] = rule(values)
        return {keyword: values[keyword] for keyword in self.keywords}
