"""A stand-in for libcuda.so.1, which the real cuda-bindings load in its place."""
