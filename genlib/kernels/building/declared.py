"""Adds to a compiled source what only its text, or the request, can tell."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ..compilers.includes import ScannedSource, digest_of
from ..declarations.kernels import kernel_declarations
from ..declarations.templates import declared_templates
from ..program import Unit


def with_declarations(
    unit: Unit, source: ScannedSource, chosen: Mapping[str, Collection[str]]
) -> Unit:
    """`chosen` has the symbols that each name in `--only` stands for."""
    files = source.linked_user_files
    declarations = kernel_declarations(files)
    instances = {name: symbols for name, symbols in chosen.items() if "<" in name}
    kernels = (
        replace(
            each,
            asked_as=(
                *each.asked_as,
                *(n for n in instances if each.symbol in instances[n]),
            ),
        )
        for each in unit.kernels
    )
    return replace(
        unit,
        kernels=tuple(kernels),
        templates=declared_templates(declarations, source.main.path),
        digest=digest_of(files),
    )
