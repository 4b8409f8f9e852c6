// Copies one 16 x 16 tile of a matrix through the tensor memory accelerator.
#include <cuda.h>

__global__ void tile(float *out, int x, const __grid_constant__ CUtensorMap map, int y) {
    __shared__ alignas(128) float staged[256];
    __shared__ unsigned long long barrier;
    unsigned to = __cvta_generic_to_shared(staged), at = __cvta_generic_to_shared(&barrier);
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(at));
        asm volatile("fence.proxy.async;");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 1024;" ::"r"(at));
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];" ::"r"(to), "l"(&map), "r"(x), "r"(y), "r"(at)
                     : "memory");
    }
    __syncthreads();
    asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;"
                 " @!done bra again; }" ::"r"(at) : "memory");
    out[threadIdx.x] = staged[threadIdx.x];
}
