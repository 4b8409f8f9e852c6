"""Vendored copies of `cu`, on a GPU."""

import shutil
import subprocess
import sys

import pytest
from test_docs import ROOT

pytestmark = pytest.mark.gpu


def test_two_copies_keep_program_order(python):
    done = python("""
        import cu, two_copies

        copies = cu, two_copies.vendored("other_cu")
        print([s for s in range(12) if not two_copies.run(copies, s, words=1 << 22)])
        print(two_copies.replay(copies, words=1 << 26))
    """)
    assert done.stdout == "[]\nTrue\n", done.stderr


def test_captures_that_span_two_copies_keep_program_order(python):
    done = python("""
        import cu, two_copies

        copies = cu, two_copies.vendored("other_cu")
        programs = (two_copies.Program(copies, s, words=1 << 22) for s in range(24))
        print([seed for seed, each in enumerate(programs) if not each.is_right()])
    """)
    assert done.stdout == "[]\n", done.stderr


def test_the_example_takes_the_buffer_and_stream_of_another_copy(python, tmp_path):
    for module in ("elftools", "black"):
        pytest.importorskip(module)
    project = shutil.copytree(ROOT / "examples" / "shipping", tmp_path / "project")
    subprocess.run([sys.executable, project / "vendor.py"], check=True)
    done = python(f"""
        import sys
        sys.path.append({str(project)!r})
        import cu, gpumath, numpy as np

        ctx = cu.Ctx(0)
        x, stream = ctx.to_device(np.float32([1, 2])), ctx.stream_create()
        gpumath.scale(x, 2, stream)
        print(x.to_host().tolist(), gpumath.scaled([1, 2], 3).tolist())
    """)
    assert done.stdout == "[2.0, 4.0] [3.0, 6.0]\n", done.stderr


def test_two_copies_keep_program_order_on_host_memory(python):
    done = python("""
        import cu, two_copies

        copies = cu, two_copies.vendored("other_cu")
        print([
            (kind, seed)
            for kind in two_copies.HOST_KINDS
            for seed in range(3)
            if not two_copies.run_on_host_memory(copies, kind, seed, words=1 << 20)
        ])
    """)
    assert done.stdout == "[]\n", done.stderr
