"""Reads expressions, and the objects that they name.

Pointers and structs end here: a pointer stands for the location that it was given.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from clang import cindex

from ...support.libclang import place_of
from . import shapes
from .aggregates import Aggregates
from .cursors import (
    assigns,
    descendants,
    is_postfix,
    kind_of,
    operator_of,
    source_of,
    span_of,
    unwrap,
)
from .names import RegionNames
from .objects import Location, Objects, Root
from .order import EvaluationOrder, Operands
from .refusals import refuse, unknown_call, unsupported
from .scope import Key, Scope, key_of
from .syntax import (
    INT,
    Assign,
    Cast,
    Expression,
    HostText,
    If,
    Inlined,
    Node,
    NumericConstant,
    Operation,
    Reference,
    converted,
    mentioned,
)
from .types import form_of, rank_of, type_of

MAX_NESTING = 200


class ExpressionReader(ABC):
    """Where a method takes `nodes`, it adds the statements that must run first."""

    def __init__(self, scope: Scope, names: RegionNames) -> None:
        self.objects = Objects(scope, names)
        self._aggregates = Aggregates(self.objects, names)
        self._order = EvaluationOrder(self.objects)
        self._scope = scope
        self._locations: dict[Key, Location] = {}
        self._pointees: dict[Key, Location] = {}
        """For each pointer that the region declares, what it points to."""
        self._closed: dict[Key, bool] = {}
        self._calls: list[tuple[Key, Location | None]] = []
        """The functions being read, and where each inlined one puts its result."""
        self._nesting = 0

    @abstractmethod
    def block(self, *cursors: cindex.Cursor | None) -> tuple[Node, ...]: ...

    @abstractmethod
    def _assignment(self, cursor: cindex.Cursor, nodes: list[Node]) -> Location: ...

    @abstractmethod
    def _store(
        self, target: Location, source: cindex.Cursor, nodes: list[Node]
    ) -> None: ...

    @abstractmethod
    def _call(
        self, cursor: cindex.Cursor, arguments: list[cindex.Cursor]
    ) -> Expression: ...

    @abstractmethod
    def _inline(self, call: cindex.Cursor, nodes: list[Node]) -> Location | None: ...

    def _expression(self, cursor: cindex.Cursor) -> Expression:
        with self._nested(cursor):
            kind, operator = kind_of(cursor), operator_of(cursor)
            parts = list(cursor.get_children())
            if (value := shapes.constant_of(cursor)) is not None:
                return NumericConstant(type_of(cursor), value)
            if (
                assigns(cursor)
                or operator == ","
                or shapes.is_object(cursor)
                or self._is_inlined(cursor)
            ):
                return self._with_statements(cursor)
            match kind, operator, parts:
                case ("PAREN_EXPR", _, [inner]) | (_, "__extension__", [inner]):
                    return self._expression(inner)
                case "UNEXPOSED_EXPR", _, [inner]:
                    return converted(self._expression(inner), type_of(cursor))
                case "CSTYLE_CAST_EXPR", _, [*_, inner]:
                    operand = self._expression(inner)
                    return Cast(type_of(cursor), operand, is_implicit=False)
                case "CALL_EXPR", _, [_, *arguments]:
                    return self._call(cursor, arguments)
                case "CONDITIONAL_OPERATOR", _, [test, *arms]:
                    operands = [self._test(test), *map(self._expression, arms)]
                    return Operation(type_of(cursor), "?:", tuple(operands))
                case _, "!" | "&&" | "||", _:
                    operands = [self._test(part) for part in parts]
                    return Operation(type_of(cursor), operator, tuple(operands))
                case "BINARY_OPERATOR", _, _ if any(map(shapes.is_address, parts)):
                    return self._pointer_comparison(cursor, parts)
                case ("UNARY_OPERATOR", "+" | "-" | "~", _) | ("BINARY_OPERATOR", _, _):
                    return Operation(type_of(cursor), operator, self._unordered(parts))
            raise unsupported(cursor)

    def _unordered(self, cursors: list[cindex.Cursor]) -> tuple[Expression, ...]:
        """Operands that C may evaluate in any order."""
        values, siblings = [], Operands()
        for cursor in cursors:
            with self._order.operand(siblings):
                values.append(self._expression(cursor))
        return tuple(values)

    def _test(self, cursor: cindex.Cursor) -> Expression:
        """An expression of which only the truth counts, and so may be a pointer."""
        if not shapes.is_address(cursor):
            return self._expression(cursor)
        if any(map(shapes.has_effect, descendants(cursor))):
            raise refuse(cursor, "this test of a pointer has a side effect; split it")
        return self.objects.has_address(self._pointee(cursor, []), place_of(cursor))

    def _pointer_comparison(
        self, cursor: cindex.Cursor, parts: list[cindex.Cursor]
    ) -> Expression:
        others = [each for each in parts if not shapes.is_null(each)]
        if (operator := operator_of(cursor)) not in ("==", "!=") or len(others) != 1:
            raise refuse(
                cursor,
                "a region can subscript a pointer, or compare it with `NULL`; compute "
                f"this `{operator}` before the region",
            )
        return Operation(
            INT, operator, (self._test(others[0]), NumericConstant(INT, 0))
        )

    def _with_statements(self, cursor: cindex.Cursor) -> Expression:
        nodes: list[Node] = []
        value = self._value_after(cursor, nodes)
        return Inlined(tuple(nodes), value) if nodes else value

    def _value_after(self, cursor: cindex.Cursor, nodes: list[Node]) -> Expression:
        """The value of an expression, once the statements added to `nodes` have run."""
        place, operator = place_of(cursor), operator_of(cursor)
        if operator == ",":
            first, second = cursor.get_children()
            nodes += self.block(first)
            return self._expression(second)
        if not assigns(cursor):
            return self.objects.reference(self._location(cursor, nodes), place)
        self._assignment(cursor, nodes)
        last = nodes.pop()
        assert isinstance(last, Assign)
        target = last.target
        if not any(each.rank for each in mentioned(target.subscripts)):
            again: Reference = replace(target)
            if operator in ("++", "--") and is_postfix(cursor):
                again = self._aggregates.saved("before", again, place, nodes)
            nodes.append(last)
            return again
        # The store may change what its own subscripts read, so take the value first.
        is_old = operator in ("++", "--") and is_postfix(cursor)
        kept = self._aggregates.saved(
            "value", replace(target) if is_old else last.value, place, nodes
        )
        nodes.append(last if is_old else Assign(replace(target), kept))
        return kept

    def _location(self, cursor: cindex.Cursor, nodes: list[Node]) -> Location:
        cursor = unwrap(cursor)
        parts, place = list(cursor.get_children()), place_of(cursor)
        with self._nested(cursor):
            match kind_of(cursor), operator_of(cursor), parts:
                case "DECL_REF_EXPR", _, _:
                    return self._named(cursor)
                case "ARRAY_SUBSCRIPT_EXPR", _, [left, right]:
                    return self._displaced(left, "+", right, nodes)
                case "UNARY_OPERATOR", "*", [pointer]:
                    return self._pointee(pointer, nodes)
                case "MEMBER_REF_EXPR", _, [base]:
                    is_arrow = form_of(base.type) != "record"
                    record = (self._pointee if is_arrow else self._location)(
                        base, nodes
                    )
                    return self.objects.member(record, cursor.referenced, place)
                case "CALL_EXPR", _, _:
                    if not self._is_inlined(cursor) or not (
                        result := self._inline(cursor, nodes)
                    ):
                        raise unknown_call(cursor)
                    return result
                case "BINARY_OPERATOR", "=", _:
                    return self._assignment(cursor, nodes)
                case "COMPOUND_LITERAL_EXPR", _, [*_, braces]:
                    literal = self._temporary("literal", cursor.type, cursor, nodes)
                    self._store(literal, braces, nodes)
                    return literal
                case "CONDITIONAL_OPERATOR", _, [test, *arms]:
                    chosen = self._temporary("chosen", cursor.type, cursor, nodes)
                    then: list[Node] = []
                    otherwise: list[Node] = []
                    self._store(chosen, arms[0], then)
                    self._store(chosen, arms[1], otherwise)
                    nodes.append(
                        If(self._test(test), tuple(then), tuple(otherwise), place)
                    )
                    return chosen
            raise unsupported(cursor)

    def _pointee(self, cursor: cindex.Cursor, nodes: list[Node]) -> Location:
        """The object that a pointer's value points to."""
        cursor = unwrap(cursor)
        with self._nested(cursor):
            match kind_of(cursor), operator_of(cursor), list(cursor.get_children()):
                case "DECL_REF_EXPR", _, _ if (
                    key_of(cursor.referenced) in self._pointees
                ):
                    return self._pointees[key_of(cursor.referenced)]
                case "UNARY_OPERATOR", "&", [operand]:
                    return self._location(operand, nodes)
                case "BINARY_OPERATOR", "+" | "-" as operator, [left, right]:
                    return self._displaced(left, operator, right, nodes)
                case _ if shapes.is_object(cursor):
                    return self.objects.pointee(
                        self._location(cursor, nodes), place_of(cursor)
                    )
        raise refuse(
            cursor,
            "a pointer in a region must be an array plus an offset, with no cast or "
            "choice; name the array, and give its subscripts",
        )

    def _displaced(
        self,
        left: cindex.Cursor,
        operator: str,
        right: cindex.Cursor,
        nodes: list[Node],
    ) -> Location:
        pointer, distance = (
            (right, left) if form_of(left.type) == "number" else (left, right)
        )
        with self._order.operand(siblings := Operands()):
            base = self._pointee(pointer, nodes)
        with self._order.operand(siblings):
            offset = self._expression(distance)
        return base.moved(operator, offset, place_of(left))

    def _named(self, use: cindex.Cursor) -> Location:
        declaration, name = use.referenced, use.spelling
        if (key := key_of(declaration)) in self._pointees:
            raise refuse(
                use,
                f"`{name}` is used as a pointer; leave it as it is, and give it a subscript",
            )
        if kind_of(declaration) == "FUNCTION_DECL":
            raise refuse(use, f"`{name}` is a function; a region can only call it")
        if key not in self._locations:
            if self._calls and not self._scope.sees(declaration):
                raise refuse(
                    use,
                    f"`{name}` is hidden or not yet declared at the region, which calls "
                    f"this function; rename it, or declare it earlier",
                )
            root = self.objects.outer(declaration, self._declared_extent(declaration))
            self._locations[key] = Location.of(root)
        return self._locations[key]

    def _declared_extent(self, declaration: cindex.Cursor) -> Expression | None:
        """The `n` of a parameter `x[n]`, if neither may have changed since the call."""
        kind = declaration.type.get_canonical()
        if (
            kind_of(declaration) != "PARM_DECL"
            or key_of(declaration) in self._scope.unsteady
        ):
            return None
        if kind.kind.name == "CONSTANTARRAY":
            span = span_of(declaration)
            text = source_of(declaration)[span.start : span.stop].decode(
                errors="surrogateescape"
            )
            return HostText(str(kind.element_count), kind.element_count, text)
        sizes = shapes.sizes_of(declaration)
        if kind.kind.name != "VARIABLEARRAY" or len(sizes) != rank_of(kind):
            return None
        for part in descendants(sizes[-1]):
            if shapes.has_effect(part) or (
                shapes.is_object(part) and not self._is_steady(part)
            ):
                return None
        return self._expression(sizes[-1])

    def _is_steady(self, use: cindex.Cursor) -> bool:
        if kind_of(use) != "DECL_REF_EXPR":
            return False
        declaration = use.referenced
        is_parameter = (
            kind_of(declaration) == "PARM_DECL" and form_of(use.type) == "number"
        )
        return shapes.constant_of(use) is not None or (
            is_parameter
            and key_of(declaration) not in self._scope.unsteady
            and self._scope.sees(declaration)
        )

    def _temporary(
        self, name: str, kind: cindex.Type, at: cindex.Cursor, nodes: list[Node]
    ) -> Location:
        location = Location.of(
            Root(name, kind.get_canonical(), place_of(at), is_local=True)
        )
        nodes += self._aggregates.declare(location, place_of(at))
        return location

    def _is_inlined(self, cursor: cindex.Cursor) -> bool:
        function = (
            shapes.definition_of(cursor) if kind_of(cursor) == "CALL_EXPR" else None
        )
        return function is not None and not shapes.is_closed(function, self._closed)

    @contextmanager
    def _nested(self, cursor: cindex.Cursor) -> Iterator[None]:
        if self._nesting == MAX_NESTING:
            raise refuse(
                cursor,
                f"operators and blocks nest deeper than the limit of {MAX_NESTING}; "
                f"split the statement",
            )
        self._nesting += 1
        yield
        self._nesting -= 1
