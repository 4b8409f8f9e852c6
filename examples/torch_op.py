"""Makes a kernel a PyTorch operator, which compiles, differentiates and captures."""

import torch
from blas import saxpy


@torch.library.custom_op("blas::saxpy", mutates_args=(), device_types="cuda")
def scaled_add(y: torch.Tensor, x: torch.Tensor, a: float) -> torch.Tensor:
    """`y + a * x`."""
    if x.shape != y.shape:
        raise ValueError(f"`x` has shape {x.shape}, but `y` {y.shape}")
    out = y.clone(memory_format=torch.contiguous_format)
    # With no `stream`, this goes to PyTorch's current one, and so into its captures.
    saxpy(out, x.contiguous(), a, out.numel(), threads=out.numel())
    return out


@scaled_add.register_fake
def _(y: torch.Tensor, x: torch.Tensor, a: float) -> torch.Tensor:
    return y.new_empty(y.shape)


def _remember(ctx, inputs, output) -> None:
    ctx.a = inputs[2]


def _backward(ctx, grad: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
    return grad, ctx.a * grad, None


scaled_add.register_autograd(_backward, setup_context=_remember)


def model(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return scaled_add(y, x.sin(), 2.0).relu()


def main() -> None:
    y, x = torch.randn(2, 1000, device="cuda").unbind()
    torch.library.opcheck(scaled_add, (y.clone().requires_grad_(), x, 2.0))

    compiled = torch.compile(model, fullgraph=True)
    torch.testing.assert_close(compiled(y, x), (y + 2 * x.sin()).relu())

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = model(y, x)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(out, (y + 2 * x.sin()).relu())
    print("the operator agrees with PyTorch: eager, compiled and captured")


if __name__ == "__main__":
    main()
