"""Writes the bound API as Python text, in the chunks and modules of `text`.

`types`, `handles`, `functions` and `facts` each write some modules. `runtime` says where
in the hand-written core their text finds its names.
"""
