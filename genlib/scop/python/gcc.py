"""Runs gcc, which reads the input as C where nvcc would read it as C++."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ...support.diagnostics import Failure, Place
from ...support.sources import encode

# Errors pass through C's frames as exceptions. `-fwhole-program` hides the file's own names
# from the libraries that it is linked with, and drops `main` and what only that needs.
_FLAGS = ("-O3", "-ffp-contract=off", "-fPIC", "-fexceptions", "-fwhole-program", "-w")


def preprocess(path: Path, text: str, options: Sequence[str]) -> bytes:
    """All that the compiler sees of the file, with the compiler's own version."""
    return _run(path, f"{text}\n\n__VERSION__\n", [*options, "-E", "-P"])


def compile_object(path: Path, text: str, options: Sequence[str]) -> bytes:
    return _run(path, text, [*options, *_FLAGS, "-c"])


def _run(path: Path, text: str, options: Sequence[str]) -> bytes:
    """Reads `text` as if it stood in the folder of `path`."""
    with tempfile.TemporaryDirectory(prefix="genlib.") as name:
        source, output = Path(name, "input.c"), Path(name, "output")
        source.write_bytes(encode(text))
        folder = ["-iquote", str(path.parent)]
        command = [
            "gcc",
            "-std=gnu17",
            *folder,
            *options,
            str(source),
            "-o",
            str(output),
        ]
        try:
            done = subprocess.run(command, capture_output=True, check=False)
        except FileNotFoundError:
            raise Failure(Place.of(path), "`load` needs gcc") from None
        if done.returncode:
            log = done.stderr.decode(errors="replace").replace(str(source), str(path))
            raise Failure(None, log.rstrip())
        return output.read_bytes()
