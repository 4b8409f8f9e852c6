"""A stand-in for libcuda.so.1, which the real cuda-bindings load in its place.

`shim` and `wire` carry each call from C to Python, and `install` loads them. `model`
answers the calls, with the parts that it inherits from `streams`, `graphs` and `copies`.
Those share the records of `things`, and tell `clocks` what happens before what.
"""
