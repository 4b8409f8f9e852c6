"""Gives each C type its Python type.

`scalars` binds numbers, enums and handles. `binder` adds the compound types, with the
help of `fields`, `callbacks` and `attributes`.
"""
