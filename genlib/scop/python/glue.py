"""Writes the code between Python and a C function.

Python calls a C++ wrapper, and tells it each array's size and place. The wrapper checks the
shapes, and calls an entry at the end of the C file, which can reach `static` functions.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..emit import ctext
from ..read.names import is_cpp_keyword
from .model import ExportedFunction, ExportedParameter, Exports

C_PROLOGUE = """\
int genlib_uncalled(const char *);
#define GENLIB_UNCALLED genlib_uncalled
"""
_SUPPORT = Path(__file__).with_name("glue.h")
_VISIBLE = "__attribute__((externally_visible))"


def cpp_names(names: Sequence[str]) -> list[str]:
    """C's names, with underscores after those that C++ has taken."""
    found: list[str] = []
    for name in names:
        own = name
        while (
            not own or is_cpp_keyword(own) or (own != name and own in [*names, *found])
        ):
            own += "_"
        found.append(own)
    return found


def c_entries(exports: Exports) -> str:
    return _text([line for each in exports.functions for line in _entries(each)])


def cpp_wrappers(exports: Exports) -> str:
    structs = [
        line
        for each in exports.structs
        for line in (f"struct {each.symbol} {{", *ctext.indent(each.members), "};")
    ]
    wrappers = [line for each in exports.functions for line in _wrapper(each)]
    return _SUPPORT.read_text(encoding="utf-8") + _text([*structs, *wrappers])


def _text(lines: Sequence[str]) -> str:
    return "\n" + "\n".join(lines) + "\n"


def _entries(function: ExportedFunction) -> Iterator[str]:
    """One function calls, and the other evaluates the declared extents."""
    symbol, result = function.symbol, function.result
    names = [each.name or f"genlib_{n}" for n, each in enumerate(function.parameters)]
    declared = [
        f"void *{name}" if each.is_pointer else f"{each.type.in_c} {name}"
        for each, name in zip(function.parameters, names, strict=True)
    ]
    # Without this, an `inline` function has no address.
    yield f"extern __typeof__({function.name}) {function.name};"
    # A parameter may have the function's own name.
    yield f"static __typeof__({function.name}) *const {symbol}_target = {function.name};"
    head = f"{_VISIBLE} {result.in_c if result else 'void'} {symbol}_call"
    call = f"{'return ' * bool(result)}{symbol}_target({', '.join(names)});"
    yield from ctext.block(ctext.call(head, declared or ["void"]), [call])
    head = f"{_VISIBLE} void {symbol}_measure"
    stores = (
        f"*genlib_extents++ = {extent or '-__LONG_MAX__ - 1'};"
        for each in function.parameters
        for extent in each.extents
    )
    yield from ctext.block(
        ctext.call(head, ["long *genlib_extents", *declared]), stores
    )


def _wrapper(function: ExportedFunction) -> Iterator[str]:
    """After C's parameters come those that `calls` gives for each pointer."""
    symbol, result = function.symbol, (
        function.result.in_cpp if function.result else "void"
    )
    names = cpp_names([each.name for each in function.parameters])
    named = list(zip(function.parameters, names, strict=True))
    declared = [_cpp_declaration(each, name) for each, name in named]
    yield from ctext.call(f'extern "C" {result} {symbol}_call', declared, ";")
    yield from ctext.call(
        f'extern "C" void {symbol}_measure', ["long *", *declared], ";"
    )
    arrays, checks, axes = [], [], 0
    for number, (each, name) in enumerate(pair for pair in named if pair[0].is_pointer):
        size, place = f"genlib_bytes{number}", f"genlib_is_on_gpu{number}"
        sides = [f"genlib_side{number}_{axis}" for axis in range(1, len(each.extents))]
        declared += [
            f"long {size}",
            f"bool {place}",
            *(f"long {side}" for side in sides),
        ]
        arrays.append(f"{{{ctext.string(each.name)}, {name}, {size}, {place}}}")
        if any(each.extents):
            arguments = [
                f"genlib_caller.arrays[{number}]",
                ctext.string(each.declaration),
                f"sizeof *{name}",
                f"genlib_extents + {axes}",
                f"{{{', '.join(sides)}}}",
            ]
            checks += ctext.call("genlib::check_shape", arguments, ";")
        axes += len(each.extents)
    body = [
        f"const genlib::Caller genlib_caller(genlib_stream, {{{', '.join(arrays)}}});",
        f"long genlib_extents[{axes + 1}];",
        *ctext.call(f"{symbol}_measure", ["genlib_extents", *names], ";"),
        *checks,
        f"return genlib::guarded([&] {{ return {symbol}_call({', '.join(names)}); }});",
    ]
    head = ctext.call(f"{result} {symbol}", [*declared, "cudaStream_t genlib_stream"])
    yield from ctext.block(head, body)


def _cpp_declaration(parameter: ExportedParameter, name: str) -> str:
    kind = "const " * parameter.is_const + parameter.type.in_cpp
    return f"{kind} {'*' * parameter.is_pointer}{name}"
