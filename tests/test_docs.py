"""The links of each page, and `python -m cu`."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
