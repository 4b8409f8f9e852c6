"""Turns C loop nests between `#pragma scop` and `#pragma endscop` into CUDA.

A region is the code between the pragmas. It is analyzed in the polyhedral model, with
isl: an instance is one execution of a statement, and a parameter is an integer that the
region does not change, such as a size.

`command` is the command line, and `python` makes Python functions of a file. Both use
`translate`, which calls the stages, each of which imports only those before it::

    read        from the C file to a small syntax tree for each region
    analyse     from that tree to sets of instances, and their dependences
    schedule    an order of the instances, its kernels, and a place for each value
    emit        the text of the three files
"""

from .python.loading import load

__all__ = ["load"]
