"""A repeated launch passes nothing that a first one refuses."""

import pytest
from gpu.order import racing
from gpu.order.launches import full

import cu

pytestmark = pytest.mark.gpu

REFUSAL = (TypeError, ValueError, OverflowError)


@pytest.fixture(params=["buffer", "torch", "cupy"])
def x(request, ctx):
    if request.param == "buffer":
        return full(ctx, 0)
    return request.getfixturevalue(request.param).full(0)


@pytest.mark.parametrize("names_a_stream", [False, True])
def test_what_equals_a_good_argument_is_still_checked(x, first, names_a_stream):
    stream = first if names_a_stream else None
    for good, changes in [
        ({"grid": 2, "block": 32}, [{"grid": 2.0}, {"block": 32.0}, {"shared": 0.0}]),
        ({"grid": (2, 1), "block": 32}, [{"grid": (2.0, 1)}, {"threads": 64}]),
        ({"threads": 64}, [{"threads": 64.0}, {"n": 4.0}, {"n": 2**32 + 4}]),
        ({"threads": 64}, [{"x": x[1:]}, {"x": cu.strided(x[1:])}]),
        ({"threads": 64}, [{"x": cu.readonly(x[1:])}, {"x": cu.unordered(x[1:])}]),
    ]:
        arguments = {"x": x, "n": 4, "stream": stream, **good}
        for change in changes:
            for _ in range(3):
                racing.take_vectors(**arguments)
            with pytest.raises(REFUSAL):
                racing.take_vectors(**arguments | change)
                pytest.fail(f"{change} was accepted")


def test_a_tensor_that_changes_in_place_is_checked_anew(torch):
    whole = torch.full(0)
    for change in (
        lambda x: x.as_strided_((8,), (1,), 1),
        lambda x: x.as_strided_((8,), (2,), 0),
    ):
        x = whole[:8]
        for _ in range(3):
            racing.take_vectors(x, 4, threads=64)
        change(x)
        with pytest.raises(ValueError, match=r"aligned|contiguous"):
            racing.take_vectors(x, 4, threads=64)


def test_a_buffer_that_was_closed_is_refused(ctx, first):
    x = full(ctx, 0)
    for _ in range(3):
        racing.take_vectors(x, 4, threads=64, stream=first)
    x.close()
    with pytest.raises(ValueError, match="closed"):
        racing.take_vectors(x, 4, threads=64, stream=first)
