"""Code that was linked, or built for debugging or for one GPU alone, runs."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from kernels.test_linking import FILES

import cu

pytestmark = pytest.mark.gpu

ONE = {"grid": 1, "block": 1}
OVERRUN = '''
import cu
from genlib.kernels import load

module = load(source="""__global__ void overrun(int *p) {
    p[1 << 28] = 1;
}""")
with cu.Ctx(0) as ctx:
    module.overrun(ctx.zeros(1, "i4"), grid=1, block=1)
'''


@pytest.mark.parametrize("debug", ["-lineinfo", "-G"])
def test_linked_files_call_and_launch_each_other(debug, load_once, ctx, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    module = load_once(*(tmp_path / n for n in FILES), options=("-rdc=true", debug))
    value = ctx.to_device(np.array([6], np.int32))
    module.factor.write(7, ctx)
    module.apply(value, **ONE)
    assert value.to_host()[0] == 42
    with ctx.current():
        module.b_reset(**ONE)
    assert (module.a_calls.read(ctx), module.b_calls.read(ctx)) == (1, 0)
    module.parent(value, **ONE)
    assert (value.to_host()[0], module.children.read(ctx)) == (1, 1)


def test_load_has_the_gpus_own_instructions(load_once, ctx):
    if ctx.device.get_attribute(cu.DeviceAttribute.COMPUTE_CAPABILITY_MAJOR) != 9:
        pytest.skip("needs Hopper")
    source = '__global__ void k(int *p) { asm volatile("wgmma.fence.sync.aligned;"); *p = 1; }'
    out = ctx.zeros(1, np.int32)
    load_once(source=source).k(out, grid=1, block=128)
    assert out.to_host()[0] == 1


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs the sanitizer")
def test_the_sanitizer_names_a_line_of_text(toolkit):
    command = ["compute-sanitizer", sys.executable, "-c", OVERRUN]
    output = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert re.search(r"in \S*source\.\w+\.cu:2\b", output), output
