"""A launcher module that lives in memory, and can compile more kernels from its sources."""

import gc
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from ..support.diagnostics import Failure, Place
from ..support.sources import encode
from . import pickling
from .building.builder import build
from .building.hints import PlainFailures
from .emit.members import stem_of
from .emit.module import INSTANCE, LauncherModule
from .host.model import CompiledLibrary
from .notes import report
from .program import CompiledKernel, Program
from .request import Request

_DEFINES, _OF_SOURCE, _ON_HOST = " -D ", " of source ", " on the host"
_DOT = "\N{MIDDLE DOT}"

_with_state = WeakSet["LiveModule"]()
"""Those whose host functions may hold workspaces, of sizes that Python cannot see."""


class LiveModule:
    """`module` is what the user gets. It lives as long as any of its launchers or classes."""

    def __init__(
        self, request: Request, program: Program, package: str, name: str = ""
    ) -> None:
        if program.host and program.host.keeps_state:
            if _with_state:
                # A module is a cycle, which Python may otherwise leave for many edits.
                gc.collect()
            _with_state.add(self)
        self.request, self.program, self.package = _anchored(request), program, package
        self._writer = LauncherModule(program, package, can_compile=True)
        self._lock = threading.Lock()
        self._launchers = WeakValueDictionary[str, Any]()
        """Those compiled later. A family keeps its instances, and a tuner only the best."""
        self._host_variables = set(program.host.variables if program.host else ())
        """Those that a library of host functions has already."""
        self.name = name or f"{stem_of(program.units[0])}_{uuid.uuid4().hex[:12]}"
        self.module = ModuleType(pickling.ModuleName(self))
        namespace = vars(self.module)
        self._run(f"{self._writer.declarations()}\n{self._writer.images()}", namespace)
        for family in self._writer.families:
            namespace[family.name]._compile = partial(self.launcher, family.unit)
        for family_name in self._writer.host_families:
            if namespace[family_name]._templates:
                namespace[family_name]._compile = self._host_function
        namespace["__getattr__"] = self._by_qualified_name
        pickling.register(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.request, self.program, self.package, self.name)

    @staticmethod
    def of(kernel: object) -> "LiveModule | None":
        """The one that a launcher or a family comes from."""
        owner = getattr(getattr(kernel, "__module__", None), "owner", None)
        return owner if isinstance(owner, LiveModule) else None

    def source_of(self, kernel: Any) -> tuple[int, str, list[str]]:
        """For a launcher or a family: its unit, its name for `--only`, and its own macros."""
        if _OF_SOURCE in getattr(kernel, "__qualname__", ""):
            return _parse(kernel.__qualname__)
        for name, unit, compiled in self._writer.members:
            if getattr(self.module, name) is kernel:
                is_instance = "<" in compiled.name
                return unit, compiled.name if is_instance else compiled.symbol, []
        (family,) = (f for f in self._writer.families if f.name == kernel.__name__)
        return family.unit, family.c_name, []

    def launcher(
        self, unit: int, name: str, defines: Sequence[str] = (), *, quiet: bool = False
    ) -> Any:
        """The kernel `name` of a unit's source, compiled alone and with more `defines`."""
        key = _qualified_name(unit, name, defines)
        if (launcher := self._launchers.get(key)) is None:
            with PlainFailures():
                program = _built(self._request(unit, name, defines), progress=not quiet)
                kernel = self._kernel_in(program, unit, name)
            if not quiet:
                report(program)
            with self._lock:
                if (launcher := self._launchers.get(key)) is None:
                    launcher = self._define(
                        key, self._writer.instance, program, kernel, unit
                    )
        return launcher

    def _host_function(self, name: str) -> Any:
        """The instance `name` of a host function, in a library of its own."""
        key = name.replace(".", _DOT) + _ON_HOST
        if (function := self._launchers.get(key)) is None:
            with PlainFailures():
                library = self._library_with(name)
                with self._lock:
                    if (function := self._launchers.get(key)) is None:
                        self._claim_variables(library, name)
                        function = self._define(
                            key, self._writer.host_instance, library
                        )
        return function

    def _library_with(self, name: str) -> CompiledLibrary:
        program = _built(
            replace(self.request, host=(name,), defers_templates=False), progress=True
        )
        old, new = self.program.host, program.host
        assert old and new
        if new.digest != old.digest:
            raise _edited(program.units[0].name, name)
        if len(new.functions) != 1:
            raise Failure(None, f"`{name}` stands for {len(new.functions)} functions")
        return new

    def _claim_variables(self, library: CompiledLibrary, name: str) -> None:
        """Refuses a library that would work on copies of the others' variables."""
        if shared := library.variables & self._host_variables:
            raise Failure(
                None,
                f"`{name}` cannot be compiled alone, since it would have its own copy of "
                f"`{min(shared)}`; load the module with this instance in `host`",
            )
        self._host_variables |= library.variables

    def _request(self, unit: int, name: str, defines: Sequence[str]) -> Request:
        request = self.request
        is_alone = len(request.sources) == len(self.program.units)
        redefined = {each.partition("=")[0] for each in defines}
        kept = (d for d in request.defines if d.partition("=")[0] not in redefined)
        return replace(
            request,
            sources=request.sources[unit : unit + 1] if is_alone else request.sources,
            only=(name,),
            defines=(*kept, *defines),
            host=(),
            shares_variables=True,
        )

    def _kernel_in(self, program: Program, unit: int, name: str) -> CompiledKernel:
        old = self.program.units[unit]
        new = program.units[unit if len(program.units) > 1 else 0]
        if new.digest != old.digest:
            raise _edited(old.name, name)
        for each in new.left_out:
            if not new.kernels:
                raise Failure(
                    each.place, f"`{each.name}` cannot be used: {each.reason}"
                )
        if len(new.kernels) != 1:
            raise Failure(
                Place(old.name), f"`{name}` stands for {len(new.kernels)} kernels"
            )
        return new.kernels[0]

    def _define(self, key: str, write: Callable[..., str], *arguments: object) -> Any:
        namespace, known = dict(vars(self.module)), set(self._writer.class_names)
        self._run(write(*arguments), namespace)
        for name in set(self._writer.class_names) - known:
            setattr(self.module, name, namespace[name])
        launcher = namespace[INSTANCE]
        launcher.__qualname__, self._launchers[key] = key, launcher
        return launcher

    def _run(self, text: str, namespace: dict[str, Any]) -> None:
        exec(compile(encode(text), f"<{self.name}>", "exec"), namespace)

    def _by_qualified_name(self, name: str) -> Any:
        """By this, pickle finds a launcher that was compiled later."""
        if _OF_SOURCE in name:
            return self.launcher(*_parse(name))
        if name.endswith(_ON_HOST):
            return self._host_function(name.removesuffix(_ON_HOST).replace(_DOT, "."))
        raise AttributeError(
            f"the launchers of {self.program.units[0].name} have no `{name}`"
        )


def _built(request: Request, *, progress: bool) -> Program:
    """A failure names no flag, since the user gave none."""
    try:
        return build(request, progress=progress)
    except Failure as failure:
        message = failure.message.removeprefix("--only ").removeprefix("--host ")
        raise Failure(failure.place, message) from None


def _edited(file: str, name: str) -> Failure:
    return Failure(
        Place(file),
        f"this file or a header has changed since it was loaded, so `{name}` "
        "would not match the rest of the module; load it again",
    )


def _qualified_name(unit: int, name: str, defines: Sequence[str]) -> str:
    """It has no dots, at which pickle would split it."""
    return f"{_DEFINES.join((name, *defines))}{_OF_SOURCE}{unit}".replace(".", _DOT)


def _parse(qualified_name: str) -> tuple[int, str, list[str]]:
    text, _, unit = qualified_name.replace(_DOT, ".").rpartition(_OF_SOURCE)
    name, *defines = text.split(_DEFINES)
    return int(unit), name, defines


def _anchored(request: Request) -> Request:
    """The same request, whatever the current folder will be."""
    has_text = not all(isinstance(each, Path) for each in request.sources)
    folders = (*[Path()] * has_text, *request.include_dirs)
    return replace(
        request,
        sources=tuple(
            s.absolute() if isinstance(s, Path) else s for s in request.sources
        ),
        include_dirs=tuple(each.absolute() for each in folders),
    )


def _revive(request: Request, program: Program, package: str, name: str) -> object:
    with pickling.lock:
        return pickling.owner_of(name) or LiveModule(request, program, package, name)
