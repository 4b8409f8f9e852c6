// The least that a launch can cost: a loop in C around the driver's own function.
#include <cuda.h>

int launch_often(CUfunction function, CUstream stream, void **arguments, int times) {
    CUresult status = CUDA_SUCCESS;
    while (times-- && !status)
        status = cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0);
    return status;
}
