"""Checks the generated calls against the installed bindings, if the versions match."""

import inspect

from ..bind.routes import BINDINGS
from ..bind.wrappers import Api
from ..support.diagnostics import Failure
from .functions import bindings_arguments


def check_against_bindings(api: Api) -> None:
    calls = {
        name: bindings_arguments(wrapper)
        for name, wrapper in api.wrappers.items()
        if wrapper.route is BINDINGS
    }
    for name, message in _mismatches(api, calls):
        raise Failure(api.header.functions[name].place, message)


def _mismatches(api: Api, calls: dict[str, list[str]]) -> list[tuple[str, str]]:
    try:
        from cuda.bindings import driver
    except ImportError:
        return []
    if api.header.version != driver.CUDA_VERSION:
        return []
    found = []
    for name, ours in calls.items():
        # A function that the bindings lack raises its own error when it is called.
        function = getattr(driver, name, None)
        theirs = list(inspect.signature(function).parameters) if function else ours
        c_names = {p.name for p in api.header.functions[name].parameters}
        # The bindings rename a few parameters, but never to the name of another.
        if len(ours) != len(theirs) or any(
            our != their and their in c_names
            for our, their in zip(ours, theirs, strict=True)
        ):
            message = (
                f"{name} would be called with ({', '.join(ours)}), but cuda-bindings "
                f"takes ({', '.join(theirs)}); correct its roles, or set `direct = true`"
            )
            found.append((name, message))
    return found
