"""User objects, whose references the handle and the graphs share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import cu
from cu._api import graph as generated
from cu._core.abi.callbacks import report_errors_of
from cu._core.abi.codecs import UINT32
from cu._core.abi.unowned import Unowned
from cu._core.driver.explain import call
from cu._core.driver.interrupts import once
from cu._core.lifetime.fences import UserObjectFence
from cu._core.lifetime.release import drain
from cu._core.lifetime.resource import Resource
from cu._core.lifetime.resource_types import UserObjectResource
from genlib.override import replaces


class UserObject(cu.UserObject):
    _resource_class = UserObjectResource


@replaces("cuUserObjectCreate")
def user_object_create(destroy: Callable[[], object]) -> cu.UserObject:
    """An object that graphs can retain. The handle owns one reference.

    `destroy` runs soon after the last reference goes, and may call CUDA.
    """
    if not callable(destroy):
        raise TypeError(f"`destroy` must be callable, not {type(destroy).__name__}")
    made = Unowned(cu.UserObject, "cuUserObjectRelease", Unowned.OBJECT, 1)
    watcher = Resource()
    watcher.fences = [fence := UserObjectFence()]
    fence.create(made.cell)
    watcher.release = partial(report_errors_of, once(destroy))
    return made.own()


def _add_extra_references(user_object: cu.UserObject, change: int) -> int:
    """Adds `change` to the handle's count of extra references, and returns the count."""
    resource = cu.UserObject._check(user_object, "user_object")._resource
    assert isinstance(resource, UserObjectResource)
    resource.extra_references = max(resource.extra_references + change, 0)
    return resource.extra_references


@replaces("cuUserObjectRetain")
def user_object_retain(user_object: cu.UserObject, count: cu.Int = 1) -> None:
    """Adds `count` references, which `user_object_release` must give back."""
    raw = cu.UserObject._check(user_object, "user_object")._user_object
    count = UINT32._check(count, "count")
    call("cuUserObjectRetain", raw, count)
    _add_extra_references(user_object, count)


def _give_up(user_object: cu.UserObject, count: cu.Int) -> bool:
    """Subtracts `count` from the handle's references. Returns whether none is left."""
    extra, count = _add_extra_references(user_object, 0), UINT32._check(count, "count")
    if count > extra + 1 and not user_object._is_foreign:
        raise ValueError(
            f"`count` is {count}, but the handle has {extra + 1} references"
        )
    _add_extra_references(user_object, -count)
    return count > extra and not user_object._is_foreign


@replaces("cuUserObjectRelease")
def user_object_release(user_object: cu.UserObject, count: cu.Int = 1) -> None:
    """Gives back `count` references. With the last of them, the handle is closed."""
    value = user_object.detach() if _give_up(user_object, count) else user_object._value
    call("cuUserObjectRelease", value, int(count))
    drain()


@replaces("cuGraphRetainUserObject")
def graph_retain_user_object(
    graph: cu.Graph,
    user_object: cu.UserObject,
    count: cu.Int = 1,
    *,
    move: bool = False,
) -> None:
    """Gives `graph` references: new ones, or with `move` those of the handle."""
    cu.Graph._check(graph, "graph")
    is_last = move and _give_up(user_object, count)
    try:
        generated.graph_retain_user_object(graph, user_object, count, int(move))  # type: ignore[arg-type]
    except cu.Error:
        _add_extra_references(user_object, int(count) * move)
        raise
    if is_last:
        user_object.detach()
