"""A library can carry its own `cu`, beside another library's."""

from pathlib import Path

import cu


def test_a_star_import_leaves_the_importers_version():
    library = {"__version__": "its own"}
    exec("from cu import *", library)
    assert (library["__version__"], cu.__version__[0].isdigit()) == ("its own", True)


def test_two_copies_keep_program_order_on_each_others_buffers_and_streams(
    python, standin
):
    done = python("""
        import cu, pytest, two_copies
        from launch.launch_model import LaunchModel
        from standin.install import install

        model = install()
        LaunchModel(model).install(pytest.MonkeyPatch())
        copies = cu, two_copies.vendored("other_cu")

        def races(seed, **options):
            model.order.clear()
            with model.held():
                is_right = two_copies.run(copies, seed, words=4, **options)
            return list(model.order.races) or not is_right

        print([found for seed in range(12) if (found := races(seed))], model.faults)
        with model.held():
            print(two_copies.replay(copies, words=4), *model.order.races)
        print(any(races(seed, ordered=False) for seed in range(12)))
    """)
    assert (done.stdout, done.stderr) == ("[] []\nTrue\nTrue\n", "")


def test_a_capture_can_span_two_copies(python, standin):
    """In a process of its own, since a copy cannot be unloaded."""
    cases = Path(__file__).with_name("shared_captures.py")
    options = [str(cases), "-q", "--tb=short", "-p", "no:cacheprovider"]
    run = python(f"import pytest; raise SystemExit(pytest.main({options}))")
    assert run.returncode == 0, run.stdout + run.stderr
