"""Lets pickle find the functions and classes of a module from `load`, and keeps none alive.

Pickle stores a function or a class as its module's name and its own, and looks the module
up in `sys.modules`. So the name brings the module along, and the entry there is weak.
"""

import sys
import threading
import weakref
from operator import attrgetter
from types import ModuleType
from typing import Any, Protocol, Self


class Owner(Protocol):
    """What made a module. When it is unpickled, it finds or makes that module again."""

    name: str
    module: ModuleType


class ModuleName(str):
    """Each function and class has it as its `__module__`, and so keeps the `owner`."""

    owner: Owner

    def __new__(cls, owner: Owner) -> Self:
        self = super().__new__(cls, owner.name)
        self.owner = owner
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # As an argument, the owner stays in the unpickler's memo while that looks up names.
        return attrgetter("name"), (self.owner,)


_owners: dict[str, weakref.ref[Owner]] = {}
lock = threading.RLock()
"""Held to change the entries, or to make a module unless its name has one."""


def owner_of(name: str) -> Owner | None:
    reference = _owners.get(name)
    return reference() if reference else None


def register(owner: Owner) -> None:
    """Gives the owner's module an entry, and removes those of collected modules.

    The collector must not do that itself, since it may run amid a loop over `sys.modules`.
    """
    name, entry = owner.name, ModuleType(owner.name)

    def look_up(attribute: str) -> Any:
        if (found := owner_of(name)) is None:
            raise AttributeError(f"the module {name} has been collected")
        return getattr(found.module, attribute)

    vars(entry)["__getattr__"] = look_up
    with lock:
        for collected in [each for each in _owners if owner_of(each) is None]:
            sys.modules.pop(collected, None)
            del _owners[collected]
        _owners[name], sys.modules[name] = weakref.ref(owner), entry
