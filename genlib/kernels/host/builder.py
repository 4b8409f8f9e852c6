"""Builds all the sources of a request into one library, which exports the chosen functions.

    source + exports -> object -+
    guard.cpp -> object --------+-> library -> signatures

Most names stand for one function, and their source is compiled once. For an overloaded
name, or one without its namespace, a *survey* first lists what the source defines.
"""

import difflib
import os
import platform
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...support.diagnostics import Failure
from ..compilers.includes import digest_of
from ..program import DeclaredTemplate, Image, LeftOut
from . import selection, state
from .defaults import with_host_defaults
from .describe import ExportReader, NotHostCode
from .elf import Binary
from .model import CompiledLibrary, HostFunction, HostPlan
from .selection import Choice
from .templates import host_templates
from .workspace import ObjectFile, Workspace

_PRIVATE = re.compile(
    rb"(?<=\0)(?:__nv_static|_Z\w*?(?:_GLOBAL__N_|_INTERNAL))_\w+(?=\0)"
)


def build_library(plan: HostPlan) -> CompiledLibrary:
    """Raises `Failure` unless each of the plan's functions gives one that Python can call."""
    exported = [*plan.functions, *plan.kernel_instances]
    templates = (
        host_templates(plan.functions, plan.sources) if plan.defers_templates else ()
    )
    with (
        tempfile.TemporaryDirectory(prefix="genlib.") as name,
        ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as workers,
    ):
        workspace = Workspace(Path(name).resolve(), plan)
        guard = workers.submit(workspace.compile_guard)
        units = [
            _Unit(workspace, number, choices)
            for number, choices in enumerate(
                selection.candidates(exported, plan.sources)
            )
        ]
        objects = list(workers.map(_Unit.compile, units))
        paths = [*(each.path for each in objects), guard.result()]
        for number, content in enumerate(plan.objects):
            paths.append(Path(name, f"given{number}.o"))
            paths[-1].write_bytes(content)
        binary = Binary(workspace.link(paths, plan.libraries))
        stripped = workers.submit(workspace.stripped)
        reader = ExportReader(binary, workspace.restore_paths)
        described = _describe(reader, units, plan.functions, templates)
        parts = [Binary(each.path.read_bytes()) for each in objects]
        private = tuple(_private_symbols(each.path) for each in objects)
        image = Image(platform.machine(), stripped.result())
    functions = [
        function
        for unit, source in zip(units, plan.sources, strict=True)
        for function in with_host_defaults(unit.own(described), source, plan)
    ]
    needed = {file.partition(".so")[0].removeprefix("lib") for file in binary.needed}
    files = [file for each in plan.sources for file in each.user_files]
    variables = state.variables_in(binary, parts)
    return CompiledLibrary(
        image,
        functions=tuple(functions),
        left_out=tuple(each for each in described if type(each) is LeftOut),
        needs=tuple(
            name for name, file in plan.libraries.items() if file and name in needed
        ),
        private_symbols=private,
        warnings="\n".join(filter(None, (each.warnings for each in objects))),
        dependencies=frozenset[str]().union(*(each.dependencies for each in objects)),
        keeps_state=state.may_keep_state(variables, parts, plan.libraries),
        stays=state.must_stay([*parts, *map(Binary, plan.objects)], plan.libraries),
        variables=state.own_variables(variables, files),
        templates=templates,
        digest=digest_of(files),
    )


class _Unit:
    """One source, and the functions that it exports."""

    def __init__(self, workspace: Workspace, number: int, wanted: list[Choice]) -> None:
        self._workspace, self._number = workspace, number
        self._exports = [(each, each) for each in wanted]
        """What was asked for, and the function that is exported for it."""
        self.defined: list[Choice] | None = None
        """What the survey found, if there was one."""
        self.errors: dict[Choice, str] = {}

    def compile(self) -> ObjectFile:
        """Tries again without the exports that fail, or with the overloads that they mean."""
        while True:
            choices = [choice for _, choice in self._exports]
            try:
                epilogue = selection.exports(self._number, choices)
                return self._workspace.compile(self._number, epilogue)
            except Failure as failure:
                if not (errors := selection.failed_exports(failure)):
                    raise
            self._exports = [
                replacement
                for number, export in enumerate(self._exports)
                for replacement in (
                    self._instead(*export, errors[number])
                    if number in errors
                    else [export]
                )
            ]

    def symbols(self, wanted: Choice) -> list[str]:
        return [
            selection.export_symbol(self._number, number)
            for number, (asked, _) in enumerate(self._exports)
            if asked == wanted
        ]

    def own(self, described: Sequence[HostFunction | LeftOut]) -> list[HostFunction]:
        symbols = {each for wanted, _ in self._exports for each in self.symbols(wanted)}
        functions = (each for each in described if isinstance(each, HostFunction))
        return [each for each in functions if each.symbol in symbols]

    def _instead(
        self, wanted: Choice, failed: Choice, error: str
    ) -> list[tuple[Choice, Choice]]:
        """What to try in place of an export that does not compile."""
        self.errors.setdefault(wanted, error)
        if failed is not wanted:
            # The survey gave it, so there is nothing else to try.
            return []
        if self.defined is None:
            survey = self._workspace.compile(self._number, "", survey=True)
            symbols = Binary(survey.path.read_bytes()).symbols
            names = (name for name, symbol in symbols if symbol.is_function)
            self.defined = list(dict.fromkeys(map(selection.function_of, names)))
        return [(wanted, each) for each in selection.matches(wanted, self.defined)]


def _private_symbols(object_file: Path) -> tuple[str, ...]:
    """Those of its device code. They are in the strings that register it with the runtime."""
    strings = _PRIVATE.findall(object_file.read_bytes())
    return tuple(sorted({each.decode() for each in strings}))


def _describe(
    reader: ExportReader,
    units: Sequence[_Unit],
    wanted: Sequence[Choice],
    templates: Sequence[DeclaredTemplate],
) -> list[HostFunction | LeftOut]:
    """Each function once, in the order of the source's lines."""
    described: dict[int, HostFunction | LeftOut] = {}
    for choice in wanted:
        found = [
            described.setdefault(reader.target(symbol), function)
            for unit in units
            for symbol in unit.symbols(choice)
            if (function := reader.function(symbol))
        ]
        is_template = selection.matches(
            choice, (Choice(each.name) for each in templates)
        )
        if is_template and all(isinstance(each, NotHostCode) for each in found):
            continue
        if not found:
            raise _not_found(choice, units)
        if not any(isinstance(each, HostFunction) for each in found):
            refused = min(found, key=lambda each: isinstance(each, NotHostCode))
            assert isinstance(refused, LeftOut)
            raise Failure(refused.place, f"--host {choice}: {refused.reason}")
    return sorted(described.values(), key=lambda each: (each.place.line, each.name))


def _not_found(choice: Choice, units: Sequence[_Unit]) -> Failure:
    defined = [each for unit in units for each in unit.defined or ()]
    if choice.parameters is None and selection.matches(choice, defined):
        reason = "it has a `this`, or takes `...`; wrap it in a plain function"
        return Failure(None, f"--host {choice}: {reason}")
    names = sorted({str(each) if choice.parameters else each.name for each in defined})
    nearest = ", ".join(difflib.get_close_matches(str(choice), names, n=5))
    errors = dict.fromkeys(unit.errors.get(choice, "") for unit in units)
    return Failure(
        None,
        f"--host {choice}: the sources define no such function"
        + f"; the nearest are {nearest}" * bool(nearest)
        + "".join(f"\n{e}" for e in errors if e and "genlib_host" not in e)
        + "\n(a template needs its arguments, as in 'sort<float>')",
    )
