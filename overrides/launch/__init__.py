"""Launches kernels, for typed launchers, raw handles and batches alike. Start at `kernel`.

`parameters/` converts the arguments. `loading` puts the code into a context, where a `target`
knows the `dimensions` and `attributes` that it can run with, and `limits` why not others.
Such code is one of a module's `dependents`, which go with it.
`green` knows which contexts share their code, and `description` words a launch for messages.

Users call `launchers`, `raw`, `variables` and `batch`, whose `footprint` is the memory that it
uses. `families/` chooses among templates, whose instances may have `shared_variables`, and
`outputs` saves for the tuner the `regions` that a launch writes.
 `host/` calls host functions, `branches/` makes a batch
concurrent, and `frameworks/` serves PyTorch's compiler and JAX.
"""
