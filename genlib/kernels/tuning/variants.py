"""Compiles a kernel in each configuration."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module
from typing import Any, NamedTuple

from ...support.diagnostics import Failure
from ..compilers.includes import IncludeScanner
from ..live_module import LiveModule
from .space import Configuration


class Variant(NamedTuple):
    instance: Any
    """Of the template, or None if the launcher is one kernel."""
    defines: tuple[str, ...]

    def __repr__(self) -> str:
        return repr((self.instance and self.instance.name(""), self.defines))


class Variants:
    """`template` and `defines` have the names that are tuned in each way."""

    def __init__(
        self,
        kernel: Any,
        arguments: Sequence[Any],
        template: Collection[str],
        defines: Mapping[str, Iterable[Any]],
        package: str,
    ) -> None:
        self.kernel, self._arguments = kernel, arguments
        self._template, self._defines = template, defines
        self._spell = import_module(
            f"{package}._launch.families.templates"
        ).spell_argument
        self.module = LiveModule.of(kernel)
        is_family = hasattr(kernel, "launcher_for")
        if template and not is_family:
            raise TypeError(
                f"`template` needs a template, and {kernel.__name__} is one kernel"
            )
        if is_family and not template:
            self.kernel = kernel.launcher_for(*arguments)
        if defines:
            self._require_macros()

    def _require_macros(self) -> None:
        if self.module is None:
            raise TypeError(
                "`defines` needs a kernel from load(), which knows its source"
            )
        request = self.module.request
        scanner = IncludeScanner(request.include_dirs, ())
        files = [
            file for each in request.sources for file in scanner.scan(each).user_files
        ]
        code = "\n".join([*(file.code() for file in files), *request.defines])
        for name, values in self._defines.items():
            escaped = re.escape(name)
            if not re.search(rf"\b{escaped}\b", code):
                raise ValueError(
                    f"`defines` has `{name}`, which the source does not use"
                )
            if (
                isinstance(values, list | tuple)
                and None in values
                and name in (d.partition("=")[0] for d in request.defines)
            ):
                raise ValueError(
                    f"`{name}` cannot be None, since load() has defined it"
                )
            is_defined = re.search(rf"#\s*define\s+{escaped}\b", code)
            if is_defined and not re.search(
                rf"(ifn?def\s|defined)[\s(]*{escaped}\b", code
            ):
                raise ValueError(
                    f"the source defines `{name}` itself; put `#ifndef {name}` around that"
                )

    def parameters(self) -> list[str]:
        """The names of the kernel's parameters."""
        if self._template:
            any_instance = dict.fromkeys(self._template, "0")
            template = self.kernel._instance_for(any_instance, self._arguments).template
            return list(template.parameters)
        return [each.name for each in self.kernel._signature.parameters]

    def variant(self, configuration: Configuration) -> Variant:
        defines = tuple(
            f"{n}={self._macro(configuration[n])}"
            for n in self._defines
            if configuration[n] is not None
        )
        known = {name: self._spell(configuration[name]) for name in self._template}
        instance = self.kernel._instance_for(known, self._arguments) if known else None
        return Variant(instance, defines)

    def _macro(self, value: Any) -> str:
        # `_spell` is for templates: it refuses a float, and writes a bool as a word.
        if isinstance(value, bool):
            return str(int(value))
        return (
            repr(float(value)) if isinstance(value, float) else str(self._spell(value))
        )

    def launcher(self, variant: Variant) -> Any:
        instance, defines = variant
        if not (instance or defines):
            return self.kernel
        if self.module is None:
            return self.kernel._launcher_of(instance)
        unit, name, own = self.module.source_of(self.kernel)
        name = instance.name(name) if instance else name
        kept = [each for each in own if each.partition("=")[0] not in self._defines]
        return self.module.launcher(unit, name, (*kept, *defines), quiet=True)

    def compile(
        self, variants: Collection[Variant], advance: Callable[[], object]
    ) -> Mapping[Variant, Any]:
        """The launcher of each, or else the reason as text."""

        def compile_one(variant: Variant) -> Any:
            try:
                return self.launcher(variant)
            except (Failure, TypeError) as error:
                return str(error)

        workers = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        try:
            futures = {each: workers.submit(compile_one, each) for each in variants}
            for _ in as_completed(futures.values()):
                advance()
            return {variant: future.result() for variant, future in futures.items()}
        finally:
            workers.shutdown(cancel_futures=True)
