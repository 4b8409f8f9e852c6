"""Finds the rows of flat arrays: `a[i * n + j]` becomes `a[i][j]`, with a stride of `n`.

Any strides give the same addresses. But the analysis takes different subscripts for
different elements, so each run first checks that no subscript leaves its row.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import gcd

from ..read.names import RegionNames
from ..read.syntax import (
    LONG,
    Assume,
    Axis,
    Cast,
    Declare,
    Expression,
    Loop,
    Node,
    NumericConstant,
    Operation,
    ProgramVariable,
    Reference,
    RegionCode,
    assigned,
    combined,
    counting,
    declared,
    depends_only_on,
    escaping,
    integer,
    temporary,
    walk,
)
from .algebra import NARROW, Algebra
from .liveness import Liveness
from .polynomials import Polynomial, number
from .rewriting import Rewriter

_MAX_SPLITS = 4

_Strides = dict[ProgramVariable, list[Polynomial]]


def find_rows(code: RegionCode, names: RegionNames) -> RegionCode:
    algebra = Algebra(code.changing)
    strides = _flat_arrays(code, algebra)
    if not strides:
        return code
    for _ in range(_MAX_SPLITS):
        # A split may show the rows of more arrays, and then more loops need one.
        splitter = _Splitter(code, strides, algebra, names)
        body = splitter.block(code.body)
        if not splitter.has_split:
            break
        code = replace(code, body=body)
        algebra = Algebra(code.changing)
        strides = _flat_arrays(code, algebra)
    viewer = _Viewer(code, strides, algebra)
    variables = tuple(map(viewer.declaration, code.variables))
    return replace(code, body=viewer.block(code.body), variables=variables)


def _first_subscripts(nodes: Sequence[Node]) -> dict[ProgramVariable, list[Expression]]:
    subscripts = defaultdict(list)
    for each in walk(nodes):
        if isinstance(each, Reference) and each.subscripts:
            subscripts[each.variable].append(each.subscripts[0])
    return subscripts


def _flat_arrays(code: RegionCode, algebra: Algebra) -> _Strides:
    found = {}
    for variable, used in _first_subscripts(code.body).items():
        is_fixed = isinstance(variable.axes[0].extent, NumericConstant)
        if not ((variable.is_local and is_fixed) or assigned(used) - declared(used)):
            found[variable] = _strides(
                [c for each in used for c in algebra.coefficients(each)]
            )
    return {variable: strides for variable, strides in found.items() if strides}


def _strides(coefficients: Sequence[Polynomial]) -> list[Polynomial]:
    """The likeliest stride of each degree, longest first. Each divides the one before."""
    strides: list[Polynomial] = []
    for degree in sorted({each.degree for each in coefficients}):
        alike = [each for each in coefficients if each.degree == degree]
        shapes = [divmod(each, number(each.content))[0] for each in alike]
        counts = Counter(shapes)
        best = max(counts, key=lambda each: (counts[each], -len(each.terms)))
        contents = (c.content for c, s in zip(alike, shapes, strict=True) if s == best)
        stride = best * number(gcd(*contents))
        if not (strides and divmod(stride, strides[0])[1].terms):
            strides.insert(0, stride)
    return strides


def _lengths(strides: Sequence[Polynomial]) -> list[Polynomial]:
    """The extents of all axes but the first."""
    return [divmod(outer, inner)[0] for outer, inner in pairwise([*strides, number(1)])]


def _axes(flat: Axis, strides: Sequence[Polynomial], algebra: Algebra) -> list[Axis]:
    rows = None
    if flat.extent is not None:
        quotient, rest = divmod(algebra.polynomial(flat.extent), strides[0])
        rounded = combined("/", flat.extent, algebra.expression(strides[0]))
        rows = rounded if rest.terms else algebra.expression(quotient)
    steps = [algebra.expression(each) for each in strides]
    if flat.stride not in (None, integer(1)):
        assert flat.stride is not None
        steps = [combined("*", each, flat.stride) for each in steps]
    extents = [rows, *map(algebra.expression, _lengths(strides))]
    return list(map(Axis, [*steps, flat.stride], extents))


def _subscripts(
    position: Polynomial, strides: Sequence[Polynomial]
) -> list[Polynomial]:
    parts = []
    for stride in strides:
        quotient, position = divmod(position, stride)
        parts.append(quotient)
    parts.append(position)
    # `i * n + n - 1` is the end of the row `i`, not the place before the next row.
    for axis, length in reversed(list(enumerate(_lengths(strides), start=1))):
        if parts[axis].terms and all(factor < 0 for _, factor in parts[axis].terms):
            parts[axis] += length
            parts[axis - 1] -= number(1)
    return parts


class _Viewer(Rewriter):
    """Gives the flat arrays their axes."""

    def __init__(self, code: RegionCode, strides: _Strides, algebra: Algebra) -> None:
        super().__init__()
        self._strides = strides
        self._algebra = algebra
        used = _first_subscripts(code.body)
        self._views = {
            flat: replace(
                flat,
                axes=(*_axes(flat.axes[0], strides[flat], algebra), *flat.axes[1:]),
                has_narrow_subscripts=any(
                    each.type.values == NARROW for each in used[flat]
                ),
            )
            for flat in strides
        }

    def declaration(self, variable: ProgramVariable) -> ProgramVariable:
        return self._views.get(variable, variable)

    def reference(self, reference: Reference) -> Expression:
        if (flat := reference.variable) not in self._views:
            return reference
        first, *others = reference.subscripts
        parts = _subscripts(self._algebra.polynomial(first), self._strides[flat])
        subscripts = (*map(self._algebra.expression, parts), *others)
        return Reference(self._views[flat], subscripts, reference.place)


class _Splitter(Rewriter):
    """Makes two loops of `for (i = 0; i < m * n; i++)`, if `a[i]` runs over rows of `n`."""

    def __init__(
        self, code: RegionCode, strides: _Strides, algebra: Algebra, names: RegionNames
    ) -> None:
        super().__init__()
        self.has_split = False
        self._changing = code.changing
        self._after = Liveness(code).after
        self._strides = strides
        self._algebra = algebra
        self._names = names

    def loop(self, old: Loop, new: Loop) -> Sequence[Node]:
        counter, place, end = new.counter, new.place, self._end(new)
        if not (counter and end) or counter in self._after.get(old, [counter]):
            return [new]
        lengths = (
            self._strides[flat][-1]
            for flat, used in _first_subscripts(new.body).items()
            if flat in self._strides
            and any(self._algebra.has_term(each, counter) for each in used)
        )
        for length in lengths:
            rows, rest = divmod(end, length)
            if rows.degree and not rest.terms:
                break
        else:
            return [new]
        self.has_split = True
        row, column = (
            temporary(self._names.fresh(counter.name), LONG, place) for _ in range(2)
        )
        width = self._algebra.expression(length)
        position = combined("+", combined("*", row, width), column)
        value = Cast(counter.type, position, is_implicit=False, is_lossless=True)
        inner = counting(column, width, _Replacer(counter, value).block(new.body))
        inner = replace(inner, is_independent=new.is_independent)
        outer = counting(row, self._algebra.expression(rows), [inner])
        refusal = (
            "the length of a row must be an integer that the region does not change; "
            "put it in a variable before the region"
        )
        is_natural = Assume(combined(">=", width, integer(0)), place, refusal)
        return [is_natural, replace(outer, is_independent=new.is_independent)]

    def _end(self, loop: Loop) -> Polynomial | None:
        """The `n` of a loop that counts from 0 to `n - 1`."""
        stores = [each for each in loop.start if not isinstance(each, Declare)]
        if not loop.counter or len(stores) != 1 or escaping(loop.body):
            return None
        expand = self._algebra.polynomial
        counter = expand(loop.step_of_counter.target)
        match loop.condition:
            case Operation(operator="<", operands=(left, end)) if (
                expand(left) == counter
                and expand(loop.start_of_counter.value) == number(0)
                and expand(loop.step_of_counter.value) == counter + number(1)
                and (end.type.values == NARROW) == (loop.counter.type.values == NARROW)
                and depends_only_on(end, lambda each: each not in self._changing)
            ):
                return expand(end)
        return None


class _Replacer(Rewriter):
    def __init__(self, variable: ProgramVariable, value: Expression) -> None:
        super().__init__()
        self._variable = variable
        self._replacement = value

    def reference(self, reference: Reference) -> Expression:
        return self._replacement if reference.variable is self._variable else reference
