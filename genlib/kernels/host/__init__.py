"""Builds a shared library of C++ host functions, and describes them. Start at `builder`.

`selection` writes the exports of the chosen functions, with the templates of `export.h`.
The `workspace` compiles them, and links them with `guard.cpp` and the `libraries`.
`describe` reads the result, through `elf`, into the `model`, and `defaults` adds what only
the text tells, as `templates` does. `state` finds what calls may share.
`emit` declares it in a module, with the `shared_types` of the kernels.
"""
