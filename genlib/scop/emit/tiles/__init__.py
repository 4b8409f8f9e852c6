"""Writes the body of a kernel in which a block works on a tile of points together::

    kernel      the loops over tiles, and those that a whole tile runs in step
    passes      one pass: its registers, its chunks, and its statements
    fetch       the copy of a chunk's elements to shared memory
    tile        the counters and names that these share

`t0`, `t1` and so on count the parallel loops, and then the sequential ones. `b0` is where
the tile starts along `t0`, and likewise for a chunk of a sequential loop. Every thread of
a block takes the same way through the loops that hold barriers.
"""
