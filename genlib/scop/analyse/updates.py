"""Recognizes the statements that fold a value into a variable, such as `sum += x[i]`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..read.syntax import (
    DOUBLE,
    FLOAT,
    INT,
    Assign,
    Call,
    Cast,
    Expression,
    If,
    Node,
    NumericConstant,
    Operation,
    Reference,
    Type,
    assigned,
    signature,
    walk,
)

_OPERATORS = {"+": "Sum", "-": "Sum", "*": "Product", "&": "And", "|": "Or", "^": "Xor"}
_EXTREMES = {"fmin": "Min", "fminf": "Min", "fmax": "Max", "fmaxf": "Max"}


@dataclass(frozen=True)
class Update:
    """`target = fold(target, amount)`."""

    fold: str
    """The operation's name in the device's support code."""
    target: Reference
    amount: Expression
    mentions: tuple[Reference, ...]
    """The mentions of the target that the update accounts for."""
    takes_nan: bool = False
    """Whether a NaN replaces the target, and is replaced by the next amount.

    The result of `top = top > x ? top : x` then depends on the order of the values.
    """

    @property
    def is_flag(self) -> bool:
        """Whether it stores a constant, as `changed = 1` does."""
        return self.fold.startswith("Store")


def updates_in(code: Node) -> dict[Node, Update]:
    found: dict[Node, Update] = {}
    covered: set[Node] = set()
    for node in walk([code]):
        if isinstance(node, Assign | If) and node not in covered:
            for update in _readings(node):
                parts = (update.target, update.amount)
                is_atomic = update.is_flag or _has_atomics(update.target.type)
                if is_atomic and not assigned(parts):
                    found.setdefault(node, update)
                    covered.update(node.then if isinstance(node, If) else ())
    return found


def _readings(node: Assign | If) -> Iterator[Update]:
    match node:
        case If(then=(Assign(target=target, value=value),), otherwise=()):
            yield from _extreme(target, node.condition, value, target)
        case Assign(target=target, value=value):
            yield from _assignments(target, value)


def _assignments(target: Reference, value: Expression) -> Iterator[Update]:
    match _unrounded(value, target.type):
        case Operation(operator="?:", operands=(test, yes, no)):
            yield from _extreme(target, test, yes, no)
        case Call(function=name, arguments=(first, second)) if name in _EXTREMES:
            for old, amount in ((first, second), (second, first)):
                if same := _mention(target, _unwidened(old)):
                    yield Update(_EXTREMES[name], target, amount, (target, same))
        case NumericConstant(value=int(number)) | Cast(
            operand=NumericConstant(value=int(number))
        ) if target.type.is_integer:
            # Stores of different constants are different folds, and so stay in order.
            yield Update(f"Store<{number % (1 << 64)}U>", target, value, (target,))
        case _ if found := _fold(target, value):
            fold, amount, same = found
            yield Update(fold, target, amount, (target, same))


def _fold(
    target: Reference, value: Expression
) -> tuple[str, Expression, Reference] | None:
    """The operation that leads from the target to `value`, and its other operand."""
    value = _unconverted(value, target.type)
    if not isinstance(value, Operation) or len(value.operands) != 2:
        return None
    if not _is_wide_enough(value.type, target.type) or value.operator not in _OPERATORS:
        return None
    fold = _OPERATORS[value.operator]
    for side in (0,) if value.operator == "-" else (0, 1):
        operands = list(value.operands)
        if same := _mention(target, _unconverted(operands[side], target.type)):
            other = operands[1 - side]
            if value.operator == "-":
                zero = Cast(value.type, NumericConstant(INT, 0), is_implicit=False)
                other = replace(value, operands=(zero, other))
            return fold, other, same
        if (inner := _fold(target, operands[side])) and inner[0] == fold:
            operands[side] = Cast(value.type, inner[1], is_implicit=False)
            return fold, replace(value, operands=tuple(operands)), inner[2]
    return None


def _extreme(
    target: Reference, test: Expression, yes: Expression, no: Expression
) -> Iterator[Update]:
    """Reads `test ? yes : no` as the greater or lesser of the target and another value."""
    if not (isinstance(test, Operation) and test.operator in ("<", "<=", ">", ">=")):
        return
    left, right, yes, no = (
        _unwidened(_unrounded(each, target.type)) for each in (*test.operands, yes, no)
    )
    is_greater = test.operator.startswith(">")
    if (signature(yes), signature(no)) == (signature(right), signature(left)):
        is_greater = not is_greater
    elif (signature(yes), signature(no)) != (signature(left), signature(right)):
        return
    for old, amount in ((left, right), (right, left)):
        if same := _mention(target, old):
            arms = (each for arm in (yes, no) if (each := _mention(target, arm)))
            fold, takes_nan = "Max" if is_greater else "Min", False
            if not target.type.is_integer:
                # A test of a NaN fails, so `no` is what a NaN leads to.
                fold, takes_nan = f"Compared{fold}", not _mention(target, no)
            yield Update(fold, target, amount, (target, same, *arms), takes_nan)


def _unwidened(value: Expression) -> Expression:
    """The `float` in a conversion to `double`, which changes no number."""
    match value:
        case Cast(operand=inner) if (inner.type, value.type) == (FLOAT, DOUBLE):
            return inner
    return value


def _unrounded(value: Expression, target: Type) -> Expression:
    """The `double` that is rounded for a `float` target. Rounding keeps the order."""
    match value:
        case Cast(operand=inner) if value.type == target == FLOAT:
            return inner if inner.type == DOUBLE else value
    return value


def _mention(target: Reference, value: Expression) -> Reference | None:
    is_same = isinstance(value, Reference) and signature(value) == signature(target)
    return value if isinstance(value, Reference) and is_same else None


def _unconverted(value: Expression, target: Type) -> Expression:
    while isinstance(value, Cast) and all(
        _is_wide_enough(each, target) for each in (value.type, value.operand.type)
    ):
        value = value.operand
    return value


def _is_wide_enough(kind: Type, target: Type) -> bool:
    """Integers wrap around, so a wider type gives the same low bits."""
    if kind.values is None or target.values is None:
        return kind.is_integer == target.is_integer
    return (
        kind.values.stop - kind.values.start >= target.values.stop - target.values.start
    )


def _has_atomics(kind: Type) -> bool:
    return not kind.is_integer or _is_wide_enough(kind, INT)
