"""Turns a `cuda.h` into plain declarations. No libclang object leaves this folder.

`fetch` finds the header, `preprocess` reduces its comments to facts, and `parse` gives
the dataclasses of `declarations`.
"""
