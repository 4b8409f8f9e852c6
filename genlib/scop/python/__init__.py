"""Makes Python functions of a C file's, through the host functions of `genlib.kernels`.

gcc compiles the host file as C, and nvcc the kernels with a C++ wrapper of each function.
Read in this order::

    model       what Python knows of a function
    signatures  that, from libclang's cursors
    cpu_uses    the pointers that code outside the regions follows
    glue        the C and C++ between Python and each function; `glue.h` is its support
    compiling   from the C file, through `gcc`, to an object file and a CUDA source
    calls       the Python function, which tells host arrays from GPU arrays
    loaded      the module of those functions, and how it is pickled
    loading     `load`, and its cache
"""
