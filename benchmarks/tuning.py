"""Tunes the example's matrix product with `tune` and with kernel_tuner, from empty caches.

Each search runs once, since it is slow. Then one stopwatch times both choices.
"""

import os
import runpy
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import cu
from genlib.kernels import load

EXAMPLE = runpy.run_path(
    str(Path(__file__).parents[1] / "examples/matmul/tune_matmul.py")
)
SPACE, SOURCE = EXAMPLE["SPACE"], EXAMPLE["SOURCE"]
N = 2048


def by_kernel_tuner(a: Any, b: Any) -> tuple[dict[str, int], float]:
    import kernel_tuner

    # It defines each name as a macro, so they must not be the template's own.
    macros = {name: f"tuned_{name.lower()}" for name in SPACE}
    expected, sizes = a @ b, [np.int32(N)] * 3
    start = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel(
        f"matmul<float,{','.join(macros.values())}>",
        SOURCE.read_text(),
        (N, N),
        [np.zeros_like(a), a, b, *sizes],
        {macros[name]: values for name, values in SPACE.items()},
        block_size_names=[macros["BX"], macros["BY"]],
        grid_div_x=[macros["BX"], macros["TX"]],
        grid_div_y=[macros["BY"], macros["TY"]],
        answer=[expected, None, None, None, None, None],
        atol=0.1,
        lang="cupy",
        quiet=True,
    )
    seconds = time.perf_counter() - start
    best = min(
        (r for r in results if isinstance(r["time"], float)), key=lambda r: r["time"]
    )
    return {name: best[macro] for name, macro in macros.items()}, seconds


def main() -> None:
    host_a, host_b = np.random.default_rng(0).random((2, N, N), np.float32)
    with tempfile.TemporaryDirectory() as cache, cu.Ctx(0) as ctx:
        os.environ.update(XDG_CACHE_HOME=cache, CUPY_CACHE_DIR=cache)
        a, b, c = ctx.to_device(host_a), ctx.to_device(host_b), ctx.zeros((N, N), "f4")
        start = time.perf_counter()
        matmul = load(SOURCE).matmul
        ours = EXAMPLE["tune_matmul"](matmul, c, a, b).best, time.perf_counter() - start
        print(f"tune took {ours[1]:.2f} s", file=sys.stderr)
        searches = {"tune": ours, "kernel_tuner": by_kernel_tuner(host_a, host_b)}
        print("| tuner | search | choice | its time |\n| --- | --- | --- | --- |")
        for name, (best, seconds) in searches.items():
            kernel = matmul[np.float32, *best.values()]
            shape = {
                "block": (best["BX"], best["BY"]),
                "threads": (N // best["TX"], N // best["TY"]),
            }
            timing = cu.bench(
                lambda k=kernel, s=shape: k(c, a, b, N, N, N, **s), ctx=ctx
            )
            print(f"| {name} | {seconds:.2f} s | {best} | {timing} |")


if __name__ == "__main__":
    # The driver's own cache is set up when CUDA starts.
    os.environ["CUDA_CACHE_DISABLE"] = "1"
    main()
