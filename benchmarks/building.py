"""From an edited source to its result: compiling, loading, launching and copying back.

Each edit is new to every cache. The process is warm, as in a notebook.
"""

import itertools
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from unittest import mock

import numpy as np
from harness import Contender, Contenders, Row, Target

import cu
from genlib.kernels import load

_SIZE = 256
_KERNEL = """{includes}
extern "C" __global__ void edited(int *out, const {element} *x, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = int(float(x[i])) + {edit};
}}
"""
_VARIANTS = {
    "no headers": ("", "float", np.float32),
    "the fp16 headers": ("#include <cuda_fp16.h>", "half", np.float16),
}
# The driver has a cache of its own, which outlives the process.
_edits = itertools.count(random.randrange(1 << 30))


def _contender(
    includes: str, element: str, result_of: Callable[[str], np.ndarray]
) -> Contender:
    last = []

    def run(calls: int) -> None:
        for edit in itertools.islice(_edits, calls):
            source = _KERNEL.format(includes=includes, element=element, edit=edit)
            last[:] = result_of(source), np.arange(_SIZE) + edit

    return Contender(run, lambda: np.testing.assert_array_equal(*last))


def _contenders(ctx: cu.Ctx, includes: str, element: str, dtype: type) -> Contenders:
    import cupy

    x = np.arange(_SIZE, dtype=dtype)
    ours = ctx.empty(_SIZE, np.int32), ctx.to_device(x)
    theirs = cupy.empty(_SIZE, np.int32), cupy.asarray(x)

    def by_load(source: str) -> np.ndarray:
        load(source=source).edited(*ours, _SIZE, grid=1, block=_SIZE)
        return ours[0].to_host()

    def by_cupy(source: str) -> np.ndarray:
        cupy.RawKernel(source, "edited")((1,), (_SIZE,), (*theirs, np.int32(_SIZE)))
        return theirs[0].get()

    return {
        "cu": _contender(includes, element, by_load),
        "CuPy": _contender(includes, element, by_cupy),
    }


def rows() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        cu.Ctx(0) as ctx,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=folder),
    ):
        for name, variant in _VARIANTS.items():
            yield Row(
                f"from an edited source to a result, with {name}",
                lambda variant=variant: _contenders(ctx, *variant),
                [Target(1.0, ["CuPy"])],
                calls=2,
                rounds=11,
            )
