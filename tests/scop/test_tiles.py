"""Kernels that work in tiles print what gcc's build prints, and run where they pay."""

import re
from pathlib import Path

import pytest
from scop import nests

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="module")
def written(build):
    return build(PROGRAMS / "tiles.c", "-I", str(PROGRAMS), strict=False)


@pytest.fixture(scope="module", params=[("8,4,4", 0), ("4,16,2", 4)], ids=str)
def random(build, tmp_path_factory, request):
    size, first = request.param
    source = tmp_path_factory.mktemp("tiled") / "nests.c"
    source.write_text(nests.program([nests.TILED + first + n for n in range(4)]))
    return build(source, strict=False, modes=["--force-gpu", "--tile-size", size])


@pytest.mark.parametrize(
    ("n", "m"), [(0, 5), (5, 0), (1, 1), (8, 16), (17, 33), (nests.MAX_TILED_SIZE, 21)]
)
def test_random_nests_in_tiles(random, n, m):
    random.check(n, m, SHIM_SEED=n + m)


def test_a_given_size_is_used_however_small_the_loops_and_the_grid(random):
    assert random.check(19, 9, SHIM_BLOCKS=1).count("barriers") > 0


@pytest.mark.parametrize(
    "case", ["product 67 33 35", "triangle 70 33 0", "rows 35 300 0"]
)
def test_long_loops_go_through_shared_memory(written, case):
    assert written.check(*case.split()).count("barriers") > 0


@pytest.mark.parametrize("case", ["product 67 33 3", "product 3 70 40", "rows 9 9 0"])
def test_short_loops_and_thin_arrays_get_no_tiles(written, case):
    run = written.check(*case.split())
    assert run.count("launches") > 0
    assert run.count("barriers") == 0


def test_a_repeated_sweep_holds_its_elements_in_registers(written):
    kernels = (written.translated.parent / "tiles_kernel.cu").read_text()
    (sweep,) = re.findall(r"scop_tiles_3_kernel\d+_tiled\(.*?^}", kernels, re.S | re.M)
    assert "A_held" in sweep
    assert "__shared__" not in sweep
    written.check("eliminate", 530, 515, 2)


def test_a_loop_that_overwrites_only_what_it_has_read_is_parallel(written):
    kernels = (written.translated.parent / "tiles_kernel.cu").read_text()
    grids = re.findall(r"any grid of (\w+) blocks\.\n.*scop_tiles_1_", kernels)
    assert set(grids) == {"2D"}


@pytest.mark.parametrize("size", ["0", "48", "8,8", "256,8,8", "8,8,2048", "²", "-4"])
def test_a_bad_tile_size_is_refused(scop, capsys, tmp_path, size):
    with pytest.raises(SystemExit):
        scop(PROGRAMS / "tiles.c", "-o", tmp_path, f"--tile-size={size}")
    assert "each is a power of two" in capsys.readouterr().err


def test_a_region_goes_without_tiles_that_are_too_hard_to_find(
    scop, monkeypatch, capsys, tmp_path
):
    def exhaust(model, *_):
        model.context.set_max_operations(1)
        return model.instances.lexmin()

    monkeypatch.setattr("genlib.scop.schedule.plan.tilings", exhaust)
    assert scop(PROGRAMS / "tiles.c", "-o", tmp_path) == 0
    assert "the search for tiles reached its limit" in capsys.readouterr().err
    kernels = (tmp_path / "tiles_kernel.cu").read_text()
    assert "scop_tiles_0_kernel0(" in kernels
    assert "_tiled(" not in kernels
