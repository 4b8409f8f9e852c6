"""Compiles the C that gives a benchmark its floor."""

import ctypes
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def compiled(source: str) -> ctypes.CDLL:
    """The library made from `source`, a file in this folder, by nvcc."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "floor.so")
        flags = ["-O2", "-shared", "-Xcompiler=-fPIC", "-cudart=none", "-lcuda"]
        command = ["nvcc", *flags, Path(__file__).parent / source, "-o", library]
        subprocess.run(command, check=True)
        return ctypes.CDLL(str(library))
