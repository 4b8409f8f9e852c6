"""Turns a `cuda.h` into plain declarations. libclang goes no further than this folder.

`fetch` finds the header, `preprocess` reduces its comments to facts, and `parse` gives
the dataclasses of `declarations`.
"""
