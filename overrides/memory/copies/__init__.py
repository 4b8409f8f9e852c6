"""The copies of a `Buffer`. Start at `transfers`, which copies contiguous arrays.

`calls` makes one driver call in the right order, and `pageable` keeps it from blocking.
Large copies go through `staging`. `strided` copies arrays of any other layout, in the pieces
that `chunks` cuts, and has `permutation` reorder their axes on the GPU. `host_arrays` reads
what the caller gave, and `nested` the lists of such.
"""
