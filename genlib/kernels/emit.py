"""Writes a `Program` as a Python module of launchers, with the compiled code inside."""

import base64
import re
import textwrap
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from ..support.diagnostics import Failure
from ..support.formatting import WIDTH, docstring, format_with_cache
from ..support.writer import MARK
from . import ctype as c
from .emit_types import ANNOTATION_NAMES, TypeDeclarations
from .names import Namespace, identifier
from .program import CompiledKernel, CompiledVariable, Image, Program, Unit

FORMAT = 1

_KEYWORDS = {
    "grid": "cu.Dimensions | None = None",
    "block": "cu.Dimensions | None = None",
    "shared": "int = 0",
    "stream": "cu.StreamLike | None = None",
    "cluster": "cu.Dimensions | None = None",
    "cooperative": "bool = False",
    "threads": "cu.Dimensions | None = None",
}


def module_text(program: Program, package: str = "cu", *, laid_out: bool = True) -> str:
    """The module. One that nobody will read need not be `laid_out` by black."""
    module = _LauncherModule(program, package)
    text = module.declarations()
    if laid_out:
        text = format_with_cache(text)
    return "\n\n".join(filter(None, [text, module.images()]))


def import_of(package: str) -> str:
    """The statement that binds `package`, which may be relative, to the name `cu`."""
    parts = package.lstrip(".").split(".")
    if not all(Namespace().claim(part) == part for part in parts):
        raise Failure(None, f"--package {package}: that is not the name of a package")
    if not package.startswith("."):
        return "import cu" if package == "cu" else f"import {package} as cu"
    parent = package.removesuffix(parts[-1])
    parent = parent.removesuffix(".") if len(parts) > 1 else parent
    return f"from {parent} import {parts[-1]}" + " as cu" * (parts[-1] != "cu")


class _LauncherModule:
    def __init__(self, program: Program, package: str) -> None:
        self._program, self._import = program, import_of(package)
        self._names = Namespace(ANNOTATION_NAMES)
        self._types = TypeDeclarations(self._names)
        self._things: list[tuple[int, CompiledKernel | CompiledVariable]] = [
            (number, thing)
            for number, unit in enumerate(program.units)
            for things in (unit.variables, unit.kernels)
            for thing in things
        ]
        self._public = self._claim_things()
        self._codes = [self._names.claim(f"_{_stem(u)}_code") for u in program.units]

    def _claim_things(self) -> list[str]:
        """Overloads get their parameters' types, and the rest that repeat their file."""
        units = self._program.units
        in_unit = Counter((number, thing.name) for number, thing in self._things)
        wanted = [
            _with_types(thing) if in_unit[number, thing.name] > 1 else thing.name
            for number, thing in self._things
        ]
        counts = Counter(wanted)
        wanted = [
            f"{_stem(units[number])} {name}" if counts[name] > 1 else name
            for name, (number, _) in zip(wanted, self._things, strict=True)
        ]
        return self._names.claim_all(wanted)

    def declarations(self) -> str:
        program = self._program
        things = [
            (
                self._kernel(name, thing, self._codes[number])
                if isinstance(thing, CompiledKernel)
                else self._variable(name, thing, self._codes[number])
            )
            for name, (number, thing) in zip(self._public, self._things, strict=True)
        ]
        release = "{}.{}".format(*program.cuda_version)
        codes = [
            f'{code} = cu.DeviceCode({unit.name!a}, format={FORMAT}, cuda="{release}")'
            for code, unit in zip(self._codes, program.units, strict=True)
        ]
        sources = ", ".join(unit.name for unit in program.units)
        left_out = [
            f"Left out: {each.name}, since {each.reason}."
            for unit in program.units
            for each in unit.left_out
        ]
        summary = f"Launchers for {sources}, built for {', '.join(program.archs)}."
        exported = sorted([*self._public, *self._types.classes.values()])
        parts = [
            f"# {MARK}, in format {FORMAT}. Do not edit: run `genlib kernels` again.\n"
            + _docstring(summary, *left_out, depth=0),
            "from __future__ import annotations",
            "\n".join(sorted(self._types.imports)),
            self._import,
            f"__all__{'' if exported else ': list[str]'} = {exported!r}",
            "\n".join(codes),
            *self._types.declarations,
            *things,
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _kernel(self, name: str, kernel: CompiledKernel, code: str) -> str:
        names = Namespace(_KEYWORDS).claim_all([p.name for p in kernel.parameters])
        types = self._types
        forms, declared = [ascii(kernel.symbol)], []
        for own, parameter in zip(names, kernel.parameters, strict=True):
            forms.append(f"{own}={types.form(parameter.type, parameter.spelling)}")
            declared.append(f"{own}: {types.annotation(parameter.type)}")
        declared += ["*", *(f"{word}: {rest}" for word, rest in _KEYWORDS.items())]
        return (
            f"@{code}.kernel({', '.join(forms)})\n"
            f"def {name}({', '.join(declared)},) -> None:\n"
            + textwrap.indent(_docstring(f"``{kernel.prototype}``"), "    ")
        )

    def _variable(self, name: str, variable: CompiledVariable, code: str) -> str:
        form = self._types.form(variable.type, variable.spelling)
        if isinstance(variable.type, c.ArrayType):
            self._types.imports.add("from typing import Any")
            annotation = "Any"
        else:
            annotation = self._types.annotation(variable.type)
        arguments = f"{name!a}, {variable.symbol!a}, {form}"
        arguments += ", const=True" * variable.const
        doc = f"``__{variable.space}__ {variable.spelling}``"
        return (
            f"{name}: cu.Variable[{annotation}] = {code}.variable({arguments})\n"
            + _docstring(doc, depth=0)
        )

    def images(self) -> str:
        """They are laid out here, since black would take long over them."""
        return "".join(
            _embedding(code, image)
            for code, unit in zip(self._codes, self._program.units, strict=True)
            for image in unit.images
        )


def _stem(unit: Unit) -> str:
    return identifier(PurePath(unit.name).stem).lstrip("_")


def _with_types(thing: CompiledKernel | CompiledVariable) -> str:
    parameters: Sequence[str] = (
        [each.spelling for each in thing.parameters]
        if isinstance(thing, CompiledKernel)
        else ()
    )
    types = re.sub(r"\b(__restrict__|restrict|struct|enum)\b", "", " ".join(parameters))
    return f"{thing.name} {types or 'void'}"


def _docstring(*paragraphs: str, depth: int = 1) -> str:
    escaped = (
        p.encode("unicode_escape").decode().replace('"', "'") for p in paragraphs
    )
    return docstring(*escaped, depth=depth)


def _embedding(code: str, image: Image) -> str:
    text = base64.b64encode(zlib.compress(image.data)).decode()
    step = WIDTH - 4
    lines = "".join(f"    {text[at : at + step]}\n" for at in range(0, len(text), step))
    return f'{code}.embed(\n    "{image.arch}",\n    """\n{lines}    """,\n)\n'
