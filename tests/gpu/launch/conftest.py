from kernels.compilers import load_once, toolkit
from launch.conftest import kernels

__all__ = ["kernels", "load_once", "toolkit"]
