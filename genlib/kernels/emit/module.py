"""Writes a `Program` as a Python module of launchers, with the compiled code inside."""

import base64
import textwrap
import zlib
from collections.abc import Sequence

from ...support.cache import remembered
from ...support.diagnostics import Failure
from ...support.formatting import WIDTH, docstring, format_python
from ...support.writer import MARK
from .. import ctype as c
from ..host.emit import HostDeclarations
from ..host.model import CompiledLibrary
from ..program import CompiledKernel, CompiledVariable, Image, Program, Unit
from .families import family_text, find_families
from .members import NamedMember, name_members, stem_of
from .names import Namespace
from .types import ANNOTATION_NAMES, TypeDeclarations
from .values import REQUIRED

FORMAT = 2
INSTANCE = "_instance"
"""The name that `LauncherModule.instance` gives to its launcher."""

_KEYWORDS = {
    "grid": "cu.Dimensions | None = None",
    "block": "cu.Dimensions | None = None",
    "shared": "int = 0",
    "stream": "cu.StreamLike | None = None",
    "cluster": "cu.Dimensions | None = None",
    "cooperative": "bool = False",
    "threads": "cu.Dimensions | None = None",
}
_YIELDING_KEYWORDS = {"attributes": "cu.LaunchAttributes | None = None"}
"""These leave their name to a parameter that has it, since programs pass that by name."""


def module_text(
    program: Program, package: str = "cu", *, formatted: bool = True
) -> str:
    """The module's source. `formatted=False` skips black, for text nobody will read."""
    module = LauncherModule(program, package)
    text = module.declarations()
    if formatted:
        text = remembered("launchers", text, lambda: format_python(text))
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


class LauncherModule:
    def __init__(
        self, program: Program, package: str, *, can_compile: bool = False
    ) -> None:
        """With `can_compile`, each template gets a name, even one from a header."""
        self._program, self._import = program, import_of(package)
        self._effort = zlib.Z_BEST_SPEED if can_compile else zlib.Z_DEFAULT_COMPRESSION
        """Of deflating. A module that can compile is never stored."""
        self._names = Namespace(ANNOTATION_NAMES)
        self._types = TypeDeclarations(
            self._names, [each for unit in program.units for each in unit.enums]
        )
        self._members = name_members(program.units, self._names)
        self._code_names = [
            self._names.claim(f"_{stem_of(u)}_code") for u in program.units
        ]
        for each in self._members:
            self._declare_types(each.compiled)
        self.families = find_families(
            program.units, self._members, self._names, can_compile
        )
        self._host = HostDeclarations(program, self._names, self._types)

    def _declare_types(self, member: CompiledKernel | CompiledVariable) -> None:
        """Claims the names of classes first, so that a family never takes one."""
        for each in (
            member.parameters if isinstance(member, CompiledKernel) else [member]
        ):
            self._types.descriptor(each.type, each.spelling)

    @property
    def members(self) -> Sequence[NamedMember]:
        return self._members

    @property
    def host_families(self) -> list[str]:
        return list(self._host.families)

    @property
    def class_names(self) -> list[str]:
        return list(self._types.classes.values())

    def instance(self, program: Program, kernel: CompiledKernel, unit: int) -> str:
        """Text that, run in a copy of the module's namespace, makes a `kernel` that was
        built later from the source of `unit`. It uses the module's classes, and may add some.
        """
        (own,) = (each for each in program.units if kernel in each.kernels)
        known = len(self._types.declarations)
        name = Namespace(ANNOTATION_NAMES).claim(kernel.name)
        launcher = self._kernel(name, kernel, "_code")
        sharing = f", shares_with={self._code_names[unit]}"
        code = f"_code = {_device_code(program, own, sharing)}"
        return self._added(name, [code, launcher], known, own.images)

    def host_instance(self, library: CompiledLibrary) -> str:
        """The same for the one function of a `library` that was built later."""
        known = len(self._types.declarations)
        name = Namespace(ANNOTATION_NAMES).claim(library.functions[0].name)
        declared = self._host.instance(library, name, "_code", FORMAT, _docstring)
        return self._added(name, declared, known, [library.image])

    def _added(
        self, name: str, declared: Sequence[str], known: int, images: Sequence[Image]
    ) -> str:
        """`declared` defines `name`. The module has the first `known` classes already."""
        parts = [
            "from __future__ import annotations",
            *sorted(self._types.imports),
            *self._types.declarations[known:],
            *declared,
            f"{INSTANCE} = {name}",
            *(_embed_call("_code", image, self._effort) for image in images),
        ]
        return "\n".join(parts)

    def declarations(self) -> str:
        program = self._program
        members = [
            (
                self._kernel(name, member, self._code_names[number])
                if isinstance(member, CompiledKernel)
                else self._variable(name, member, self._code_names[number])
            )
            for name, number, member in self._members
        ]
        members += self._host.functions(_docstring)
        self._types.declare_template_enums()
        codes = self._host.code(FORMAT) + [
            f"{code} = {_device_code(program, unit, self._host.inside(unit))}"
            for code, unit in zip(self._code_names, program.units, strict=True)
        ]
        sources = ", ".join(unit.name for unit in program.units)
        left_out = [
            f"Left out: {each.name}, since {each.reason}."
            for unit in (*program.units, program.host)
            if unit
            for each in unit.left_out
        ]
        summary = f"Launchers for {sources}, built for {', '.join(program.archs)}."
        named = [m.name for m in self._members] + [f.name for f in self.families]
        exported = sorted([*named, *self._host.names, *self.class_names])
        parts = [
            f"# {MARK}, in format {FORMAT}. Do not edit: run `genlib kernels` again.\n"
            + _docstring(summary, *left_out, depth=0),
            "from __future__ import annotations",
            "\n".join(sorted(self._types.imports)),
            self._import,
            f"__all__{'' if exported else ': list[str]'} = {exported!r}",
            "\n".join(codes),
            *self._types.declarations,
            *members,
            *(family_text(each, _KEYWORDS) for each in self.families),
            *(f"{long} = {short}" for long, short in self._names.long_names.items()),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _kernel(self, name: str, kernel: CompiledKernel, code: str) -> str:
        namespace = Namespace(_KEYWORDS)
        names = namespace.claim_all([p.name for p in kernel.parameters])
        keywords = _KEYWORDS | {
            namespace.claim(word): rest for word, rest in _YIELDING_KEYWORDS.items()
        }
        types = self._types
        descriptors, declared = [ascii(kernel.symbol)], []
        if kernel.accesses:
            descriptors.append(ascii(dict(kernel.accesses)))
        default = None
        for own, parameter in zip(names, kernel.parameters, strict=True):
            descriptors.append(
                f"{own}={types.descriptor(parameter.type, parameter.spelling)}"
            )
            default = types.default(parameter.type, parameter.default) or (
                default and REQUIRED
            )
            declared.append(
                f"{own}: {types.annotation(parameter.type)}"
                + f" = {default}" * bool(default)
            )
        declared += ["*", *(f"{word}: {rest}" for word, rest in keywords.items())]
        return (
            f"@{code}.kernel({', '.join(descriptors)})\n"
            f"def {name}({', '.join(declared)},) -> None:\n"
            + textwrap.indent(_docstring(f"``{kernel.prototype}``"), "    ")
        )

    def _variable(self, name: str, variable: CompiledVariable, code: str) -> str:
        descriptor = self._types.descriptor(variable.type, variable.spelling)
        if isinstance(variable.type, c.ArrayType):
            self._types.imports.add("from typing import Any")
            annotation = "Any"
        else:
            annotation = self._types.annotation(variable.type)
        arguments = f"{name!a}, {variable.symbol!a}, {descriptor}"
        arguments += ", const=True" * variable.const
        doc = f"``__{variable.space}__ {variable.spelling}``"
        return (
            f"{name}: cu.Variable[{annotation}] = {code}.variable({arguments})\n"
            + _docstring(doc, depth=0)
        )

    def images(self) -> str:
        """The calls that embed the images, formatted here because black is slow."""
        return "".join(
            _embed_call(code, image, self._effort)
            for code, unit in zip(self._code_names, self._program.units, strict=True)
            for image in unit.images
            if not self._host.inside(unit)
        ) + "".join(_embed_call(*each, self._effort) for each in self._host.images())


def _device_code(program: Program, unit: Unit, more: str = "") -> str:
    release = "{}.{}".format(*program.cuda_version)
    return f'cu.DeviceCode({unit.name!a}, format={FORMAT}, cuda="{release}"{more})'


def _docstring(*paragraphs: str, depth: int = 1) -> str:
    escaped = (
        p.encode("unicode_escape").decode().replace('"', "'") for p in paragraphs
    )
    return docstring(*escaped, depth=depth)


def _embed_call(code: str, image: Image, effort: int) -> str:
    text = base64.b64encode(zlib.compress(image.data, effort)).decode()
    step = WIDTH - 4
    lines = "".join(f"    {text[at : at + step]}\n" for at in range(0, len(text), step))
    release = f'    cuda="{image.release}",\n' * bool(image.release)
    return f'{code}.embed(\n    "{image.arch}",\n    """\n{lines}    """,\n{release})\n'
