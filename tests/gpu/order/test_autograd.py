"""A write bumps a tensor's version counter, as PyTorch's own operators do."""

import numpy as np
import pytest
from gpu.order import racing
from gpu.order.launches import N, copy, fill, full

import cu

pytestmark = pytest.mark.gpu


def raw_fill(ctx, x, stream):
    numbers = map(np.int32, (0, N, 0))
    racing.fill.function(ctx).launch(x, *numbers, threads=N, stream=stream)


def through_struct(y, x, stream):
    racing.copy_pair(racing.Pair(y=y, x=x), N, 0, threads=N, stream=stream)


WRITES = {
    "launcher": lambda ctx, x, s: fill(x, 0, 0, s),
    "slice": lambda ctx, x, s: fill(x[1:], 0, 0, s, n=1),
    "strided": lambda ctx, x, s: fill(cu.strided(x[::2]), 0, 0, s, n=1),
    "unordered": lambda ctx, x, s: fill(cu.unordered(x), 0, 0, s),
    "struct": lambda ctx, x, s: through_struct(x, full(ctx, 0), s),
    "copy": lambda ctx, x, s: ctx.memcpy_dtod_async(x, full(ctx, 0), stream=s),
    "copy with no stream": lambda ctx, x, s: ctx.memcpy_htod(x, np.zeros(N, np.int32)),
    "memset": lambda ctx, x, s: ctx.memset_d32_async(x, 0, stream=s),
}
NO_WRITES = {
    "const": lambda ctx, x, s: copy(full(ctx, 0), x, 0, s),
    "const in a struct": lambda ctx, x, s: through_struct(full(ctx, 0), x, s),
    "readonly": lambda ctx, x, s: racing.fill(
        cu.readonly(x), 0, 0, 0, threads=1, stream=s
    ),
    "raw launch": raw_fill,
    "source of a copy": lambda ctx, x, s: full(ctx, 0).copy_from(x, stream=s),
}


@pytest.mark.parametrize("name", [*WRITES, *NO_WRITES])
def test_only_writes_bump_the_version(ctx, torch, first, name):
    x = torch.full(0)
    for stream in (None, None, None, first, first, first):
        version = x._version
        (WRITES | NO_WRITES)[name](ctx, x, stream)
        assert (x._version > version) == (name in WRITES)


def test_overwriting_a_saved_tensor_makes_backward_raise(torch):
    weight = torch.module.ones(N, device="cuda", requires_grad=True)
    x = torch.module.ones(N, device="cuda")
    loss = (weight * x).sum()
    fill(x.view(torch.module.int32), 0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_inference_tensor_has_no_version_to_bump(torch):
    with torch.module.inference_mode():
        x = torch.full(0)
        for value in (1, 2, 3):
            fill(x, value)
        assert torch.values(x) == {3}
