/* The same copies and allocations from C. Each returns the first error. */
#include <cuda.h>

#define REPEAT(first, second)                       \
    for (int i = 0; i < calls; i++) {               \
        CUresult status = (first);                  \
        if (status || (status = (second)))          \
            return status;                          \
    }                                               \
    return CUDA_SUCCESS

int to_device(int calls, CUdeviceptr device, const void *host, size_t size) {
    REPEAT(cuMemcpyHtoD(device, host, size), cuStreamSynchronize(0));
}

int to_host(int calls, CUdeviceptr device, void *host, size_t size) {
    REPEAT(cuMemcpyDtoH(host, device, size), CUDA_SUCCESS);
}

int allocate_and_free(int calls, CUstream stream, size_t size) {
    CUdeviceptr ptr;
    REPEAT(cuMemAllocAsync(&ptr, size, stream), cuMemFreeAsync(ptr, stream));
}
