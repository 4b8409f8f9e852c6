"""Reads statements and declarations."""

from dataclasses import replace

from clang import cindex

from ...support.libclang import place_of
from . import shapes
from .cursors import (
    assigns,
    descendants,
    in_main_file,
    kind_of,
    operator_of,
    span_of,
    unwrap,
)
from .expressions import ExpressionReader
from .functions import ASSUMPTIONS
from .jumps import loop_body
from .names import RegionNames
from .objects import Location, Root, extent_of, is_static_variable
from .order import Operands
from .refusals import leaving, refuse, unsupported
from .scope import Scope, key_of
from .syntax import (
    INT,
    Assign,
    Assume,
    Expression,
    If,
    Jump,
    Loop,
    Node,
    NumericConstant,
    Operation,
    assigned,
    combined,
    converted,
    escaping,
    integer,
)
from .types import form_of, is_same_layout


class StatementReader(ExpressionReader):
    def __init__(
        self, scope: Scope, names: RegionNames, independent: frozenset[int]
    ) -> None:
        super().__init__(scope, names)
        self._independent = independent

    def block(self, *cursors: cindex.Cursor | None) -> tuple[Node, ...]:
        nodes: list[Node] = []
        for cursor in cursors:
            if cursor is not None:
                with self._nested(cursor):
                    self._statement(cursor, nodes)
        return tuple(nodes)

    def _statement(self, cursor: cindex.Cursor, nodes: list[Node]) -> None:
        parts, place = list(cursor.get_children()), place_of(cursor)
        match kind_of(cursor), operator_of(cursor):
            case ("COMPOUND_STMT" | "NULL_STMT" | "PAREN_EXPR", _) | (_, ","):
                nodes += self.block(*parts)
            case "UNEXPOSED_STMT", _ if len(parts) == 1:
                # A statement with an attribute, which is what `#pragma unroll` is.
                nodes += self.block(*parts)
            case "FOR_STMT", _:
                nodes.append(self._for(cursor, parts[-1]))
            case "WHILE_STMT", _:
                test = self._test(parts[0])
                nodes.append(
                    Loop((), test, (), loop_body(self.block(parts[1]), place), place)
                )
            case "DO_STMT", _:
                body, test = self.block(parts[0]), self._test(parts[1])
                runs_once = shapes.is_zero(parts[1]) and all(
                    jump.keyword == "return" for jump in escaping(body)
                )
                loop = Loop((), test, (), body, place, tests_first=False)
                nodes += body if runs_once else [loop]
            case "IF_STMT", _:
                test = self._test(parts[0])
                nodes.append(
                    If(test, self.block(parts[1]), self.block(*parts[2:]), place)
                )
            case "BREAK_STMT" | "CONTINUE_STMT" as kind, _:
                nodes.append(Jump(kind.removesuffix("_STMT").lower(), place))
            case "RETURN_STMT", _:
                self._return(cursor, parts, nodes)
            case "DECL_STMT", _:
                for part in parts:
                    self._declare(part, nodes)
            case "CALL_EXPR", _ if cursor.spelling in ASSUMPTIONS:
                test = self._expression(unwrap(parts[1]))
                nodes += [] if assigned([test]) else [Assume(test, place)]
            case "CALL_EXPR", _ if self._is_inlined(cursor):
                self._inline(cursor, nodes)
            case "CSTYLE_CAST_EXPR", _ if cursor.type.kind.name == "VOID":
                nodes += self._effects(parts[-1])
            case ("CONDITIONAL_OPERATOR", _) | (_, "&&" | "||"):
                test, arms = self._test(parts[0]), list(map(self._effects, parts[1:]))
                then, otherwise = (
                    ((), *arms) if operator_of(cursor) == "||" else (*arms, ())[:2]
                )
                nodes.append(If(test, then, otherwise, place))
            case _ if assigns(cursor):
                self._assignment(cursor, nodes)
            case _:
                self._expression(cursor)
                raise refuse(cursor, "this statement assigns nothing; remove it")

    def _effects(self, cursor: cindex.Cursor) -> tuple[Node, ...]:
        """The statements of an expression whose value is not used."""
        inner = unwrap(cursor)
        return (
            self.block(inner) if any(map(shapes.has_effect, descendants(inner))) else ()
        )

    def _for(self, cursor: cindex.Cursor, body: cindex.Cursor) -> Loop:
        start, test, step = shapes.header_of(cursor)
        first = self.block(start)
        return Loop(
            first,
            integer(1) if test is None else self._test(test),
            self.block(step),
            loop_body(self.block(body), place_of(cursor)),
            place_of(cursor),
            is_independent=in_main_file(cursor)
            and span_of(cursor).start in self._independent,
        )

    def _return(
        self, cursor: cindex.Cursor, parts: list[cindex.Cursor], nodes: list[Node]
    ) -> None:
        jump = Jump("return", place_of(cursor))
        if not self._calls:
            raise leaving(jump)
        function, result = self._calls[-1]
        if parts and self._closed[function]:
            jump = replace(jump, value=self._expression(parts[0]))
        elif parts and result:
            self._store(result, parts[0], nodes)
        else:
            nodes += self.block(*parts)
        nodes.append(jump)

    def _declare(self, cursor: cindex.Cursor, nodes: list[Node]) -> None:
        name, kind, key = cursor.spelling, cursor.type.get_canonical(), key_of(cursor)
        source, form = shapes.initializer_of(cursor), form_of(cursor.type)
        is_table = kind.is_const_qualified() and source is not None
        is_kept = not self._calls and key in self._scope.mentioned_outside
        is_static = kind_of(cursor) == "VAR_DECL" and is_static_variable(cursor)
        if self._calls and is_static and not is_table:
            advice = "add `const` if it never changes, or else declare it at file scope"
            raise refuse(
                cursor,
                f"`{name}` outlasts a call of its function, which a region calls; {advice}",
            )
        if (
            kind_of(cursor) != "VAR_DECL"
            or (is_static and (is_kept or not is_table))
            or (is_kept and form != "number")
        ):
            raise refuse(
                cursor,
                f"a region can declare only plain variables, and only numbers outlast "
                f"it; declare `{name}` before it",
            )
        if form == "pointer":
            if source is None:
                raise refuse(cursor, f"give the pointer `{name}` its value here")
            self._point(cursor, self._pointee(source, nodes), nodes)
            return
        extent = None
        if kind.kind.name == "VARIABLEARRAY" and (sizes := shapes.sizes_of(cursor)):
            extent = self._expression(sizes[-1])
        root = Root(
            name,
            kind,
            place_of(cursor),
            is_local=True,
            is_used_outside=is_kept,
            extent=extent,
        )
        self._locations[key] = location = Location.of(root)
        nodes += self._aggregates.declare(location, root.place)
        if source is not None:
            self._store(location, source, nodes)

    def _point(
        self, declaration: cindex.Cursor, target: Location, nodes: list[Node]
    ) -> None:
        """Makes the declared pointer stand for `target`."""
        place, name = place_of(declaration), declaration.spelling
        kind = declaration.type.get_canonical()
        row = kind.get_pointee() if kind.kind.name == "POINTER" else kind.element_type
        mismatch = (
            f"`{name}` must have the type and the rows of `{target.spelling}`; "
            "declare both alike, with lengths that the region does not change"
        )
        if not is_same_layout(row, target.type):
            raise refuse(declaration, mismatch)
        rows, inner = [], target
        while inner.form == "array":
            rows.append((row, extent_of(inner)))
            row, inner = row.element_type, inner.at(integer(0))
        sizes = shapes.sizes_of(declaration)
        for axis, (row, actual) in enumerate(reversed(rows)):
            if row.kind.name == "CONSTANTARRAY":
                wanted: Expression = integer(row.element_count)
            elif axis < len(sizes):
                wanted = self._expression(sizes[axis])
            else:
                raise refuse(declaration, mismatch)
            if actual is None:
                raise refuse(declaration, mismatch)
            nodes.append(Assume(combined("==", wanted, actual), place, mismatch))
        self._pointees[key_of(declaration)] = self._aggregates.pinned(
            target, place, nodes
        )

    def _assignment(self, cursor: cindex.Cursor, nodes: list[Node]) -> Location:
        """Returns the target."""
        operator, place = operator_of(cursor), place_of(cursor)
        left, *right = cursor.get_children()
        with self._order.operand(siblings := Operands()):
            location = self._location(left, nodes)
            has_effect = any(map(shapes.has_effect, descendants(left)))
            if has_effect or location.form == "record":
                location = self._aggregates.pinned(location, place, nodes)
            # A plain store comes after both sides, but `+=` also reads its target.
            target = (
                None if operator == "=" else self.objects.reference(location, place)
            )
        with self._order.operand(siblings):
            if target is None:
                self._store(location, right[0], nodes)
                return location
            amount = self._expression(right[0]) if right else NumericConstant(INT, 1)
        # C has converted a right operand to the type in which it computes, but in a shift.
        is_shift = operator in ("<<=", ">>=")
        computed = amount.type if right and not is_shift else target.type.promoted
        value = Operation(
            computed, operator[:-1], (converted(target, computed), amount)
        )
        nodes.append(Assign(target, converted(value, target.type)))
        return location

    def _store(
        self, target: Location, source: cindex.Cursor, nodes: list[Node]
    ) -> None:
        inner, place = unwrap(source), place_of(source)
        if kind_of(inner) == "INIT_LIST_EXPR":
            self._initialize(target, inner, nodes)
        elif target.form == "record":
            origin = self._aggregates.pinned(self._location(inner, nodes), place, nodes)
            nodes += self._aggregates.copy(target, origin, place)
        elif kind_of(inner) == "STRING_LITERAL":
            raise unsupported(inner)
        else:
            written = self.objects.reference(target, place)
            if self._is_inlined(inner) or operator_of(inner) == "=":
                # As statements of their own, these can be scheduled apart.
                with self._nested(inner):
                    value = self._value_after(inner, nodes)
            else:
                value = self._expression(source)
            nodes.append(Assign(written, converted(value, written.type)))

    def _initialize(
        self, target: Location, braces: cindex.Cursor, nodes: list[Node]
    ) -> None:
        items, place = list(braces.get_children()), place_of(braces)
        if target.form == "record":
            parts = [target.member(field) for field in target.type.get_fields()]
        elif target.form == "array":
            count = min(len(items), target.type.get_array_size())
            parts = [target.at(integer(index)) for index in range(count)]
        else:
            parts = [target]
        is_whole = target.form != "array" or len(items) == target.type.get_array_size()
        if len(items) == 1 and shapes.is_zero(items[0]):
            items, is_whole = [], False
        stores: list[Node] = []
        position, given = 0, set()
        for item in items:
            match list(item.get_children()):
                case [field, value] if kind_of(field) == "MEMBER_REF":
                    position = [each.steps[-1] for each in parts].index(field.spelling)
                    item = value
            form = parts[position].form if position < len(parts) else None
            if form != form_of(item.type):
                raise refuse(
                    item,
                    "list the elements in order, with braces around each row or struct",
                )
            self._store(parts[position], item, stores)
            given.add(position)
            position += 1
        if not is_whole or len(given) < len(parts):
            nodes += self._aggregates.copy(target, None, place)
        nodes += stores
