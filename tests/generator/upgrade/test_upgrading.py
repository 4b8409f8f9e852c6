"""Every release generates, names stay, and `diff` tells what changes."""

import re
import shutil
from itertools import pairwise

import pytest
from cuda.bindings import driver
from generator.workshop import PRELUDE

from genlib.cli import main
from genlib.header.declarations import release_of
from genlib.header.fetch import download
from genlib.upgrade.changes import items

RELEASES = [f"12.{minor}" for minor in (0, 1, 2, 3, 4, 5, 6, 8, 9)]
RELEASES += [f"13.{minor}" for minor in range(6)]


@pytest.mark.parametrize("release", RELEASES)
def test_a_release_has_nothing_unknown(released, release):
    package = released(release)
    assert not package.api.report.open_items()
    assert package.functions().keys() == package.api.header.functions.keys()


@pytest.mark.parametrize("release", ["12.0", "12.4", "12.9", "13.0", "13.2"])
def test_a_release_gives_a_package_that_imports_and_has_no_undefined_name(
    shop, release
):
    shutil.copy(download(release), shop.header)
    assert shop.generate() == 0
    program = """
        import builtins, dis, pkgutil, importlib

        def reads(code):
            steps = dis.get_instructions(code)
            yield from (step.argval for step in steps if step.opname == "LOAD_GLOBAL")
            for inner in filter(lambda c: hasattr(c, "co_code"), code.co_consts):
                yield from reads(inner)

        for found in pkgutil.walk_packages(mycu.__path__, "mycu."):
            try:
                module = importlib.import_module(found.name)
            except ModuleNotFoundError as error:
                assert error.name in ("jax", "torch"), error
                continue
            names = set(reads(module.__loader__.get_code(found.name)))
            assert not (missing := names - {*vars(module), *vars(builtins)}), missing
        print(mycu.CUDA_VERSION, mycu.Ctx.mem_alloc.__name__, mycu.Buffer.__name__)
    """
    major, minor = map(int, release.split("."))
    assert shop.evaluate(program) == f"{major * 1000 + minor * 10} mem_alloc Buffer"


@pytest.mark.parametrize(("old", "new"), list(pairwise(RELEASES)))
def test_no_public_name_changes_unless_its_c_name_did(released, old, new):
    before, after = (
        {
            (item.kind, item.parent, item.c_name): set(item.python)
            for item in items(released(release))
        }
        for release in (old, new)
    )
    shared = before.keys() & after.keys()
    assert len(shared) > 1000
    assert not {
        key: (before[key], after[key]) for key in shared if before[key] - after[key]
    }


def test_the_tables_tell_when_each_function_came(released):
    api = released(RELEASES[-1]).api
    since = {
        name: api.tables.entry("functions", name).text("since") for name in api.names
    }
    expected = {}
    for release in RELEASES[RELEASES.index("12.4") :]:
        functions = released(release).api.header.functions
        symbols = {function.symbol for function in functions.values()}
        for name, function in api.header.functions.items():
            has_older_form = name in functions and name != "cuCtxCreate"
            if function.symbol in symbols or has_older_form:
                expected.setdefault(name, "" if release == "12.4" else release)
    assert since == expected


def test_only_overrides_for_a_later_release_are_left_out_without_a_word(shop):
    def reported(written_for):
        table = f'written_for = "{written_for}"\n[cuGone]\nrename = "gone"'
        return len(shop.declare("", table).package().api.report.open_items())

    assert [reported(each) for each in ("13.98", "13.99", "14.0")] == [1, 1, 0]


def test_a_call_that_the_bindings_would_not_take_is_an_error(shop, capsys):
    shutil.copy(download(release_of(driver.CUDA_VERSION)), shop.header)
    assert shop.generate() == 0
    shop.write("mine/wrong.toml", '[cuCtxGetLimit]\npvalue = { role = "address" }')
    assert shop.generate() == 1
    expected = r"called with \(pvalue, limit\), but cuda-bindings takes \(limit\)"
    assert re.match(
        rf"{shop.header}:\d+: cuCtxGetLimit .*{expected}", capsys.readouterr().err
    )

    shutil.copy(download("12.0"), shop.header)
    assert shop.generate() == 0


def test_diff_of_two_releases(shop, capsys):
    assert main(["diff", "12.9", "13.0"]) == 0
    text = capsys.readouterr().out
    assert "| functions | 14 | 13 | 0 | 11 |" in text
    assert "- `cuEventElapsedTime_v2`: `cu.event_elapsed_time_v2`, `cu.Event." in text
    edges = "GraphGetEdgesResult(from_: list[GraphNode], to: list[GraphNode]"
    assert f"{edges})`\n  - now " in text
    assert f"{edges}, edge_data: list[GraphEdgeData])`" in text
    # An override replaces the function that returns this one.
    assert re.search(r"now `StreamGetCaptureInfoResult\(.*, edge_data: ", text)
    assert re.search(
        r"- `overrides/interface/graphs.py:\d+` replaces `cuGraphAddNode`", text
    )


OLD = """
typedef enum { CU_HUE_RED, CU_HUE_TAN, CU_HUE_ASH, CU_HUE_MAX } CUhue;
typedef struct {
    int gone; int wide;
    int stale;
    int reserved[2];
} CUpot;
CUresult cuDrop(void);
CUresult cuMix(int n);
CUresult cuDry(void);
"""
NEW = """
typedef enum {
    CU_HUE_RED, /**< Deprecated, do not use. */
    CU_HUE_TAN = 2, CU_HUE_SKY, CU_HUE_MAX
} CUhue;
typedef struct {
    int reserved0; float wide;
    /** \\deprecated */ int stale;
    int fresh; int reserved[1];
} CUpot;
typedef struct { int a; } CUlid;
CUresult cuMix(float n);
/** \\deprecated */
CUresult cuDry(void);
CUresult cuPour(void *p);
"""
EXPECTED = """\
# CUDA 13.99 to 13.99

| | removed | changed | deprecated | added |
| --- | ---: | ---: | ---: | ---: |
| functions | 1 | 1 | 1 | 1 |
| enum members | 1 | 2 | 1 | 1 |
| structs | 0 | 0 | 0 | 1 |
| fields | 1 | 1 | 1 | 1 |

## Breaking changes

### Functions removed

- `cuDrop`: `cu.drop`, `cu.Ctx.drop`

### Enum members removed

- `CU_HUE_ASH`: `cu.Hue.ASH`

### Fields removed

- `CUpot.gone`: `cu.Pot.gone`

### Functions changed

- `cuMix`: `cu.mix`, `cu.Ctx.mix`
  - was `CUresult cuMix(int n)`
  - now `CUresult cuMix(float n)`
  - was `mix(n: Int) -> None`
  - now `mix(n: Float) -> None`

### Enum members changed

- `CU_HUE_TAN`: `cu.Hue.TAN`
  - was `1`
  - now `2`

### Fields changed

- `CUpot.wide`: `cu.Pot.wide`
  - was `int at offset 4`
  - now `float at offset 4`

## Overrides affected

- `mine/paint.py:3` replaces `cuDrop`, which is removed
- `mine/paint.py:4` uses `mix`, which is changed
- `mine/paint.py:5` uses `drop`, which is removed
- `mine/paint.py:6` extends `CUpot`, which is changed
- `mine/table.toml:1` speaks of `cuMix` (changed)

## To do

- cuda.h:24: `cuPour` takes `void *p`: a pointer to bytes of unknown size and direction

## Other changes

### Enum members changed

- `CU_HUE_MAX`: `cu.Hue.MAX`
  - was `3`
  - now `4`

### Functions deprecated

- `cuDry`: `cu.dry`, `cu.Ctx.dry`

### Enum members deprecated

- `CU_HUE_RED`: `cu.Hue.RED`

### Fields deprecated

- `CUpot.stale`: `cu.Pot.stale`

### Functions added

- `cuPour`: no Python name

### Enum members added

- `CU_HUE_SKY`: `cu.Hue.SKY`

### Structs added

- `CUlid`: `cu.Lid`

### Fields added

- `CUpot.fresh`: `cu.Pot.fresh`
"""


def test_diff_lists_every_kind_of_change_with_the_breaking_ones_first(shop, capsys):
    old, new = (shop.write(n, PRELUDE + t) for n, t in {"a.h": OLD, "b.h": NEW}.items())
    shop.write("mine/table.toml", '[cuMix]\nn = { rename = "n" }')
    overrides = """
        class Ctx(cu.Ctx):
            @replaces("cuDrop")
            def drop(self): ...
        def stir(): cu.mix(1)
        def spill(): cu.drop()
        class Pot(cu.Pot):
            def fill(self): ...
    """
    shop.write("mine/paint.py", overrides)
    assert main(["diff", str(old), str(new), "--overrides", str(shop.overrides)]) == 0
    assert capsys.readouterr().out == EXPECTED
    assert main(["diff", str(old), str(old)]) == 0
    assert capsys.readouterr().out.endswith("Nothing changes.\n")
