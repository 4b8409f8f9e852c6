"""Type checkers see the signatures, and catch what the bindings let through."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cu
import genlib

PROGRAM = """\
from typing import assert_type

import numpy as np

import cu

class Tensor:
    def data_ptr(self) -> int:
        return 0

def use(ctx: cu.Ctx, stream: cu.Stream, event: cu.Event, pool: cu.MemoryPool) -> None:
    ptr = ctx.mem_alloc(8)
    assert_type(ptr, cu.DevicePtr)
    assert_type(cu.mem_get_info().free, int)
    assert_type(stream.query(), bool)
    assert_type(cu.ctx_get_current(), cu.Ctx | None)
    assert_type(ctx.graph_create().get_nodes(), list[cu.GraphNode])
    assert_type(ptr.get_attribute(cu.PointerAttribute.IS_MANAGED), bool)
    assert_type(ptr.get_attribute(cu.PointerAttribute.MEMORY_TYPE), cu.MemoryType)
    assert_type(cu.pointer_get_attribute(cu.PointerAttribute.CONTEXT, ptr), cu.Ctx | None)
    assert_type(pool.get_attribute(cu.MemPoolAttribute.RELEASE_THRESHOLD), int)
    window = stream.get_attribute(cu.LaunchAttributeId.ACCESS_POLICY_WINDOW)
    assert_type(window, cu.AccessPolicyWindow)
    assert_type(window.hit_ratio, float)
    ctx.memcpy_htod(ptr, b"12345678")
    stream.launch_host_func(lambda: None)
    cu.Memcpy2D(src_host=bytearray(8), dst_device=ptr, height=1)
    count, lengths = np.int64(8), np.array([8, 8])
    ctx.memset_d8(ctx.mem_alloc(count) + count, np.uint8(1), count)
    ctx.zeros((count, 2), np.float32)[count].view(count)
    cu.ArrayDescriptor(width=count).height = count
    cu.TextureDesc(border_color=np.zeros(4, np.float32), mipmap_level_bias=np.float32(1))
    kind = cu.TensorMapDataType.UINT8
    ctx.tensor_map_encode_tiled(kind, ptr, lengths, lengths[1:], (count, 8), [1, 1])
    handles = cu.MemAllocationHandleType.FABRIC | cu.MemAllocationHandleType.WIN32
    prop = cu.MemAllocationProp(location=cu.Device(count), requested_handle_types=handles)
    assert_type(prop.location, cu.MemLocation)
    ctx.mem_prefetch_async(ptr, location=ctx.device)
    assert_type(ctx.device.compute_capability().major, int)
    for row in ctx.zeros((2, 2), np.float32):
        assert_type(row, cu.Buffer)
        assert_type(row.to_host(out=Tensor()), Tensor)
        row.to_host(out=np.zeros(2, np.float32)).sum()
        row.to_host(out=[0.0, 0.0])  # wrong
    cu.mem_alloc(np.float32(8))  # wrong
    cu.MemAccessDesc(location=ctx)  # wrong
    cu.event_record(stream, stream)  # wrong
    event.record(event)  # wrong
    cu.mem_alloc(1.5)  # wrong
    cu.mem_free(ptr.value)  # wrong
    ctx.device.get_attribute(cu.Limit.STACK_SIZE)  # wrong
    ctx.stream_create(cu.EventFlags.BLOCKING_SYNC)  # wrong
    pool.set_attribute(cu.MemPoolAttribute.RELEASE_THRESHOLD, "all")  # wrong
    stream.set_attribute(cu.LaunchAttributeId.ACCESS_POLICY_WINDOW, 1)  # wrong
    cu.ArrayDescriptor(widht=1)  # wrong
    cu.ArrayDescriptor(width="1")  # wrong
    window.hit_ratio = "most"  # wrong
    stream.launch_host_func(use)  # wrong
    cu.launch_kernel(ctx.module_load("").get_function(""), 1, 1, 1, 1, 1, 1, 0, None, [1])  # wrong
    cu.tex_ref_create()  # wrong
"""
WRONG = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("wrong")}
ROOTS = [str(Path(package.__file__).parents[1]) for package in (cu, genlib)]
OPTIONS = {
    "mypy": ["--strict", "--enable-error-code=deprecated", "--follow-imports=silent"],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", OPTIONS)
def test_checker_reports_exactly_the_misuses(tmp_path, checker):
    if not importlib.util.find_spec(checker):
        pytest.skip(f"needs {checker}, of the `lint` extra")
    page = (Path(__file__).parents[2] / "docs/overrides.md").read_text()
    (override,) = re.findall(r"```py\n(import cu\n.*?)```", page, re.DOTALL)
    (tmp_path / "program.py").write_text(PROGRAM + override)
    (tmp_path / "pyproject.toml").write_text(
        f'[tool.pyright]\nreportDeprecated = "error"\nextraPaths = {ROOTS!r}\n'
    )
    done = subprocess.run(
        [sys.executable, "-m", checker, *OPTIONS[checker], "program.py"],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": os.pathsep.join(ROOTS), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    lines = re.findall(r"program\.py:(\d+).* error", done.stdout)
    assert set(map(int, lines)) == WRONG, done.stdout + done.stderr


def test_a_vendored_copy_passes_its_users_strict_check(tmp_path):
    """With no settings of this project's, and with PyTorch and JAX only if installed."""
    if not importlib.util.find_spec("mypy"):
        pytest.skip("needs mypy, of the `lint` extra")
    shutil.copytree(Path(cu.__file__).parent, tmp_path / "library" / "_cu")
    (tmp_path / "library" / "__init__.py").touch()
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "library"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
