"""Tools that read a package, such as `typing` and `inspect`, work on all that is public."""

import inspect
import traceback
import typing

import numpy as np
import pytest

import cu


def public_definitions():
    """Each public class and function, and each public method and property of the classes."""
    for name, thing in vars(cu).items():
        if name[0] != "_" and (inspect.isclass(thing) or inspect.isfunction(thing)):
            yield name, thing
            for member, each in vars(thing).items() if inspect.isclass(thing) else ():
                if type(each) is property:
                    each = each.fget
                each = inspect.unwrap(getattr(each, "__func__", each)) if each else None
                is_ours = inspect.isfunction(each) and each.__module__.startswith("cu.")
                is_public = not member.startswith("_") or member.endswith("__")
                if is_ours and is_public and member != "__new__":
                    yield f"{name}.{member}", each


def test_every_annotation_resolves():
    definitions = dict(public_definitions())
    assert len(definitions) > 1300
    failures = {}
    for name, each in definitions.items():
        try:
            typing.get_type_hints(each)
        except (NameError, TypeError, AttributeError) as error:
            failures[name] = error
    assert not failures
    assert np.generic in typing.get_args(
        typing.get_type_hints(cu.Function.launch)["args"]
    )


def test_every_definition_has_its_source():
    for name, each in public_definitions():
        # Finding a class parses its whole file, so a sample stands for those of a kind.
        if not inspect.isclass(each) or sum(map(ord, name)) % 8 == 0 or "Error" in name:
            assert each.__name__ in inspect.getsource(each), name


def test_a_traceback_names_an_error_as_programs_do(ctx):
    with pytest.raises(cu.InvalidDeviceError) as caught:
        cu.device_get(99)
    (line,) = traceback.format_exception_only(caught.value)
    assert line.startswith("cu.InvalidDeviceError: cuDeviceGet")
