"""The driver loads what `genlib embed` puts into a header."""

import shutil
import subprocess

import pytest
from kernels.test_embed import build_the_example

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc"),
]


def test_a_c_program_loads_each_form_on_the_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = build_the_example({"ptx": "sm_75", "cubin": "native", "fatbin": "native"})
    # By its full name, since a machine may have the driver and no stub to link with.
    subprocess.run(["gcc", "main.o", "-l:libcuda.so.1"], check=True)
    for image in images:
        assert subprocess.check_output(["./a.out", image]) == b"42\n"
