"""The base of the handles: owning, lending and closing."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, Self, TypeVar

from cu import _direct as direct
from cu import _driver as driver
from cu._context import Context, current_context, lock
from cu._error import driver_error
from cu._explain import call
from cu._kinds import ADDRESS, Integer
from cu._life import Life
from cu._loader import bindings
from cu._prototypes import PROTOTYPES
from cu._release import closers_of_callbacks, drain

if TYPE_CHECKING:
    import cu

__all__ = ["Handle"]

_T = TypeVar("_T")
_H = TypeVar("_H", bound="Handle")

_owners: dict[tuple[type, int], weakref.ref[Life]] = {}
"""The owned resources, so that a second handle of one shares its life."""


class Handle:
    """A driver object. Handles compare by value, and those that own it release it."""

    _c_name: ClassVar[str]
    _attribute: ClassVar[str]
    """Where the bindings' object is. Each class has its own name for that, and closing
    deletes it, so one attribute lookup checks both the type and the state."""
    _storage: ClassVar[Integer] = ADDRESS
    _is_copied: ClassVar[bool] = False

    _value: int
    _life: Life
    _home: Any = None
    """The bindings' object for the context that methods run in."""
    _parent: cu.Ctx | None = None
    _releaser: tuple[object, ...] | None = None
    """If it owns the resource: the C function that releases it, and its arguments."""
    _is_foreign = False
    _is_destroyed = False
    """The driver has ended it, whoever may still hold its life."""
    _lock = lock
    """Held by calls on the objects that the driver does not guard, such as graphs.
    Releases hold it too: destroying a clone of a graph changes the original."""

    def __init__(self) -> None:
        name = type(self).__name__
        raise TypeError(f"a {name} comes from a function, or from {name}.from_handle()")

    @classmethod
    def from_handle(cls, value: int) -> Self:
        """Borrows the object that the driver calls `value`. Its owner must keep it."""
        return cls._lend(cls._storage._check(value, "value"))

    @property
    def value(self) -> int:
        """The driver's number for it, which is good for as long as this is open."""
        self._check(self, "self")
        return self._value

    @property
    def closed(self) -> bool:
        return not hasattr(self, "_life")

    def detach(self) -> int:
        """Closes this handle without releasing the resource, and returns its number."""
        value, life = self.value, self._life
        if self._releaser is None:
            raise ValueError(f"{self!r} is borrowed, and so cannot be given away")
        self._disown(value, life)
        if life.kept or life.payload is not None:
            _given_away[type(self), value] = life
        del life
        self.close()
        return value

    def close(self) -> None:
        """Ends this handle. The resource goes as soon as nothing else uses it."""
        vars(self).pop(self._attribute, None)
        self._parent = self._home = None
        if vars(self).pop("_life", None) is not None:
            drain()

    def __enter__(self) -> Self:
        return self._check(self, "self")

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Handle) and other._attribute == self._attribute:
            return other._value == self._value
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ""
        return f"<{type(self).__name__} {self._value:#x}{state}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")

    @classmethod
    def _check(cls, value: Any, name: str) -> Self:
        if not isinstance(value, cls):
            cls._refuse(value, name)
        if not hasattr(value, "_life"):
            what = "this" if name == "self" else f"`{name}`: the"
            raise ValueError(f"{what} {type(value).__name__} is closed")
        return value

    @classmethod
    def _refuse(cls, value: object, name: str) -> NoReturn:
        raise TypeError(
            f"`{name}` must be a {cls.__name__}, not {type(value).__name__}"
        )

    @classmethod
    def _wrap(cls, value: int, life: Life) -> Self:
        self = cls.__new__(cls)
        # A call in progress holds this object, and through it the resource.
        raw = _raw_class(cls._c_name)(value)
        raw.life, raw._as_parameter_ = life, value
        setattr(self, cls._attribute, raw)
        self._value, self._life = value, life
        if life.context:
            self._home = life.context.raw
        return self

    @classmethod
    def _lend(cls, raw: Any, source: Life | None = None) -> Self:
        """A handle that keeps `source` alive, or the resource's owner if it has one."""
        value = int(raw)
        life = cls._owner_of(value) or source
        self = cls._wrap(value, life or Life())
        self._is_foreign = life is None
        return self

    @classmethod
    def _owner_of(cls, value: int) -> Life | None:
        owner = _owners.get((cls, value))
        life = owner() if owner else None
        # One that has retired is only waiting for its release.
        return life if life and not life.serial else None

    @classmethod
    def _lend_if_any(cls, raw: Any, source: Life | None = None) -> Self | None:
        return cls._lend(raw, source) if int(raw) else None

    @classmethod
    def _own(
        cls, raw: Any, releaser: str, *arguments: object, keep: Iterable[Life] = ()
    ) -> Self:
        """A handle that releases `raw` by calling `releaser` with `arguments`."""
        value = int(raw)
        arguments = arguments or (value,)
        life = Life(cls._context_of(value))
        life.release = partial(cls._release, value, releaser, arguments)
        life.is_copied = cls._is_copied
        _owners[cls, value] = weakref.ref(life)
        self = cls._wrap(value, life)
        self._releaser = (releaser, *arguments)
        if keep := tuple(keep):
            life.keep(None, keep)
            if any(kept.calls_back for kept in keep):
                closers_of_callbacks[value] = partial(
                    _close_if_alive, weakref.ref(self)
                )
        return self

    @classmethod
    def _disown(cls, value: int, life: Life) -> None:
        """Notes that the release is someone else's business from now on."""
        life.release = life.release_on = None
        _owners.pop((cls, value), None)

    @classmethod
    def _context_of(cls, value: int) -> Context | None:
        return current_context()

    @classmethod
    def _release(cls, value: int, releaser: str, arguments: tuple[object, ...]) -> None:
        _owners.pop((cls, value), None)
        closers_of_callbacks.pop(value, None)
        _call_releaser(releaser, *arguments)

    def _release_by(self, releaser: str, *arguments: object) -> None:
        """What a direct call of the function `releaser` does."""
        wanted = (releaser, *(arguments or (self._value,)))
        if self._is_foreign:
            _call_releaser(*wanted)
            _given_away.pop((type(self), self._value), None)
        elif self._releaser is None:
            raise ValueError(
                f"{self!r} is borrowed: close what it came from. If it is yours to "
                "release, as a graph's allocation is, pass from_handle(its value)"
            )
        elif self._releaser != wanted:
            name, *own = self._releaser
            raise ValueError(f"{self!r} is released by {name}{tuple(own)}; use close()")
        self.close()

    def _visit(self, function: Callable[..., _T], /, *args: Any, **kwargs: Any) -> _T:
        """Calls `function` with this handle's context current."""
        life = self._check(self, "self")._life
        context = life.context
        if context is None or driver.cuCtxGetCurrent()[1] == context.raw:
            return function(*args, **kwargs)
        with context:
            return function(*args, **kwargs)

    def _adopt(self, made: _T) -> _T:
        """Notes that `made` came through this handle, and so through its `Ctx`."""
        # Of several results, the handle comes first.
        handle: Any = made[0] if isinstance(made, tuple) else made
        if handle._releaser and (parent := self._owning_ctx()) is not None:
            handle._parent = parent
            life = handle._life
            if life.context is not None:
                life.context.children[id(life)] = weakref.ref(handle)
        return made

    def _owning_ctx(self) -> cu.Ctx | None:
        return self._parent


class ValueHandle(Handle):
    """A handle that is only a number, such as a device. One object serves each value."""

    _known: ClassVar[dict[int, Any]]

    def __init_subclass__(cls) -> None:
        cls._known = {}

    def close(self) -> None:
        """Does nothing, since there is nothing to release."""

    @classmethod
    def _lend(cls, raw: Any, source: Life | None = None) -> Self:
        try:
            self: Self = cls._known[int(raw)]
        except KeyError:
            self = cls._known[int(raw)] = cls._wrap(int(raw), Life())
        return self

    @classmethod
    def _lend_if_any(cls, raw: Any, source: Life | None = None) -> Self:
        return cls._lend(raw)


class Constant(Generic[_H]):
    """A handle that a macro names. It is made on first use, since it needs the bindings."""

    def __init__(self, value: int) -> None:
        self._value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type[_H]) -> _H:
        handle = owner._wrap(self._value, Life())
        vars(handle)["close"] = lambda: None
        setattr(owner, self._name, handle)
        return handle


_given_away: dict[tuple[type, int], Life] = {}
"""Detached resources that still need others, until they come back to be released."""


def lock_of(handle: object) -> threading.RLock:
    """The lock for a call on `handle`, even if that is about to be refused."""
    return handle._lock if isinstance(handle, Handle) else Handle._lock


def _call_releaser(releaser: Any, *arguments: object) -> None:
    if releaser not in PROTOTYPES:
        call(releaser, *arguments)
    elif status := getattr(direct, releaser)(*arguments):
        raise driver_error(status, releaser)


def _close_if_alive(reference: weakref.ref[Handle]) -> None:
    if handle := reference():
        handle.close()


@cache
def _raw_class(c_name: str) -> Any:
    base = getattr(bindings(), c_name, None)
    slots = {"__slots__": ("life", "_as_parameter_")} if base else {}
    return type(c_name, (base or int,), slots)
