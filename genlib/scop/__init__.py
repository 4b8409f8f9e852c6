"""Turns C loop nests between `#pragma scop` and `#pragma endscop` into CUDA.

Data moves one way, and `translate` shows the order::

    pragmas, read   the text of a region, as the small C of `syntax`
    extract         its statements as sets of instances, in the terms of `model`
    privatize       a copy of each temporary for each iteration
    regroup         statements joined and cut, to suit the scheduler
    trees           orders that keep the dependences
    schedule        the chosen order, as host loops around kernels
    storage         where each value lives on the device
    emit_*          text
"""
