"""Compiles CUDA C++ files into device code, and finds the kernels' signatures."""

from .builder import build
from .program import Program
from .request import Request, Text

__all__ = ["Program", "Request", "Text", "build"]
