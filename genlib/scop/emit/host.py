"""Writes the host file: the input, in which each region first tries the GPU."""

import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...support.diagnostics import Place
from ...support.sources import encode
from ..read.fingerprint import Fingerprint
from ..read.functions import ASSUMPTIONS
from ..read.overloads import Prototype
from ..read.pragmas import MarkedRegion
from ..read.syntax import Expression, Operation, ProgramVariable, walk
from ..schedule.interface import Interface
from . import ctext
from .statements import Printer

_PRINTER = Printer(lambda reference, _: reference.variable.element, on_device=False)


@dataclass(frozen=True)
class Replacement:
    """A region of the host file that gets a call."""

    region: MarkedRegion
    interface: Interface
    fingerprint: Fingerprint


def c_functions(prototypes: Sequence[Prototype]) -> list[str]:
    """Has C++ convert the arguments of these functions as C does."""
    if not prototypes:
        return []
    lines = ["#ifdef __cplusplus", "#include <math.h>", "#include <stdlib.h>"]
    for each in prototypes:
        names = "abc"[: len(each.parameters)]
        parameters = ", ".join(map("{} {}".format, each.parameters, names))
        lines += [
            f"inline {each.result} genlib_{each.name}({parameters}) "
            f"{{ return {each.name}({', '.join(names)}); }}",
            f"#define {each.name} genlib_{each.name}",
        ]
    return [
        "/* C has no overloads: `sqrt` of a float is a double. */",
        *lines,
        "#endif",
    ]


def own_names(clashing: Sequence[str]) -> list[str]:
    """Keeps the program's definitions apart from those that nvcc has read already."""
    if not clashing:
        return []
    return [
        "/* nvcc has its own meaning for these names. */",
        "#ifdef __CUDACC__",
        *(f"#undef {name}\n#define {name} genlib_own_{name}" for name in clashing),
        "#endif",
    ]


def with_calls(
    source: bytes, parts: Sequence[Replacement], options: Sequence[str]
) -> bytes:
    """`source`, with other lines for the pragmas. `#line` keeps the line numbers."""
    pieces, done = [], 0
    for part in parts:
        region = part.region
        inner = source[region.inner.start : region.inner.stop]
        margin = re.match(rb"(?:[ \t]*\n)*([ \t]*)", inner)
        assert margin is not None
        before, after = _around(part, inner, options)
        pieces += [
            source[done : region.outer.start],
            *_placed([*before, f"#line {region.first_line}"], margin[1]),
            inner,
            *_placed([*after, f"#line {region.next_line}"], margin[1]),
        ]
        done = region.outer.stop
    return b"".join([*pieces, source[done:]])


def _placed(lines: Sequence[str], margin: bytes) -> Iterator[bytes]:
    for line in lines:
        is_directive = line.lstrip().startswith("#")
        yield (encode(line.lstrip()) if is_directive else margin + encode(line)) + b"\n"


def _around(
    part: Replacement, inner: bytes, options: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The lines before and after the original loops, which make one statement."""
    interface = part.interface
    # The original loops declare these again, in a block of their own.
    kept = [each.variable for each in interface.arguments if each.variable.is_local]
    before = [
        *_checks(part, options),
        *(f"{v.type.name} *const genlib_{v.name} = &{v.spelling};" for v in kept),
        *_call(interface, part.region.place),
    ]
    after = [*(f"  *genlib_{v.name} = {v.spelling};" for v in kept), "}"]
    # gcc lacks these, and the original loops must be right if an assumption is wrong.
    for name in (each for each in ASSUMPTIONS if each.encode() in inner):
        before += [
            f'#pragma push_macro("{name}")',
            f"#undef {name}",
            f"#define {name}(condition) ((void)sizeof(condition))",
        ]
        after.insert(0, f'#pragma pop_macro("{name}")')
    declarations = [f"{v.type.name} {v.spelling};" for v in kept]
    return [*declarations, "{", *ctext.indent(before)], [*ctext.indent(after), "}"]


def _call(interface: Interface, place: Place) -> list[str]:
    """The call comes after tests that its arguments can be evaluated."""
    actuals: list[str] = []
    guards: list[str] = []
    for argument in interface.arguments:
        variable = argument.variable
        values = [value for _, value in argument.strides]
        if variable.definition:
            values.append(variable.definition)
        elif argument.by_address:
            actuals.append(
                f"({argument.element} *)" * variable.is_enum + f"&{variable.element}"
            )
        else:
            actuals.append(variable.element)
        actuals += map(_PRINTER.expression, values)
        guards += _pointer_guards(variable)
    guards += [
        f"{ctext.grouped(_PRINTER.expression(divisor))} > 0"
        for argument in interface.arguments
        if argument.variable.definition
        for divisor in _divisors(argument.variable.definition)
    ]
    if not guards:
        return ctext.call(f"if (!{interface.name}", actuals, ") {")
    first, *others = dict.fromkeys(guards)
    call = ctext.call(f"    ? {interface.name}", actuals)
    return [
        *["unsigned long genlib_page = 0;"]
        * any("GENLIB_CAN_READ" in x for x in guards),
        f"if (!({first}",
        *(f"      && {each}" for each in others),
        *call,
        f"    : GENLIB_UNCALLED({ctext.short_place(place)}))) {{",
    ]


def _pointer_guards(variable: ProgramVariable) -> Iterator[str]:
    for number, pointer in enumerate(variable.pointers):
        yield from [f"GENLIB_CAN_READ({pointer})"] * (number > 0)
        yield pointer
    if variable.pointers and variable.loaded:
        yield f"GENLIB_CAN_READ({variable.loaded})"


def _divisors(value: Expression) -> list[Expression]:
    """The integers that `value` divides by, innermost first."""
    return [
        each.operands[1]
        for each in reversed(list(walk([value])))
        if isinstance(each, Operation)
        and each.operator in ("/", "%")
        and each.type.is_integer
    ]


def _checks(part: Replacement, options: Sequence[str]) -> list[str]:
    used = shlex.join(word for word in options if word.startswith("-D")) or "no -D"
    message = ctext.string(
        f"genlib scop read another region, with {used}; run it again"
    )
    fingerprint, interface = part.fingerprint, part.interface
    pieces = textwrap.wrap(
        fingerprint.expansion[1:-1],
        72,
        drop_whitespace=False,
        break_long_words=False,
        break_on_hyphens=False,
    )
    expected = "\n".join(f'      "{piece}"' for piece in pieces)
    lines = fingerprint.excerpt.around(
        "GENLIB_ASSERT(!__builtin_strcmp(",
        [*f"    , {expected.lstrip()}),".split("\n"), f"    {message});"],
    )
    variables = [*(each.variable for each in interface.arguments), *interface.scratch]
    facts = fingerprint.facts + [
        f"GENLIB_IS({each.element}, {each.type.name})"
        for each in variables
        if not (each.is_local or each.is_enum or each.definition)
    ]
    terms = [*(f"{fact} &&" for fact in facts[:-1]), *(f"{f}," for f in facts[-1:])]
    return lines + ctext.filled("GENLIB_ASSERT(", [*terms, f"{message});"]) * bool(
        facts
    )
