"""Random nests give gcc's results on GPU arrays, on the shim and on a GPU alike.

The module that imports this test gives the fixtures `load` and `ctx`.
"""

import ctypes
import subprocess

import numpy as np
from scop import nests

WIDE = 200
SEEDS = (41, 1020, 1021, 1022, 10020, 10023)


def arrays(cell):
    """As `nests.library` declares them."""
    random = np.random.default_rng(0)
    shapes = [WIDE, WIDE, *[(WIDE, WIDE)] * 3, WIDE * WIDE, 3 * WIDE]
    *plain, cells = (random.integers(0, 1 << 25, each, np.uint32) for each in shapes)
    return [*plain, cells.view(cell), np.arange(WIDE, dtype=np.int32) * 77 % WIDE]


def test_random_nests_work_on_gpu_arrays(load, ctx, tmp_path):
    source, library = tmp_path / "nests.c", tmp_path / "nests.so"
    source.write_text(nests.library(SEEDS))
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
    names = [f"nest{seed}" for seed in SEEDS]
    original, module = ctypes.CDLL(library), load(
        source, only=names, tile_size=(8, 4, 4)
    )
    for name in names:
        expected = arrays(module.cell.dtype)
        on_gpu = list(map(ctx.to_device, expected))
        result = getattr(module, name)(11, 12, WIDE, *on_gpu)
        addresses = (ctypes.c_void_p(each.ctypes.data) for each in expected)
        assert result == original[name](11, 12, WIDE, *addresses) % (1 << 32), name
        for actual, wanted in zip(on_gpu, expected, strict=True):
            assert actual.to_host().tobytes() == wanted.tobytes(), name
