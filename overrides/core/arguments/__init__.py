"""Checks and converts the arguments of generated functions that are more than a value.

`spans` reduces any memory to an address and a size, and `accesses` collects what one
call touches. The other modules serve one sort of argument each.
"""
