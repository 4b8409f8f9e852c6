"""Compiles CUDA C++ files into device code, and writes typed launchers for them.

`build` turns a `Request` into a `Program`, and `emit` writes the program as a Python
module. Read in this order::

    request, program, ctype     the input and the result of a build, as dataclasses
    builder                     the whole build: it plans, looks in the cache, compiles
    plan, flags, archs          the checked settings
    toolkit, includes, cache    finding the compilers, the headers and earlier results
    compilation                 one source, from text to cubins
    frontend, nvrtc, nvcc       C++ to PTX; `standins` has the headers that NVRTC lacks
    ptx, selection, ptxas       pruning the PTX to the chosen kernels, and assembling it
    signatures                  parameters and variables, from the debug information,
                                with `dwarf`, `layout`, `spelling` and `symbols`
    variable_access             how each kernel accesses the module's variables,
                                with `reach` and `local_statics`
    emit, emit_types, names     the text of the launcher module
    command, loading            the entry points, with `options` and `notes`
"""

from .builder import build
from .loading import load
from .program import Program
from .request import Request, Text

__all__ = ["Program", "Request", "Text", "build", "load"]
