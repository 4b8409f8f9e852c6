"""Finds the templates among the chosen functions, for `load` to compile more instances."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..compilers.includes import ScannedSource
from ..compilers.symbols import last_part
from ..declarations.kernels import function_declarations, kernel_declarations
from ..declarations.templates import declared_templates
from ..program import DeclaredTemplate, TemplateParameter
from .selection import Choice, matches

_BY_VALUE = re.compile(r"(const\s+\w+|\w+\s+const)\s*&|\w+\s*&&")


def host_templates(
    wanted: Iterable[Choice], sources: Sequence[ScannedSource]
) -> tuple[DeclaredTemplate, ...]:
    """Those that `wanted` names, or names an instance of."""
    names = {each.name.partition("<")[0].strip() for each in wanted}
    files = list({f.path: f for each in sources for f in each.user_files}.values())
    kernels = {each.identity for each in kernel_declarations(files)}
    declarations = [
        each
        for each in function_declarations(files, {*map(last_part, names)})
        if each.identity not in kernels
        and any(matches(Choice(name), [Choice(each.full_name)]) for name in names)
    ]
    return tuple(
        replace(each, parameters=tuple(map(_as_called, each.parameters)))
        for each in declared_templates(declarations, sources[0].main.path)
    )


def _as_called(parameter: TemplateParameter) -> TemplateParameter:
    """A `const` or rvalue reference takes a value, where any other takes an array."""
    if not _BY_VALUE.fullmatch(parameter.spelling):
        return parameter
    return replace(parameter, decides=parameter.decides.rstrip(" *"))
