"""What the functions of `called.c` do, on the shim and on a GPU alike.

The module that imports these tests gives the fixtures `c` and `ctx`.
"""

import inspect
from pathlib import Path

import numpy as np
import pytest

CALLED = Path(__file__).with_name("called.c")


def field(*shape):
    return np.random.default_rng(0).random(shape)


def smoothed(to, source):
    result = to.copy()
    sides = source[:-2, 1:-1] + source[2:, 1:-1] + source[1:-1, :-2] + source[1:-1, 2:]
    result[1:-1, 1:-1] = sides / 4
    return result


@pytest.fixture(params=["host", "gpu"])
def place(request, ctx):
    return np.copy if request.param == "host" else ctx.to_device


def fetched(array):
    return array if isinstance(array, np.ndarray) else array.to_host()


def test_a_function_takes_arrays_from_either_side(c, ctx, place):
    to, source = np.ones((9, 14)), field(9, 14)
    for given in source, ctx.to_device(source), ctx.to_device(source.ravel()):
        result = place(to)
        assert c.smooth(9, 14, result, given) is None
        assert (fetched(result) == smoothed(to, source)).all()


def test_pointers_may_be_swapped_between_regions(c, place):
    old, new = field(7, 8), np.zeros((7, 8))
    a, b = place(old), place(new)
    assert c.relax(3, 7, 8, b=b, a=a) == 1
    for _ in range(3):
        old, new = smoothed(new, old), old
    assert (fetched(b) == old).all()
    assert c.relax(3, 7, 8, None, b) == -1


@pytest.mark.parametrize("width", [40, 43])
def test_transposed_arrays_keep_the_elements_that_are_not_written(c, place, width):
    a = field(40, width)
    sums, lower = place(np.ones(40)), place(np.full((40, width), -1.0))
    c.rows(40, width, place(a), sums, lower)
    assert (fetched(sums) == a.cumsum(1)[:, 39]).all()
    assert (fetched(lower) == np.where(np.tri(40, width), a.cumsum(1), -1)).all()


def test_structs_go_by_value_and_in_arrays(c, place):
    points = np.zeros(5, c.point.dtype)
    points["x"], points["y"] = [1, -1, 2, 0, 3], 7
    moved = place(points)
    c.move(5, moved, c.point(y=0.5))
    assert fetched(moved)["y"].tolist() == [7.5, 7, 7.5, 7, 7.5]
    assert fetched(moved)["hits"].T.tolist() == [[0] * 5, [1, 0, 1, 0, 1]]


def test_a_result_comes_back(c, place):
    assert c.count(100, new=place(np.arange(100, dtype=np.int32)), lambda_=89) == 10
    assert c.count(0, place(np.zeros(1, np.int32)), 0) == 0


def test_a_function_has_the_signature_of_its_c(c):
    assert list(inspect.signature(c.count).parameters) == [
        "n",
        "new",
        "lambda_",
        "stream",
    ]
    assert (
        "smooth(int n, int m, double to[n][m], const double from[n][m])"
        in c.smooth.__doc__
    )
    assert not hasattr(c, "main")
    with pytest.raises(AttributeError, match=r"`double \*\*rows` needs `double \*`"):
        _ = c.ragged
    with pytest.raises(TypeError, match=r"^count\(\): missing a required argument"):
        c.count(1)


@pytest.mark.parametrize(
    ("array", "kind", "message"),
    [
        (np.ones((4, 5), np.float32), TypeError, "but got an array of float32"),
        (np.ones((5, 4)), ValueError, "its axis 1 must have length 5, and not 4"),
        (np.ones((3, 5)), ValueError, "needs 20 elements, but has 15"),
        (np.ones(19), ValueError, "needs 20 elements, but has 19"),
        (np.ones((4, 5, 1)), ValueError, "must have 2 axes or be flat"),
    ],
)
def test_an_array_must_be_as_declared(c, place, array, kind, message):
    with pytest.raises(kind, match=rf"^smooth\(\): `to` .*{message}"):
        c.smooth(4, 5, place(array), np.ones((4, 5)))


def test_a_host_array_must_be_contiguous_and_writable_if_not_const(c):
    frozen = np.ones((4, 5))
    frozen.flags.writeable = False
    c.smooth(4, 5, np.ones((4, 5)), frozen)
    with pytest.raises((TypeError, ValueError), match=r"`to`.*read-only"):
        c.smooth(4, 5, frozen, frozen)
    with pytest.raises(ValueError, match="`to` must be C-contiguous"):
        c.smooth(4, 5, np.ones((5, 4)).T, frozen)
    with pytest.raises(TypeError, match=r"`to` must be a NumPy array.*not list"):
        c.smooth(1, 1, [[0.0]], frozen)


def test_a_loop_beyond_the_end_of_an_array_is_refused(c, place):
    with pytest.raises(IndexError, match="elements 0 to 8 of `new`, which has 8"):
        c.count(9, place(np.zeros(8, np.int32)), 0)


def test_a_pointer_that_has_left_its_gpu_array_is_not_followed(c, ctx):
    floats = ctx.zeros(4, np.float32)
    with pytest.raises(ValueError, match="a pointer has left its array"):
        c.shifted(2, 1 << 46, floats)
    c.shifted(2, 2, floats)
    assert floats.to_host().tolist() == [0, 0, 1, 1]


def test_an_array_that_cpu_code_uses_must_be_on_the_host(c, ctx):
    settings, a, first = np.array((3, 2), c.settings.dtype), np.ones(3), np.zeros(1)
    on_gpu = ctx.to_device(a)
    c.scale(settings, on_gpu, first)
    assert (on_gpu.to_host().tolist(), first[0]) == ([2, 2, 2], 1)
    with pytest.raises(
        TypeError, match=r"`first` .* called.c:\d+ touches its elements"
    ):
        c.scale(settings, a, on_gpu)
    with pytest.raises(TypeError, match=r"`settings` must be a host array"):
        c.scale(ctx.to_device(settings.reshape(1)), a, first)
    with pytest.raises(TypeError, match="passes it to `memset`"):
        c.clear(3, ctx.zeros(3, np.float32))


def test_the_original_loops_never_run_on_a_gpu_array(c, ctx):
    a, floats = ctx.to_device(field(5, 5)), ctx.zeros(4, np.float32)
    with pytest.raises(ValueError, match="variables overlap, but `to` is on the GPU"):
        c.smooth(5, 5, a, a)
    with pytest.raises(ValueError, match="since `from` is null"):
        c.smooth(5, 5, a, None)
    with pytest.raises(ValueError, match="a divisor is not positive"):
        c.share(-4, -1, floats)
    with pytest.raises(IndexError, match="a subscript left its array"):
        c.gather(2, floats, np.ones(2, np.float32), np.array([0, 2], np.int32))
    c.share(4, 2, floats)
    assert floats.to_host()[:2].tolist() == [1, 1]


def test_the_original_loops_run_on_host_arrays_that_overlap(c):
    a = field(3, 4)
    expected = a.copy()
    for j in 1, 2:
        expected[1, j] = smoothed(expected, expected)[1, j]
    c.smooth(3, 4, a, a)
    assert (a == expected).all()
