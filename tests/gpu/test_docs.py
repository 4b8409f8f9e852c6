"""The examples, and each page's `python` blocks as one program, run on a GPU."""

import importlib.util
import re
import shutil

import pytest
from test_docs import PAGES, ROOT

pytestmark = pytest.mark.gpu


OPTIONAL = {
    "import torch": "torch",
    "cu.profile": "cupti",
    "genlib.kernels": "elftools",
    "genlib.scop": "islpy",
}


def program_of(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
    )


@pytest.mark.parametrize(
    "page", list(filter(program_of, PAGES)), ids=lambda page: page.name
)
def test_a_page_runs(page, python, tmp_path, monkeypatch):
    program = program_of(page)
    for use, module in OPTIONAL.items():
        if use in program and not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
    shutil.copy(ROOT / "examples/scop/heat.c", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    run = python(program)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("example", "said"),
    [("device_query", "warp_size: 32"), ("vector_add", "equals NumPy's")],
)
def test_an_example_runs(example, said, python):
    run = python((ROOT / "examples" / f"{example}.py").read_text())
    assert said in run.stdout, run.stderr


def test_the_spin_lattice_is_checked_drawn_and_profiled(python, tmp_path):
    for module in ("elftools", "matplotlib"):
        pytest.importorskip(module)
    has_cupti = bool(importlib.util.find_spec("cupti"))
    argv = [str(ROOT / "examples" / "spins.py"), str(tmp_path)]
    argv += ["--no-profile"] * (not has_cupti)
    run = python(
        f"import runpy, sys; sys.argv = {argv}; "
        "runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    assert "agree with NumPy" in run.stdout, run.stderr
    assert (tmp_path / "spins.png").read_bytes().startswith(b"\x89PNG")
    graph = (tmp_path / "spins.dot").read_text()
    # Each of 50 steps joins three branches, and all but the last fork them again.
    assert (graph.count("precess"), graph.count("->")) == (50, 3 * 99)
    if has_cupti:
        assert (tmp_path / "spins.json").read_text().count('"exchange"') == 150


RECIPES = sorted(ROOT.glob("examples/recipes/*.py"))


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.stem)
def test_a_recipe_passes_its_own_checks(recipe, ctx, python):
    if "genlib.kernels" in recipe.read_text():
        pytest.importorskip("elftools")
    if recipe.stem == "tensor_map" and ctx.device.compute_capability() < (9, 0):
        pytest.skip("needs sm_90")
    run = python(f"import runpy; runpy.run_path({str(recipe)!r}, run_name='__main__')")
    assert (run.returncode, bool(run.stdout)) == (0, True), run.stderr
