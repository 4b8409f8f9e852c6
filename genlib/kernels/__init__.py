"""Compiles CUDA C++ files into device code, and writes typed launchers for them."""

from .builder import build
from .loading import load
from .program import Program
from .request import Request, Text

__all__ = ["Program", "Request", "Text", "build", "load"]
