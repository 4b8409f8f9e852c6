"""Translates the programs of the GPU tests: `python tests/gpu/scop/inputs.py FOLDER`.

A machine without libclang or islpy can then run those tests, given that folder in the
environment variable `GENLIB_SCOP_INPUTS`.
"""

import runpy
import shutil
import sys
from pathlib import Path

TESTS = Path(__file__).parents[2] / "scop"
MODES = {
    "choices": ["--reassociate"],
    "orders": ["--reassociate"],
    "nests": ["--force-gpu"],
    "tiled": ["--force-gpu", "--tile-size", "16,8,4"],
}


def prepare(folder: Path, only: str = "*") -> None:
    from genlib.cli import main

    shutil.copytree(TESTS / "programs", folder, dirs_exist_ok=True)
    nests = runpy.run_path(str(TESTS / "nests.py"))
    for name, first in ("nests", nests["EVERYDAY"]), ("tiled", nests["TILED"]):
        for half in range(2):
            seeds = range(first + 5 * half, first + 5 * half + 5)
            (folder / f"{name}{half}.c").write_text(nests["program"](seeds))
    for source in sorted(folder.glob(f"{only}.c")):
        modes = MODES.get(source.stem.rstrip("01"), [])
        assert main(["scop", str(source), "-o", str(folder), *modes]) == 0


if __name__ == "__main__":
    prepare(Path(sys.argv[1]))
