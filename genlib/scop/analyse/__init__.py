"""Turns a region's tree into sets of instances, and finds their dependences.

Start with `model`. The steps, in order::

    indices         write out the values of index variables
    liveness        drop the stores that nothing reads
    flat            find the rows of flat arrays
    extract         build the model, with `nests`, `affine` and `accesses`
    dependences     find which instances must stay in order
    reductions      free the `updates` whose order does not matter
    privatize       give each iteration its own copy of a temporary
    snapshots       read old values from a copy, where that frees a loop
    regroup         join and split statements, to suit the scheduler

`obstacles` says why a loop is sequential, and `budget` limits isl's work. The other
modules serve these.
"""
