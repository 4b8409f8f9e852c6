"""The kernel `four` as a PyTorch extension, which `load_inline` builds in the background.

The build has a process of its own, and so never holds the GIL of the one that is timed.
"""

import importlib.util
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

NAME = "four_extension"

# These are the few headers that it needs, since <torch/extension.h> takes far longer.
CPP = """
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

void launch_four(float *y, const float *x, float a, int n, cudaStream_t stream);

void four(at::Tensor y, at::Tensor x, float a, int n) {
    TORCH_CHECK(y.is_cuda() && x.is_cuda() && y.is_contiguous() && x.is_contiguous());
    c10::cuda::CUDAGuard guard(y.device());
    auto stream = c10::cuda::getCurrentCUDAStream();
    launch_four(y.data_ptr<float>(), x.const_data_ptr<float>(), a, n, stream);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
}
"""
CUDA = """
__global__ void kernel(float *y, const float *x, float a, int n) { *y += a * *x + n; }

void launch_four(float *y, const float *x, float a, int n, cudaStream_t stream) {
    kernel<<<1, 1, 0, stream>>>(y, x, a, n);
}
"""


@contextmanager
def building() -> Iterator[Callable[[], ModuleType]]:
    """Starts the build, and gives a function that waits for the module."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        build = subprocess.Popen(
            [sys.executable, __file__, folder],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

        def load() -> ModuleType:
            output, _ = build.communicate()
            if build.returncode:
                raise RuntimeError(f"the extension was not built:\n{output[-2000:]}")
            path = Path(folder, f"{NAME}.so")
            spec = importlib.util.spec_from_file_location(NAME, path)
            assert spec and spec.loader
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module

        with build:
            try:
                yield load
            finally:
                if build.poll() is None:  # Its row was not chosen.
                    os.killpg(build.pid, signal.SIGTERM)


def _toolkit() -> str:
    """PyTorch looks beside `nvcc`, and so finds no headers if that is only a wrapper."""
    command = ["nvcc", "--dryrun", "-c", "any.cu"]
    steps = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return os.path.normpath(re.findall(r"\bTOP=(.*)", steps)[0])


def _build(folder: str) -> None:
    os.environ.setdefault("CUDA_HOME", _toolkit())
    from torch.utils.cpp_extension import load_inline

    load_inline(
        NAME,
        CPP,
        CUDA,
        functions=["four"],
        extra_cflags=["-O2"],
        extra_cuda_cflags=["-arch=native"],
        build_directory=folder,
        no_implicit_headers=True,
    )


if __name__ == "__main__":
    _build(sys.argv[1])
