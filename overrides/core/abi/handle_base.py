"""The base of the handles: owning, lending and closing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from ctypes import c_uint64
from functools import partial
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar
from weakref import ref

from ..driver import bindings as driver
from ..driver.interrupts import RLock, checked_once
from ..driver.loader import bindings
from ..lifetime.backlog import make_room
from ..lifetime.context_state import ContextState, call_stalling, current_context, lock
from ..lifetime.history import READ, WRITE
from ..lifetime.release import drain, parked, release_if_idle
from ..lifetime.resource import Resource
from ..lifetime.shutdown import closers_of_callbacks
from ..lifetime.span import Need, whole
from ..type_names import type_name
from .codecs import ADDRESS, Integer
from .handle_codec import HandleCodec
from .number_types import Int
from .releasers import PROMPT, THREAD_BOUND, plan_release

__all__ = ["Handle"]

_T = TypeVar("_T")
Made = TypeVar("Made")
_H = TypeVar("_H", bound="Handle")

_new = object.__new__

unowned_cells: dict[int, c_uint64] = {}
"""By value: the cell of an `Unowned` that is handing its object over."""


class Handle:
    """A driver object. Handles compare by value, and an owning handle releases the object."""

    _c_name: ClassVar[str]
    _attribute: ClassVar[str]
    """The name of the attribute that holds the bindings' object. It differs for each
    class, and closing deletes it, so one lookup checks both the type and the state."""
    _storage: ClassVar[Integer] = ADDRESS
    _codec: ClassVar[HandleCodec]
    _is_copied: ClassVar[bool] = False
    _is_context: ClassVar[bool] = False
    _is_memory: ClassVar[bool] = False
    """Whether it is memory that calls read or write, such as a CUDA array."""
    _is_in_graph: ClassVar[bool] = False
    """Whether it points into a graph, and so is among a resource's `graph_handles`."""
    _resource_class: ClassVar[type[Resource]] = Resource
    _owners: ClassVar[dict[int, ref[Resource]]]
    """The owned resources by value, so that all handles of one object share its
    `Resource`."""

    _value: int
    _resource: Resource
    _home: Any
    """The bindings' object for the context that methods run in, or None. A default
    here would keep Python from specializing the lookup that every method makes."""
    _parent: Handle | None = None
    _releaser: tuple[object, ...] | None = None
    """If it owns the resource: the C function that releases it, and its arguments."""
    _is_foreign = False
    """Whether the package knows no owner of the resource."""
    _is_constant = False
    """Whether all of the program shares this handle, so that `close` must leave it."""
    _is_destroyed = False
    """Whether the driver has destroyed the object, even if its `Resource` is still held."""
    _lock = lock
    """Held by calls on objects that are not thread-safe in the driver, such as graphs.
    Releases hold it too: destroying a clone of a graph changes the original."""

    def __init_subclass__(cls) -> None:
        cls._owners = {}
        if hasattr(cls, "_attribute"):
            cls._codec = HandleCodec(cls)

    def __init__(self) -> None:
        name = type(self).__name__
        raise TypeError(f"a {name} comes from a function, or from {name}.from_handle()")

    @classmethod
    def from_handle(cls, value: Int) -> Self:
        """Borrows the object with the raw handle `value`. Its owner must keep it alive."""
        return cls._lend(cls._storage._check(value, "value"))

    @property
    def value(self) -> int:
        """The raw handle, which is valid for as long as this handle is open."""
        self._check(self, "self")
        return self._value

    @property
    def closed(self) -> bool:
        return not hasattr(self, "_resource")

    def detach(self) -> int:
        """Closes this handle without releasing the resource, and returns its number."""
        value, resource = self.value, self._resource
        if self._releaser is None:
            raise ValueError(f"{self!r} is borrowed, and so cannot be given away")
        self._disown(value, resource)
        if resource.kept or resource.payload is not None:
            _given_away[type(self), value] = resource
        del resource
        self.close()
        return value

    def close(self) -> None:
        """Closes this handle. The resource is released once nothing else uses it."""
        if self._is_constant:
            return
        # In this order, a call that races with it always finds the handle closed.
        resource = vars(self).pop("_resource", None)
        self._let_go()
        if resource is not None:
            key = id(resource) if resource.release_waits else 0
            del resource
            drain()
            if key and parked:
                release_if_idle(key)

    def _let_go(self) -> None:
        """Drops whatever else of this handle holds its resource."""
        vars(self).pop(self._attribute, None)
        self._parent = self._home = None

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
        if not hasattr(value, "_resource"):
            what = "this" if name == "self" else f"`{name}`: the"
            raise ValueError(f"{what} {type(value).__name__} is closed")
        return value

    @classmethod
    def _need(cls, resource: Resource, name: str) -> Need:
        """What a call needs for the parameter or field `name`: a span if it is memory."""
        if not cls._is_memory:
            return resource
        return whole(resource, READ if name.startswith("src") else WRITE)

    @classmethod
    def _refuse(cls, value: object, name: str) -> NoReturn:
        raise TypeError(f"`{name}` must be a {cls.__name__}, not {type_name(value)}")

    @classmethod
    def _raw(cls, value: int) -> Any:
        """The bindings' object for `value`. This method replaces itself with its class."""
        base = getattr(bindings(), cls._c_name, None)
        slots = {"__slots__": ("resource", "number")} if base else {}
        raw_class = type(cls._c_name, (base or int,), slots)
        setattr(cls, "_raw", raw_class)  # noqa: B010
        return raw_class(value)

    @classmethod
    def _wrap(cls, value: int, resource: Resource) -> Self:
        return _new(cls)._bind(value, resource)

    def _bind(self, value: int, resource: Resource) -> Self:
        cls = type(self)
        # A call in progress holds `raw`, and through it the resource. A call through
        # ctypes reads `raw.number`, which is quicker than `int(raw)`.
        raw = cls._raw(value)
        raw.resource = self._resource = resource
        raw.number = self._value = value
        setattr(self, cls._attribute, raw)
        context = resource.context
        self._home = context and context.raw
        if cls._is_in_graph:
            resource.graph_handles.add(self)
        return self

    @classmethod
    def _lend(cls, value: int, source: Resource | None = None) -> Self:
        """A borrowed handle. It keeps alive the object's owner if known, or else `source`."""
        if value in cls._owners:
            source = cls._owner_of(value) or source
        if source is not None and not source.is_opaque:
            return cls._wrap(value, source)
        self = cls._wrap(value, cls._resource_class())
        self._is_foreign = True
        if source is not None:
            self._resource.keep(None, [source])
        return self

    @classmethod
    def _owner_of(cls, value: int) -> Resource | None:
        owner = cls._owners.get(value)
        resource = owner() if owner else None
        # A resource with a serial has retired, and is only waiting to be released.
        return resource if resource and not resource.serial else None

    @classmethod
    def _lend_if_any(cls, value: int, source: Resource | None = None) -> Self | None:
        return cls._lend(value, source) if value else None

    @classmethod
    def _lend_all(cls, values: Sequence[int], source: Resource | None) -> list[Any]:
        """`_lend_if_any` of each of `values`."""
        if cls._is_in_graph and source and not cls._owners and all(values):
            # A graph can have thousands of nodes.
            return [cls._wrap(value, source) for value in values]
        return [cls._lend_if_any(value, source) for value in values]

    @classmethod
    def _own(
        cls,
        value: int,
        releaser: str,
        *arguments: object,
        keep: Iterable[Need] = (),
    ) -> Self:
        """A handle that releases `value` by calling `releaser` with `arguments`."""
        release = (releaser, *arguments) if arguments else (releaser, value)
        resource = cls._resource_class(cls._context_of(value))
        plan_release(resource, releaser)
        resource.is_copied = cls._is_copied
        if keep:
            resource.keep(None, keep)
        call, reference = release_of(cls, value, release), ref(resource)
        cell = cell_of(value)
        # No interrupt can split this, so the object always has exactly one owner.
        resource.release, cls._owners[value], cell.value = call, reference, 0
        self = cls._wrap(value, resource)
        self._releaser = release
        if keep and any(kept.calls_back for kept in resource.needs()):
            self._close_at_exit()
        make_room()
        return self

    def _close_at_exit(self) -> None:
        """For an owner of callbacks: the driver must not call an interpreter that has ended."""
        closers_of_callbacks[self._value] = partial(_close_if_alive, ref(self))

    @classmethod
    def _disown(cls, value: int, resource: Resource) -> None:
        """Gives up ownership, so that this package will not release the object."""
        resource.release = resource.release_on = None
        resource.release_waits = False
        cls._owners.pop(value, None)

    @classmethod
    def _context_of(cls, value: int) -> ContextState | None:
        return current_context()

    def _release_by(self, releaser: str, *arguments: object) -> None:
        """Implements the generated function for `releaser`, such as `cuStreamDestroy`."""
        wanted = (releaser, *(arguments or (self._value,)))
        if self._is_foreign:
            with self._lock if self._is_in_graph else nullcontext():
                release = release_of(type(self), self._value, wanted)
                if releaser in PROMPT or releaser in THREAD_BOUND:
                    release()
                else:
                    call_stalling(current_context(), release)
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
        try:
            resource = self._resource
        except AttributeError:
            raise ValueError(f"this {type(self).__name__} is closed") from None
        context = resource.context
        if context is None or driver.cuCtxGetCurrent()[1] == context.raw:
            return function(*args, **kwargs)
        with context:
            return function(*args, **kwargs)

    def _adopt(self, made: Made) -> Made:
        """Makes the new handle `made` a child of this handle's `Ctx`, which will close it."""
        if self._parent is not None:
            self._parent._adopt(made)
        return made


class ValueHandle(Handle):
    """A handle that is only a number, such as a device. One object serves each value."""

    _known: ClassVar[dict[int, Any]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._known = {}

    def close(self) -> None:
        """Does nothing, since there is nothing to release."""

    @classmethod
    def _lend(cls, value: int, source: Resource | None = None) -> Self:
        try:
            self: Self = cls._known[value]
        except KeyError:
            self = cls._known[value] = cls._wrap(value, Resource())
        return self

    @classmethod
    def _lend_if_any(cls, value: int, source: Resource | None = None) -> Self:
        return cls._lend(value)


class Constant(Generic[_H]):
    """A handle defined by a macro. It is made on first use, since it needs the bindings."""

    def __init__(self, value: int) -> None:
        self._value = value

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type[_H]) -> _H:
        handle = owner._wrap(self._value, Resource())
        handle._is_constant = True
        setattr(owner, self._name, handle)
        return handle


_given_away: dict[tuple[type, int], Resource] = {}
"""Detached resources that keep others alive, until a borrowed handle releases them."""


def lock_of(handle: object) -> RLock:
    """The lock for a call on `handle`, which has not been checked yet and may be anything."""
    return handle._lock if isinstance(handle, Handle) else Handle._lock


def cell_of(value: int) -> c_uint64:
    """What a new owner of `value` sets to 0, in the step in which it takes over."""
    return unowned_cells.get(value) or c_uint64()


def release_of(
    cls: type[Handle], value: int, call: tuple[Any, ...]
) -> Callable[[], None]:
    """What makes `call`, which is the name of a C function and its arguments."""
    return partial(_release, cls, value, checked_once(*call))


def _release(cls: type[Handle], value: int, call: Callable[[], None]) -> None:
    # After an interrupted release, the value may be a new object's.
    if cls._owner_of(value) is None:
        cls._owners.pop(value, None)
        closers_of_callbacks.pop(value, None)
    call()


def _close_if_alive(reference: ref[Handle]) -> None:
    if handle := reference():
        handle.close()
