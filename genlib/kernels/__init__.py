"""Compiles CUDA C++ files into device code, and writes typed launchers for them.

`build` turns a `Request` into a `Program`, and `emit` writes the program as a Python
module. Read in this order::

    request, program, ctype     the input and the result of a build, as dataclasses
    compilers/                  finds and runs NVIDIA's compilers
    describe/                   signatures and variables, from the compiled code
    declarations/               templates and default values, from the source's text
    host/                       a library of host functions, and their signatures
    building/                   the whole build: it plans, looks in the cache, compiles
    emit/                       the text of the launcher module
    command, loading            the entry points, with `options` and `notes`
    live_module                 a module from `load`, which compiles instances later
    pickling                    how pickle finds such a module
    tuning/                     `tune`
"""

from .building.builder import build
from .loading import load
from .program import Program
from .request import Request, Text
from .tuning.results import Tuned
from .tuning.tuner import tune

__all__ = ["Program", "Request", "Text", "Tuned", "build", "load", "tune"]
