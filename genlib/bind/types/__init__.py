"""Gives each C type its Python type.

`scalars` binds numbers, enums and handles. `binder` adds the types that hold others, with
`fields`, `callbacks` and `attributes`.
"""
