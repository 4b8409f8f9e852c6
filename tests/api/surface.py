"""The header under test, and where each of its declarations lies in `cu`."""

from cuda.bindings import driver as bindings
from standin.install import header
from standin.wire import locate as locate_in

import cu
from genlib.bind.roles import ROLES
from genlib.bind.routes import CTYPES
from genlib.bind.tables import load_tables
from genlib.pipeline import PROJECT_OVERRIDES, make_package

LOADED = header()
HEADER = LOADED.header
TABLES = load_tables([PROJECT_OVERRIDES], HEADER.version)
_PACKAGE = make_package(HEADER, "cuda.h", [PROJECT_OVERRIDES])
API = _PACKAGE.api
FUNCTIONS = _PACKAGE.functions()
METHODS = _PACKAGE.merged.methods()
STATUSES = HEADER.enums["CUresult"].members

_ROLE_NAMES = {cls: name for name, cls in ROLES.items()}


def _is_available(name):
    wrapper = API.wrappers.get(ASKS_FIRST.get(name, name))
    return hasattr(bindings, name) or bool(wrapper and wrapper.route is CTYPES)


ASKS_FIRST = {"cuDeviceGetCliqueInfo": "cuDeviceGetCliqueCount"}
AVAILABLE = list(filter(_is_available, HEADER.functions))
"""The functions that can be called with the installed bindings."""


def role_name(role):
    return _ROLE_NAMES[type(role)]


def function_of(c_name):
    return getattr(cu, FUNCTIONS[c_name])


def handle_class(ctype):
    """The class of a handle type, and None for any other type."""
    names = (API.handles[name].name for name in ctype.typedefs if name in API.handles)
    return getattr(cu, next(names, ""), None)


def struct_class(record):
    return getattr(cu, API.structs[record].name)


def locate(record, path):
    return locate_in(HEADER, record, path)
