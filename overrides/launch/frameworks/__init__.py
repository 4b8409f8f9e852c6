"""Launchers inside `torch.compile` and `jax.jit`. Start at `hooks`.

`forms` splits a call into the operands that a framework sees, and the rest. `torch_tracing`
is what Dynamo runs in place of a launcher: it calls one of `torch_operators`, which get their
tensors through `torch_views` and `torch_copies`. `torch_structs` follows what is done to a
struct, and `torch_guards` says when to compile anew. `jax_calls` is `launcher.jax`.
`torch_lifetimes` and `jax_lifetimes` keep a launcher for the compiled code that needs it. All
these import their framework, so `hooks` imports them only once the program uses it.
"""
