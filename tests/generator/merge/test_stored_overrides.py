"""Override folders that were written for a released version keep working.

The files under `stored/` stand for users' own, and so are never edited.
"""

import shutil
from pathlib import Path

from genlib.header.fetch import download

STORED = Path(__file__).with_name("stored")
PROGRAM = """
    from standin.install import install
    install()
    import mycu

    with mycu.Ctx(0) as ctx:
        print(ctx.mem_alloc(10).nbytes, mycu.driver_version() > 0)
        print(ctx.stream_create().describe())
        print(0 < ctx.mem_get_info() <= 1)
        print(mycu.Memcpy2D(width_in_bytes=3, height=2).area())
        print(mycu.summary(ctx.zeros(2, "f4")))
    try:
        mycu.converted
    except ImportError as error:
        print(error.name)
"""


def test_overrides_of_0_1(shop, python, standin):
    shutil.copy(download("13.5"), shop.header)
    shutil.copytree(STORED / "overrides_0_1", shop.overrides, dirs_exist_ok=True)
    assert shop.generate("--strict") == 0
    start = f"\n    import sys; sys.path.insert(0, {str(shop.output.parent)!r})"
    done = python(start + PROGRAM)
    assert done.stdout.splitlines() == [
        "256 True",
        "-1 True not the package's [10]",
        "True",
        "6.0",
        "0.5 not the package's",
        "a_library_that_is_absent",
    ], done.stderr
