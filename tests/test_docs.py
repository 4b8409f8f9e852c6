"""The examples, and each page's `python` blocks as one program, run on a GPU."""

import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OPTIONAL = {
    "import torch": "torch",
    "cu.profile": "cupti",
    "genlib.kernels": "elftools",
}


def program_of(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    )


@pytest.mark.gpu
@pytest.mark.parametrize(
    "page", list(filter(program_of, PAGES)), ids=lambda page: page.name
)
def test_a_page_runs(page, python, tmp_path, monkeypatch):
    program = program_of(page)
    for use, module in OPTIONAL.items():
        if use in program and not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    run = python(program)
    assert run.returncode == 0, run.stderr


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("example", "said"),
    [("device_query", "warp_size: 32"), ("vector_add", "equals NumPy's")],
)
def test_an_example_runs(example, said, python):
    run = python((ROOT / "examples" / f"{example}.py").read_text())
    assert said in run.stdout, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#]+)", re.sub(r"(?s)```.*?```", "", page.read_text())
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_package_tells_what_is_installed_or_wrong(python):
    main = "import runpy; runpy.run_module('cu', run_name='__main__')"
    pytest.importorskip("clang")
    run = python(f"from standin.install import install; install(); {main}")
    assert "device 1  Stand-in GPU, sm_90, 132 multiprocessors" in run.stdout
    run = python(f"import sys; sys.modules['cuda.bindings'] = None; {main}")
    assert (run.returncode, run.stderr.count("\n")) == (1, 1)
    assert "pip install" in run.stderr
