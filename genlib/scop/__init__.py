"""Turns C loop nests between `#pragma scop` and `#pragma endscop` into CUDA.

A region is the code between the pragmas. It is analyzed in the polyhedral model, with
isl: an instance is one execution of a statement, and a parameter is an integer that the
region does not change, such as a size.

Start with `translate` and `plan`, which call the steps, and with `syntax` and `model`,
which hold the data. The steps, in order::

    parse, pragmas      parse the file, and find its regions
    read, scope         turn a region into the subset of C that `syntax` defines
    extract, affine     turn its statements into the sets of instances of `model`
    dependences         find which instances must stay in order
    privatize           give each iteration its own copy of a temporary
    regroup             join and split statements, to suit the scheduler
    trees               list schedule trees that respect the dependences
    schedule            choose a tree, and divide it into host loops and kernels
    placement           choose a register or an array on the device for each value
    interface, emit_*   write the function that replaces the region, and the files

The other modules serve these steps, and `command` is the command line.
"""
