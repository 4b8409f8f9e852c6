"""The cases for PyTorch, on CPU tensors that pass for a GPU's.

`test_frameworks.py` runs this file in a child. Give its path to pytest to run it alone.
"""

import os

import pytest
import torch
from launch.frameworks.on_cpu import build, fresh, host, model
from launch.frameworks.torch_cases import *  # noqa: F403

from cu._core.interop.adapters import TORCH

__all__ = ["build", "fresh", "host", "model"]

# A build for CUDA must give up on it before the stand-in is there to be found.
torch.cuda.is_available()


@pytest.fixture
def backend(model, monkeypatch):
    # Unlike a real driver, the stand-in is Python, which Dynamo would compile.
    handle = torch.compiler.disable(model.cuLaunchKernelEx)
    monkeypatch.setattr(model, "cuLaunchKernelEx", handle)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda self: 0)
    monkeypatch.setitem(vars(TORCH), "number", lambda device: 0)
    return os.environ.get("CU_TEST_BACKEND", "aot_eager")
