"""The module that `load` returns."""

import importlib
import keyword
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ...kernels import pickling
from ...kernels.live_module import LiveModule
from .calls import python_function
from .model import Exports


class LoadedFile:
    """`module` is what the user gets. A pickle of one of its functions holds all this."""

    def __init__(self, file: str, exports: Exports, wrappers: LiveModule) -> None:
        self._file, self._exports, self._wrappers = file, exports, wrappers
        self.name = _name_for(wrappers)
        self.module = ModuleType(Path(file).stem, f"The functions of {file}.")
        members: dict[str, Any] = {}
        for struct in exports.structs:
            if struct.name and hasattr(wrappers.module, struct.symbol):
                kind = members[struct.name] = getattr(wrappers.module, struct.symbol)
                kind.__name__ = struct.name
        cu = importlib.import_module(wrappers.package)
        for function in exports.functions:
            wrapper = getattr(wrappers.module, function.symbol)
            members[function.name] = python_function(function, wrapper, cu)
            members[function.name].__module__ = pickling.ModuleName(self)
        for name in [each for each in members if keyword.iskeyword(each)]:
            alias = name
            while alias in members:
                alias += "_"
            members[alias] = members[name]
        vars(self.module).update(members, __getattr__=self._missing)
        pickling.register(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self._file, self._exports, self._wrappers)

    def _missing(self, name: str) -> NoReturn:
        absent = f"{self._file} has no function `{name}`"
        raise AttributeError(self._exports.left_out.get(name, absent))


def _name_for(wrappers: LiveModule) -> str:
    return f"{wrappers.name}_in_c"


def _revive(file: str, exports: Exports, wrappers: LiveModule) -> object:
    with pickling.lock:
        known = pickling.owner_of(_name_for(wrappers))
        return known or LoadedFile(file, exports, wrappers)
