"""Writes the three files. Start with `files`::

    host        the input, with a call before each region's loops
    gpu         the function that is called: it checks, copies and launches
    steps       the kernel that runs many small launches in one
    estimate    the part of that function which weighs the work
    kernels     the kernels and the device functions
    tiles/      the body of a kernel's twin, which works in tiles
    twins       the host's choice between the two

`actions`, `statements`, `loops` and `ctext` print C++, and `support/` has what it calls.
Of that, `region.h` and `mirror.h` are the heart of the host's side.
"""
