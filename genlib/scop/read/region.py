"""Reads a region from libclang's cursors, with the functions that it calls.

A function of numbers alone becomes a device function. One that takes a pointer or a
struct, or that uses a global, is inlined, so that its accesses show.
"""

import math
from collections.abc import Sequence
from functools import cached_property

from clang import cindex

from ...support.libclang import place_of
from . import shapes
from .cursors import descendants, kind_of
from .functions import EXPECT, ISINF, MATH
from .jumps import function_body
from .names import RegionNames
from .objects import Location
from .order import Operands
from .refusals import leaving, refuse, unknown_call
from .scope import Key, Scope, key_of
from .statements import StatementReader
from .syntax import (
    DOUBLE,
    INT,
    Call,
    DeviceFunction,
    Expression,
    Jump,
    Node,
    NumericConstant,
    Operation,
    RegionCode,
    assigned,
    converted,
    escaping,
    explicit,
    temporary,
)
from .types import form_of, holds_pointers, type_of

MAX_INLINED_CALLS = 1000


def read_region(
    scope: Scope, names: RegionNames, prefix: str, independent: frozenset[int]
) -> RegionCode:
    """`prefix` starts the names of device functions; see `independent_loops` too."""
    reader = _RegionReader(scope, names, prefix, independent)
    body = reader.block(*scope.statements)
    if jumps := escaping(body):
        raise leaving(jumps[0])
    variables = reader.objects.variables.values()
    outer = (each for each in variables if not each.is_temporary)
    return RegionCode(body, tuple(outer), scope.region.place)


class _RegionReader(StatementReader):
    def __init__(
        self, scope: Scope, names: RegionNames, prefix: str, independent: frozenset[int]
    ) -> None:
        super().__init__(scope, names, independent)
        self._names = names
        self._prefix = prefix
        self._functions: dict[Key, DeviceFunction] = {}
        self._inlined = 0

    def _call(
        self, cursor: cindex.Cursor, arguments: list[cindex.Cursor]
    ) -> Expression:
        if (definition := shapes.definition_of(cursor)) is None:
            return self._library_call(cursor, arguments)
        values = self._unordered(arguments)
        _parameters(definition, cursor)
        if (key := key_of(definition)) not in self._functions:
            self._functions[key] = self._device_function(definition, cursor)
        function = self._functions[key]
        values = tuple(
            map(converted, values, (each.type for each in function.parameters))
        )
        return Call(function.type, function.name, values, function)

    def _library_call(
        self, cursor: cindex.Cursor, arguments: list[cindex.Cursor]
    ) -> Expression:
        name = cursor.spelling
        if not name or kind_of(cursor.referenced) != "FUNCTION_DECL":
            raise unknown_call(cursor)
        if name in MATH:
            return Call(type_of(cursor), MATH[name], self._unordered(arguments))
        if name in ISINF:
            value = converted(explicit(self._expression(arguments[0])), DOUBLE)
            return Call(INT, self._isinf.name, (value,), self._isinf)
        if name == EXPECT and not any(
            map(shapes.has_effect, descendants(arguments[1]))
        ):
            return explicit(self._expression(arguments[0]))
        raise unknown_call(cursor)

    @cached_property
    def _isinf(self) -> DeviceFunction:
        x = temporary("x", DOUBLE, self._scope.region.place)
        above, below = (
            Operation(INT, "==", (x, NumericConstant(DOUBLE, end)))
            for end in (math.inf, -math.inf)
        )
        body = Jump("return", x.place, Operation(INT, "-", (above, below)))
        name = f"{self._prefix}_{self._names.fresh('isinf')}"
        return DeviceFunction(name, INT, (x.variable,), (body,))

    def _device_function(
        self, definition: cindex.Cursor, call: cindex.Cursor
    ) -> DeviceFunction:
        parameters = []
        for each in definition.get_arguments():
            location = self._temporary(each.spelling, each.type, each, [])
            self._locations[key_of(each)] = location
            parameters.append(self.objects.variable(location, place_of(each)))
        name = f"{self._prefix}_{self._names.fresh(definition.spelling)}"
        body = self._body(definition, None, call)
        return DeviceFunction(name, type_of(call), tuple(parameters), body)

    def _inline(self, call: cindex.Cursor, nodes: list[Node]) -> Location | None:
        """Adds the statements of the call to `nodes`, and returns its result."""
        self._inlined += 1
        if self._inlined > MAX_INLINED_CALLS:
            raise refuse(
                call,
                f"calls exceed the limit of {MAX_INLINED_CALLS}; split the region",
            )
        definition = shapes.definition_of(call)
        assert definition is not None
        # An argument may call the same function, so read all before binding any.
        bound, siblings = [], Operands()
        for each, argument in zip(
            _parameters(definition, call), call.get_arguments(), strict=True
        ):
            with self._order.operand(siblings):
                bound.append((each, self._argument(each, argument, call, nodes)))
        for each, location in bound:
            if form_of(each.type) in ("pointer", "array"):
                self._point(each, location, nodes)
            else:
                self._locations[key_of(each)] = location
        result = None
        if definition.result_type.kind.name != "VOID":
            result = self._temporary(
                f"{call.spelling}_result", definition.result_type, call, nodes
            )
        body = self._body(definition, result, call)
        for each, location in bound:
            if holds_pointers(each.type) and assigned(body) & self.objects.within(
                location.root
            ):
                message = (
                    f"`{call.spelling}` changes `{each.spelling}`, which holds pointers"
                )
                raise refuse(call, f"{message}; pass its address")
        self._order.record(call, assigned(body))
        nodes += function_body(body, place_of(call))
        return result

    def _argument(
        self,
        parameter: cindex.Cursor,
        argument: cindex.Cursor,
        call: cindex.Cursor,
        nodes: list[Node],
    ) -> Location:
        if form_of(parameter.type) in ("pointer", "array"):
            return self._pointee(argument, nodes)
        if holds_pointers(parameter.type):
            # No pointer can be copied, so the parameter stands for the argument.
            location = self._location(argument, nodes)
            return self._aggregates.pinned(location, place_of(call), nodes)
        copy = self._temporary(parameter.spelling, parameter.type, parameter, nodes)
        self._store(copy, argument, nodes)
        return copy

    def _body(
        self, definition: cindex.Cursor, result: Location | None, call: cindex.Cursor
    ) -> tuple[Node, ...]:
        key = key_of(definition)
        if key == key_of(self._scope.function) or key in dict(self._calls):
            raise refuse(call, f"`{call.spelling}` calls itself; write it as a loop")
        self._calls.append((key, result))
        body = self.block(list(definition.get_children())[-1])
        self._calls.pop()
        return body


def _parameters(
    definition: cindex.Cursor, call: cindex.Cursor
) -> Sequence[cindex.Cursor]:
    parameters = list(definition.get_arguments())
    if len(parameters) != len(list(call.get_arguments())):
        raise refuse(
            call,
            f"`{call.spelling}` must take exactly the arguments that it names; "
            "list them all in its definition",
        )
    return parameters
