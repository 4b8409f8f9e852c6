"""Notes which C functions have succeeded, if `CU_TEST_TALLY` names a file for them.

Each process appends a name when it first succeeds there, so a crash loses nothing.
"""

import os
import re
import textwrap
from functools import cache
from pathlib import Path

import cu
from cu._core.driver import bindings, direct, loader

FILE = os.environ.get("CU_TEST_TALLY", "")


def functions():
    index = Path(cu.__file__).with_name("INDEX.md").read_text()
    return re.findall(r"^\| `(cu\w+)`", index, re.MULTILINE)


@cache
def _note(name):
    with open(FILE, "a") as file:
        file.write(f"{name}\n")


def _watched(name, function):
    def check(result, *_):
        if (result[0] if isinstance(result, tuple) else result) == 0:
            _note(name)
        return result

    if hasattr(function, "errcheck"):
        # It must stay a ctypes function, since `cu` sets its types and takes its address.
        function.errcheck = check
        return function

    def call(*arguments):
        return check(function(*arguments))

    call.__name__ = name
    return call


@cache
def start():
    """Watches both roads to the driver. Arguments and results pass unchanged."""
    if not FILE:
        return
    for namespace in map(vars, (loader.bindings(), bindings, direct)):
        for name in namespace.keys() & functions():
            namespace[name] = _watched(name, namespace[name])
    find = direct.entry_point
    direct.entry_point = lambda name: _watched(name, find(name))


def report():
    names, succeeded = functions(), set(Path(FILE).read_text().split())
    missing = [name for name in names if name not in succeeded]
    figure = f"{len(names) - len(missing)} of {len(names)} functions succeeded"
    return f"{figure}. The others:\n{textwrap.fill(' '.join(missing), 88)}"
