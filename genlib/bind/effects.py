"""A call's effects that no prototype shows, such as releasing, waiting or queueing.

A function's name only hints at these. Where it does, the tables must confirm or deny
the effect.
"""

from collections.abc import Iterator

from ..header.declarations import Function
from . import naming
from .model import HandleClass
from .report import Unsure, remedy
from .types.binder import TypeBinder
from .wrappers import Wrapper

_RELEASING = {"Destroy", "Free", "Release", "Unregister", "Deregister", "Unload"}
_RELEASING |= {"Close", "Detach", "Delete", "Dispose", "Dealloc"}
_QUEUEING = {"Memcpy", "Memset", "Cpy", "Copy", "Launch"}


def released_by(binder: TypeBinder, function: Function) -> str:
    """The C type of the handle that `function` releases, if it does."""
    entry = binder.tables.entry("functions", function.name)
    if "releases" in entry:
        return entry.text("releases")
    handles = _handles(binder, function)
    is_alone = len(function.parameters) == len(handles) == 1
    return handles[0].c_name if is_alone and function.name.endswith("Destroy") else ""


def require_known_effects(binder: TypeBinder, wrapper: Wrapper) -> None:
    name = wrapper.c.name
    for key, question, answers in _questions(binder, wrapper):
        if key not in binder.tables.entry("functions", name):
            remedies = {way: remedy(name, **{key: a}) for way, a in answers.items()}
            raise Unsure(question, remedies)


def _questions(
    binder: TypeBinder, wrapper: Wrapper
) -> Iterator[tuple[str, str, dict[str, str | bool]]]:
    """Yields the table key that is needed, the question, and possible values by title."""
    words = set(naming.words(wrapper.c.name))
    handles = [h for h in _handles(binder, wrapper.c) if "plain" not in h.traits]
    has_output = any(role.output for role in wrapper.roles)
    if words & _RELEASING and handles and not has_output:
        answers: dict[str, str | bool] = {
            f"If it releases the `{handle.c_name}`": handle.c_name for handle in handles
        }
        yield "releases", "may release a handle", answers | {"If not": ""}
    if "Synchronize" in words:
        yield "waits", "may wait for work", {"If it does": True, "If not": False}
    if wrapper.queue and "Capture" in words:
        answers = {"If it does": wrapper.queue, "If not": False}
        yield "queue", "may queue work that uses its arguments", answers
    is_held = wrapper.holder or any(role.keeps_resources for role in wrapper.roles)
    is_given = any(role.is_resource for role in wrapper.roles)
    if words & _QUEUEING and is_given and not (wrapper.queue or is_held or has_output):
        answers = {"If it does, on the legacy stream": "legacy", "If not": False}
        yield "queue", "may go on using its arguments after it returns", answers
    not_ready = "CUDA_ERROR_NOT_READY"
    if "Query" in words and not has_output and not_ready in binder.catalog.errors:
        yield "false_on", "may answer by its status", {"If it does": not_ready}


def _handles(binder: TypeBinder, function: Function) -> list[HandleClass]:
    return [h for each in function.parameters if (h := binder.handle(each.type))]
