"""Builds a C program twice, as it is and as translated, and runs both."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

SHIM = Path(__file__).with_name("shim")
STRICT = ["-Wall", "-Werror", "-Wno-unknown-pragmas"]


@dataclass(frozen=True)
class Run:
    status: int
    stdout: str
    stderr: str

    def count(self, what: str) -> int:
        """One of the figures that the shim prints at exit."""
        return int(re.search(rf"shim:.* {what}=(\d+)", self.stderr)[1])


@dataclass(frozen=True)
class Program:
    original: Path
    translated: Path

    def run(self, *arguments: object, **environment: object) -> Run:
        usual = {"GENLIB_SCOP_VERBOSE": 1, "GENLIB_SCOP_FORCE_GPU": 1}
        environment = usual | environment
        return _run([self.translated, *arguments], environment)

    def check(self, *arguments: object, **environment: object) -> Run:
        """Runs both, and insists that they print the same."""
        expected = _run([self.original, *arguments], {})
        actual = self.run(*arguments, **environment)
        assert (expected.status, actual.status) == (0, 0), actual.stderr
        assert expected.stdout
        assert actual.stdout.splitlines() == expected.stdout.splitlines()
        assert "leak" not in actual.stderr
        return actual


def _run(command: Sequence[object], environment: dict[str, object]) -> Run:
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    return Run(done.returncode, done.stdout, done.stderr)


def compile_with(*command: object) -> None:
    done = _run(command, {})
    assert done.status == 0, done.stderr


@pytest.fixture(scope="session")
def scop() -> Callable[..., int]:
    """Runs the command in this process, and returns its exit status."""
    pytest.importorskip("clang.cindex")
    pytest.importorskip("islpy")
    from genlib.cli import main

    return lambda *arguments: main(["scop", *map(str, arguments)])


@pytest.fixture(scope="session")
def build(scop, tmp_path_factory) -> Callable[..., Program]:
    """Translates a file. Builds the host file as C, and the kernels on the shim."""
    if not (shutil.which("gcc") and shutil.which("g++")):
        pytest.skip("needs gcc and g++")

    def build(
        source: Path,
        *options: str,
        strict: bool = True,
        modes: Sequence[str] = (),
        for_kernels: Sequence[str] = (),
    ) -> Program:
        """`options` are for the translator and the host file, `modes` for the former."""
        flags = ["-ffp-contract=off", *(STRICT if strict else [])]
        folder = tmp_path_factory.mktemp("scop")
        assert scop(source, "-o", folder, *options, *modes) == 0
        host, kernel = (folder / f"{source.stem}_{x}.cu" for x in ("host", "kernel"))
        program, kernels = Program(folder / "old", folder / "new"), folder / "kernels.o"
        shim = ["-I", SHIM, "-include", "cuda_runtime.h"]
        compile_with(
            "gcc", "-ffp-contract=off", *options, source, "-lm", "-o", program.original
        )
        compile_with(
            "g++", *flags, *shim, *for_kernels, "-c", "-x", "c++", kernel, "-o", kernels
        )
        compile_with(
            *("gcc", *flags, *options, kernels, "-x", "c", host),
            *("-lstdc++", "-lm", "-o", program.translated),
        )
        return program

    return build
