"""From a C file to all that the build of its host functions needs."""

from collections.abc import Collection
from pathlib import Path

from ..emit.files import caller_support
from ..settings import Settings
from ..translate import translate
from . import gcc, glue
from .cpu_uses import cpu_uses
from .model import CompiledFile
from .signatures import describe


def compile_file(path: Path, settings: Settings, only: Collection[str]) -> CompiledFile:
    program = translate(path, settings, only)
    exports = describe(program.unit, cpu_uses(program.unit, program.replacements), only)
    header = f"{path.stem}_kernel.hu"
    prototypes = program.files[header].replace("#pragma once\n", "")
    host, kernels = (
        program.files[f"{path.stem}_{part}.cu"].replace(
            f'#include "{header}"', prototypes, 1
        )
        for part in ("host", "kernel")
    )
    if not program.replacements:
        kernels += caller_support()
    text = f"{glue.C_PROLOGUE}{host}\n{glue.c_entries(exports)}"
    return CompiledFile(
        exports,
        gcc.compile_object(path, text, settings.options),
        kernels + glue.cpp_wrappers(exports),
        program.notes,
    )
